/* The grouped GEMM's variants and formats pass verify, and bench's check. */
#include "verify/engines.h"

#define VARIANTS SMF_SOURCE_DIR "/tools/verify/report/variants-grouped.yaml"
#define OP(name, keys) "- {name: " name ", grouped_gemm: {n: 100, k: 1100, experts: 7, " keys "}}\n"

static void assert_passes(const char *command) {
    command_result result = run_command("%s", command);
    cr_assert_eq(result.status, 0, "%s:\n%s%s", command, result.out, result.err);
}

Test(grouped, every_format_and_grouping_on_the_cpu) {
    scratch_file(
        "p.yaml",
        "targets: cpu\ndtype: bf16\ntokens: {max: 1100}\nops:\n" OP("f32", "top_k: 3, dtype: f32")
            OP("heads", "grouping: by_head") OP("fp8", "top_k: 2, grouping: by_choice, dtype: fp8") OP(
                "gptq", "top_k: 2, weight_format: int4, group_size: 32, zero_points: true, act_order: true")
                OP("fp8_block", "weight_format: fp8_block")
                    OP("mxfp4", "grouping: by_head, weight_format: mxfp4"));
    assert_passes("smforge build p.yaml -o e && smforge verify e --on cpu --json >report && "
                  "test $(grep -c '\"check\": \"dense_bits\"' report) = 6 && "
                  "smforge bench e --on cpu --check-only --section experts --rows 1,20");
}

/* Builds the variants of the operations that match an extended regular expression. */
static void assert_variants_pass(const char *ops, const char *target) {
    assert_passes(test_text("grep -E '^[a-z]|name: (%s),' '" VARIANTS "' >p.yaml && "
                            "smforge build p.yaml --every-variant --target %s -o e && smforge verify e",
                            ops, target));
}

Test(slow_grouped, every_variant) {
    assert_variants_pass("dense|gptq", "sm_75");
    assert_variants_pass("dense|heads|gptq|fp8_block", "sm_90");
}

/* Each expert has its own static scale. Tiles for few tokens are enough for these. */
Test(slow_grouped, other_formats_have_the_dense_bits) {
    static const char *const formats[][2] = {
        {"sm_89", "weight_format: fp8, activation_scales: static"},
        {"sm_100", "weight_format: fp8_block, activation_scales: block_ue8m0"},
        {"sm_75", "weight_format: int8, activation_scales: token"},
        {"sm_120", "weight_format: nvfp4"},
        {"sm_90", "dtype: fp8"},
        {"sm_86", "dtype: f32, weight_format: mxfp4"},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(formats); i++) {
        scratch_file("p.yaml",
                     test_text("targets: %s\ndtype: f16\ntokens: {max: 4}\nops:\n"
                               "- {name: grouped, grouped_gemm: {n: 40, k: 2048, experts: 5, top_k: 2, %s}}\n"
                               "- {name: dense, gemm: {n: 40, k: 2048, %s}}\n",
                               formats[i][0], formats[i][1], formats[i][1]));
        assert_passes(
            test_text("smforge build p.yaml -o e && smforge verify e --op grouped --json >report && "
                      "grep -q dense_bits report && "
                      "smforge --sim %s bench e --check-only --section experts --rows 3",
                      formats[i][0]));
    }
}
