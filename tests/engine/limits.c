/* What is too large, or has no end, is refused before it costs much. */
#include "files.h"

#include "base/arithmetic.h"
#include "base/file.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static smf_error error;
static smf_engine *engine;

TestSuite(limits, .timeout = 120);

Test(limits, files_without_an_end_or_a_writer) {
    cr_assert_eq(truncate(scratch_file("sparse", ""), 1 << 30), 0);
    ASSERT_FAILS(smf_engine_open(scratch_path("sparse"), &engine, &error), SMF_ERROR_INPUT,
                 "larger than the limit");
    ASSERT_FAILS(smf_engine_open("/dev/zero", &engine, &error), SMF_ERROR_INPUT, "not an smforge engine");
    cr_assert_eq(mkfifo(scratch_path("pipe"), 0600), 0);
    ASSERT_FAILS(smf_engine_open(scratch_path("pipe"), &engine, &error), SMF_ERROR_INPUT, "is empty");
}

Test(limits, a_pipe_is_read_as_far_as_its_header_says) {
    engine_file file = file_of(rich_plan());
    ASSERT_OK(smf_file_replace(scratch_path("toy"), file.bytes, file.size, &error));
    cr_assert_eq(run_command("(sleep 0.6; cat toy) | smforge inspect /dev/stdin").status, 0);
    ASSERT_CONTAINS(run_command("cat toy /dev/zero | smforge inspect /dev/stdin").err, "too long");
}

Test(limits, a_header_that_states_too_much) {
    engine_file file = file_of(rich_plan());
    file.bytes[14] = 1;
    repair_file(&file);
    ASSERT_FAILS(try_file(&file, &error), SMF_ERROR_INPUT, "sections, past the limit of 65536");
    file.bytes[14] = 0;
    file.bytes[19] = 0x10;
    smf_store_le(file.bytes + 24, 8, smf_checksum(file.bytes, 24));
    ASSERT_FAILS(try_file(&file, &error), SMF_ERROR_INPUT, "bytes, past the limit of 268435456");
}

Test(limits, long_lists) {
    smf_plan *plan = TOY_PLAN(SMF_CC_SM80);
    smf_target_plan *target = plan->targets;
    const struct {
        void *items;
        size_t *count, size, limit;
    } lists[] = {
        {&target->ops->routes, &target->ops->route_count, sizeof(smf_route), 1024},
        {&target->ops, &target->op_count, sizeof(smf_op_plan), 4096},
        {&plan->targets, &plan->target_count, sizeof(smf_target_plan), 64},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(lists); i++) {
        void *items = calloc(lists[i].limit + 1, lists[i].size);
        memcpy(lists[i].items, &items, sizeof items);
        *lists[i].count = lists[i].limit + 1;
        ASSERT_FAILS(smf_engine_from_plan(plan, &engine, &error), SMF_ERROR_INPUT,
                     test_text("in one list, past the limit of %zu;", lists[i].limit));
        free(items);
    }
}

// NOLINTNEXTLINE(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): the sanitizers' own name
size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));

static size_t allocated_bytes(void) {
    if (__sanitizer_get_current_allocated_bytes)
        return __sanitizer_get_current_allocated_bytes();
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void *copies(smf_arena *arena, const void *item, size_t count, size_t size) {
    char *items = smf_arena_alloc(arena, count, size);
    for (size_t i = 0; i < count; i++)
        memcpy(items + i * size, item, size);
    return items;
}

#define COPIES(count, type, ...) copies(&arena, &(type){__VA_ARGS__}, count, sizeof(type))

/* The memory that decoding a plan of this one target takes, as a multiple of the file's size. */
static double growth_in_memory(smf_target_plan target) {
    uint8_t *bytes = NULL;
    size_t size = 0;
    smf_sections sections;
    smf_plan decoded = {0};
    ASSERT_OK(smf_engine_encode(&(smf_plan){.name = "", .cpu = target}, &bytes, &size, &error));
    ASSERT_OK(smf_sections_read((smf_bytes){bytes, size}, &decoded.arena, &sections, &error));
    size_t before = allocated_bytes();
    ASSERT_OK(smf_plan_decode(&sections, &decoded, &error));
    size_t taken = allocated_bytes() - before;
    smf_arena_release(&decoded.arena);
    free(bytes);
    return (double)taken / (double)size;
}

/* Items that hold only what they must are the fewest bytes that ask for a whole struct. */
Test(limits, a_small_plan_cannot_ask_for_much_memory) {
    smf_arena arena = {0};
    static const smf_tensor_map map;
    smf_argument *arguments = COPIES(48, smf_argument, .map = &map);
    smf_launch *full = COPIES(4, smf_launch, .arguments = arguments, .argument_count = 48);
    smf_launch *empty = COPIES(4, smf_launch, 0);
#define ROUTES(...)                                                                                          \
    COPIES(1, smf_op_plan, .desc.name = "", .route_count = 1024,                                             \
           .routes = COPIES(1024, smf_route, .variant = "", .numerics.recipe = "", __VA_ARGS__))
    const smf_target_plan targets[] = {
        {.op_count = 4096, .ops = COPIES(4096, smf_op_plan, .desc.name = "", .desc.kind = SMF_OP_GEMM)},
        {.kernel_count = 8192, .kernels = COPIES(8192, smf_kernel, .name = "", .source = "")},
        {.warnings = {COPIES(65536, const char *, ""), 65536}},
        {.op_count = 1, .ops = ROUTES(.launch_count = 0)},
        {.op_count = 1, .ops = ROUTES(.launch_count = 4, .launches = empty)},
        {.op_count = 1, .ops = ROUTES(.launch_count = 4, .launches = full)},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(targets); i++) {
        double growth = growth_in_memory(targets[i]);
        cr_assert(growth > 1 && growth <= 24, "plan %zu takes %.1f times its size", i, growth);
    }
    smf_arena_release(&arena);
}

Test(limits, operations_without_even_a_kind_are_refused_before_they_take_memory) {
    smf_arena arena = {0};
    smf_plan decoded = {0}, plan = {.name = "", .cpu = {.op_count = 4096}};
    plan.cpu.ops = COPIES(4096, smf_op_plan, .desc.name = "");
    uint8_t *bytes = NULL;
    size_t size = 0;
    smf_sections sections;
    ASSERT_OK(smf_engine_encode(&plan, &bytes, &size, &error));
    ASSERT_OK(smf_sections_read((smf_bytes){bytes, size}, &decoded.arena, &sections, &error));
    size_t before = allocated_bytes();
    cr_assert_neq(smf_plan_decode(&sections, &decoded, &error), SMF_OK);
    ASSERT_CONTAINS(error.message, "its ops are too short");
    cr_assert_leq(allocated_bytes() - before, 24 * size);
    smf_arena_release(&decoded.arena);
    smf_arena_release(&arena);
    free(bytes);
}

/* A zstd frame that states a size and holds one empty block. */
static smf_blob frame_that_claims(uint32_t size) {
    uint8_t frame[12] = {0x28, 0xB5, 0x2F, 0xFD, 0xA0, [9] = 1};
    smf_store_le(frame + 5, sizeof size, size);
    return (smf_blob){.bytes = toy_copy(frame, sizeof frame), .stored_size = sizeof frame};
}

static smf_status open_with_images(size_t count, uint32_t size) {
    smf_plan *plan = TOY_PLAN(SMF_CC_SM80);
    smf_kernel kernels[64];
    for (size_t i = 0; i < count; i++)
        kernels[i] = (smf_kernel){
            .name = test_text("k%zu", i), .source = "", .threads = 1, .cubin = frame_that_claims(size)};
    plan->targets->kernels = kernels;
    plan->targets->kernel_count = count;
    return smf_engine_from_plan(plan, &engine, &error);
}

Test(limits, images_that_unpack_to_too_much) {
    ASSERT_FAILS(open_with_images(1, (64 << 20) + 1), SMF_ERROR_INPUT, "unpacks to 67108865 bytes, past the");
    ASSERT_FAILS(open_with_images(33, 64 << 20), SMF_ERROR_INPUT, "together unpack to more than the limit");
    ASSERT_OK(open_with_images(32, 64 << 20));
    ASSERT_FAILS(smf_engine_extract(engine, scratch_path("images"), &error), SMF_ERROR_INPUT,
                 "does not unpack to its 67108864 bytes");
    smf_engine_close(engine);
}
