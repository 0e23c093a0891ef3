#include "engine/engine.h"
#include "engine/screen.h"
#include "files.h"

#include <stdlib.h>

/* Edits the last target of a good plan, through the names below, and expects a refusal, also from the
 * screening that a large plan gets. */
#define REFUSED(edit, message)                                                                               \
    do {                                                                                                     \
        start_from_good_plan();                                                                              \
        (edit);                                                                                              \
        ASSERT_FAILS(smf_engine_from_plan(plan, &engine, &error), SMF_ERROR_INPUT, message);                 \
        ASSERT_FAILS(screen_plan(), SMF_ERROR_INPUT, message);                                               \
    } while (0)

static smf_error error;
static smf_engine *engine;
static smf_plan *plan;
static smf_target_plan *target;
static smf_op_plan *gemm;
static smf_op_desc *attention;
static smf_launch *launch;
static smf_tensor_map *map;

static void start_from_good_plan(void) {
    plan = rich_plan();
    target = &plan->targets[1];
    gemm = &target->ops[TOY_GEMM];
    attention = &target->ops[TOY_ATTENTION].desc;
    launch = gemm->routes->launches;
    launch->arguments[1].map = map = toy_map();
}

static smf_status screen_plan(void) {
    smf_arena arena = {0};
    smf_sections sections;
    uint8_t *bytes = NULL;
    size_t size = 0;
    ASSERT_OK(smf_engine_encode(plan, &bytes, &size, &error));
    ASSERT_OK(smf_sections_read((smf_bytes){bytes, size}, &arena, &sections, &error));
    smf_status status = smf_plan_screen(&sections, &error);
    smf_arena_release(&arena);
    free(bytes);
    return status;
}

Test(validate, a_plan_that_is_large_enough_to_be_screened_opens_whole) {
    start_from_good_plan();
    char *name = calloc(SMF_LARGEST_UNSCREENED_PLAN + 1, 1);
    cr_assert_not_null(name);
    plan->name = memset(name, 'n', SMF_LARGEST_UNSCREENED_PLAN);
    ASSERT_OK(smf_engine_from_plan(plan, &engine, &error));
    smf_engine *again = toy_engine(smf_engine_plan(engine));
    cr_assert(smf_engine_equal(engine, again));
    smf_engine_close(again);
    smf_engine_close(engine);
    free(name);
}

Test(validate, targets_and_kernels) {
    REFUSED(target->cc = SMF_CC_SM86, "cc is 86, outside 87 to");
    REFUSED(plan->cpu.cc = SMF_CC_SM86, "cpu.cc is 86");
    REFUSED((plan->cpu.kernels = target->kernels, plan->cpu.kernel_count = 1), "the CPU's plan has kernels");
    REFUSED(target->kernels->name = "../store", "letters, digits, '_'");
    smf_kernel twins[] = {*target->kernels, *target->kernels};
    twins[0].name = twins[1].name = "twin";
    REFUSED((target->kernels = twins, target->kernel_count = 2), "two kernels are named twin");
    REFUSED(target->kernels->custom.entry = "store", "it launches a user's kernel");
    REFUSED(target->kernels->threads = 0, "target sm_90: kernel store: threads is 0");
    REFUSED(target->kernels->shared_bytes = -1, "shared_bytes is out of range");
    REFUSED(target->kernels->cubin = target->kernels->ptx = (smf_blob){0}, "neither a cubin nor PTX");
}

Test(validate, operations) {
    REFUSED(gemm->desc.kind = (smf_op_kind)99, "operation project: kind is 99");
    REFUSED(gemm->desc.weight_dtype = SMF_DTYPE_DEFAULT, "a data type is unknown");
    REFUSED(attention->name = "project", "target sm_90: two operations are named project");
    REFUSED(gemm->desc.name = "", "a name must be 1 to 240");
    REFUSED(gemm->desc.k = 0, "k is 0");
    REFUSED(gemm->max_tokens = 0, "max_tokens is 0");
    REFUSED(gemm->alignment = 24, "not a power of two");
    REFUSED(gemm->route_count = 0, "it has no route");
    REFUSED(attention->kv_heads = 3, "heads (4) must be a multiple of kv_heads (3)");
    REFUSED(attention->scale = __builtin_inf(), "scale must be positive and within the range of fp32");
}

Test(validate, routes) {
    REFUSED(gemm->routes->min_rows = 5, "route few: max_rows is 4");
    REFUSED(gemm->routes->min_rows = gemm->routes->max_rows = 0, "max_rows is 0, outside 1 to");
    REFUSED(gemm->routes->launch_count = 0, "launches nothing");
    REFUSED(gemm->routes->when = "tokens > 1", "expression 'tokens > 1'");
    REFUSED(launch->kernel = 1, "kernel is 1, outside 0 to 0");
    REFUSED(launch->arguments[0].value = NULL, "either a value or a tensor map");
    REFUSED(map->rank = 6, "no tensor map has rank 6");
    REFUSED(map->swizzle_bytes = 48, "swizzle 48");
    REFUSED(map->rank = 3, "lacks its base, a size or a stride");

    smf_argument maps[SMF_MAX_TENSOR_MAPS + 1];
    for (int i = 0; i <= SMF_MAX_TENSOR_MAPS; i++)
        maps[i] = (smf_argument){.map = toy_map()};
    REFUSED((launch->arguments = maps, launch->argument_count = SMF_MAX_TENSOR_MAPS + 1),
            "more than 6 tensor maps");
}
