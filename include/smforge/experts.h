/* Choosing each token's experts, and summing what they give. The grouped GEMM runs them in between. What
 * rows.h says of its operations holds here too. */
#ifndef SMFORGE_EXPERTS_H
#define SMFORGE_EXPERTS_H

#include <smforge/runtime.h>

/* Gives each token's top_k experts, the best first, and their weights. Ties go to the lower index. The
 * indices are valid and distinct whatever the logits hold: a NaN ranks first, and shows in the weights. */
typedef struct smf_routing_args {
    size_t struct_size;
    int64_t tokens;
    void *stream; /* a CUstream */

    const void *logits;        /* [tokens, experts] */
    const float *bias;         /* [experts], or NULL. It is added to the scores for the choice alone. */
    const float *expert_scale; /* [experts], or NULL. It multiplies an expert's weight last. */
    int32_t *expert_ids;       /* [tokens, top_k], contiguous */
    float *weights;            /* likewise */
    int64_t logits_stride;
    smf_dtype input_dtype; /* of logits */
} smf_routing_args;

SMF_API smf_status smf_routing(const smf_op *op, const smf_routing_args *args, smf_error *error);

/* y = the sum of weights * x in the order of a token's choices, plus sigmoid(shared_gate) * shared. */
typedef struct smf_combine_args {
    size_t struct_size;
    int64_t tokens;
    void *stream; /* a CUstream */

    const void *x;        /* [tokens, top_k, width] */
    const float *weights; /* [tokens, top_k], contiguous, or NULL for weights of 1 */
    /* Like weights, or NULL. A choice with a negative index adds nothing, and its row of x is not read. */
    const int32_t *expert_ids;
    const void *shared;      /* [tokens, width], or NULL */
    const void *shared_gate; /* [tokens], or NULL for a factor of 1. It has no effect without shared. */
    void *y;                 /* [tokens, width]; it may be shared */
    int64_t x_token_stride, x_choice_stride;
    int64_t shared_stride, y_stride;
    smf_dtype out_dtype;
    smf_dtype input_dtype; /* of x, shared and shared_gate */
} smf_combine_args;

SMF_API smf_status smf_combine(const smf_op *op, const smf_combine_args *args, smf_error *error);

#endif
