/* Which GEMM variants the planner picks. */
#include "rig.h"

#include "base/arithmetic.h"

#include <smforge/builder.h>

static const char *const typical_targets[] = {"sm_75", "sm_80",  "sm_86", "sm_89",
                                              "sm_90", "sm_100", "sm_120"};

static const char *variant_at(const smf_plan *plan, size_t op, int64_t rows) {
    const smf_op_plan *planned = &plan->targets[0].ops[op];
    return planned->routes[route_for_rows(planned, rows)].variant;
}

static bool is_exact(const smf_plan *plan) {
    return smf_target_plan_is_bit_exact(&plan->targets[0], plan->targets[0].cc);
}

Test(planning, a_real_model_gets_few_kernels_and_one_chain) {
    for (size_t t = 0; t < SMF_COUNT_OF(typical_targets); t++) {
        smf_plan *plan = plan_for(typical_targets[t], "f16", SMF_PLAN_BEST, LLAMA_OPS);
        const smf_target_plan *target = &plan->targets[0];
        cr_assert(is_exact(plan));
        cr_assert_leq(target->kernel_count, 14, "%s", typical_targets[t]);
        for (size_t op = 0; op < target->op_count; op++) {
            cr_assert_str_neq(variant_at(plan, op, 1), variant_at(plan, op, 8192));
            for (size_t i = 0; i < target->ops[op].route_count; i++) {
                cr_assert_str_eq(target->ops[op].routes[i].numerics.recipe, "chain-r1");
                cr_assert_null(target->ops[op].routes[i].workspace_bytes);
            }
        }
        smf_plan_destroy(plan);
    }
}

Test(planning, prefill_uses_each_architectures_best_instructions) {
    static const char *const cases[][3] = {
        {"sm_75", "f16", "gemm_mma_f16_128x"},    {"sm_80", "bf16", "gemm_mma_bf16_128x"},
        {"sm_89", "fp8", "gemm_mma_fp8_"},        {"sm_90", "bf16", "gemm_wgmma_bf16_128x256"},
        {"sm_90", "fp8", "gemm_wgmma_fp8_"},      {"sm_120", "bf16", "gemm_tma_bf16_128x128"},
        {"sm_86", "f32", "gemm_plain_f32_64x64"}, {"gtx-1650", "f16", "gemm_plain_f16_64x64"},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        smf_plan *plan = plan_for(cases[i][0], cases[i][1], SMF_PLAN_BEST, LLAMA_OPS);
        ASSERT_CONTAINS(variant_at(plan, 2, 8192), cases[i][2]);
        smf_plan_destroy(plan);
    }
}

Test(planning, a_narrow_shape_splits_in_decode_and_replays_in_prefill) {
    for (size_t t = 0; t < SMF_COUNT_OF(typical_targets); t++) {
        smf_plan *plan = plan_for(typical_targets[t], "f16", SMF_PLAN_BEST,
                                  "ops: [{name: narrow, gemm: {n: 512, k: 8192}}]");
        ASSERT_CONTAINS(variant_at(plan, 0, 1), "_splitk");
        ASSERT_CONTAINS(variant_at(plan, 0, 8192), "_replay");
        cr_assert(is_exact(plan));
        smf_plan_destroy(plan);
    }
}

Test(planning, segments_do_not_depend_on_the_card) {
    const char *ops = "ops: [{name: a, gemm: {n: 64, k: 4096}}, {name: b, gemm: {n: 1024, k: 8192}}, {name: "
                      "c, gemm: {n: 64, k: 1024}}]";
    const char *recipes[] = {"chain-fold512-r1", "chain-fold1024-r1", "chain-r1"};
    const char *devices[] = {"l4", "rtx-4090"};
    for (size_t d = 0; d < SMF_COUNT_OF(devices); d++) {
        smf_plan *plan = plan_for(devices[d], "bf16", SMF_PLAN_BEST, ops);
        for (size_t op = 0; op < SMF_COUNT_OF(recipes); op++)
            cr_assert_str_eq(plan->targets[0].ops[op].routes[0].numerics.recipe, recipes[op]);
        smf_plan_destroy(plan);
    }
}

Test(planning, without_bit_exactness_a_real_model_splits_k) {
    const char *targets[] = {"sm_80", "sm_86", "sm_89", "sm_120"};
    for (size_t t = 0; t < SMF_COUNT_OF(targets); t++) {
        smf_plan *plan =
            plan_for(targets[t], "f16", SMF_PLAN_BEST, "prefix_continuation_bit_exact: false\n" LLAMA_OPS);
        cr_assert_not(is_exact(plan), "%s", targets[t]);
        smf_plan_destroy(plan);
    }
}

Test(planning, without_bit_exactness_prefill_does_not_replay) {
    smf_plan *plan =
        plan_for("sm_90", "f16", SMF_PLAN_BEST,
                 "prefix_continuation_bit_exact: false\nops: [{name: narrow, gemm: {n: 512, k: 8192}}]");
    ASSERT_CONTAINS(variant_at(plan, 0, 1), "_split");
    cr_assert_null(strstr(variant_at(plan, 0, 8192), "_replay"));
    cr_assert_not(is_exact(plan));
    smf_plan_destroy(plan);
}

Test(planning, fp8_on_hopper_never_uses_mma_sync) {
    smf_plan *plan =
        plan_for("sm_90", "fp8", SMF_PLAN_EVERY_VARIANT, "prefix_continuation_bit_exact: false\n" LLAMA_OPS);
    const smf_op_plan *op = &plan->targets[0].ops[0];
    for (size_t i = 0; i < op->route_count; i++)
        cr_assert_neq(op->routes[i].numerics.mma, SMF_MMA_WARP, "%s", op->routes[i].variant);
    smf_plan_destroy(plan);
}

Test(planning, routes_cover_any_token_limit) {
    const int64_t limits[] = {1, 9, 1000, 1 << 20};
    for (size_t i = 0; i < SMF_COUNT_OF(limits); i++) {
        smf_plan *plan = plan_for("sm_90", "bf16", SMF_PLAN_BEST,
                                  test_text("tokens: {max: %lld}\n" LLAMA_OPS, (long long)limits[i]));
        const smf_op_plan *op = &plan->targets[0].ops[0];
        int64_t covered = 0;
        for (const smf_route *route = op->routes; route < op->routes + op->route_count; route++) {
            cr_assert_eq(route->min_rows, covered + 1);
            covered = route->max_rows;
        }
        cr_assert_eq(covered, limits[i]);
        smf_plan_destroy(plan);
    }
}
