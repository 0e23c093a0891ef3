/* The operations of a decoder layer that take each token alone. What runtime.h says of strides, types,
 * threads and launches holds here too. None needs a workspace. All compute in fp32 and round once, to nearest
 * even. out_dtype is the operation's output type by default, or SMF_DTYPE_F32. An output may be exactly its
 * input, with the same strides and type, but may not overlap anything otherwise. */
#ifndef SMFORGE_ROWS_H
#define SMFORGE_ROWS_H

#include <smforge/runtime.h>

/* y = (x - mean) / sqrt(variance + epsilon) * weight + bias, where RMSNorm takes the mean as 0.
 * With a residual, it first sets residual = residual + x in the input type, and normalises that.
 * With a gate, silu(z) multiplies y, or else the values before they are normalised. */
typedef struct smf_norm_args {
    size_t struct_size;
    int64_t tokens;
    void *stream; /* a CUstream */

    const void *x;      /* [tokens, heads, width] */
    void *residual;     /* like x, or NULL */
    const void *weight; /* [width] in the operation's weight type, or NULL for a scale of 1 */
    const void *bias;   /* like weight, or NULL */
    void *y;            /* like x */
    int64_t x_token_stride, x_head_stride;
    int64_t residual_token_stride, residual_head_stride;
    int64_t y_token_stride, y_head_stride;
    smf_dtype out_dtype;
    int : 32;                            /* padding in programs that were built before the next field */
    smf_dtype input_dtype, weight_dtype; /* of x and residual, and of weight and bias */
    const void *z;                       /* like x; only if the operation has a gate */
    int64_t z_token_stride, z_head_stride;
} smf_norm_args;

SMF_API smf_status smf_norm(const smf_op *op, const smf_norm_args *args, smf_error *error);

/* Rotates each pair (a, b) of q and k to (a cos - b sin, b cos + a sin), in place by default. */
typedef struct smf_rotary_args {
    size_t struct_size;
    int64_t tokens;
    void *stream; /* a CUstream */

    void *q; /* [tokens, heads, head_dim] */
    void *k; /* [tokens, kv_heads, head_dim] */
    /* [tokens]. A token with a negative position is padding, and is skipped. A position past the table is an
     * error on the CPU; on a GPU it gives NaN, and smf_context_synchronize reports it. */
    const int32_t *positions;
    const float *cos;   /* [table_rows, rotary_dim / 2] */
    const float *sin;   /* likewise */
    int64_t table_rows; /* required */
    int64_t table_stride;
    int64_t q_token_stride, q_head_stride;
    int64_t k_token_stride, k_head_stride;

    /* Both or neither. They get whole heads, the values that do not turn included. */
    void *q_out, *k_out;
    int64_t q_out_token_stride, q_out_head_stride;
    int64_t k_out_token_stride, k_out_head_stride;
    smf_dtype out_dtype;
    int : 32;              /* padding in programs that were built before the next field */
    smf_dtype input_dtype; /* of q and k */
} smf_rotary_args;

SMF_API smf_status smf_rotary(const smf_op *op, const smf_rotary_args *args, smf_error *error);

/* y = function(x), times up if the operation is gated. An interleaved one finds up among x's values, and
 * cannot work in place. */
typedef struct smf_activation_args {
    size_t struct_size;
    int64_t tokens;
    void *stream; /* a CUstream */

    const void *x; /* [tokens, width]; gated and without up, [tokens, 2 * width] with up as the second half */
    const void *up; /* [tokens, width] with x's stride, or NULL */
    void *y;        /* [tokens, width] */
    int64_t x_stride, y_stride;
    smf_dtype out_dtype;
    int : 32;              /* padding in programs that were built before the next field */
    smf_dtype input_dtype; /* of x and up */
} smf_activation_args;

SMF_API smf_status smf_activation(const smf_op *op, const smf_activation_args *args, smf_error *error);

/* Copies each token's key and value into its slot of a paged cache. */
typedef struct smf_cache_write_args {
    size_t struct_size;
    int64_t tokens;
    void *stream; /* a CUstream */

    const void *k; /* [tokens, kv_heads, head_dim] */
    const void *v; /* like k; or NULL, with v_cache, to write keys alone, such as latents */
    /* [tokens]: page * page_size + place in the page, with no slot twice. A token with a negative slot is
     * padding, and is skipped. A slot past the cache is an error on the CPU; a GPU skips it, and
     * smf_context_synchronize reports it. */
    const int64_t *slots;
    void *k_cache; /* [pages, page_size, kv_heads, head_dim] */
    void *v_cache; /* like k_cache */
    int64_t pages, page_size;
    int64_t k_token_stride, k_head_stride;
    int64_t v_token_stride, v_head_stride;
    int64_t k_cache_page_stride, k_cache_token_stride, k_cache_head_stride;
    int64_t v_cache_page_stride, v_cache_token_stride, v_cache_head_stride;
    smf_dtype input_dtype, weight_dtype; /* of k and v, and of the caches */
    /* [kv_heads], positive and finite, or NULL for 1. Only for fp8 caches, which get value / scale. */
    const float *k_scale, *v_scale;
} smf_cache_write_args;

SMF_API smf_status smf_cache_write(const smf_op *op, const smf_cache_write_args *args, smf_error *error);

/* For each token, scale = max |x| / 448 (at least 2^-126) and y = x * (1 / scale). These two results are what
 * an fp8 GEMM takes as x and x_scale. */
typedef struct smf_quantize_args {
    size_t struct_size;
    int64_t tokens;
    void *stream; /* a CUstream */

    const void *x; /* [tokens, width] */
    void *y;       /* [tokens, width], in fp8 */
    float *scale;  /* [tokens] */
    int64_t x_stride, y_stride;
    smf_dtype out_dtype;
    int : 32;              /* padding in programs that were built before the next field */
    smf_dtype input_dtype; /* of x */
} smf_quantize_args;

SMF_API smf_status smf_quantize(const smf_op *op, const smf_quantize_args *args, smf_error *error);

/* y = x - log(sum(exp(x))) along each token's logits, in f32. A logit of -inf gives -inf. A row that is all
 * -inf, or that holds +inf or NaN, becomes NaN. */
typedef struct smf_log_softmax_args {
    size_t struct_size;
    int64_t tokens;
    void *stream; /* a CUstream */

    const void *x; /* [tokens, width] */
    float *y;      /* [tokens, width] */
    int64_t x_stride, y_stride;
    smf_dtype input_dtype; /* of x */
} smf_log_softmax_args;

SMF_API smf_status smf_log_softmax(const smf_op *op, const smf_log_softmax_args *args, smf_error *error);

#endif
