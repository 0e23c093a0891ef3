/* Faults that kernel authors really make, each planted in one kernel of a small engine. verify must pass the
 * engine as it is, and fail each fault with the check and the message that explain it. */
#include "verify/engines.h"

#include "base/arithmetic.h"

#define EXPECT_CAUGHT(profile, variants, faults)                                                             \
    expect_caught(profile, variants, faults, SMF_COUNT_OF(faults))

#define PTX NULL
#define WRONG_VALUE "\\] \\(.*\\) is [^ ]*, not "
#define OTHER_BITS "was 0x[0-9a-f]{8} .* but is 0x[0-9a-f]{8}"

static void expect_caught(const char *profile, const char *variants, const fault *faults, size_t count) {
    smf_engine *sound = build_variants(profile, variants);
    json_object *report = verify_with(sound, (verify_options){0});
    cr_assert(cli_bool(report, "passed"), "the engine fails with no fault planted:%s", failures_of(report));
    json_object_put(report);

    for (const fault *planted = faults; planted < faults + count; planted++) {
        smf_engine *faulty = plant(sound, planted);
        report = verify_with(faulty, (verify_options){0});
        json_object *check = find_check(report, planted->check);
        cr_expect_not(cli_bool(report, "passed"), "%s was not caught", planted->name);
        cr_expect(matches(cli_string(check, "first_failure"), planted->message),
                  "%s should fail %s with '%s', but gave:%s", planted->name, planted->check, planted->message,
                  failures_of(report));
        json_object_put(report);
        smf_engine_close(faulty);
    }
    smf_engine_close(sound);
}

Test(faults, gemm_on_mma_sync) {
    static const fault faults[] = {
        {"a dropped barrier", "*_replay", PTX, "(bar|barrier)(\\.cta)?\\.sync[^;]*;", "", "execution",
         "race"},
        {"a late wait for cp.async", "*_replay", PTX, "cp\\.async\\.wait_group[^;]*;",
         "cp.async.wait_group 7;", "execution", "cp.async"},
        {"a wrong swizzle", "gemm_mma_*", "tile/swizzled.cuh", "address\\(lane_row, chunk\\)",
         "address(lane_row, chunk ^ (lane_row & 4))", "accuracy", WRONG_VALUE},
        {"a tail of k that is masked too late", "gemm_mma_*", "gemm/pipeline_copy.cuh", "k_left > 0",
         "k_left >= 0", "execution", "bounds|outside"},
        {"a reordered fold", "gemm_fold_*", "gemm/fold.cuh",
         "int segment = 0; segment < segments; \\+\\+segment",
         "int segment = segments - 1; segment >= 0; --segment", "prefill_decode_bits", OTHER_BITS},
        {"a fold that forgets its first segment", "gemm_fold_*", "gemm/fold.cuh", "int segment = 0;",
         "int segment = segments > 3;", "exact_integers", WRONG_VALUE},
        {"a store one column too far", "gemm_fold_*", "gemm/epilogue.cuh", "at\\.y < p\\.n", "at.y <= p.n",
         "guards", "none of its elements"},
        {"the bias of the row", "gemm_fold_*", "gemm/epilogue.cuh", "p\\.bias\\[min\\(place\\(i\\)\\.y",
         "p.bias[min(place(i).x", "accuracy", WRONG_VALUE},
        {"output that is cut, not rounded", "gemm_fold_*", "gemm/epilogue.cuh",
         "from_float<T>\\(values\\[i\\]\\)",
         "from_float<T>(sizeof(T) == 2 ? __uint_as_float(__float_as_uint(values[i]) & 0xFFFF0000) : "
         "values[i])",
         "rounded_output", "rounds to"},
    };
    EXPECT_CAUGHT("targets: sm_80\ndtype: bf16\n" SMALL_GEMM, "gemm_mma_*_splitk gemm_mma_*_replay", faults);
}

Test(faults, gemm_on_wgmma) {
    static const fault faults[] = {
        {"sums read before their wgmma ends", "gemm_wgmma_*", PTX, "wgmma\\.wait_group[^;]*0;",
         "wgmma.wait_group.sync.aligned 1;", "execution", "wgmma"},
        {"a stage used before TMA fills it", "gemm_wgmma_*", "gemm/pipeline_tma.cuh",
         "next\\.wait_full\\(\\);", "", "execution", "TMA|race|deadlock"},
        {"a stage given back while wgmma reads it", "gemm_wgmma_*", "gemm/chain_wgmma.cuh", "wgmma_wait<1>",
         "wgmma_wait<2>", "execution", "wgmma"},
        {"a barrier that expects too many bytes", "gemm_wgmma_*", "gemm/pipeline_tma.cuh",
         "WeightMaps::kStageBytes\\)", "WeightMaps::kStageBytes + 16)", "execution", "deadlock"},
        {"a persistent block that skips tiles", "gemm_wgmma_*", "gemm/persistent.cu",
         "index \\+= ", "index += 2 * ", "accuracy", "never written"},
    };
    EXPECT_CAUGHT("targets: sm_90\ndtype: f16\nprefix_continuation_bit_exact: false\n" SMALL_GEMM,
                  "gemm_wgmma_*_s[0-9]", faults);
}

#define ACCUMULATORS "gemm/tcgen05/accumulators.cuh"
#define ISSUER "gemm/tcgen05/issuer.cuh"

Test(slow_faults, gemm_on_tcgen05) {
    static const fault faults[] = {
        {"an accumulator refilled before it is drained", "*_pair", ISSUER, "sums\\.wait_drained\\(\\);", "",
         "execution", "tensor-memory race|mbarrier"},
        {"a pair that waits for one block's warps", "*_pair", ACCUMULATORS, "kMathWarps \\* kClusterSize",
         "kMathWarps", "execution", "tensor-memory race|mbarrier|deadlock"},
        {"both blocks of a pair load one half of w", "*_pair", "gemm/tcgen05/operands.cuh",
         "n0 \\+ cluster_rank\\(\\)", "n0 + 0", "accuracy", WRONG_VALUE},
        {"a narrowed tile that stores all its lanes", "*_16x64x*", "gemm/tcgen05/drain.cuh",
         "min\\(p\\.n, work\\.n0 \\+ width\\)", "p.n", "accuracy", WRONG_VALUE "|never written"},
    };
    EXPECT_CAUGHT(
        "targets: sm_100\ndtype: f16\ntokens: {max: 300}\nops: [{name: op, gemm: {n: 1032, k: 128}}]",
        "*_16x64x* *_pair", faults);
}

Test(slow_faults, gemm_on_tcgen05_with_scales) {
    static const fault faults[] = {
        {"shared columns given back before they are drained", "*_pair", "gemm/tcgen05/drain.cuh",
         "kRounds - shared_rounds", "0", "execution", "tensor-memory race"},
        {"the scales of the first product for all", "*_pair", ISSUER,
         "slice \\* kScaleTiles % SMF_SCALE_TILE_GROUPS", "0", "accuracy", WRONG_VALUE},
        {"a narrow tile with its neighbour's scales", "*_128x64x*", ISSUER, " \\+ skipped", "", "accuracy",
         WRONG_VALUE},
    };
    EXPECT_CAUGHT("targets: sm_100\ndtype: f16\ntokens: {max: 300}\nops: [{name: op, gemm: {n: 1032, k: 256, "
                  "weight_format: mxfp4, activation_scales: mxfp4}}]",
                  "*_128x64x* *_128x256x*_pair", faults);
}

Test(slow_faults, gemm_in_fp8) {
    static const fault faults[] = {
        {"one scale for all tokens", "gemm_fold_*", "gemm/epilogue.cuh", "scale_row\\(min\\(place\\(i\\)\\.x",
         "scale_row(min(0", "exact_integers", WRONG_VALUE},
        {"a scale contracted with the bias", "gemm_fold_*", "gemm/epilogue.cuh",
         "if \\(kScalesColumns && p\\.w_scale != nullptr\\)",
         "if (p.bias != nullptr) { _Pragma(\"unroll\") for (int i = 0; i < Count; ++i) { const int column = "
         "min(place(i).y, p.n - 1);"
         "sums[i] = __fmaf_rn(sums[i], p.w_scale[column], to_float(p.bias[column])); } return; } if (true)",
         "route_bits", OTHER_BITS},
    };
    EXPECT_CAUGHT("targets: sm_89\ndtype: fp8\n" SMALL_GEMM, "gemm_mma_*_splitk gemm_mma_*_replay", faults);
}

#define PACKED_GEMM(keys)                                                                                    \
    "tokens: {max: 40}\nops: [{name: op, gemm: {n: 72, k: 512, weight_format: " keys "}}]\n"

Test(faults, gemm_on_int4) {
    static const fault faults[] = {
        {"a swapped nibble", "gemm_mma_*", "formats/unpack.cuh", "word >> 4 \\* index",
         "word >> 4 * (index ^ 1)", "exact_integers", WRONG_VALUE},
        {"a wrong scale index", "gemm_mma_*", "gemm/operand_a.cuh", "0x3232", "0x1010", "exact_integers",
         WRONG_VALUE},
        {"one group for a whole stage", "gemm_mma_*", "gemm/operand_a.cuh", "slice \\* kSliceK / kGroup", "0",
         "exact_integers", WRONG_VALUE},
        {"a missing zero offset", "gemm_mma_*", "formats/unpack.cuh",
         "HasZeros \\? zero :", "false ? zero :", "exact_integers", WRONG_VALUE},
    };
    EXPECT_CAUGHT("targets: sm_80\ndtype: bf16\n" PACKED_GEMM("int4, group_size: 32, zero_points: true"),
                  "gemm_mma_*_16x*", faults);
}

Test(slow_faults, gemm_on_fp4) {
    static const fault faults[] = {
        {"a lost sign", "gemm_wgmma_*", "formats/unpack.cuh", "index\\) & kPairSigns", "index) & 0x8000",
         "exact_integers", WRONG_VALUE},
    };
    EXPECT_CAUGHT("targets: sm_90\ndtype: f16\n" PACKED_GEMM("nvfp4"), "gemm_wgmma_*", faults);
}

Test(slow_faults, gemm_with_block_scales) {
    static const fault faults[] = {
        {"the first block's scale for all", "gemm_mma_*", "gemm/promotion.cuh", "block\\+\\+", "block",
         "accuracy", WRONG_VALUE},
        {"a scale that is rounded down", "gemm_quantize_*", "gemm/stage_row.cuh", " \\+ 0x7FFFFFu", "",
         "accuracy", WRONG_VALUE},
    };
    EXPECT_CAUGHT("targets: sm_89\ndtype: bf16\n" PACKED_GEMM("fp8_block, activation_scales: block_ue8m0"),
                  "gemm_mma_*", faults);
}

#define SMALL_EXPERTS(keys)                                                                                  \
    "tokens: {max: 1200}\nops: [{name: op, grouped_gemm: {n: 72, k: 512, experts: 6, top_k: 2" keys "}}]\n"

Test(slow_faults, grouped_gemm) {
    static const fault faults[] = {
        {"the first expert's bias for all", "grouped_gemm_mma_*", "gemm/grouped/call.cuh",
         "i64\\(expert\\) \\* p\\.n", "0", "accuracy", WRONG_VALUE},
        {"a bad id that goes unreported", "grouped_gemm_mma_*", "gemm/grouped/schedule.cuh", "id >= 0 &&",
         "id > call.experts &&", "guards", "not reported"},
        {"a slice that forgets those before it", "grouped_gemm_sort", "gemm/grouped/sort.cu",
         "count\\(placed, ids, 0,", "count(counts, ids, 0,", "execution", "race|bounds|outside"},
        {"the first expert's order of k for all", "grouped_gemm_gather_*", "gemm/grouped/stage_input.cu",
         "order, expert \\* expert_bytes", "order, 0", "accuracy", WRONG_VALUE},
    };
    EXPECT_CAUGHT("targets: sm_80\ndtype: bf16\n" SMALL_EXPERTS(
                      ", weight_format: int4, group_size: 32, act_order: true"),
                  "grouped_gemm_mma_*_16x*", faults);
}

#define MICROSCALED_GEMM(format)                                                                             \
    "targets: sm_120\ndtype: bf16\n" PACKED_GEMM(format ", activation_scales: " format)

Test(slow_faults, gemm_on_scaled_mma) {
    static const fault of_nvfp4[] = {
        {"row g's scales for row g + 8", "gemm_mma_*", "gemm/microscales.cuh", "odd \\* 8", "0", "accuracy",
         WRONG_VALUE},
        {"the first stage's scales for all", "gemm_mma_*", "gemm/scale_copier.cuh",
         "source \\+= kStageWords \\* kWordStride;", "", "accuracy", WRONG_VALUE},
        {"x's scales without its global one", "gemm_quantize_*", "formats/microscale.cuh",
         "6\\.0f\\), \\*global_scale", "6.0f), 1.0f", "accuracy", WRONG_VALUE},
    };
    static const fault of_mxfp4[] = {
        {"one slice's scales for the next", "gemm_tma_*", "gemm/microscales.cuh",
         "before\\.b\\[j\\] >> shift", "before.b[j]", "accuracy", WRONG_VALUE},
        {"scales that the barrier does not wait for", "gemm_tma_*", "gemm/pipeline_tma.cuh",
         " \\+ ScaleTiles::kStageBytes", "", "execution", "TMA|race|deadlock|mbarrier"},
        {"a scale that is always rounded down", "gemm_quantize_*", "formats/microscale.cuh",
         "largest \\+ Carry", "largest", "accuracy", WRONG_VALUE},
    };
    EXPECT_CAUGHT(MICROSCALED_GEMM("nvfp4"), "gemm_mma_*_16x16x*", of_nvfp4);
    EXPECT_CAUGHT(MICROSCALED_GEMM("mxfp4"), "gemm_tma_*", of_mxfp4);
}

Test(faults, attention_on_mma_sync) {
    static const fault faults[] = {
        {"a causal mask that is off by one", "*_prefill_*", "attention/fragment.cuh", "key < seen",
         "key <= seen", "accuracy", WRONG_VALUE},
        {"a fold contracted the other way", "*_fold_*", "attention/softmax.cuh",
         "__fmaf_rn\\(segment, segment_factor, __fmul_rn\\(total, total_factor\\)\\)",
         "__fmaf_rn(total, total_factor, __fmul_rn(segment, segment_factor))", "prefill_decode_bits",
         OTHER_BITS},
        {"large scores that are not centred", "*_decode_*", "attention/team.cuh",
         "softmax\\[f\\]\\.centre\\([^;]*;", "", "accuracy", WRONG_VALUE},
        {"a dropped barrier", "*_decode_*", PTX, "(bar|barrier)(\\.cta)?\\.sync[^;]*;", "", "execution",
         "race"},
    };
    EXPECT_CAUGHT("targets: sm_80\ndtype: bf16\n" SMALL_ATTENTION(""), "attention_mma_*", faults);
}

Test(slow_faults, attention_with_a_window) {
    static const fault faults[] = {
        {"a window that is one short", "*_decode_*", "attention/fragment.cuh", "key >= seen", "key > seen",
         "accuracy", WRONG_VALUE},
        {"stale values that are not zeroed", "*_decode_*", "attention/stream.cuh",
         "tile\\.keys\\(\\)\\.has\\(",
         "[&](int key) { return tile.keys().has(key) || tile.keys().has(key - key % call.page_size); }(",
         "accuracy", "is -?nan"},
        {"a row sum in another order", "*_decode_*", "attention/fragment.cuh",
         "quarters\\.y\\), Combine\\{\\}\\(quarters\\.z", "quarters.z), Combine{}(quarters.y",
         "prefill_decode_bits", OTHER_BITS},
        {"a rescale decided for the whole warp", "*_prefill_*", "attention/softmax.cuh",
         "lags\\(call, largest_score\\) \\?", "largest_score > reference ?", "chunked_prefill_bits",
         OTHER_BITS},
        {"the first KV head for all", "*_prefill_*", "attention/tile.cuh", "u32\\(first_head\\) / kGroup",
         "0", "accuracy", WRONG_VALUE},
        {"a log-sum-exp that is off by 0.01%", "*_fold_*", "ptx/math.cuh", "0\\.693147", "0.693217",
         "accuracy", "^lse"},
    };
    EXPECT_CAUGHT("targets: sm_75\ndtype: f16\n" SMALL_ATTENTION(", window: 300, softcap: 20"),
                  "attention_mma_*", faults);
}

Test(slow_faults, attention_with_sinks_and_spans) {
    static const fault faults[] = {
        {"the first head's sink for all", "*_fold_*", "attention/fold.cu", "own, total, head",
         "own, total, 0", "accuracy", WRONG_VALUE},
        {"an lse without a sink that leads", "*_decode_*", "attention/softmax.cuh",
         "kLn2, call\\.sink_logits\\[head\\]", "kLn2, total.log_sum_exp(call)", "accuracy", "^lse"},
        {"a tile that stops at its first row's span", "*_prefill_*", "attention/tile.cuh",
         "span_end\\(call, kTileRows - 1\\)", "span_end(call, 0)", "accuracy", WRONG_VALUE},
    };
    EXPECT_CAUGHT("targets: sm_80\ndtype: bf16\n" SMALL_ATTENTION(", sinks: true, spans: true"),
                  "attention_mma_*", faults);
}

Test(slow_faults, attention_with_chunks_and_a_window_on_both_sides) {
    static const fault faults[] = {
        {"a chunk that starts one late", "*_prefill_*", "attention/tile.cuh",
         "chunk_start\\(past \\+ first\\)", "chunk_start(max(past + first - 1, 0))", "accuracy", WRONG_VALUE},
        {"a window that sees one too far ahead", "*_prefill_*", "attention/tile.cuh", "min\\(kWindow, ",
         "min(kWindow + 1, ", "accuracy", WRONG_VALUE},
    };
    EXPECT_CAUGHT("targets: sm_80\ndtype: bf16\n" SMALL_ATTENTION(", window: 40, chunk: 200, causal: false"),
                  "attention_mma_*", faults);
}

Test(slow_faults, attention_with_a_large_cap) {
    static const fault faults[] = {
        {"a tanh whose error is absolute", "*_decode_*", "attention/softmax.cuh", "near_zero : elsewhere",
         "elsewhere : elsewhere", "accuracy", WRONG_VALUE},
    };
    EXPECT_CAUGHT("targets: sm_86\ndtype: f16\n" SMALL_ATTENTION(", softcap: 1e6"), "attention_mma_*",
                  faults);
}

Test(slow_faults, attention_with_an_fp8_cache) {
    static const fault faults[] = {
        {"the first head's scales for all", "*_decode_*", "formats/cache.cuh", "scales\\[kv_head\\]",
         "scales[0]", "accuracy", WRONG_VALUE},
        {"a fold without v_scale", "*_fold_*", "attention/call.cuh", "cache_scale\\(v_scale",
         "cache_scale(nullptr", "accuracy", WRONG_VALUE},
        {"keys in another order than the queries", "*_prefill_*", "attention/products.cuh",
         "a\\[f\\], b\\.x, b\\.y", "a[f], b.y, b.x", "accuracy", WRONG_VALUE},
    };
    EXPECT_CAUGHT("targets: sm_80\ndtype: bf16\n" SMALL_ATTENTION(", weight_dtype: fp8"), "attention_mma_*",
                  faults);
}

Test(slow_faults, attention_on_wgmma) {
    static const fault faults[] = {
        {"scores read before their wgmma ends", "*_wgmma_*", PTX, "wgmma\\.wait_group[^;]*1;",
         "wgmma.wait_group.sync.aligned 2;", "execution", "wgmma"},
        {"a missing proxy fence", "*_wgmma_*", PTX, "fence\\.proxy\\.async[^;]*;", "", "execution", "proxy"},
    };
    EXPECT_CAUGHT("targets: sm_90\ndtype: bf16\n" SMALL_ATTENTION(""), "attention_wgmma_* attention_mma_*",
                  faults);
}

#define TCGEN05_ROWS "attention/tcgen05/rows.cuh"

Test(slow_faults, attention_on_tcgen05) {
    static const fault faults[] = {
        {"weights handed over before they are stored", "*_prefill_*", TCGEN05_ROWS,
         "tmem_wait_for_stores\\(\\);", "", "execution", "wait::st"},
        {"an output rescaled while it is summed", "*_decode_*", TCGEN05_ROWS, "kSlabs == 1", "false",
         "execution", "tensor-memory race|unwritten tensor memory"},
        {"an output that is not rescaled", "*_prefill_*", TCGEN05_ROWS, "rescale\\.apply\\(output\\);", "",
         "accuracy", WRONG_VALUE},
        {"stale values loaded by TMA", "*_decode_*", "attention/tcgen05/producers.cuh",
         "live\\.end - key >= kBlockKeys", "live.end - key >= kBlockKeys - 1", "accuracy", WRONG_VALUE},
    };
    EXPECT_CAUGHT("targets: sm_100\ndtype: bf16\n" SMALL_ATTENTION(""), "attention_tcgen05_*_r256_*", faults);
}
