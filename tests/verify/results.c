/* What a report says of engines that are unusual without being planted with a kernel's fault. */
#include "verify/engines.h"

static void expect_pass_on_simulator_and_cpu(smf_engine *engine) {
    const verify_place places[] = {VERIFY_ON_SIM, VERIFY_ON_CPU};
    for (size_t i = 0; i < 2; i++) {
        json_object *report = verify_with(engine, (verify_options){.on = places[i]});
        cr_expect(cli_bool(report, "passed"), "%s", failures_of(report));
        json_object_put(report);
    }
    smf_engine_close(engine);
}

static void expect_failure(smf_engine *engine, const char *check, const char *message) {
    json_object *report = verify_with(engine, (verify_options){0});
    cr_expect_not(cli_bool(report, "passed"));
    cr_expect(matches(failures_of(report), test_text("\n%s: [^\n]*(%s)", check, message)), "%s",
              failures_of(report));
    json_object_put(report);
    smf_engine_close(engine);
}

static void expect_differences(const smf_engine *engine) {
    json_object *report = verify_with(engine, (verify_options){0});
    json_object *check = find_check(report, "prefill_decode_bits");
    cr_expect(cli_bool(report, "passed"), "%s", failures_of(report));
    cr_expect_not(cli_bool(json_object_array_get_idx(cli_member(report, "targets"), 0),
                           "prefix_continuation_bit_exact"));
    cr_expect_gt(cli_int(check, "expected_differences"), 0);
    cr_expect(matches(cli_string(check, "first_expected_difference"), "was 0x.* but is 0x"));
    json_object_put(report);
}

static void claim_next_routes_numerics(smf_route *route, smf_launch *launches) {
    (void)launches;
    route->numerics = route[1].numerics;
}

Test(results, gemm_differences_are_expected_only_where_the_signatures_differ) {
    smf_engine *engine = build_variants("targets: sm_86\nprefix_continuation_bit_exact: false\n" SMALL_GEMM,
                                        "gemm_mma_*_split4 gemm_mma_*_s[0-9]");
    expect_differences(engine);
    expect_failure(with_first_route(engine, claim_next_routes_numerics), "prefill_decode_bits", "was 0x");
    smf_engine_close(engine);
}

Test(slow_results, attention_without_bit_exactness_shows_differences) {
    smf_engine *engine =
        build_variants("targets: sm_86\nprefix_continuation_bit_exact: false\n" SMALL_ATTENTION(""),
                       "attention_mma_*_unsegmented");
    expect_differences(engine);
    smf_engine_close(engine);
}

static void never_launch_the_last(smf_route *route, smf_launch *launches) {
    launches[route->launch_count - 1].when = "y_stride == 123456";
}

static void never_admit(smf_route *route, smf_launch *launches) {
    (void)launches;
    route->when = "x_stride == 123456";
}

static void ask_for_less_workspace(smf_route *route, smf_launch *launches) {
    (void)launches;
    route->workspace_bytes = "256";
}

Test(results, faults_in_a_plan_are_caught_too) {
    smf_engine *engine = build_variants("targets: sm_86\n" SMALL_GEMM, "gemm_mma_*_splitk gemm_mma_*_replay");
    expect_failure(with_first_route(engine, never_launch_the_last), "coverage",
                   "the kernel gemm_fold.* never ran");
    expect_failure(with_first_route(engine, never_admit), "coverage", "no case meets the condition .*123456");
    expect_failure(with_first_route(engine, ask_for_less_workspace), "execution", "bounds|outside");
    smf_engine_close(engine);
}

Test(results, odd_shapes_and_tiny_limits_pass) {
    expect_pass_on_simulator_and_cpu(build_variants(
        "targets: gtx-1650\ndtype: f32\ntokens: {max: 2}\nops: [{name: op, gemm: {n: 1, k: 77}}]",
        "gemm_plain_*"));
    smf_engine *engine =
        build_variants("targets: sm_75\ndtype: f32\ntokens: {max: 3}\ncontext: 5\n"
                       "ops: [{name: op, attention: {heads: 3, kv_heads: 1, head_dim: 20, window: 2}}]",
                       "attention_plain_*");
    expect_pass_on_simulator_and_cpu(engine);
}

Test(slow_results, attention_without_a_causal_mask_passes) {
    smf_engine *engine =
        build_variants("targets: sm_89\n" SMALL_ATTENTION(", causal: false, scale: 0.3"), "attention_mma_*");
    expect_pass_on_simulator_and_cpu(engine);
}
