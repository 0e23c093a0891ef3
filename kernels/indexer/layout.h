/* What the indexer's kernels, its planner and its CPU kernel must agree on. Plain C, included by all. */
#ifndef SMF_KERNELS_INDEXER_LAYOUT_H
#define SMF_KERNELS_INDEXER_LAYOUT_H

#include "latent_attention/layout.h"

/* These follow the arguments that latent attention has too. Last come row_values and round_keys. */
#define SMF_INDEXER_ARGUMENTS(X)                                                                             \
    X(const float *, weights)                                                                                \
    X(float *, scores)                                                                                       \
    X(i64, weights_stride)

enum {
    SMF_INDEXER_THREADS = 256,
    SMF_INDEXER_STEP_KEYS = SMF_INDEXER_THREADS, /* that a CTA scores at once */
    SMF_INDEXER_SELECT_THREADS = 1024,           /* of a CTA that only selects */
    SMF_INDEXER_DIGIT_BITS = 8,
    SMF_INDEXER_DIGITS = 1 << SMF_INDEXER_DIGIT_BITS,
    SMF_INDEXER_SELECT_BYTES = 4 * (SMF_INDEXER_DIGITS + 2 * 32 + 4), /* first in shared memory */
};

/* Maps the bits of a float to an integer of the same order. */
SMF_ATTENTION_LAYOUT unsigned smf_indexer_rank(unsigned bits) {
    return bits >> 31 ? ~bits : bits | 1U << 31;
}

/* The bytes of a head's query in shared memory. Two neighbours' runs of 64 fall into different banks. */
SMF_ATTENTION_LAYOUT int smf_indexer_query_pitch(int head_dim) {
    return 2 * smf_attention_round_up(head_dim, 32) | 64;
}

/* A token's queries and weights in shared memory. */
SMF_ATTENTION_LAYOUT int smf_indexer_token_bytes(int heads, int head_dim) {
    return smf_attention_round_up(heads, 8) * (smf_indexer_query_pitch(head_dim) + 4);
}

#endif
