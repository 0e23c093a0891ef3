/* The rows that the tables of latent attention and the indexer share. Their op.c defines ARG. */
#ifndef SMF_OPS_LATENT_ATTENTION_TABLES_H
#define SMF_OPS_LATENT_ATTENTION_TABLES_H

#include "ops/kind.h"

enum {
    SMF_LIMIT_CHOSEN_KEYS = 1 << 16
};

static const smf_size latent_sizes[] = {
    {ARG(tokens), SMF_SIZE_ROWS, SMF_IN_SHAPE(rows)},
    {ARG(sequences), SMF_SIZE_ROWS, SMF_IN_SHAPE(sequences)},
    {ARG(pages), .role = SMF_SIZE_COUNT},
    {ARG(page_size), SMF_SIZE_COUNT, SMF_IN_SHAPE(page_size)},
    {ARG(table_stride), .role = SMF_SIZE_COUNT},
    {ARG(max_query_len), SMF_SIZE_ROWS_BOUND, SMF_IN_SHAPE(max_query_len)},
    {ARG(max_kv_len), SMF_SIZE_CONTEXT_BOUND, SMF_IN_SHAPE(max_kv_len)},
    {.member.name = NULL},
};

// clang-format off
#define SMF_LATENT_QUERY                                                                                     \
    {ARG(q), SMF_READ, SMF_INPUT_TYPE, {"tokens", "heads", "head_dim"},                                      \
     {ARG(q_token_stride), ARG(q_head_stride)}, .stated_dtype = ARG(input_dtype)}

/* The cache, its scale, and the tables that find a sequence in it. */
#define SMF_LATENT_CACHE                                                                                     \
    {ARG(cache), SMF_READ, SMF_WEIGHT_TYPE, {"pages", "page_size", "head_dim"},                              \
     {ARG(cache_page_stride), ARG(cache_token_stride)}, .stated_dtype = ARG(weight_dtype)},                  \
    {ARG(block_table), SMF_READ, SMF_FORMAT_INT32, {"sequences", "ceil_div(max_kv_len, page_size)"},         \
     {ARG(table_stride)}, .alignment = SMF_ELEMENT_ALIGNED, .has_spare_columns = true},                      \
    {ARG(query_starts), SMF_READ, SMF_FORMAT_INT32, {"sequences + 1"}, .alignment = SMF_ELEMENT_ALIGNED},    \
    {ARG(kv_lengths), SMF_READ, SMF_FORMAT_INT32, {"sequences"}, .alignment = SMF_ELEMENT_ALIGNED},          \
    {ARG(cache_scale), SMF_READ, SMF_DTYPE_F32, {"1"}, .alignment = SMF_ELEMENT_ALIGNED,                     \
     .presence = SMF_OPTIONAL, .only_if = "fp8_cache",                                                       \
     .refusal = "its cache is not fp8; leave out cache_scale, or build it with weight_dtype: fp8"}
// clang-format on

#endif
