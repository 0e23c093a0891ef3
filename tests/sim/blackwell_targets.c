// Which of Blackwell's targets have which instruction, and which devices run their code.
#include "sim/harness.h"

#define MMA(kind, rest) "tcgen05.mma.cta_group::1.kind::" kind " [%r1], %rd1, %rd2, %r2, " rest ";"
#define SCALES "[%r3], [%r4], %p1"
#define FRAGMENTS " {%f0, %f1, %f2, %f3}, {%t, %t, %t, %t}, {%t, %t}, {%f0, %f1, %f2, %f3}"
#define TCGEN05 "100a 103a 110a 100f 103f 110f "
#define SM120 "120a 121a 120f 121f "

static CUresult load(const char *target, const char *body) {
    CUmodule module = NULL;
    return cuModuleLoadData(&module, module_text(test_text("sm_%s", target), body));
}

Test(blackwell_targets, an_instruction_needs_a_target_that_has_it) {
    static const char *const targets[] = {"90a",  "100",  "100a", "100f", "103",  "103a", "103f",
                                          "110a", "110f", "120",  "120a", "120f", "121a", "121f"};
    static const struct {
        const char *text, *targets;
    } uses[] = {
        {MMA("f16", "%p1"), TCGEN05},
        {MMA("f16", "%p1, 3"), "100a 103a 100f 103f "},
        {MMA("i8", "%p1"), "100a 110a "},
        {MMA("mxf4nvf4.block_scale.block16", SCALES), TCGEN05},
        {MMA("mxf4.block_scale.scale_vec::2X", SCALES), "100a 103a 110a "},
        {"cp.async.bulk.tensor.1d.cta_group::2.shared::cluster.global.mbarrier::complete_tx::bytes [%s], "
         "[%map, {0}], [%s];",
         TCGEN05},
        {"mma.sync.aligned.m16n8k32.row.col.kind::f8f6f4.f32.e2m1.e4m3.f32" FRAGMENTS ";", SM120},
        {"mma.sync.aligned.m16n8k64.row.col.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0" FRAGMENTS
         ", %t, {0, 0}, %t, {0, 0};",
         SM120},
        {"mma.sync.aligned.m16n8k32.row.col.kind::f8f6f4.f32.e5m2.e4m3.f32" FRAGMENTS ";", TCGEN05 SM120},
        {"cvt.rn.satfinite.e2m3x2.f32 %h1, %f1, %f2;", TCGEN05 SM120},
        {"cvt.rn.bf16x2.ue8m0x2 %r1, %h1;", TCGEN05 SM120},
        {"wgmma.fence.sync.aligned;", "90a "},
    };
    for (size_t i = 0; i < SIM_COUNT_OF(targets); i++) {
        start_device(test_text("sm_%ld", strtol(targets[i], NULL, 10)));
        for (size_t j = 0; j < SIM_COUNT_OF(uses); j++) {
            bool has = strstr(uses[j].targets, test_text("%s ", targets[i]));
            ASSERT_CU_FAILS(load(targets[i], uses[j].text), has ? CUDA_SUCCESS : CUDA_ERROR_INVALID_PTX,
                            has ? "" : ".target");
        }
    }
}

Test(blackwell_targets, only_family_code_runs_on_a_later_member) {
    start_device("sm_103");
    ASSERT_CU(load("100f", MMA("f16", "%p1")));
    ASSERT_CU_FAILS(load("100a", ""), CUDA_ERROR_INVALID_PTX, "does not run on sm_103");
    start_device("sm_121");
    ASSERT_CU(load("120f", ""));
    ASSERT_CU_FAILS(load("120a", ""), CUDA_ERROR_INVALID_PTX, "does not run on sm_121");
    start_device("sm_110");
    ASSERT_CU_FAILS(load("100f", ""), CUDA_ERROR_INVALID_PTX, "does not run on sm_110");
}

Test(blackwell_targets, what_is_missing_or_wrong_is_refused_by_name) {
    static const char *const refusals[][2] = {
        {"tcgen05.mma.ws.cta_group::1.kind::f16 [%r1], %rd1, %rd2, %r2, %p1;", "does not have .ws"},
        {"tcgen05.mma.sp.cta_group::1.kind::f16 [%r1], %rd1, %rd2, [%r3], %r2, %p1;", "does not have .sp"},
        {"tcgen05.shift.cta_group::1.down [%r1];", "does not have .shift"},
        {"tcgen05.ld.red.sync.aligned.32x32b.x2.max.f32 {%f0, %f1}, %f2, [%r1];", "does not have .red"},
        {"tcgen05.cp.cta_group::1.32x128b [%r1], %rd1;", "warpx4"},
        {MMA("mxf4nvf4.block_scale", SCALES), "must name blocks"},
        {MMA("mxf4.block_scale.block16", SCALES), "blocks of 32"},
        {MMA("f16", "%p1") "tcgen05.relinquish_alloc_permit.cta_group::2.sync.aligned;", "one .cta_group"},
        {"cvt.rn.e2m3x2.f32 %h1, %f1, %f2;", ".satfinite"},
        {"cvt.rn.bf16x2.e2m3x2 %r1, %h1;", ".version 9.2"},
        {"cvt.rn.f32.e2m3x2 %f1, %h1;", "do not convert"},
        {"cp.async.bulk.tensor.2d.shared::cta.global.tile::gather4.mbarrier::complete_tx::bytes [%s], [%map, "
         "{0, 1, 2, 3, 4}], [%s];",
         "does not have .tile::gather4"},
        {"brx.idx %r1, nowhere;", ".branchtargets"},
    };
    start_device("b200");
    for (size_t i = 0; i < SIM_COUNT_OF(refusals); i++) {
        ASSERT_CU_FAILS(load("100a", refusals[i][0]), CUDA_ERROR_INVALID_PTX, refusals[i][1]);
    }
}
