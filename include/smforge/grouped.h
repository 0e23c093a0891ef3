/* The GEMM of a layer of experts: each of a token's choices takes one matrix of a stack. What runtime.h says
 * of strides, types, threads and launches holds here too. */
#ifndef SMFORGE_GROUPED_H
#define SMFORGE_GROUPED_H

#include <smforge/runtime.h>

/* y[t, j] = x[t, j] * w[e]^T + bias[e], where e is expert_ids[t, j], or with SMF_GROUPING_BY_HEAD j. Each row
 * has the bits that smf_gemm gives it with that matrix. */
typedef struct smf_grouped_gemm_args {
    size_t struct_size;
    int64_t tokens;
    void *stream; /* a CUstream */

    const void *x; /* [tokens, top_k, k]; with SMF_GROUPING_BY_TOKEN, [tokens, 1, k] */
    const void *w; /* [experts, n, k] */
    /* In place of w, for an operation with a weight_format: what smf_pack wrote for each expert, one after
     * another, and the layout that it gave. The bytes are aligned to 16. */
    const void *packed;
    uint64_t packed_layout;
    /* [tokens, top_k], or NULL with SMF_GROUPING_BY_HEAD. A negative id gives a row of zeros. An id past the
     * last expert is an error on the CPU; on a GPU it gives NaN, and smf_context_synchronize reports it. */
    const int32_t *expert_ids;
    const void *bias; /* [experts, n] in the operation's output type, or NULL */
    /* [tokens, top_k], or NULL. Each first multiplies its row of x, which is rounded to x's type again. */
    const float *input_weights;
    const float *x_scale; /* one for each row of x, for SMF_SCALES_TOKEN_CHANNEL */
    const float *w_scale; /* [experts, n], likewise */
    void *y;              /* [tokens, top_k, n] */
    int64_t x_token_stride, x_choice_stride;
    int64_t w_expert_stride, w_stride;
    int64_t y_token_stride, y_choice_stride;

    void *workspace; /* aligned to 256 bytes; its contents do not matter */
    size_t workspace_bytes;
    smf_dtype out_dtype;                             /* the operation's output type by default, or f32 */
    smf_dtype input_dtype, weight_dtype, bias_dtype; /* of x, w and bias */
} smf_grouped_gemm_args;

SMF_API smf_status smf_grouped_gemm(const smf_op *op, const smf_grouped_gemm_args *args, smf_error *error);

#endif
