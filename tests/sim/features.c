// The architecture table, ptxas and the simulator must agree on which target has which instruction.
#include "sim/harness.h"

#include "target/architecture.h"

#include <smforge/builder.h>

#define FRAGMENTS " {f, f, f, f}, {r, r, r, r}, {r, r}, {f, f, f, f};"

static const struct use {
    smf_feature feature;
    const char *ptx;
} uses[] = {
    {SMF_FEATURE_TENSOR_CORES,
     "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {f, f, f, f}, {r, r}, {r}, {f, f, f, f};"},
    {SMF_FEATURE_MMA_K16, "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32" FRAGMENTS},
    {SMF_FEATURE_BF16_MMA, "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32" FRAGMENTS},
    {SMF_FEATURE_FP8_MMA, "mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32" FRAGMENTS},
    {SMF_FEATURE_CP_ASYNC, "cp.async.cg.shared.global [r], [d], 16;"},
    {SMF_FEATURE_WARP_REDUCE, "redux.sync.add.u32 r, r, -1;"},
    {SMF_FEATURE_CLUSTERS, "barrier.cluster.arrive;"},
    {SMF_FEATURE_TMA, "cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [d, {r}], [r];"},
    {SMF_FEATURE_DEPENDENT_LAUNCH, "griddepcontrol.wait;"},
    {SMF_FEATURE_WGMMA, "wgmma.fence.sync.aligned;"},
    {SMF_FEATURE_TCGEN05, "tcgen05.fence::before_thread_sync;"},
    {SMF_FEATURE_SCALED_MMA,
     "mma.sync.aligned.kind::mxf4.block_scale.m16n8k64.row.col.f32.e2m1.e2m1.f32.ue8m0 "
     "{f, f, f, f}, {r, r, r, r}, {r, r}, {f, f, f, f}, r, {0, 0}, r, {0, 0};"},
};

static const char *scoped(const char *ptx) {
    return test_text("{ .reg .f32 f; .reg .b32 r; .reg .b64 d; %s }", ptx);
}

static smf_status assemble(const smf_architecture *architecture, const char *ptx) {
    smf_compile_request request = {
        .struct_size = sizeof request,
        .source = test_text("extern \"C\" __global__ void test() { asm volatile(\"%s\"); }", scoped(ptx)),
        .file_name = "test.cu",
        .target = architecture->cc,
        .architecture_specific = architecture->features & SMF_FEATURE_CLUSTERS};
    smf_compiled compiled = {.struct_size = sizeof compiled};
    smf_status status = smf_compile(&request, &compiled, NULL);
    smf_compiled_release(&compiled);
    return status;
}

static bool simulates(const smf_architecture *architecture, const char *ptx) {
    const char *target =
        test_text("%s%s", architecture->name, architecture->features & SMF_FEATURE_CLUSTERS ? "a" : "");
    CUmodule module = NULL;
    return cuModuleLoadData(&module, module_text(target, scoped(ptx))) == CUDA_SUCCESS;
}

Test(slow_features, every_target_has_the_instructions_that_its_row_says) {
    size_t checked = 0;
    for (size_t i = 0; smf_compute_capability_at(i) != SMF_CC_NONE; i++) {
        const smf_architecture *architecture = smf_architecture_find(smf_compute_capability_at(i));
        if (assemble(architecture, "") != SMF_OK) {
            continue; // this NVRTC is older than the target
        }
        start_device(architecture->name);
        for (const struct use *use = uses; use < uses + SIM_COUNT_OF(uses); use++, checked++) {
            bool has = architecture->features & use->feature;
            cr_expect_eq(assemble(architecture, use->ptx) == SMF_OK, has, "ptxas, %s: %s", architecture->name,
                         use->ptx);
            cr_expect_eq(simulates(architecture, use->ptx), has, "the simulator, %s: %s", architecture->name,
                         use->ptx);
        }
    }
    cr_assert_geq(checked, 6 * SIM_COUNT_OF(uses));
}
