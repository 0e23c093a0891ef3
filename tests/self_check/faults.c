/* Wrong layouts, each planted in one kernel's source. All stay within bounds, so only the values can tell. */
#include "self_check/fixture.h"

#include "base/arithmetic.h"

#include <fnmatch.h>

/* Here a fault's `check` is the operand that must be named. */
#define EXPECT_REFUSED(engine, card, ...)                                                                    \
    expect_refused(engine, card, (const fault[]){__VA_ARGS__, {.name = NULL}})
#define FAULT(name, kernel, file, pattern, replacement, operand)                                             \
    { name, kernel, file, pattern, replacement, operand, NULL }

static const char *kernel_of(const smf_engine *engine, const fault *planted) {
    const smf_kernel *kernel = smf_engine_plan(engine)->targets[0].kernels;
    while (fnmatch(planted->kernel, kernel->name, 0) != 0)
        kernel++;
    return kernel->name;
}

static void expect_refused(smf_engine *sound, const char *card, const fault *faults) {
    use_card(card);
    ASSERT_OK(check_engine(sound));
    for (const fault *planted = faults; planted->name; planted++) {
        smf_engine *faulty = plant(sound, planted);
        error.message[0] = '\0';
        cr_expect_eq(check_engine(faulty), SMF_ERROR_UNSUPPORTED, "%s: %s\n%s", planted->name, error.message,
                     sim.last_error());
        const char *pattern =
            test_text("launches .*%s.*values of %s are wrong.*NVRTC 1[0-9]\\.[0-9] .*exclude",
                      kernel_of(sound, planted), planted->check);
        cr_expect(matches(error.message, pattern), "%s: %s", planted->name, error.message);
        smf_engine_close(faulty);
    }
    smf_engine_close(sound);
}

#define AMPERE "targets: sm_80\ndtype: bf16\n"
#define ONE_OP(op) "tokens: {max: 100}\ncontext: 700\nops: [{name: op, " op "}]\n"

Test(faults, a_gemm) {
    EXPECT_REFUSED(build_variants(AMPERE SMALL_GEMM, "gemm_mma_*_splitk"), "a100",
                   FAULT("a wrong swizzle", "gemm_mma_*", "tile/swizzled.cuh", "address\\(lane_row, chunk\\)",
                         "address(lane_row, chunk ^ (lane_row & 4))", "y"),
                   FAULT("swapped columns", "gemm_fold_*", "gemm/fold.cuh", "quad \\* 4\\) \\+ i",
                         "quad * 4) + (i ^ 1)", "y"));
}

Test(slow_faults, a_gemm_with_subtler_faults) {
    EXPECT_REFUSED(build_variants(AMPERE SMALL_GEMM, "gemm_mma_*_splitk"), "a100",
                   FAULT("a stage that is used twice", "gemm_mma_*", "gemm/pipeline_copy.cuh",
                         "copy_next\\(w, ",
                         "if (filling == 2) { auto again = w; copy_next(again, w_panel(stage, 0).base); } "
                         "else copy_next(w, ",
                         "y"),
                   FAULT("swapped rows", "gemm_fold_*", "gemm/fold.cuh", "rows \\+ at\\.row",
                         "rows + min(at.row ^ 1, rows - 1)", "y"),
                   FAULT("a lost segment", "gemm_fold_*", "gemm/fold.cuh", "int segment = 0;",
                         "int segment = segments > 3;", "y"),
                   FAULT("the bias of the row", "gemm_fold_*", "gemm/epilogue.cuh",
                         "p\\.bias\\[min\\(place\\(i\\)\\.y", "p.bias[min(place(i).x", "y"));
}

Test(slow_faults, a_persistent_gemm) {
    EXPECT_REFUSED(
        build_variants("targets: sm_90\ndtype: f16\nprefix_continuation_bit_exact: false\n" SMALL_GEMM,
                       "gemm_wgmma_*_s[0-9]"),
        "h100",
        FAULT("skipped tiles", "gemm_wgmma_*", "gemm/persistent.cu", "index \\+= ", "index += 2 * ", "y"));
}

Test(slow_faults, packed_weights) {
    EXPECT_REFUSED(
        build_variants(
            AMPERE ONE_OP("gemm: {n: 72, k: 512, weight_format: int4, group_size: 32, zero_points: true}"),
            "gemm_mma_*_16x*"),
        "a100",
        FAULT("a swapped nibble", "gemm_mma_*", "formats/unpack.cuh", "word >> 4 \\* index",
              "word >> 4 * (index ^ 1)", "y"),
        FAULT("another row's scale", "gemm_mma_*", "gemm/operand_a.cuh", "0x3232", "0x1010", "y"),
        FAULT("another group of k", "gemm_mma_*", "gemm/operand_a.cuh", "slice \\* kSliceK / kGroup", "0",
              "y"));
}

Test(slow_faults, block_scales) {
    EXPECT_REFUSED(
        build_variants("targets: sm_89\ndtype: bf16\n" ONE_OP(
                           "gemm: {n: 72, k: 512, weight_format: fp8_block, activation_scales: block}"),
                       "gemm_mma_*"),
        "l4",
        FAULT("the first block's scale", "gemm_mma_*", "gemm/promotion.cuh", "block\\+\\+", "block", "y"),
        FAULT("x's scales in another order", "gemm_quantize_*", "gemm/stage_row.cuh",
              "width \\+ first\\) / block_k", "width + first) / block_k ^ 1", "y"));
}

#define MICROSCALED(target, format)                                                                          \
    "targets: " target "\ndtype: f16\ntokens: {max: 300}\n"                                                  \
    "ops: [{name: op, gemm: {n: 1032, k: 512, weight_format: " format ", activation_scales: " format "}}]\n"

Test(slow_faults, blackwells_own_instructions) {
    EXPECT_REFUSED(build_variants(MICROSCALED("sm_100", "mxfp4"), "*_128x256x*_pair"), "b200",
                   FAULT("one half of w for both CTAs", "*_pair", "gemm/tcgen05/operands.cuh",
                         "n0 \\+ cluster_rank\\(\\)", "n0 + 0", "y"),
                   FAULT("the first product's scales", "*_pair", "gemm/tcgen05/issuer.cuh",
                         "slice \\* kScaleTiles % SMF_SCALE_TILE_GROUPS", "0", "y"));
    EXPECT_REFUSED(
        build_variants(MICROSCALED("sm_120", "nvfp4"), "gemm_mma_*_16x16x*"), "rtx-5090",
        FAULT("row g's scales for row g + 8", "gemm_mma_*", "gemm/microscales.cuh", "odd \\* 8", "0", "y"));
}

Test(slow_faults, a_grouped_gemm) {
    EXPECT_REFUSED(build_variants(AMPERE ONE_OP("grouped_gemm: {n: 40, k: 128, experts: 64, top_k: 4}"),
                                  "grouped_gemm_mma_*"),
                   "a100",
                   FAULT("a late expert's neighbour", "grouped_gemm_sort", "gemm/grouped/sort.cu",
                         "u16\\(group\\)", "u16(group >= 32 && group < experts ? group ^ 1 : group)", "y"),
                   FAULT("another pair's row", "grouped_gemm_mma_*", "gemm/grouped/gather.cuh",
                         "x_offsets\\[Share::row\\(\\) \\+", "x_offsets[Share::row() / 2 +", "y"));
}

Test(slow_faults, attention) {
    EXPECT_REFUSED(build_variants(AMPERE SMALL_ATTENTION(", weight_dtype: fp8"), "attention_mma_*"), "a100",
                   FAULT("a mask that is off by one", "*_prefill_*", "attention/fragment.cuh", "key < seen",
                         "key <= seen", "out"),
                   FAULT("keys in another order than queries", "*_prefill_*", "attention/products.cuh",
                         "a\\[f\\], b\\.x, b\\.y", "a[f], b.y, b.x", "out"),
                   FAULT("the first KV head for all", "*_decode_*", "attention/tile.cuh",
                         "u32\\(first_head\\) / kGroup", "0", "out"),
                   FAULT("a fold without v_scale", "*_fold_*", "attention/call.cuh", "cache_scale\\(v_scale",
                         "cache_scale(nullptr", "out"));
}

/* The weights' layout in tensor memory is one that no card has confirmed. */
Test(slow_faults, attention_on_tcgen05) {
    EXPECT_REFUSED(build_profile("targets: sm_100\ndtype: bf16\n" SMALL_ATTENTION("")), "b200",
                   FAULT("weights in another layout", "*_prefill_*", "ptx/tcgen05.cuh", "16x128b\\.x16",
                         "16x256b.x8", "out"),
                   FAULT("weights in another layout", "*_decode_*", "ptx/tcgen05.cuh", "16x128b\\.x16",
                         "16x256b.x8", "out"));
}

/* Only a score that is far ahead of all before it takes this path. */
Test(slow_faults, the_rescaling_of_attention) {
    EXPECT_REFUSED(build_profile("targets: sm_100\ndtype: bf16\n" SMALL_ATTENTION("")), "b200",
                   FAULT("an output that is not rescaled", "*_prefill_*", "attention/tcgen05/rows.cuh",
                         "rescale\\.apply\\(output\\);", "", "out"),
                   FAULT("an output that is not rescaled", "*_decode_*", "attention/tcgen05/rows.cuh",
                         "rescale\\.apply\\(output\\);", "", "out"));
}

Test(slow_faults, latent_attention_and_its_indexer) {
    EXPECT_REFUSED(build_profile(AMPERE ONE_OP(
                       "latent_attention: {heads: 16, head_dim: 128, latent_dim: 64, scale: 0.1}")),
                   "a100",
                   FAULT("swapped columns", "*_fold_*", "latent_attention/fold.cu", "values\\[i\\]\\.x",
                         "values[i].y", "out"));
    EXPECT_REFUSED(build_profile(AMPERE ONE_OP("indexer: {heads: 16, head_dim: 64, top_k: 48}")), "a100",
                   FAULT("another head's weight", "indexer_streamed_*", "indexer/score.cuh",
                         "weights\\.y, dots", "weights.x, dots", "indices"));
}

Test(slow_faults, recurrent_layers) {
    EXPECT_REFUSED(build_profile(AMPERE ONE_OP("convolution: {width: 136, taps: 4}")), "a100",
                   FAULT("taps in reverse", "*", "convolution/convolution.cu", "weights\\[tap\\]",
                         "weights[kTaps - 1 - tap]", "(y|state)"));
    EXPECT_REFUSED(
        build_profile(
            AMPERE ONE_OP("recurrence: {rule: gated_delta, heads: 2, head_dim: 32, value_dim: 32}")),
        "a100",
        FAULT("swapped rows of the state", "*_direct_*", "recurrence/call.cuh",
              "load\\(state\\[slot\\] \\+ \\(row \\+ i\\)", "load(state[slot] + ((row + i) ^ 1)", "state"));
}

Test(slow_faults, row_operations) {
    static const struct {
        const char *op;
        fault planted;
    } cases[] = {
        {"norm: {width: 64}",
         FAULT("swapped weights", "*", "norm/norm.cu", "w\\.at\\[i\\]", "w.at[i ^ 1]", "y")},
        {"rotary: {heads: 2, head_dim: 32}",
         FAULT("another pair's angle", "*", "rotary/rotary.cu", "cos\\.at\\[i\\]", "cos.at[i ^ 1]", "q_out")},
        {"activation: {width: 64, function: silu, gated: true}",
         FAULT("the gate for up", "*", "activation/activation.cu", "is_up \\* kChunk \\+ i",
               "!is_up * kChunk + i", "y")},
        {"quantize: {width: 64}", FAULT("another row's scale", "*", "quantize/quantize.cu",
                                        "scales\\[team\\.row\\]", "scales[team.row / 2]", "scale")},
        {"log_softmax: {width: 50000}",
         FAULT("a thread's sum that is lost", "*", "log_softmax/log_softmax.cu", "__fmul_rn\\(own_sum, ",
               "__fmul_rn(threadIdx.x % 32 ? own_sum : 0.0f, ", "y")},
        {"routing: {experts: 64, top_k: 4}", FAULT("another expert's bias", "*", "routing/routing.cu",
                                                   "bias\\[expert\\]", "bias[expert ^ 1]", "weights")},
        {"combine: {width: 64, top_k: 4}", FAULT("another choice's weight", "*", "combine/combine.cu",
                                                 "weights\\[pairs \\+ choice\\]", "weights[pairs]", "y")},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++)
        EXPECT_REFUSED(build_profile(test_text(AMPERE ONE_OP("%s"), cases[i].op)), "a100", cases[i].planted);
}

#define WRITER AMPERE ONE_OP("cache_write: {kv_heads: 2, head_dim: 64}")

static smf_status check_writer(const char *pattern, const char *replacement) {
    use_card("a100");
    smf_engine *sound = build_profile(WRITER);
    smf_engine *faulty =
        plant(sound, &(fault)FAULT("it", "*", "cache_write/cache_write.cu", pattern, replacement, NULL));
    smf_status status = check_engine(faulty);
    smf_engine_close(faulty);
    smf_engine_close(sound);
    return status;
}

Test(slow_faults, faults_that_no_value_shows) {
    ASSERT_FAILS(check_writer("slot >= slot_count", "slot > 0"), SMF_ERROR_UNSUPPORTED,
                 "reports a bad index");
    ASSERT_FAILS(check_writer("if \\(v_cache == k_cache\\)",
                              "k_cache[slot_count * k_cache_token_stride] = k[0]; if (v_cache == k_cache)"),
                 SMF_ERROR_UNSUPPORTED, "writes past the end of k_cache");
    ASSERT_FAILS(check_writer("slots\\[token\\]", "slots[token + (1 << 28)]"), SMF_ERROR_DRIVER,
                 "`exclude: [cache_write_vector_bf16]`");
}
