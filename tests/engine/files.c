#include "files.h"

#include "fuzz/readers/readers.h"

smf_plan *rich_plan(void) {
    static const char *texts[] = {"TILE=64", ""};
    static smf_rejection rejection = {"wide", "needs 147456 B of shared memory"};
    smf_plan *plan = TOY_PLAN(SMF_CC_SM86, SMF_CC_SM90);
    smf_target_plan *target = &plan->targets[1];
    target->min_driver = 12080;
    target->nvrtc_build_id = "0123abcd";
    target->warnings = (smf_strings){texts, 1};

    smf_kernel *kernel = target->kernels;
    kernel->defines = (smf_strings){texts, 2};
    kernel->architecture_specific = kernel->family_specific = true;
    kernel->shared_bytes = 70000, kernel->static_shared_bytes = 48;
    kernel->register_budget = 168, kernel->registers = 99;

    smf_op_plan *gemm = &target->ops[TOY_GEMM];
    gemm->desc.input_dtype = gemm->desc.weight_dtype = SMF_DTYPE_FP8_E4M3;
    gemm->desc.scales = SMF_SCALES_TOKEN_CHANNEL;
    gemm->tensor_core_rule = "yes";
    gemm->rejections = &rejection, gemm->rejection_count = 1;
    smf_op_desc *attention = &target->ops[TOY_ATTENTION].desc;
    attention->window = 4096, attention->softcap = 50.5, attention->non_causal = true;

    smf_route *route = gemm->routes;
    route->when = "bias == 0";
    route->workspace_bytes = "m * 256", route->zeroed_bytes = "64";
    route->numerics.depends_on_batch = true;
    route->boundaries = (smf_boundaries){{16, 32}, {64}, {1, 2, 3, 4, 5, 6, 7, INT64_MAX}};
    route->launches->when = "m > 1";
    route->launches->grid[2] = "ceil_div(m, 2)";
    route->launches->dependent_launch = true;
    route->launches->arguments[1] = (smf_argument){.map = toy_map()};
    return plan;
}

engine_file file_of(const smf_plan *plan) {
    smf_error error;
    engine_file file;
    void *bytes = NULL;
    smf_engine *engine = toy_engine(plan);
    ASSERT_OK(smf_engine_to_memory(engine, &bytes, &file.size, &error));
    cr_assert_leq(file.size, sizeof file.bytes - 1024);
    memcpy(file.bytes, bytes, file.size);
    smf_free(bytes);
    smf_engine_close(engine);
    return file;
}

void repair_file(engine_file *file) {
    fuzz_repair_engine(file->bytes, file->size);
}

void append_section(engine_file *file, const char *type, const void *payload, size_t size) {
    uint8_t *section = file->bytes + file->size;
    memcpy(section + 8, type, 4);
    smf_store_le(section + 12, 4, size);
    memcpy(section + 16, payload, size);
    file->size += 16 + size;
    file->bytes[12]++;
    repair_file(file);
}

smf_status try_file(const engine_file *file, smf_error *error) {
    smf_engine *engine = NULL;
    smf_status status = smf_engine_from_memory(file->bytes, file->size, &engine, error);
    cr_assert_eq(engine != NULL, status == SMF_OK);
    smf_engine_close(engine);
    return status;
}
