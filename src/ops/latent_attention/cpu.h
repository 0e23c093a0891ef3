/* What the CPU kernels of latent attention and the indexer share. */
#ifndef SMF_OPS_LATENT_ATTENTION_CPU_H
#define SMF_OPS_LATENT_ATTENTION_CPU_H

#include "cpu/backend.h"

/* Either kind's queries, cache and tables, as those of attention with one KV head. */
#define SMF_LATENT_BATCH(args)                                                                               \
    ((smf_attention_args){.tokens = (args)->tokens,                                                          \
                          .sequences = (args)->sequences,                                                    \
                          .pages = (args)->pages,                                                            \
                          .page_size = (args)->page_size,                                                    \
                          .max_query_len = (args)->max_query_len,                                            \
                          .max_kv_len = (args)->max_kv_len,                                                  \
                          .q = (args)->q,                                                                    \
                          .k = (args)->cache,                                                                \
                          .block_table = (args)->block_table,                                                \
                          .query_starts = (args)->query_starts,                                              \
                          .kv_lengths = (args)->kv_lengths,                                                  \
                          .table_stride = (args)->table_stride,                                              \
                          .q_token_stride = (args)->q_token_stride,                                          \
                          .q_head_stride = (args)->q_head_stride,                                            \
                          .k_page_stride = (args)->cache_page_stride,                                        \
                          .k_token_stride = (args)->cache_token_stride})

typedef struct smf_latent_batch {
    const smf_cpu_kernels *kernels;
    const smf_op_desc *op;
    smf_attention_args args;
    int64_t pitch; /* the floats in a widened row */
} smf_latent_batch;

typedef struct smf_latent_token {
    int64_t sequence, position;
} smf_latent_token;

smf_status smf_latent_check_batch(const smf_attention_args *batch, const float *cache_scale,
                                  smf_error *error);
/* The rest is for a batch that has passed that check. */
smf_latent_token smf_latent_find_token(const smf_attention_args *batch, int64_t token);
/* Counts the pairs of a new token and a key of its sequence. */
double smf_latent_count_pairs(const smf_attention_args *batch);

/* Widens `count` queries, numbered token * heads + head, into the lanes of to[head_dim][SMF_CPU_LANES]. The
 * other lanes get zeros. */
void smf_latent_load_queries(const smf_latent_batch *batch, int64_t first, int64_t count, float *to);
/* Widens the keys of a list's slots from `first` on, and adds rows of zeros up to a multiple of
 * SMF_CPU_LANE_ROWS. Without a list, a slot is a position. */
void smf_latent_load_keys(const smf_latent_batch *batch, int64_t sequence, const int32_t *list, int64_t first,
                          int64_t count, float *to);

#endif
