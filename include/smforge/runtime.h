/* Binding an engine to a device and launching its operations.
 * Strides count elements, and 0 means densely packed. Many threads may share a context. A GPU launch is
 * asynchronous on the caller's stream, and never allocates, locks, compiles or synchronises.
 * A NULL stream is the legacy one. An output, or the workspace, must share no byte with another tensor of the
 * call, and every call checks that.
 * An operation's types may differ from one device to the next. State those of your tensors in a call's
 * input_dtype and the like, and a mismatch is an error; left at the default, they are not checked. */
#ifndef SMFORGE_RUNTIME_H
#define SMFORGE_RUNTIME_H

#include <smforge/engine.h>
#include <smforge/op.h>

typedef struct smf_context smf_context;
/* An operation of a context, valid as long as the context is. */
typedef struct smf_op smf_op;

/* Binds to the device that smf_device_probe or smf_select_device described, and loads every module now, into
 * the caller's current CUDA context if that is on the device, else into the primary one. It never falls back
 * to another backend. By default it checks the kernels, and fails with SMF_ERROR_UNSUPPORTED if one gives a
 * wrong answer. It uses a stream of its own, and leaves any graph capture intact.
 * A NULL driver means the default one; the CPU needs none. options may be NULL. */
SMF_API smf_status smf_context_create(const smf_engine *engine, smf_driver *driver,
                                      const smf_device_properties *device, const smf_bind_options *options,
                                      smf_context **context, smf_error *error);
/* Waits for every launch, so no graph may be being captured. Graphs of its launches are invalid afterwards.
 */
SMF_API void smf_context_destroy(smf_context *context);

/* The device, with prefix_continuation_bit_exact as this engine gives it there, and the code that runs on it.
 * Either result may be NULL. */
SMF_API smf_status smf_context_info(const smf_context *context, smf_device_properties *device,
                                    smf_binding *binding, smf_error *error);

/* The same as values, which are the defaults for a NULL context. */
static inline smf_device_properties smf_context_device(const smf_context *context) {
    smf_device_properties device = smf_device_properties_default();
    smf_context_info(context, &device, NULL, NULL);
    return device;
}

static inline smf_binding smf_context_binding(const smf_context *context) {
    smf_binding binding = {sizeof binding, SMF_CC_NONE, SMF_CODE_NONE, false, ""};
    smf_context_info(context, NULL, &binding, NULL);
    return binding;
}

SMF_API size_t smf_op_count(const smf_context *context);
/* NULL past the last. */
SMF_API const smf_op *smf_op_at(const smf_context *context, size_t index);
SMF_API smf_status smf_op_find(const smf_context *context, const char *name, const smf_op **op,
                               smf_error *error);

/* The sizes of a call. GEMM needs only rows. */
typedef struct smf_call_shape {
    size_t struct_size;
    int64_t rows;          /* m, or the tokens of a batch */
    int64_t sequences;     /* default: rows */
    int64_t max_query_len; /* default: rows */
    int64_t max_kv_len;    /* default: the engine's context */
    int64_t page_size;     /* default: 16 */
} smf_call_shape;

typedef struct smf_op_details {
    size_t struct_size;
    const smf_op_desc *desc; /* the context's; a copy needs its own struct_size before it is passed on */
    int64_t max_tokens;
    int64_t max_context;
    size_t alignment_bytes; /* of the pointers and strides of x and w, or of q, k, v and out */
    /* The route that a dense call of the given shape takes; unset without a shape. */
    const char *variant;
    const char *numerics;
    bool tensor_cores;
} smf_op_details;

/* shape may be NULL. */
SMF_API smf_status smf_op_info(const smf_op *op, const smf_call_shape *shape, smf_op_details *details,
                               smf_error *error);
/* Enough for every call with shape's page_size whose other sizes are at most those of shape. Here rows
 * defaults to the engine's limit, and shape may be NULL. Give sequences if they may outnumber rows. */
SMF_API smf_status smf_op_workspace_bytes(const smf_op *op, const smf_call_shape *shape, size_t *bytes,
                                          smf_error *error);

/* y[m, n] = x[m, k] * w[n, k]^T + bias[n], accumulated in fp32. */
typedef struct smf_gemm_args {
    size_t struct_size;
    int64_t m;
    const void *x;
    const void *w;
    void *y;
    const void *bias; /* in the operation's output type, or NULL */
    int64_t x_stride, w_stride, y_stride;
    const float *x_scale; /* [m], for SMF_SCALES_TOKEN_CHANNEL */
    const float *w_scale; /* [n], likewise */
    smf_dtype out_dtype;  /* the operation's output type by default, or SMF_DTYPE_F32 */
    void *workspace;      /* aligned to 256 bytes; its contents do not matter */
    size_t workspace_bytes;
    void *stream;                                    /* a CUstream */
    smf_dtype input_dtype, weight_dtype, bias_dtype; /* of x, w and bias */
    /* In place of w, for an operation with a weight_format: what smf_pack wrote, and the layout that it gave.
     * The bytes are aligned to 16. */
    const void *packed;
    uint64_t packed_layout;
} smf_gemm_args;

SMF_API smf_status smf_gemm(const smf_op *op, const smf_gemm_args *args, smf_error *error);

/* Attention for a ragged batch over a paged KV cache that already holds the new tokens.
 * A bad start, length, page or span is an error at once on the CPU. On a GPU that sequence's rows of out and
 * lse become NaN, the others keep their bits, and smf_context_synchronize reports it. */
typedef struct smf_attention_args {
    size_t struct_size;
    int64_t tokens; /* rows of q; those from query_starts[sequences] on are padding, and stay as they are */
    int64_t sequences;
    int64_t pages; /* in the cache */
    int64_t page_size;
    int64_t max_query_len; /* an upper bound; default: tokens */
    int64_t max_kv_len;    /* an upper bound; default: what block_table and the engine's context allow */

    const void *q; /* [tokens, heads, head_dim] */
    const void *k; /* [pages, page_size, kv_heads, head_dim] */
    const void *v; /* like k */
    void *out;     /* like q */
    float *lse;    /* [tokens, heads]: the natural log of each softmax's sum, or NULL */

    const int32_t *block_table;  /* [sequences, table_stride] */
    const int32_t *query_starts; /* [sequences + 1] */
    const int32_t *kv_lengths;   /* [sequences], the new tokens included */
    int64_t table_stride;        /* required */

    int64_t q_token_stride, q_head_stride;
    int64_t k_page_stride, k_token_stride, k_head_stride;
    int64_t v_page_stride, v_token_stride, v_head_stride;
    int64_t out_token_stride, out_head_stride;

    smf_dtype out_dtype; /* the operation's output type by default, or SMF_DTYPE_F32 */
    void *workspace;     /* aligned to 256 bytes; its contents do not matter */
    size_t workspace_bytes;
    void *stream;                        /* a CUstream */
    smf_dtype input_dtype, weight_dtype; /* of q, and of k and v */
    /* [kv_heads], positive and finite, or NULL for 1. Only for an fp8 cache, which holds value / scale. */
    const float *k_scale, *v_scale;
    /* [heads], for an operation with sinks: a logit that joins each softmax unscaled, and has no value. */
    const float *sink_logits;
    /* [tokens] or NULL, for an operation with spans. A token of a span gives the position after the span's
     * last, which is at most its sequence's length, and sees up to there. Any other token gives 0. */
    const int32_t *span_ends;
} smf_attention_args;

SMF_API smf_status smf_attention(const smf_op *op, const smf_attention_args *args, smf_error *error);

#endif
