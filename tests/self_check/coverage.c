/* Every kind and every variant gets a case. A driver that does no work shows that without compiling any. */
#include "bench/idle_driver.h"
#include "runtime/self_check/trial.h"
#include "self_check/fixture.h"

#include <glob.h>

static smf_arena arena;
static smf_strings launched;
static size_t launches, allocated;

static CUresult note_launch(CUfunction function) {
    smf_strings_add_new(&launched, &arena, (const char *)function);
    launches++;
    return CUDA_SUCCESS;
}

static CUresult note_dependent_launch(const CUlaunchConfig *config, CUfunction function) {
    (void)config;
    return note_launch(function);
}

static CUresult allocate(CUdeviceptr *address, size_t bytes) {
    allocated += bytes;
    *address = (CUdeviceptr)1 << 40;
    return CUDA_SUCCESS;
}

static CUresult download_zeros(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    (void)from, (void)stream;
    memset(to, 0, bytes);
    return CUDA_SUCCESS;
}

/* The driver passes for a real one, so the default option applies. */
static smf_status bind_idly(const smf_engine *engine, smf_compute_capability cc, smf_context **context) {
    static smf_driver idle;
    smf_device_properties device = smf_device_properties_default();
    ASSERT_OK(smf_device_describe(smf_architecture_serving(cc)->typical_device, &device, &error));
    idle = bench_idle_driver(&device);
    idle.is_hardware = true;
    idle.cuLaunchKernel = (__typeof__(idle.cuLaunchKernel))(void (*)(void))note_launch;
    idle.cuLaunchKernelEx = (__typeof__(idle.cuLaunchKernelEx))(void (*)(void))note_dependent_launch;
    idle.cuMemAlloc_v2 = allocate;
    idle.cuMemcpyDtoHAsync_v2 = download_zeros;
    launched = (smf_strings){0};
    launches = allocated = 0;
    return smf_context_create(engine, &idle, &device, NULL, context, &error);
}

static smf_engine *without_code(const char *path, bool every_variant) {
    smf_engine *engine = NULL;
    smf_plan *plan = plan_file(path, every_variant);
    ASSERT_OK(bench_engine_without_code(plan, &engine, &error));
    smf_plan_destroy(plan);
    return engine;
}

static void expect_all_launched(const char *path, bool every_variant, bool kinds[SMF_OP_KIND_END]) {
    smf_engine *engine = without_code(path, every_variant);
    const smf_plan *plan = smf_engine_plan(engine);
    for (const smf_target_plan *target = plan->targets; target < plan->targets + plan->target_count;
         target++) {
        smf_context *context = NULL;
        ASSERT_FAILS(bind_idly(engine, target->cc, &context), SMF_ERROR_UNSUPPORTED, "fails its self-check");
        for (size_t i = 0; i < target->kernel_count; i++)
            cr_expect(smf_strings_contain(&launched, target->kernels[i].name), "no case launches %s of sm_%d",
                      target->kernels[i].name, (int)target->cc);
        for (size_t i = 0; i < target->op_count; i++)
            kinds[target->ops[i].desc.kind] = true;
        cr_expect_lt(allocated, 32e6, "%s on sm_%d takes %zu bytes", path, (int)target->cc, allocated);
    }
    smf_engine_close(engine);
}

Test(coverage, every_kind_is_checked_by_default) {
    bool kinds[SMF_OP_KIND_END] = {0};
    expect_all_launched(EVERY_KIND, false, kinds);
    for (int kind = 1; kind < SMF_OP_KIND_END; kind++)
        cr_expect(kinds[kind], "add a small %s to " EVERY_KIND, smf_op_kind_name((smf_op_kind)kind));
}

Test(coverage, a_launch_that_needs_many_rows_gets_them) {
    bool kinds[SMF_OP_KIND_END] = {0};
    expect_all_launched(
        scratch_file("profile.yaml",
                     "targets: sm_80\ndtype: bf16\ntokens: {max: 200, opt: [1]}\n"
                     "ops: [{name: op, grouped_gemm: {n: 64, k: 64, experts: 128, top_k: 1}}]\n"),
        false, kinds);
}

Test(slow_coverage, every_variant_and_a_whole_model) {
    bool kinds[SMF_OP_KIND_END] = {0};
    glob_t found;
    cr_assert_eq(glob(SMF_SOURCE_DIR "/tools/verify/report/variants-*.yaml", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        expect_all_launched(found.gl_pathv[i], true, kinds);
    globfree(&found);
    expect_all_launched(SMF_SOURCE_DIR "/configs/llama-3-8b.yaml", false, kinds);
}

Test(coverage, every_operand_of_indices_has_a_rule) {
    for (int number = 1; number < SMF_OP_KIND_END; number++) {
        const smf_kind *kind = smf_kind_of((smf_op_kind)number);
        for (const smf_operand *operand = kind->operands; operand->pointer.name; operand++) {
            smf_trial_tensor none = {operand, smf_number_format_of(operand->format), .count = 0};
            int64_t unused = 0;
            if (none.format && none.format->encoding == SMF_ENCODING_INTEGER && operand->role != SMF_WRITTEN)
                cr_expect(smf_trial_fill_indices(NULL, &none, &unused),
                          "give %s of %s a rule in src/runtime/self_check/indices.c", operand->pointer.name,
                          kind->name);
        }
    }
}

static size_t launches_for(const char *ops) {
    smf_context *context = NULL;
    smf_engine *engine = without_code(
        scratch_file("profile.yaml", test_text("targets: sm_80\ndtype: bf16\ntokens: 8\nops: [%s]\n", ops)),
        false);
    ASSERT_FAILS(bind_idly(engine, SMF_CC_SM80, &context), SMF_ERROR_UNSUPPORTED, "fails its self-check");
    smf_engine_close(engine);
    return launches;
}

Test(coverage, shared_kernels_are_checked_once_in_their_largest_operation) {
    size_t alone = launches_for("{name: a, norm: {width: 64}}");
    cr_expect_eq(launches_for("{name: a, norm: {width: 64}}, {name: b, norm: {width: 512}}"), alone);
    ASSERT_CONTAINS(error.message, "b: the variant norm_vector_bf16,");
    cr_expect_eq(launches_for("{name: a, norm: {width: 64}}, {name: b, norm: {width: 64, type: layer}}"),
                 2 * alone);
}

Test(coverage, the_cure_names_every_wrong_variant) {
    launches_for("{name: a, norm: {width: 64}}, {name: b, quantize: {width: 64}}");
    ASSERT_CONTAINS(error.message, "this sm_80 code, so rebuild with another NVRTC");
    ASSERT_CONTAINS(error.message, "`exclude: [norm_vector_bf16, quantize_vector_bf16]`");
    ASSERT_CONTAINS(error.message, "SMFORGE_SELF_CHECK=0");
    cr_expect_null(strstr(error.message, "tcgen05"));
}

/* Its variants share their descriptors, so leaving out some would only bring in others as wrong. */
Test(coverage, the_cure_for_tcgen05_is_mma_sync) {
    smf_context *context = NULL;
    smf_engine *engine = without_code(
        scratch_file("profile.yaml", "targets: sm_100\ntokens: 8\nops: [{name: a, gemm: {n: 64, k: 64}}]\n"),
        false);
    ASSERT_FAILS(bind_idly(engine, SMF_CC_SM100, &context), SMF_ERROR_UNSUPPORTED,
                 "`exclude: [\"*tcgen05*\"]`");
    smf_engine_close(engine);
}

Test(coverage, an_operation_with_no_small_case_is_named) {
    smf_context *context = NULL;
    smf_engine *engine = without_code(
        scratch_file(
            "profile.yaml",
            "targets: sm_80\ndtype: bf16\nops: [{name: vast, norm: {width: 16777216, heads: 1024}}]\n"),
        false);
    ASSERT_OK(bind_idly(engine, SMF_CC_SM80, &context));
    ASSERT_CONTAINS(smf_context_binding(context).warning, "no small case for norm_vector_bf16 of vast");
    smf_context_destroy(context);
    smf_engine_close(engine);
}
