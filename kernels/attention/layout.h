/* What the attention kernels and the planner must agree on: arguments, segments, and the sizes of things in
 * shared memory and in the workspace. Plain C, included by both. */
#ifndef SMF_KERNELS_ATTENTION_LAYOUT_H
#define SMF_KERNELS_ATTENTION_LAYOUT_H

#ifdef __CUDACC__
#define SMF_ATTENTION_LAYOUT __host__ __device__ constexpr
#else
#define SMF_ATTENTION_LAYOUT static inline
#endif

/* Every attention kernel takes these as X(type, name): first the call's own values... */
#define SMF_ATTENTION_CALL_ARGUMENTS(X)                                                                      \
    X(const Element *, q)                                                                                    \
    X(const Cached *, k_cache)                                                                               \
    X(const Cached *, v_cache)                                                                               \
    X(void *, out)                                                                                           \
    X(float *, lse)                                                                                          \
    X(const int *, block_table)                                                                              \
    X(const int *, query_starts)                                                                             \
    X(const int *, kv_lengths)                                                                               \
    X(u64 *, index_report)                                                                                   \
    X(i64, q_token_stride)                                                                                   \
    X(i64, q_head_stride)                                                                                    \
    X(i64, k_page_stride)                                                                                    \
    X(i64, k_token_stride)                                                                                   \
    X(i64, k_head_stride)                                                                                    \
    X(i64, v_page_stride)                                                                                    \
    X(i64, v_token_stride)                                                                                   \
    X(i64, v_head_stride)                                                                                    \
    X(i64, out_token_stride)                                                                                 \
    X(i64, out_head_stride)                                                                                  \
    X(i64, table_stride)                                                                                     \
    X(int, tokens)                                                                                           \
    X(int, pages)                                                                                            \
    X(int, max_query_len)                                                                                    \
    X(int, max_kv_len)                                                                                       \
    X(int, sequences)                                                                                        \
    X(int, heads)                                                                                            \
    X(int, page_size)                                                                                        \
    X(int, out_f32)

/* ...then those that the planner derives... */
#define SMF_ATTENTION_DERIVED_ARGUMENTS(X)                                                                   \
    X(i64, partials_offset) /* in the workspace, which starts with the list of split sequences */            \
    X(i64, totals_offset)   /* likewise */                                                                   \
    X(u32, page_reciprocal) /* (2^32 - 1) / page_size */                                                     \
    X(int, partial_slots)   /* a slot holds one token's heads for one segment */                             \
    X(int, decode_limit)    /* sequences with more new tokens than this are prefilled */                     \
    X(int, fold_rows)       /* of the last launch's grid; the rows after them audit */                       \
    X(int, window)          /* for the audit; prefill and decode are compiled for theirs */                  \
    X(float, score_scale)   /* takes a score, soft-capped if need be, to a power of two */                   \
    X(float, cap_scale)     /* 2 log2(e) scale / softcap */                                                  \
    X(float, cap_limit)     /* softcap / scale */

/* ...then these if the cache is fp8, then sink_logits and span_ends where the operation has them, and last
 * the workspace. */
#define SMF_ATTENTION_FP8_ARGUMENTS(X)                                                                       \
    X(const float *, k_scale)                                                                                \
    X(const float *, v_scale)                                                                                \
    X(int, group)  /* for the fold; prefill and decode are compiled for theirs */                            \
    X(int, capped) /* likewise */

/* The error of a plain tanh is absolute, so the cap multiplies it. The precise one costs more, and keeps its
 * relative accuracy near 0. */
enum {
    SMF_ATTENTION_NO_CAP,
    SMF_ATTENTION_PLAIN_CAP,
    SMF_ATTENTION_PRECISE_CAP,
};

enum {
    SMF_ATTENTION_PANEL_COLUMNS = 64, /* 16-bit tiles are kept as swizzled panels of 128-byte rows */
    SMF_ATTENTION_SPLIT_BYTES = 16,   /* one entry in the list of split sequences */
    SMF_ATTENTION_FRAGMENT_ROWS = 16,
    SMF_ATTENTION_DECODE_WARPS = 4,
    SMF_ATTENTION_FOLD_THREADS = 128,
    SMF_ATTENTION_FOLD_COLUMNS = 4, /* of one head, for each thread of the fold */
    SMF_ATTENTION_PLAIN_WARPS = 4,
    SMF_ATTENTION_PLAIN_ROWS = 16,
    SMF_ATTENTION_PLAIN_KEYS = 32,
    SMF_ATTENTION_WGMMA_ROWS = 64,    /* of one warpgroup */
    SMF_ATTENTION_MIN_BOX_KEYS = 8,   /* keys in one TMA copy */
    SMF_ATTENTION_TCGEN05_ROWS = 128, /* of one product, which takes as many keys */
    SMF_ATTENTION_TCGEN05_CONTROL_BYTES = 768,
    SMF_ATTENTION_CONTROL_BYTES = 256 /* tile descriptions and barriers, last in shared memory */
};

SMF_ATTENTION_LAYOUT int smf_attention_round_up(int value, int step) {
    return (value + step - 1) / step * step;
}

/* Segments double in size each time the position grows fourfold: the first 8 have level 0 and 2^shift blocks
 * each, the next 12 level 1 and twice as many, the next 24 level 2, and so on to a top level. Segment
 * (block >> (shift + level)) + this holds a block; over all levels, the least such number is the right one.
 */
SMF_ATTENTION_LAYOUT int smf_attention_segment_bias(int level) {
    return (4 << level) - 4;
}

/* One head's unnormalised output over one segment, then its maximum and its sum; in whole sectors. */
SMF_ATTENTION_LAYOUT int smf_attention_partial_floats(int head_dim) {
    return smf_attention_round_up(head_dim, 8) + 8;
}

SMF_ATTENTION_LAYOUT int smf_attention_tile_bytes(int rows, int head_dim, int value_bytes) {
    return rows * smf_attention_round_up(head_dim, SMF_ATTENTION_PANEL_COLUMNS) * value_bytes;
}

/* The fp32 outputs and statistics of the segments that one block has folded so far. */
SMF_ATTENTION_LAYOUT int smf_attention_totals_bytes(int rows, int head_dim) {
    return rows * (head_dim + 2) * 4;
}

/* The output's columns that each warp of a team holds. */
SMF_ATTENTION_LAYOUT int smf_attention_team_columns(int head_dim) {
    return smf_attention_round_up(head_dim, SMF_ATTENTION_PANEL_COLUMNS) / SMF_ATTENTION_DECODE_WARPS;
}

/* The queries, then stages that each hold a slice of the head's columns. */
SMF_ATTENTION_LAYOUT int smf_attention_sliced_bytes(int rows, int stage_keys, int stages, int head_dim,
                                                    int stage_columns, int cached_bytes) {
    return smf_attention_tile_bytes(rows, head_dim, 2) +
           smf_attention_tile_bytes(stages * stage_keys, stage_columns, cached_bytes);
}

/* The same with stages of whole heads. The wgmma kernel adds its totals. */
SMF_ATTENTION_LAYOUT int smf_attention_staging_bytes(int rows, int stage_keys, int stages, int head_dim,
                                                     int cached_bytes) {
    return smf_attention_sliced_bytes(rows, stage_keys, stages, head_dim, head_dim, cached_bytes);
}

/* Four that load and multiply, four that store, and four for the softmax of each product's rows. */
SMF_ATTENTION_LAYOUT int smf_attention_tcgen05_warps(int rows) {
    return 8 + smf_attention_round_up(rows, SMF_ATTENTION_TCGEN05_ROWS) / 32;
}

/* The queries, `stages` each of keys and of values, two floats for each row, and the control block. */
SMF_ATTENTION_LAYOUT int smf_attention_tcgen05_shared_bytes(int rows, int stages, int head_dim) {
    const int padded = smf_attention_round_up(rows, SMF_ATTENTION_TCGEN05_ROWS);
    return smf_attention_staging_bytes(padded, SMF_ATTENTION_TCGEN05_ROWS, 2 * stages, head_dim, 2) +
           padded * 8 + SMF_ATTENTION_TCGEN05_CONTROL_BYTES;
}

/* The weights, sums and maxima that the warps of a team hand each other; after the stages. */
SMF_ATTENTION_LAYOUT int smf_attention_exchange_bytes(int rows, int block_keys) {
    return rows * (block_keys * 2 + SMF_ATTENTION_DECODE_WARPS * 5 * 4);
}

/* The plain kernel stages keys and values this many columns at a time, in rows padded against conflicts. */
SMF_ATTENTION_LAYOUT int smf_attention_plain_columns(int head_dim) {
    return head_dim < 128 ? smf_attention_round_up(head_dim, 32) : 128;
}

SMF_ATTENTION_LAYOUT int smf_attention_plain_pitch(int head_dim) {
    return smf_attention_plain_columns(head_dim) + 4;
}

SMF_ATTENTION_LAYOUT int smf_attention_plain_shared_bytes(int head_dim) {
    const int query = smf_attention_round_up(head_dim, smf_attention_plain_columns(head_dim));
    return 4 * (SMF_ATTENTION_PLAIN_ROWS * (query + SMF_ATTENTION_PLAIN_KEYS) +
                SMF_ATTENTION_PLAIN_KEYS * smf_attention_plain_pitch(head_dim));
}

#endif
