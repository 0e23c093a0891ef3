/* A damaged engine is refused or harmless. These tests say the most under the sanitizers. */
#include "files.h"

#include "fuzz/readers/readers.h"
#include "ops/kind.h"

#include <stdlib.h>

static smf_error error;
static engine_file whole, file;

static void make_engine(void) {
    smf_plan *plan = fuzz_plan_with_every_record();
    smf_engine_close(fuzz_engine_without_code(plan));
    file = whole = file_of(plan);
    smf_plan_destroy(plan);
}

TestSuite(damage, .init = make_engine);
TestSuite(slow_damage, .init = make_engine);

static size_t count_maps(const smf_route *route) {
    size_t maps = 0;
    for (const smf_launch *launch = route->launches; launch < route->launches + route->launch_count; launch++)
        for (size_t i = 0; i < launch->argument_count; i++)
            maps += launch->arguments[i].map != NULL;
    return maps;
}

Test(damage, the_whole_engine_has_every_record_and_takes_every_call) {
    smf_engine *engine = NULL;
    ASSERT_OK(smf_engine_from_memory(whole.bytes, whole.size, &engine, &error));
    const smf_target_plan *target = smf_engine_target(engine, SMF_CC_SM90);
    size_t kinds = 0, maps = 0;
    for (const smf_op_plan *op = target->ops; op < target->ops + target->op_count; op++) {
        kinds |= 1U << op->desc.kind;
        maps += count_maps(op->routes);
    }
    cr_assert_eq(kinds, (1U << SMF_OP_KIND_END) - 2);
    cr_assert(maps > 0 && target->ops->rejection_count > 0);
    cr_assert(smf_target_kernel(target, "argmax")->custom.rejection_count > 0);
    fuzz_calls calls = fuzz_call_everything(engine);
    cr_assert(calls.made > 4 * target->op_count && calls.succeeded == calls.made, "%zu of %zu",
              calls.succeeded, calls.made);
    smf_engine_close(engine);
}

Test(damage, every_truncation_is_refused) {
    for (file.size = 1; file.size < whole.size; file.size++) {
        ASSERT_FAILS(try_file(&file, &error), SMF_ERROR_INPUT, "truncated");
        repair_file(&file);
        ASSERT_FAILS(try_file(&file, &error), SMF_ERROR_INPUT, "damaged");
        memcpy(file.bytes, whole.bytes, SMF_HEADER_BYTES);
    }
}

Test(damage, every_changed_byte_is_noticed) {
    for (size_t at = 0; at < file.size; at++) {
        file.bytes[at] ^= 1 << at % 8;
        cr_assert_eq(try_file(&file, &error), SMF_ERROR_INPUT, "byte %zu", at);
        file.bytes[at] ^= 1 << at % 8;
    }
    file.bytes[file.size++] = 0;
    ASSERT_FAILS(try_file(&file, &error), SMF_ERROR_INPUT, "too long");
}

/* The fuzzer's reader repairs the checksums. If the engine then opens, the reader saves, merges, reports on,
 * checks, binds and calls it. */
static void change_bytes_and_repair(int rounds, unsigned seed) {
    int opened = 0;
    for (int round = 0; round < rounds; round++) {
        file = whole;
        for (int change = 0; change <= round % 3; change++) {
            uint8_t *byte = &file.bytes[(size_t)rand_r(&seed) % file.size];
            *byte = round % 2 ? (uint8_t)rand_r(&seed) : (uint8_t)(*byte + rand_r(&seed) % 5 - 2);
        }
        opened += fuzz_engine(file.bytes, file.size);
    }
    cr_assert(opened > rounds / 20 && opened < rounds / 2, "%d opened, so the changes miss one side", opened);
}

Test(damage, seeded_changes_behind_repaired_checksums) {
    change_bytes_and_repair(1500, 1);
}

Test(slow_damage, more_seeded_changes) {
    change_bytes_and_repair(20000, 2);
}
