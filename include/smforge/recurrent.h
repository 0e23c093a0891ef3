/* The operations of a recurrent layer, over a ragged batch and a pool of states. What runtime.h says of
 * strides, types, threads and launches holds here too. Neither needs a workspace. Both compute in fp32, token
 * by token, so a sequence that continues from a saved state gets the bits of one long prefill.
 *
 * Sequence i has the rows from query_starts[i] up to query_starts[i + 1]. It starts from the state in
 * read_slots[i], or from zeros if that is negative, and leaves its last state in write_slots[i], or nowhere
 * if that is negative. A sequence without tokens touches no slot, and rows of no sequence stay unwritten.
 *
 * Sequences may read the same slot, but one that a sequence writes must be its alone. A slot that is shared
 * otherwise, or lies past the pool, is an error on the CPU. On a GPU that sequence gets NaN and stores
 * nothing, and smf_context_synchronize reports it. */
#ifndef SMFORGE_RECURRENT_H
#define SMFORGE_RECURRENT_H

#include <smforge/runtime.h>

/* y[t] = silu(bias + the sum over j of weight[:, j] * x[t - taps + 1 + j]), for each channel alone. */
typedef struct smf_convolution_args {
    size_t struct_size;
    int64_t tokens, sequences;
    int64_t slots; /* in state */
    void *stream;  /* a CUstream */

    const void *x;                           /* [tokens, width] */
    const void *weight;                      /* [width, taps] */
    const void *bias;                        /* [width], or NULL */
    const int32_t *query_starts;             /* [sequences + 1] */
    const int32_t *read_slots, *write_slots; /* [sequences] */
    void *state; /* [slots, taps - 1, width], in x's type: the latest rows of x, oldest first */
    void *y;     /* like x, and apart from it */
    int64_t x_stride, y_stride;
    int64_t state_slot_stride, state_token_stride;
    smf_dtype out_dtype;   /* default: x's type; or SMF_DTYPE_F32 */
    smf_dtype input_dtype; /* of x, weight, bias and state */
} smf_convolution_args;

SMF_API smf_status smf_convolution(const smf_op *op, const smf_convolution_args *args, smf_error *error);

/* Each head has a state S of [value_dim, head_dim], and consecutive heads share one of q and k. A token has
 * step = softplus(a + dt_bias) and decay = exp(-exp(a_log) * step).
 *
 *     gated_delta   q and k are divided by sqrt(their sum of squares + 1e-6), and q by sqrt(head_dim).
 *                   S = decay * S;  S += sigmoid(b) * (v - S k) k^T;  y = S q
 *     mamba2        step is clamped first. q, k, v and a are Mamba's C, B, x and dt.
 *                   S = decay * S + step * v k^T;  y = S q + d * v */
typedef struct smf_recurrence_args {
    size_t struct_size;
    int64_t tokens, sequences;
    int64_t slots; /* in state */
    /* Default: tokens. Give 1 in decode, for a faster kernel. Results never depend on it. */
    int64_t max_query_len;
    void *stream; /* a CUstream */

    const void *q, *k;                       /* [tokens, kv_heads, head_dim] */
    const void *v;                           /* [tokens, heads, value_dim] */
    const void *a;                           /* [tokens, heads] */
    const void *b;                           /* like a for gated_delta, and NULL for mamba2 */
    const float *a_log, *dt_bias;            /* [heads] */
    const float *d;                          /* [heads] or NULL for mamba2, and NULL for gated_delta */
    const int32_t *query_starts;             /* [sequences + 1] */
    const int32_t *read_slots, *write_slots; /* [sequences] */
    float *state;                            /* [slots, heads, value_dim, head_dim] */
    void *y;                                 /* like v, and apart from it */
    int64_t q_token_stride, q_head_stride;
    int64_t k_token_stride, k_head_stride;
    int64_t v_token_stride, v_head_stride;
    int64_t a_stride, b_stride;
    int64_t state_slot_stride, state_head_stride, state_row_stride;
    int64_t y_token_stride, y_head_stride;
    smf_dtype out_dtype;   /* default: v's type; or SMF_DTYPE_F32 */
    smf_dtype input_dtype; /* of q, k, v, a and b */
} smf_recurrence_args;

SMF_API smf_status smf_recurrence(const smf_op *op, const smf_recurrence_args *args, smf_error *error);

#endif
