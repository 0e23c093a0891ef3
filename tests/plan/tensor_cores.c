#include "plan/plans.h"

static const smf_target_plan *target_for(const char *target, const char *dtype, const char *op) {
    return plan_of(test_text("targets: [%s]\ndtype: %s\nops: [{name: op, %s}]\n", target, dtype, op))
        ->targets;
}

static size_t tensor_core_routes(const smf_op_plan *op) {
    size_t count = 0;
    for (size_t i = 0; i < op->route_count; i++)
        count += op->routes[i].numerics.mma != SMF_MMA_NONE;
    return count;
}

Test(tensor_cores, every_route_of_the_readme_profile_has_them) {
    const smf_plan *plan =
        plan_of("targets: [75, 80, 86, 89, 90, 120]\noverrides: {sm_75: {dtype: f16}}\n" LLAMA_MODEL);
    cr_assert_eq(plan->target_count, 6);
    for (const smf_target_plan *target = plan->targets; target < plan->targets + 6; target++) {
        cr_assert_eq(target->op_count, 10);
        cr_assert_str_eq(warnings_of(target), "");
        for (size_t i = 0; i < target->op_count; i++)
            cr_assert_eq(tensor_core_routes(&target->ops[i]), i < 6 ? target->ops[i].route_count : 0);
    }
}

Test(tensor_cores, masked_edges_keep_them) {
    const smf_op_plan *op = target_for("sm_86", "f16", "gemm: {n: 50257, k: 768}")->ops;
    cr_assert_eq(tensor_core_routes(op), op->route_count);
    cr_assert_str_eq(op->tensor_core_rule, "smf_can_use_tensor_cores(m=16, n=50272, k=768) = true");
    cr_assert_eq(op->alignment, 16);
}

static void assert_plain(const smf_target_plan *target, const char *cause, const char *cure) {
    cr_assert_eq(tensor_core_routes(target->ops), 0);
    cr_assert_eq((size_t)target->ops->alignment, smf_dtype_size(target->ops->desc.input_dtype));
    ASSERT_CONTAINS(warnings_of(target), cause);
    ASSERT_CONTAINS(warnings_of(target), cure);
}

Test(tensor_cores, a_plain_variant_warns_with_the_cure) {
    const char *gemm = "gemm: {n: 64, k: 64}";
    assert_plain(target_for("sm_86", "f16", "gemm: {n: 64, k: 100}"), "k = 100", "pad k to 112");
    assert_plain(target_for("sm_86", "f16", "attention: {heads: 2, head_dim: 40}"), "head_dim = 40", "to 48");
    assert_plain(target_for("sm_90", "f32", gemm), "f32", "set dtype to f16 or bf16");
    assert_plain(target_for("sm_75", "bf16", gemm), "no bf16 tensor cores", "sm_75: {dtype: f16}");
    assert_plain(target_for("sm_86", "fp8", gemm), "no fp8 tensor cores", "sm_86: {dtype: f16}");
    assert_plain(target_for("gtx-1650", "f16", gemm), "GTX 1650 has no tensor cores", "target sm_75");
}

Test(tensor_cores, a_target_that_lacks_a_requirement_fails) {
    smf_error error;
    const smf_plan *plan = NULL;
    ASSERT_FAILS(try_plan("targets: [gtx-1650]\nrequire: [tensor_cores]\n" LLAMA_MODEL, &plan, &error),
                 SMF_ERROR_UNSUPPORTED, "sm_75 does not meet require");
    ASSERT_OK(try_plan("targets: [t4]\nrequire: [tensor_cores]\n" LLAMA_MODEL, &plan, &error));
}
