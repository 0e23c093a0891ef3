/* Every variant in the table, built and run on the simulator. The build itself fails on a spill, on a kernel
 * past its register budget and on a serialised wgmma. */
#include "rig.h"

#include "internal/calls.h"

#include <smforge/memory.h>

#include <math.h>
#include <stdlib.h>

/* `deep` has several segments and a partial last stage, and `wide` has several tiles along each side. */
#define EDGE_OPS                                                                                             \
    "prefix_continuation_bit_exact: false\n"                                                                 \
    "ops: [{name: deep, gemm: {n: 21, k: 2064}}, {name: wide, gemm: {n: 264, k: 48}}]\n"

enum {
    FEW_SMS = 2,
    MAX_ROUTES = 128
};

static void assert_accurate(const gemm_call *c, const float *y, const char *variant) {
    double tolerance = c->desc->input_dtype == SMF_DTYPE_FP8_E4M3 ? 1e-3 : 1e-5;
    int64_t i = 0, count = c->args.m * c->desc->n;
    while (i < count && fabs(y[i] - c->expected[i]) <= tolerance * c->magnitude[i])
        i++;
    cr_assert_eq(i, count, "%s: y[%lld] is %g, not %g", variant, (long long)i, y[i], c->expected[i]);
}

static bool same_bits(const gemm_call *c, const void *a, const void *b) {
    return memcmp(a, b, (size_t)(c->args.m * c->desc->n) * sizeof(float)) == 0;
}

static void assert_lean_main_loop(const gemm_call *c, const smf_route *route) {
    const smf_sim_launch *launch = c->rig->sim.launch_at(0);
    cr_assert_eq(launch->total.local_bytes, 0, "%s uses local memory", route->variant);
    cr_assert_eq(launch->total.shared_bank_conflicts, 0, "%s has bank conflicts", route->variant);
    cr_assert_eq(launch->in_mma_loops.mma_instructions > 0, route->numerics.mma != SMF_MMA_NONE);
}

static void assert_rounded_output_is_rounded(gemm_call *c, size_t route, const float *wide) {
    size_t count = (size_t)(c->args.m * c->desc->n);
    float *narrow = call_run(c, route, c->desc->output_dtype);
    float *rounded = malloc(2 * count * sizeof *rounded);
    cr_assert_not_null(rounded);
    smf_convert_from_f32(c->desc->output_dtype, rounded + count, wide, count);
    smf_convert_to_f32(c->desc->output_dtype, rounded, rounded + count, count);
    cr_assert(same_bits(c, narrow, rounded), "%s", smf_op_plan_of(c->op)->routes[route].variant);
    free(rounded);
    free(narrow);
}

/* Bits must be equal where signatures are. With `deep`, they must also differ where signatures do. */
static void check_routes(gemm_call *c, bool deep) {
    const smf_op_plan *op = smf_op_plan_of(c->op);
    smf_compute_capability cc = smf_context_binding(c->rig->context).target;
    float *results[MAX_ROUTES];
    cr_assert_leq(op->route_count, MAX_ROUTES);
    for (size_t i = 0; i < op->route_count; i++) {
        const smf_route *route = &op->routes[i];
        results[i] = call_run(c, i, SMF_DTYPE_F32);
        assert_accurate(c, results[i], route->variant);
        assert_lean_main_loop(c, route);
        for (size_t j = 0; j < i; j++) {
            bool agree =
                smf_numerics_agree(&route->numerics, &op->routes[j].numerics, c->desc->input_dtype, cc);
            if (agree || deep)
                cr_assert_eq(same_bits(c, results[i], results[j]), agree, "%s against %s", route->variant,
                             op->routes[j].variant);
        }
        if (!deep)
            assert_rounded_output_is_rounded(c, i, results[i]);
    }
    for (size_t i = 0; i < op->route_count; i++)
        free(results[i]);
}

static void check_variants(const char *device, const char *dtype, const char *exclude) {
    smf_plan *plan =
        plan_for(device, dtype, SMF_PLAN_EVERY_VARIANT, test_text(EDGE_OPS "exclude: [%s]", exclude));
    gemm_rig rig = rig_open(plan, device, FEW_SMS);
    gemm_call deep = call_create(&rig, 0, 9, 23);
    gemm_call wide = call_create(&rig, 1, 133, 272);
    check_routes(&deep, true);
    check_routes(&wide, false);
    call_destroy(&deep);
    call_destroy(&wide);
    rig_close(&rig);
}

Test(variants, cp_async_tiles_agree) {
    check_variants("rtx-3090", "bf16", "'*plain*', '*128x256*'");
}

Test(variants, wgmma_tiles_agree) {
    check_variants("h100", "bf16", "'*plain*', 'gemm_mma*', '*tma*', '*_128x??x*', '*x1[69]?x*'");
}

/* As after quantisation: a dependent launch starts while the one before it still writes its scales. */
Test(variants, scales_may_come_from_the_launch_before) {
    smf_error error;
    gemm_rig rig = rig_open(plan_for("rtx-5090", "fp8", SMF_PLAN_BEST,
                                     "tokens: {max: 1, opt: 1}\nops: [{name: g, gemm: {n: 16, k: 128}}]"),
                            "rtx-5090", FEW_SMS);
    gemm_call call = call_create(&rig, 0, 1, 16);
    smf_gemm_args args = call.args;
    args.out_dtype = SMF_DTYPE_F32;
    float *results[] = {device_bytes(&rig, 64), device_bytes(&rig, 64)};
    for (size_t i = 0; i < 2; i++) {
        args.y = results[i];
        cr_assert_eq(smf_gemm(call.op, &args, &error), SMF_OK, "%s", rig.sim.last_error());
        args.x_scale = args.w_scale = results[i];
    }
    smf_memory_free(rig.context, results[0]);
    smf_memory_free(rig.context, results[1]);
    call_destroy(&call);
    rig_close(&rig);
}

Test(variants, plain_tiles_agree) {
    check_variants("t4", "f32", "");
}

Test(slow_variants, sm_75) {
    check_variants("t4", "f16", "");
}

Test(slow_variants, sm_75_emulated_types) {
    check_variants("t4", "bf16", "");
    check_variants("t4", "fp8", "");
}

Test(slow_variants, sm_80) {
    check_variants("a100", "f16", "");
}

Test(slow_variants, sm_89_fp8) {
    check_variants("l4", "fp8", "");
}

Test(slow_variants, sm_90) {
    check_variants("h100", "bf16", "");
}

Test(slow_variants, sm_90_fp8) {
    check_variants("h100", "fp8", "");
}

/* Apart, since the simulator may give the two instructions the same bits. */
Test(slow_variants, sm_100_fp8) {
    check_variants("b200", "fp8", "'*tcgen05*'");
    check_variants("b200", "fp8", "'*plain*', 'gemm_mma*', '*_tma_*'");
}

Test(slow_variants, sm_120) {
    check_variants("rtx-5090", "bf16", "");
}

Test(slow_variants, sm_120_fp8) {
    check_variants("rtx-5090", "fp8", "");
}
