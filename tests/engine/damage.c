/* A damaged engine is refused or harmless. These tests say the most under the sanitizers. */
#include "files.h"

#include <smforge/smforge.h>

#include <stdlib.h>

static smf_error error;

Test(damage, every_truncation_is_refused) {
    const engine_file whole = file_of(rich_plan());
    for (size_t size = 1; size < whole.size; size++) {
        engine_file cut = whole;
        cut.size = size;
        ASSERT_FAILS(try_file(&cut, &error), SMF_ERROR_INPUT, "truncated");
        repair_file(&cut);
        ASSERT_FAILS(try_file(&cut, &error), SMF_ERROR_INPUT, "damaged");
    }
}

Test(damage, every_changed_byte_is_noticed) {
    engine_file file = file_of(rich_plan());
    for (size_t at = 0; at < file.size; at++) {
        file.bytes[at] ^= 1 << at % 8;
        cr_assert_eq(try_file(&file, &error), SMF_ERROR_INPUT, "byte %zu", at);
        file.bytes[at] ^= 1 << at % 8;
    }
    file.bytes[file.size++] = 0;
    ASSERT_FAILS(try_file(&file, &error), SMF_ERROR_INPUT, "too long");
}

static void query_on_cpu(const smf_engine *engine) {
    static smf_device_properties cpu = {.struct_size = sizeof cpu, .backend = SMF_BACKEND_CPU};
    const smf_bind_options one_thread = {.struct_size = sizeof one_thread, .cpu_threads = 1};
    const smf_call_shape shape = {.struct_size = sizeof shape, .rows = 1};
    smf_op_details details = {.struct_size = sizeof details};
    smf_context *context = NULL;
    size_t bytes = 0;
    ASSERT_OK(smf_context_create(engine, NULL, &cpu, &one_thread, &context, &error));
    for (size_t i = 0; i < smf_op_count(context); i++) {
        smf_op_info(smf_op_at(context, i), &shape, &details, NULL);
        smf_op_workspace_bytes(smf_op_at(context, i), NULL, &bytes, NULL);
    }
    smf_context_destroy(context);
}

/* All that a program may do with an engine short of running its code. */
static void use(const smf_engine *engine, const smf_device_properties *gpu) {
    const smf_plan *plan = smf_engine_plan(engine);
    char *text = NULL;
    ASSERT_OK(smf_plan_to_json(plan, &text, &error));
    free(text);
    smf_engine_check(engine, gpu, NULL, NULL, &error);
    for (size_t t = 0; t < plan->target_count; t++)
        for (size_t k = 0; k < plan->targets[t].kernel_count; k++)
            if (smf_blob_unpack(&plan->targets[t].kernels[k].ptx, &text, NULL) == SMF_OK)
                free(text);
    query_on_cpu(engine);
}

static void change_bytes_and_repair(int rounds, unsigned seed) {
    const engine_file whole = file_of(rich_plan());
    smf_device_properties gpu = smf_device_properties_default();
    ASSERT_OK(smf_device_describe("h100", &gpu, &error));
    int opened = 0;
    for (int round = 0; round < rounds; round++) {
        engine_file file = whole;
        for (int change = 0; change <= round % 3; change++) {
            uint8_t *byte = &file.bytes[(size_t)rand_r(&seed) % file.size];
            *byte = round % 2 ? (uint8_t)rand_r(&seed) : (uint8_t)(*byte + rand_r(&seed) % 5 - 2);
        }
        repair_file(&file);
        smf_engine *engine = NULL;
        smf_status status = smf_engine_from_memory(file.bytes, file.size, &engine, &error);
        cr_assert(status == SMF_OK || status == SMF_ERROR_INPUT || status == SMF_ERROR_UNSUPPORTED);
        if (status == SMF_OK)
            use(engine, &gpu);
        opened += status == SMF_OK;
        smf_engine_close(engine);
    }
    cr_assert(opened > rounds / 20 && opened < rounds / 2, "%d opened, so the changes miss one side", opened);
}

Test(damage, seeded_changes_behind_repaired_checksums) {
    change_bytes_and_repair(5000, 1);
}

Test(slow_damage, more_seeded_changes) {
    change_bytes_and_repair(100000, 2);
}
