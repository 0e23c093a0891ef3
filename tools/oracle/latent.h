/* Reading a batch over a latent cache, for the oracles of latent attention and the indexer. */
#ifndef SMF_ORACLE_LATENT_H
#define SMF_ORACLE_LATENT_H

#include "oracle/oracle.h"

typedef struct oracle_token {
    int64_t sequence, position;
} oracle_token;

oracle_token oracle_token_at(const oracle_call *call, int64_t row);
/* Reads the cached row at a position of a sequence. */
const float *oracle_read_cached(const oracle_call *call, int64_t sequence, int64_t position,
                                float buffer[ORACLE_RUN]);
/* One slot of a valid list of keys for a token at that position. Unless seed is 0, some lists are short.
 */
int64_t oracle_listed_key(const smf_op_desc *op, uint64_t seed, int64_t position, int64_t slot);

/* Either oracle's choose_sizes and choose_index: the first sequence has all the tokens, on pages in order. */
void oracle_latent_sizes(harness_call *call, int64_t tokens);
int64_t oracle_latent_index(const harness_call *call, const harness_tensor *tensor, int64_t row,
                            int64_t column, int64_t token);

#endif
