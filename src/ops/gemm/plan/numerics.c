/* The order in which a GEMM sums k, and its signature. */
#include "ops/gemm/plan/gemm.h"

#include "base/arithmetic.h"
#include "gemm/layout.h"

enum {
    /* With more rows of w than this, the narrowest tiles already draw the memory's full bandwidth. */
    WIDEST_SPLIT = 1024,
    WIDEST_SPLIT_ON_FEW_SMS = 512,
    /* For a shorter k, the whole sum takes less time than launching the split-K fold. */
    SHORTEST_SPLIT = 2048,
    SHORTEST_SEGMENT = 512,
    /* Segments are added until 16-row tiles give this many CTAs. */
    ENOUGH_BLOCKS = 512,
    MOST_SEGMENTS = 16,
    /* Unpacking takes instructions, so decode needs this many warps of 16 rows to keep every scheduler busy.
     */
    ENOUGH_UNPACKING_WARPS = 1024,
    ENOUGH_UNPACKING_WARPS_ON_FEW_SMS = 256,
    SHORTEST_UNPACKED_SEGMENT = 1024,
    FORMAT_BYTES = 64,
};

int smf_gemm_exact_segments(const smf_problem *problem) {
    const smf_op_desc *op = problem->op;
    bool has_few_sms = problem->architecture->is_tegra || problem->architecture->cc == SMF_CC_SM75;
    if (problem->tensor_cores && smf_gemm_unpacks(problem)) {
        int64_t enough = has_few_sms ? ENOUGH_UNPACKING_WARPS_ON_FEW_SMS : ENOUGH_UNPACKING_WARPS;
        int64_t shortest = op->whole_n > WIDEST_SPLIT ? SHORTEST_UNPACKED_SEGMENT : SHORTEST_SEGMENT;
        int64_t most = op->k < SHORTEST_SPLIT ? 1 : smf_min(op->k / shortest, MOST_SEGMENTS);
        return (int)smf_min(smf_ceil_div(enough, smf_ceil_div(op->whole_n, 16)), most);
    }
    int64_t widest = has_few_sms ? WIDEST_SPLIT_ON_FEW_SMS : WIDEST_SPLIT;
    if (!problem->tensor_cores || op->whole_n > widest || op->k < SHORTEST_SPLIT)
        return 1;
    int64_t wanted = smf_ceil_div(ENOUGH_BLOCKS, smf_ceil_div(op->whole_n, 16));
    return (int)smf_min(smf_min(wanted, op->k / SHORTEST_SEGMENT), MOST_SEGMENTS);
}

int smf_gemm_segments(const smf_gemm_shape *shape, const smf_problem *problem) {
    if (shape->walk == SMF_GEMM_WHOLE)
        return 1;
    /* Counts that cut this k alike have one signature, so they must also cut verify's shorter ones alike. */
    int64_t k = problem->op->k;
    int exact = smf_gemm_exact_segments(problem);
    bool is_own = shape->segments > 0 &&
                  smf_gemm_segment_length(k, shape->segments) != smf_gemm_segment_length(k, exact);
    return is_own ? shape->segments : exact;
}

int64_t smf_gemm_segment_length(int64_t k, int segments) {
    return smf_round_up(smf_ceil_div(k, segments), SMF_GEMM_SEGMENT_UNIT);
}

static const char *chain_of(const smf_problem *problem, smf_mma_kind mma) {
    if (mma == SMF_MMA_NONE)
        return "fma-chain";
    if (smf_gemm_is_int8(problem))
        return "exact";
    /* tcgen05 keeps as many bits of an fp8 sum as of any other. */
    bool promotes = mma == SMF_MMA_TCGEN05 ? smf_gemm_has_block_scales(problem) : smf_gemm_is_fp8(problem);
    return promotes ? "chain128" : "chain";
}

static smf_numerics numerics_of(const smf_problem *problem, smf_mma_kind mma, int segments) {
    char buffer[FORMAT_BYTES];
    smf_text format = smf_text_over(buffer, sizeof buffer);
    if (problem->op->weight_format) {
        smf_gemm_append_format(&format, problem);
        smf_text_append(&format, "%s", smf_gemm_unpacks(problem) ? "-unpack-" : "-native-");
    }
    smf_numerics numerics = {
        .mma = mma == SMF_MMA_WARP && smf_gemm_is_microscaled(problem) ? SMF_MMA_WARP_SCALED : mma};
    if (mma != SMF_MMA_NONE && !smf_gemm_is_int8(problem))
        numerics.mma_k = smf_gemm_quantises(problem) || smf_gemm_is_fp8(problem)
                             ? SMF_FP8_MMA_K * smf_gemm_element_values(problem)
                         : problem->architecture->features & SMF_FEATURE_MMA_K16 ? 16
                                                                                 : 8;
    const char *fold = segments == 1
                           ? ""
                           : smf_arena_printf(problem->arena, "-fold%lld",
                                              (long long)smf_gemm_segment_length(problem->op->k, segments));
    numerics.recipe = smf_arena_printf(problem->arena, "%s%s%s-r1", buffer, chain_of(problem, mma), fold);
    return numerics;
}

smf_numerics smf_gemm_exact_numerics(const smf_problem *problem) {
    smf_mma_kind mma = problem->architecture->features & SMF_FEATURE_WGMMA ? SMF_MMA_WARPGROUP : SMF_MMA_WARP;
    if (smf_gemm_uses_tcgen05(problem))
        mma = SMF_MMA_TCGEN05;
    return numerics_of(problem, problem->tensor_cores ? mma : SMF_MMA_NONE, smf_gemm_exact_segments(problem));
}

smf_numerics smf_gemm_numerics(const smf_variant *variant, const smf_problem *problem) {
    const smf_gemm_shape *shape = variant->shape;
    smf_mma_kind mma = shape->tile.kernel == SMF_GEMM_WGMMA     ? SMF_MMA_WARPGROUP
                       : shape->tile.kernel == SMF_GEMM_TCGEN05 ? SMF_MMA_TCGEN05
                                                                : SMF_MMA_WARP;
    return numerics_of(problem, variant->family->tensor_cores ? mma : SMF_MMA_NONE,
                       smf_gemm_segments(shape, problem));
}
