/* verify and bench's check on block-scaled mma.sync. */
#include "verify/engines.h"

#define VARIANTS SMF_SOURCE_DIR "/tools/verify/report/variants-microscaled.yaml"

static void assert_passes(const char *command) {
    command_result result = run_command("%s", command);
    cr_assert_eq(result.status, 0, "%s:\n%s%s", command, result.out, result.err);
}

/* The formats differ in the instruction and in its scales, and the tiles in how they load those. So NVFP4 has
 * every dense variant here and MXFP8 every grouped one; tools/gpu-report has the whole table. */
Test(slow_microscaled, every_variant_in_some_format_has_the_same_bits) {
    assert_passes("grep -E '^(dtype|tokens|ops)|name: (nvfp4|mxfp8_experts),' '" VARIANTS "' >p.yaml && "
                  "smforge build p.yaml --every-variant --target sm_120 -o e && smforge verify e");
}

/* Each expert has its own global scales. */
Test(slow_microscaled, experts_have_the_dense_bits) {
    static const char *const cases[][2] = {{"sm_120", "nvfp4"}, {"sm_121", "mxfp4"}, {"sm_120", "mxfp8"}};
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        const char *target = cases[i][0], *format = cases[i][1];
        const char *keys =
            test_text("n: 136, k: 523, weight_format: %s, activation_scales: %s", format, format);
        scratch_file("p.yaml", test_text("targets: %s\ndtype: f16\ntokens: {max: 4}\nops:\n"
                                         "- {name: grouped, grouped_gemm: {experts: 5, top_k: 2, %s}}\n"
                                         "- {name: dense, gemm: {%s}}\n",
                                         target, keys, keys));
        assert_passes(test_text("smforge build p.yaml -o e && smforge verify e --json >report && "
                                "grep -q dense_bits report && "
                                "smforge --sim %s bench e --check-only --section gemm,experts --rows 3",
                                target));
    }
}
