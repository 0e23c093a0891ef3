/* What the planner makes of attention operations. */
#include "attention/rig.h"

#include "base/arithmetic.h"

static const char *const DEVICES[] = {"t4", "a100", "rtx-3090", "orin", "l4", "h100", "b200", "rtx-5090"};

static const smf_op_plan *op_of(const char *device, const char *op, const char *more) {
    return &plan_attention(device, op, more, SMF_PLAN_BEST)->targets[0].ops[0];
}

Test(variants, every_head_size_in_steps_of_16_gets_tensor_cores_and_one_arithmetic) {
    for (size_t i = 0; i < SMF_COUNT_OF(DEVICES); i++)
        for (int head_dim = 16; head_dim <= 512; head_dim += 16)
            for (int heads = 1; heads < 100; heads += 35) {
                const char *op = test_text("heads: %d, kv_heads: 1, head_dim: %d", heads, head_dim);
                const smf_target_plan *target =
                    plan_attention(DEVICES[i], op, "dtype: f16", SMF_PLAN_BEST)->targets;
                cr_expect(target->ops[0].routes[0].numerics.mma, "%s on %s", op, DEVICES[i]);
                cr_expect(smf_target_plan_is_bit_exact(target, target->cc), "%s on %s", op, DEVICES[i]);
            }
}

Test(variants, an_fp8_cache_gets_tensor_cores_too_and_shows_in_the_signature) {
    for (size_t i = 0; i < SMF_COUNT_OF(DEVICES); i++)
        for (int head_dim = 16; head_dim <= 512; head_dim += 16) {
            const char *op = test_text("heads: 36, kv_heads: 1, head_dim: %d" FP8_CACHE, head_dim);
            const smf_plan *plan = plan_attention(DEVICES[i], op, "dtype: f16", SMF_PLAN_BEST);
            ASSERT_CONTAINS(plan->targets[0].ops[0].routes[0].numerics.recipe, "flash-fp8kv-");
            ASSERT_CONTAINS(plan->cpu.ops[0].routes[0].numerics.recipe, "-fp8kv-");
            cr_expect(smf_target_plan_is_bit_exact(plan->targets, plan->targets->cc), "%s on %s", op,
                      DEVICES[i]);
        }
}

Test(variants, hopper_prefills_with_wgmma_and_keeps_a_route_for_other_pages) {
    const smf_op_plan *op = op_of("h100", "heads: 32, kv_heads: 8, head_dim: 128", "dtype: bf16");
    cr_assert_eq(op->route_count, 2);
    ASSERT_CONTAINS(op->routes[0].variant, "_wgmma_");
    ASSERT_CONTAINS(op->routes[0].when, "page_size");
    ASSERT_CONTAINS(op->routes[1].variant, "_mma_");
    cr_assert_null(op->routes[1].when);
}

Test(variants, giving_up_bit_exactness_drops_the_segments) {
    for (size_t i = 0; i < SMF_COUNT_OF(DEVICES); i++) {
        const smf_op_plan *op = op_of(DEVICES[i], "heads: 32, kv_heads: 8, head_dim: 128",
                                      "dtype: f16\nprefix_continuation_bit_exact: false");
        cr_expect(op->routes[0].numerics.depends_on_batch, "%s: %s", DEVICES[i], op->routes[0].variant);
    }
}

Test(variants, segments_stay_well_below_a_window) {
    static const struct {
        int window;
        const char *segments;
    } cases[] = {{0, "s512to4096"}, {4096, "s512to1024"}, {2048, "s512to512"}, {1024, "s256to256"}};
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        const char *op = test_text("heads: 8, head_dim: 64, window: %d", cases[i].window);
        ASSERT_CONTAINS(op_of("a100", op, "dtype: f16")->routes[0].numerics.recipe, cases[i].segments);
    }
}

Test(variants, what_tensor_cores_cannot_take_is_plain) {
    ASSERT_CONTAINS(op_of("h100", "heads: 8, head_dim: 72", "dtype: f16")->routes[0].variant, "plain");
    ASSERT_CONTAINS(op_of("h100", "heads: 8, head_dim: 328", "dtype: f16")->routes[0].variant, "plain");
    ASSERT_CONTAINS(op_of("h100", "heads: 8, head_dim: 64", "dtype: f32")->routes[0].variant, "plain");
    ASSERT_CONTAINS(op_of("t4", "heads: 8, head_dim: 64", "dtype: bf16")->routes[0].variant, "plain");
}
