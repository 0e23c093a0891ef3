/* Right code is never refused, however the card's tensor cores round. */
#include "self_check/fixture.h"

static void expect_proven_on(const smf_engine *engine, const char *const *cards) {
    for (; *cards; cards++)
        expect_proven(engine, *cards);
    smf_engine_close((smf_engine *)engine);
}

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Groups of 8 products with 24 bits, and of 16 with 25. */
Test(slow_sound, every_kind_under_each_rounding) {
    expect_proven_on(build_profile(read_text_file(EVERY_KIND)), LIST("t4", "h100", "rtx-5090"));
}

#define EIGHT_BITS                                                                                           \
    "dtype: bf16\ntokens: {max: 20, opt: [20]}\nops:\n"                                                      \
    "  - {name: dense, dtype: fp8, gemm: {n: 48, k: 4096}}\n"                                                \
    "  - {name: token, gemm: {n: 48, k: 4096, weight_format: fp8, activation_scales: token}}\n"              \
    "  - {name: block, gemm: {n: 200, k: 4096, weight_format: fp8_block, activation_scales: block}}\n"       \
    "  - {name: int8, gemm: {n: 48, k: 1000, weight_format: int8, activation_scales: token}}\n"              \
    "  - name: static\n"                                                                                     \
    "    grouped_gemm: {n: 48, k: 256, experts: 5, top_k: 2, weight_format: int8, activation_scales: "       \
    "static}\n"

/* fp8 sums keep 13 bits on the first, go through f16 on the second, and keep 25 on the third. */
Test(slow_sound, quantised_activations_under_each_rounding) {
    expect_proven_on(build_profile("targets: sm_89\n" EIGHT_BITS), LIST("l4", "h100", "rtx-5090"));
}

#define OWN_INSTRUCTIONS                                                                                     \
    "dtype: bf16\ntokens: {max: 300, opt: [300]}\ncontext: 700\nops:\n"                                      \
    "  - {name: dense, gemm: {n: 4096, k: 4096}}\n"                                                          \
    "  - {name: attention, attention: {heads: 8, kv_heads: 2, head_dim: 128}}\n"

Test(slow_sound, the_instructions_of_hopper_and_blackwell) {
    expect_proven_on(build_profile("targets: [sm_90, sm_100]\n" OWN_INSTRUCTIONS), LIST("h100", "b200"));
}

#define MICROSCALED                                                                                          \
    "dtype: bf16\ntokens: {max: 20, opt: [20]}\nops:\n"                                                      \
    "  - {name: nvfp4, gemm: {n: 200, k: 1056, weight_format: nvfp4, activation_scales: nvfp4}}\n"           \
    "  - {name: mxfp8, gemm: {n: 200, k: 1056, weight_format: mxfp8, activation_scales: mxfp8}}\n"           \
    "  - name: mxfp4\n"                                                                                      \
    "    grouped_gemm: {n: 72, k: 288, experts: 9, top_k: 8, weight_format: mxfp4, activation_scales: "      \
    "mxfp4}\n"

Test(slow_sound, block_scaled_instructions) {
    expect_proven_on(build_profile("targets: [sm_100, sm_120]\n" MICROSCALED), LIST("b200", "rtx-5090"));
}

/* These have models' own widths, every way of routing, and every function. */
Test(slow_sound, row_operations_in_real_shapes) {
    for (const char *const *name = LIST("rows", "routing", "recurrent"); *name; name++) {
        smf_engine *engine = NULL;
        smf_plan *plan =
            plan_file(test_text(SMF_SOURCE_DIR "/tools/verify/report/variants-%s.yaml", *name), false);
        plan->target_count = 1;
        ASSERT_OK(smf_build(plan, NULL, &engine, &error));
        smf_plan_destroy(plan);
        expect_proven_on(engine, LIST("t4"));
    }
}

Test(sound, an_engine_of_the_first_release) {
    smf_engine *engine = NULL;
    ASSERT_OK(smf_engine_open(SMF_SOURCE_DIR "/tests/release/0.1.0/stored.engine", &engine, &error));
    for (const char *const *card = LIST("l4", "h100"); *card; card++) {
        use_card(*card);
        ASSERT_OK(check_engine(engine));
        cr_expect_gt(launch_count(), 30);
    }
    smf_engine_close(engine);
}
