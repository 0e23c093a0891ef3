/* What the kernels of latent attention and the planner must agree on. Plain C, included by both. */
#ifndef SMF_KERNELS_LATENT_ATTENTION_LAYOUT_H
#define SMF_KERNELS_LATENT_ATTENTION_LAYOUT_H

#include "attention/layout.h"

/* The kernels' arguments, as X(type, name). The indexer's start with these too. First come those that
 * attention has... */
#define SMF_LATENT_BATCH_ARGUMENTS(X)                                                                        \
    X(const Element *, q)                                                                                    \
    X(const int *, block_table)                                                                              \
    X(const int *, query_starts)                                                                             \
    X(const int *, kv_lengths)                                                                               \
    X(u64 *, index_report)                                                                                   \
    X(u8 *, workspace)                                                                                       \
    X(i64, q_token_stride)                                                                                   \
    X(i64, q_head_stride)                                                                                    \
    X(i64, table_stride)                                                                                     \
    X(int, tokens)                                                                                           \
    X(int, pages)                                                                                            \
    X(int, max_query_len)                                                                                    \
    X(int, max_kv_len)                                                                                       \
    X(int, sequences)                                                                                        \
    X(int, heads)                                                                                            \
    X(int, page_size)

/* ...then those that it lacks, and after them page_reciprocal and score_scale. */
#define SMF_LATENT_CACHE_ARGUMENTS(X)                                                                        \
    X(const Stored *, cache)                                                                                 \
    X(const float *, cache_scale)                                                                            \
    X(int *, indices)                                                                                        \
    X(i64, cache_page_stride)                                                                                \
    X(i64, cache_token_stride)                                                                               \
    X(i64, indices_stride)                                                                                   \
    X(int, top_k)

/* Only latent attention has the rest: the call's own values, and then those that the planner derives. */
#define SMF_LATENT_OUTPUT_ARGUMENTS(X)                                                                       \
    X(void *, out)                                                                                           \
    X(i64, out_token_stride)                                                                                 \
    X(i64, out_head_stride)                                                                                  \
    X(int, out_f32)

#define SMF_LATENT_DERIVED_ARGUMENTS(X)                                                                      \
    X(i64, partials_offset)                                                                                  \
    X(i64, totals_offset)                                                                                    \
    X(int, partial_slots)                                                                                    \
    X(int, decode_limit)

enum {
    SMF_LATENT_WARPS = 8,
    SMF_LATENT_THREADS = 32 * SMF_LATENT_WARPS,
    SMF_LATENT_SEGMENT_KEYS = 512,
    SMF_LATENT_KEY_PARTS = 4,      /* the most warps that share a row's scores */
    SMF_LATENT_HELD_FRAGMENTS = 1, /* with more, the total of the earlier segments is in the workspace */
    SMF_LATENT_FOLD_THREADS = 128,
    SMF_LATENT_FOLD_COLUMNS = 2, /* of one head, for each thread of the fold */
    SMF_LATENT_PLAIN_KEYS = 32,
};

/* The queries, the stages of cached rows, a block's weights, and what else the warps tell each other. */
SMF_ATTENTION_LAYOUT int smf_latent_shared_bytes(int rows, int block_keys, int stages, int head_dim) {
    return smf_attention_tile_bytes(rows + stages * block_keys, head_dim, 2) +
           rows * (2 * block_keys + 4 * (SMF_LATENT_KEY_PARTS + 2));
}

/* The runs of 16 columns that each warp has of the output. */
SMF_ATTENTION_LAYOUT int smf_latent_runs(int latent_dim) {
    return (latent_dim + 16 * SMF_LATENT_WARPS - 1) / (16 * SMF_LATENT_WARPS);
}

/* Of one CTA, in the workspace. */
SMF_ATTENTION_LAYOUT int smf_latent_totals_bytes(int rows, int latent_dim) {
    const int fragments = rows / SMF_ATTENTION_FRAGMENT_ROWS;
    return fragments <= SMF_LATENT_HELD_FRAGMENTS
               ? 0
               : fragments * (2 * smf_latent_runs(latent_dim) + 1) * SMF_LATENT_THREADS * 16;
}

#endif
