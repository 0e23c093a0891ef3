/* Which problems each kind of GEMM kernel takes. */
#include "ops/gemm/plan/gemm.h"

#include "base/arithmetic.h"
#include "gemm/layout.h"

enum {
    MOST_SUMS_WITH_BLOCK_SCALES = 128 * 128
};

static const char *objection_to_types(const smf_gemm_tile *tile, const smf_problem *problem) {
    const smf_op_desc *op = problem->op;
    bool is_fp8 = smf_gemm_is_fp8(problem);
    if (op->weight_dtype != op->input_dtype)
        return smf_arena_printf(problem->arena, "needs x and w of one type, not %s and %s",
                                smf_dtype_name(op->input_dtype), smf_dtype_name(op->weight_dtype));
    if (smf_gemm_uses_scaled_mma(tile) && !(problem->architecture->features & SMF_FEATURE_SCALED_MMA))
        return smf_arena_printf(problem->arena, "needs %s, which %s lacks",
                                smf_feature_name(SMF_FEATURE_SCALED_MMA), problem->architecture->name);
    if (op->weight_format && problem->tensor_cores && tile->kernel == SMF_GEMM_PLAIN)
        return "is for packed weights only where tensor cores cannot take them";
    if (tile->kernel == SMF_GEMM_TCGEN05)
        return smf_gemm_is_int8(problem) ? "tcgen05 has no int8 products in code for a family" : NULL;
    if (smf_gemm_has_block_scales(problem) && tile->m * tile->n > MOST_SUMS_WITH_BLOCK_SCALES)
        return "the tile leaves no registers for block scales";
    if (smf_gemm_is_int8(problem) && tile->k_bytes > SMF_GEMM_SEGMENT_UNIT)
        return "its stages would be deeper than a segment of k";
    if (tile->inputs == (is_fp8 ? SMF_GEMM_16_BIT_INPUT : SMF_GEMM_FP8_INPUT))
        return smf_arena_printf(problem->arena, "the tile is for %s inputs", is_fp8 ? "16-bit" : "fp8");
    return NULL;
}

/* sm_90 and the sm_100 family emulate fp8 mma.sync in f16. */
static const char *objection_to_fp8(const smf_gemm_shape *shape, const smf_problem *problem) {
    const smf_gemm_tile *tile = &shape->tile;
    const smf_architecture *architecture = problem->architecture;
    if (!smf_gemm_is_fp8(problem) || tile->kernel == SMF_GEMM_PLAIN || tile->kernel == SMF_GEMM_WGMMA ||
        tile->kernel == SMF_GEMM_TCGEN05)
        return NULL;
    if (architecture->features & SMF_FEATURE_WGMMA)
        return smf_arena_printf(problem->arena, "fp8 mma.sync is emulated on %s, where wgmma is native",
                                architecture->name);
    bool is_crowded = tile->inputs == SMF_GEMM_FP8_INPUT ||
                      (shape->walk == SMF_GEMM_REPLAY && smf_gemm_has_block_scales(problem) &&
                       tile->inputs != SMF_GEMM_FP8_BLOCK_INPUT);
    if ((architecture->features & SMF_FEATURE_TCGEN05) && is_crowded)
        return smf_arena_printf(
            problem->arena, "fp8 mma.sync is emulated on %s, which takes more registers than the tile leaves",
            architecture->name);
    return NULL;
}

static const char *objection_to_walk(const smf_gemm_shape *shape, const smf_problem *problem) {
    const smf_op_desc *op = problem->op;
    if (shape->walk == SMF_GEMM_WHOLE)
        return NULL;
    int64_t tiles = smf_ceil_div(op->n, shape->tile.n);
    if (smf_gemm_segment_length(op->k, smf_gemm_segments(shape, problem)) >= op->k)
        return smf_arena_printf(problem->arena, "%s = %lld, k = %lld has only one segment",
                                op->whole_n == op->n ? "n" : "whole_n", (long long)op->whole_n,
                                (long long)op->k);
    if (shape->segments > 0 && tiles >= problem->device->sm_count)
        return smf_arena_printf(problem->arena, "%lld tiles along n fill %d SMs without a split",
                                (long long)tiles, problem->device->sm_count);
    return NULL;
}

const char *smf_gemm_objection(const smf_variant *variant, const smf_problem *problem) {
    const smf_gemm_shape *shape = variant->shape;
    if (shape->tile.kernel == SMF_GEMM_BUFFERED && (problem->architecture->features & SMF_FEATURE_CP_ASYNC))
        return "is for targets without cp.async";
    const char *reason = objection_to_types(&shape->tile, problem);
    reason = reason ? reason : objection_to_fp8(shape, problem);
    return reason ? reason : objection_to_walk(shape, problem);
}

const smf_variant_family smf_gemm_families[SMF_GEMM_KERNEL_COUNT] =
    SMF_GEMM_FAMILIES(smf_gemm_describe, smf_gemm_cost);
