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
};

int smf_gemm_exact_segments(const smf_problem *problem) {
    const smf_op_desc *op = problem->op;
    bool has_few_sms = problem->architecture->is_tegra || problem->architecture->cc == SMF_CC_SM75;
    int64_t widest = has_few_sms ? WIDEST_SPLIT_ON_FEW_SMS : WIDEST_SPLIT;
    if (!problem->tensor_cores || op->whole_n > widest || op->k < SHORTEST_SPLIT)
        return 1;
    int64_t wanted = smf_ceil_div(ENOUGH_BLOCKS, smf_ceil_div(op->whole_n, 16));
    return (int)smf_min(smf_min(wanted, op->k / SHORTEST_SEGMENT), MOST_SEGMENTS);
}

int smf_gemm_segments(const smf_gemm_shape *shape, const smf_problem *problem) {
    if (shape->walk == SMF_GEMM_WHOLE)
        return 1;
    return shape->segments > 0 ? shape->segments : smf_gemm_exact_segments(problem);
}

int64_t smf_gemm_segment_length(int64_t k, int segments) {
    return smf_round_up(smf_ceil_div(k, segments), SMF_GEMM_SEGMENT_UNIT);
}

static smf_numerics numerics_of(const smf_problem *problem, smf_mma_kind mma, int segments) {
    if (mma == SMF_MMA_NONE)
        return (smf_numerics){.recipe = "fma-chain-r1"};
    bool is_fp8 = smf_gemm_is_fp8(problem);
    const char *chain = is_fp8 ? "chain128" : "chain";
    smf_numerics numerics = {.mma = mma, .mma_k = is_fp8 ? 32 : 16};
    if (!(problem->architecture->features & SMF_FEATURE_MMA_K16))
        numerics.mma_k = 8;
    if (segments == 1)
        numerics.recipe = smf_arena_printf(problem->arena, "%s-r1", chain);
    else
        numerics.recipe = smf_arena_printf(problem->arena, "%s-fold%lld-r1", chain,
                                           (long long)smf_gemm_segment_length(problem->op->k, segments));
    return numerics;
}

smf_numerics smf_gemm_exact_numerics(const smf_problem *problem) {
    smf_mma_kind mma = problem->architecture->features & SMF_FEATURE_WGMMA ? SMF_MMA_WARPGROUP : SMF_MMA_WARP;
    return numerics_of(problem, problem->tensor_cores ? mma : SMF_MMA_NONE, smf_gemm_exact_segments(problem));
}

smf_numerics smf_gemm_numerics(const smf_variant *variant, const smf_problem *problem) {
    const smf_gemm_shape *shape = variant->shape;
    smf_mma_kind mma = shape->tile.kernel == SMF_GEMM_WGMMA ? SMF_MMA_WARPGROUP : SMF_MMA_WARP;
    return numerics_of(problem, variant->family->tensor_cores ? mma : SMF_MMA_NONE,
                       smf_gemm_segments(shape, problem));
}
