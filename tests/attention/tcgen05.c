/* Which operations get tcgen05, and that its signature never covers another instruction. The simulator gives
 * tcgen05 and mma.sync the same bits, so no run there could tell. */
#include "attention/rig.h"

#include "base/arithmetic.h"

static void expect_only(const char *target, const char *op, const char *dtype, smf_mma_kind mma) {
    const smf_target_plan *planned =
        plan_attention(target, op, test_text("dtype: %s", dtype), SMF_PLAN_EVERY_VARIANT)->targets;
    const smf_op_plan *own = planned->ops;
    for (const smf_route *route = own->routes; route < own->routes + own->route_count; route++) {
        cr_expect_eq(route->numerics.mma, mma, "%s on %s", route->variant, target);
        cr_expect_null(route->when, "%s must take every call", route->variant);
    }
    for (const smf_kernel *kernel = planned->kernels; kernel < planned->kernels + planned->kernel_count;
         kernel++)
        cr_expect_eq(kernel->family_specific, mma == SMF_MMA_TCGEN05 && !strstr(kernel->name, "_fold_"),
                     "%s on %s", kernel->name, target);
    cr_expect(smf_target_plan_is_bit_exact(planned, planned->cc), "%s on %s", op, target);
}

Test(tcgen05, serves_heads_of_64_and_128_in_every_form) {
    static const char *const targets[] = {"sm_100", "sm_103", "sm_110"};
    static const char *const forms[] = {"", ", window: 128, sinks: true, spans: true",
                                        ", chunk: 512, causal: false, softcap: 1000"};
    for (size_t t = 0; t < SMF_COUNT_OF(targets); t++)
        for (size_t f = 0; f < SMF_COUNT_OF(forms); f++) {
            expect_only(targets[t], test_text("heads: 28, kv_heads: 4, head_dim: 128%s", forms[f]), "bf16",
                        SMF_MMA_TCGEN05);
            expect_only(targets[t], test_text("heads: 142, kv_heads: 1, head_dim: 64%s", forms[f]), "f16",
                        SMF_MMA_TCGEN05);
        }
}

Test(tcgen05, the_rest_keeps_mma_sync_on_every_route) {
    expect_only("sm_100", "heads: 8, head_dim: 128" FP8_CACHE, "bf16", SMF_MMA_WARP);
    expect_only("sm_100", "heads: 8, head_dim: 96", "bf16", SMF_MMA_WARP);
    expect_only("sm_100", "heads: 8, head_dim: 256", "f16", SMF_MMA_WARP);
    expect_only("sm_107", "heads: 8, head_dim: 128", "bf16", SMF_MMA_WARP);
    expect_only("sm_120", "heads: 8, head_dim: 128", "bf16", SMF_MMA_WARP);
}

Test(tcgen05, is_the_choice_without_bit_exactness_too) {
    const smf_op_plan *op = plan_attention("b200", "heads: 32, kv_heads: 8, head_dim: 128",
                                           "dtype: bf16\nprefix_continuation_bit_exact: false", SMF_PLAN_BEST)
                                ->targets->ops;
    for (size_t i = 0; i < op->route_count; i++)
        ASSERT_CONTAINS(op->routes[i].variant, "_tcgen05_");
}

Test(tcgen05, only_long_prompts_take_the_tall_tile) {
    const smf_op_plan *op =
        plan_attention("b200", "heads: 32, kv_heads: 8, head_dim: 128", "dtype: bf16", SMF_PLAN_BEST)
            ->targets->ops;
    cr_assert_eq(op->route_count, 2);
    ASSERT_CONTAINS(op->routes[0].variant, "_r128_");
    ASSERT_CONTAINS(op->routes[1].variant, "_r256_");
    cr_expect(op->routes[0].max_rows >= 1024 && op->routes[0].max_rows < 2048);
}

/* One product takes its A from shared memory and the other from tensor memory. */
Test(tcgen05, both_products_of_prefill_and_decode_are_its_own_in_the_ptx) {
    scratch_file(
        "p.yaml",
        "targets: sm_100\ndtype: bf16\nops: [{name: a, attention: {heads: 8, kv_heads: 2, head_dim: 128}}]");
    command_result built =
        run_command("smforge build p.yaml -o e --quiet && smforge inspect e --extract code");
    cr_assert_eq(built.status, 0, "%s", built.err);
    ASSERT_CONTAINS(built.out, "/tcgen05-k16");
    cr_expect_str_eq(run_command("grep -lE 'mma\\.sync|wgmma' code/sm_100/*.ptx").out, "");
    static const char *const operands[] = {"%rd", "\\[%r"};
    for (size_t i = 0; i < SMF_COUNT_OF(operands); i++) {
        const char *files =
            run_command("grep -lE 'tcgen05\\.mma\\S* \\[%%r[0-9]+\\], %s' code/sm_100/*.ptx", operands[i])
                .out;
        ASSERT_CONTAINS(files, "attention_prefill_");
        ASSERT_CONTAINS(files, "attention_decode_");
    }
}
