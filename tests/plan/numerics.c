#include "plan/plans.h"

#define GEMM "ops: [{name: op, gemm: {n: 4096, k: 4096}}]\n"

Test(numerics, exclude_changes_routes_but_never_bits) {
    const smf_target_plan *usual = plan_of("targets: [sm_90]\n" GEMM)->targets;
    const smf_target_plan *narrowed = plan_of("targets: [sm_90]\nexclude: ['*wgmma*']\n" GEMM)->targets;
    cr_assert_eq(usual->ops->routes[usual->ops->route_count - 1].numerics.mma, SMF_MMA_WARPGROUP);
    for (size_t i = 0; i < narrowed->ops->route_count; i++) {
        cr_assert_eq(narrowed->ops->routes[i].numerics.mma, SMF_MMA_WARP);
        cr_assert_str_eq(signature_of(narrowed, narrowed->ops, i), signature_of(usual, usual->ops, 0));
    }
}

Test(numerics, excluding_every_exact_variant_is_an_error) {
    smf_error error;
    const smf_plan *plan = NULL;
    const char *profile = "targets: [sm_86]\nexclude: ['*mma*']\n" GEMM;
    ASSERT_FAILS(try_plan(profile, &plan, &error), SMF_ERROR_UNSUPPORTED, "op on sm_86: no variant is left");
    plan = plan_of(test_text("%sprefix_continuation_bit_exact: false\n", profile));
    cr_assert_eq(plan->targets->ops->routes[0].numerics.mma, SMF_MMA_NONE);
}

Test(numerics, an_exclusion_that_matches_nothing_warns) {
    ASSERT_CONTAINS(warnings_of(plan_of("targets: [sm_86]\nexclude: [gem_*]\n" GEMM)->targets),
                    "'gem_*' matches no variant");
}

Test(numerics, cards_of_one_architecture_share_their_bits) {
    const smf_target_plan *small = plan_of("targets: [l4]\n" LLAMA_MODEL)->targets;
    const smf_target_plan *large = plan_of("targets: [rtx-4090]\ntokens: {max: 100}\n" LLAMA_MODEL)->targets;
    for (size_t i = 0; i < small->op_count; i++)
        cr_assert_str_eq(signature_of(small, &small->ops[i], 0), signature_of(large, &large->ops[i], 0));
}

Test(numerics, the_flag_follows_the_routes) {
    const char *profile = "targets: [75, 80, 86, 89, 90, 120]\ndtype: f16\n" LLAMA_MODEL;
    const smf_plan *exact = plan_of(profile);
    const smf_plan *relaxed = plan_of(test_text("%sprefix_continuation_bit_exact: false\n", profile));
    for (size_t i = 0; i < exact->target_count; i++) {
        cr_assert(smf_target_plan_is_bit_exact(&exact->targets[i], exact->targets[i].cc));
        cr_assert_not(smf_target_plan_is_bit_exact(&relaxed->targets[i], relaxed->targets[i].cc));
    }
    cr_assert(smf_target_plan_is_bit_exact(&relaxed->cpu, SMF_CC_NONE));
}

Test(numerics, instructions_agree_on_some_devices_only) {
    smf_numerics k8 = {"chain", SMF_MMA_WARP, 8, false}, k16 = {"chain", SMF_MMA_WARP, 16, false};
    smf_numerics warpgroup = {"chain", SMF_MMA_WARPGROUP, 16, false};
    cr_assert(smf_numerics_agree(&k8, &k16, SMF_DTYPE_F16, SMF_CC_SM86));
    cr_assert_not(smf_numerics_agree(&k8, &k16, SMF_DTYPE_F16, SMF_CC_SM120));
    cr_assert_not(smf_numerics_agree(&k8, &k16, SMF_DTYPE_F16, (smf_compute_capability)130));
    cr_assert(smf_numerics_agree(&k16, &warpgroup, SMF_DTYPE_BF16, SMF_CC_SM90));

    k16.mma_k = warpgroup.mma_k = 32;
    cr_assert_not(smf_numerics_agree(&k16, &warpgroup, SMF_DTYPE_FP8_E4M3, SMF_CC_SM90));
    k16.depends_on_batch = true;
    cr_assert_not(smf_numerics_agree(&k16, &k16, SMF_DTYPE_F16, SMF_CC_SM86));
}
