/* Which problems each kind of GEMM kernel takes. */
#include "ops/gemm/plan/gemm.h"

#include "base/arithmetic.h"

static bool accepts_types(const smf_gemm_tile *tile, const smf_problem *problem, smf_text *reason) {
    const smf_op_desc *op = problem->op;
    bool is_fp8 = smf_gemm_is_fp8(problem);
    if (op->weight_dtype != op->input_dtype)
        smf_text_append(reason, "needs x and w of one type, not %s and %s", smf_dtype_name(op->input_dtype),
                        smf_dtype_name(op->weight_dtype));
    else if (tile->inputs == (is_fp8 ? SMF_GEMM_16_BIT_INPUT : SMF_GEMM_FP8_INPUT))
        smf_text_append(reason, "the tile is for %s inputs", is_fp8 ? "16-bit" : "fp8");
    else
        return true;
    return false;
}

/* sm_90 and the sm_100 family emulate fp8 mma.sync in f16. */
static bool accepts_fp8(const smf_gemm_tile *tile, const smf_problem *problem, smf_text *reason) {
    const smf_architecture *architecture = problem->architecture;
    if (!smf_gemm_is_fp8(problem) || tile->kernel == SMF_GEMM_PLAIN || tile->kernel == SMF_GEMM_WGMMA)
        return true;
    if (architecture->features & SMF_FEATURE_WGMMA)
        smf_text_append(reason, "fp8 mma.sync is emulated on %s, where wgmma is native", architecture->name);
    else if ((architecture->features & SMF_FEATURE_TCGEN05) && tile->inputs == SMF_GEMM_FP8_INPUT)
        smf_text_append(reason,
                        "fp8 mma.sync is emulated on %s, which takes more registers than the tile leaves",
                        architecture->name);
    else
        return true;
    return false;
}

static bool accepts_walk(const smf_gemm_shape *shape, const smf_problem *problem, smf_text *reason) {
    const smf_op_desc *op = problem->op;
    if (shape->walk == SMF_GEMM_WHOLE)
        return true;
    int64_t tiles = smf_ceil_div(op->n, shape->tile.n);
    if (smf_gemm_segment_length(op->k, smf_gemm_segments(shape, problem)) >= op->k)
        smf_text_append(reason, "%s = %lld, k = %lld has only one segment",
                        op->whole_n == op->n ? "n" : "whole_n", (long long)op->whole_n, (long long)op->k);
    else if (shape->segments > 0 && tiles >= problem->device->sm_count)
        smf_text_append(reason, "%lld tiles along n fill %d SMs without a split", (long long)tiles,
                        problem->device->sm_count);
    else
        return true;
    return false;
}

static bool accepts(const smf_variant *variant, const smf_problem *problem, smf_text *reason) {
    const smf_gemm_shape *shape = variant->shape;
    if (shape->tile.kernel == SMF_GEMM_BUFFERED && (problem->architecture->features & SMF_FEATURE_CP_ASYNC)) {
        smf_text_append(reason, "is for targets without cp.async");
        return false;
    }
    return accepts_types(&shape->tile, problem, reason) && accepts_fp8(&shape->tile, problem, reason) &&
           accepts_walk(shape, problem, reason);
}

#define FAMILY(uses_tensor_cores, needed)                                                                    \
    {                                                                                                        \
        .tensor_cores = (uses_tensor_cores), .features = (needed), .name = smf_gemm_name,                    \
        .accepts = accepts, .numerics = smf_gemm_numerics, .describe = smf_gemm_describe,                    \
        .cost = smf_gemm_cost                                                                                \
    }

const smf_variant_family smf_gemm_families[SMF_GEMM_KERNEL_COUNT] = {
    [SMF_GEMM_PLAIN] = FAMILY(false, 0),
    [SMF_GEMM_BUFFERED] = FAMILY(true, 0),
    [SMF_GEMM_ASYNC] = FAMILY(true, SMF_FEATURE_CP_ASYNC),
    [SMF_GEMM_TMA] = FAMILY(true, SMF_FEATURE_TMA),
    [SMF_GEMM_WGMMA] = FAMILY(true, SMF_FEATURE_TMA | SMF_FEATURE_WGMMA | SMF_FEATURE_CLUSTERS),
};
