/* The tcgen05 GEMM's variants pass verify, and its code runs where its family does. */
#include "verify/engines.h"

/* With this k, a narrow operation has every variant. */
static void assert_variants_pass(const char *target, const char *keys) {
    scratch_file("p.yaml",
                 test_text("targets: %s\ndtype: f16\ntokens: {max: 300}\n"
                           "prefix_continuation_bit_exact: false\n"
                           "exclude: ['*plain*', '*_mma_*', '*_tma_*', '*_split?']\nops:\n"
                           "- {name: dense, gemm: {n: 776, k: 2064%s}}\n"
                           "- {name: grouped, grouped_gemm: {n: 264, k: 2064, experts: 5, top_k: 2%s}}\n",
                           target, keys, keys));
    command_result result =
        run_command("smforge build p.yaml --every-variant -o e --quiet && smforge verify e --strict");
    cr_expect_eq(result.status, 0, "%s%s: %s%s", target, keys, result.out, result.err);
}

Test(slow_tcgen05, every_variant_in_16_bits) {
    assert_variants_pass("sm_100", "");
}

Test(slow_tcgen05, every_variant_with_fp8_blocks) {
    assert_variants_pass("sm_100", ", weight_format: fp8_block, activation_scales: block");
}

Test(slow_tcgen05, every_variant_of_each_microscaled_format_on_some_target) {
    assert_variants_pass("sm_100", ", weight_format: nvfp4, activation_scales: nvfp4");
    assert_variants_pass("sm_103", ", weight_format: mxfp4, activation_scales: mxfp4");
    assert_variants_pass("sm_110", ", weight_format: mxfp8, activation_scales: mxfp8");
}

Test(tcgen05, an_sm_100_engine_serves_a_b300_and_no_other_family) {
    scratch_file("p.yaml", "targets: sm_100\ndtype: f16\ntokens: 1\nops: [{name: op, gemm: {n: 24, k: 64}}]");
    command_result result =
        run_command("smforge build p.yaml -o e --quiet && smforge inspect e --extract code && "
                    "grep -q '^.target sm_100f' code/sm_100/gemm_tcgen05_*.ptx && "
                    "smforge --sim b300 bench e --check-only --section gemm");
    cr_assert_eq(result.status, 0, "%s%s", result.out, result.err);
    result = run_command("smforge check e --device thor");
    cr_assert_eq(result.status, 1);
    ASSERT_CONTAINS(result.out, "add sm_110 to targets");
}
