/* Latent attention, and the indexer that picks its keys. Both take a ragged batch as smf_attention does, over
 * a paged cache with one row for each token, which already holds the new tokens. smf_cache_write fills it. */
#ifndef SMFORGE_LATENT_H
#define SMFORGE_LATENT_H

#include <smforge/runtime.h>

/* Causal attention in which all heads share a cached row: the whole of it is the key, and its first
 * latent_dim values are the value. A bad start, length, page or key index is an error at once on the CPU. On
 * a GPU that sequence's rows of out become NaN (for a key index, that token's), the others keep their bits,
 * and smf_context_synchronize reports it. */
typedef struct smf_latent_attention_args {
    size_t struct_size;
    int64_t tokens; /* rows of q; those from query_starts[sequences] on are padding, and stay as they are */
    int64_t sequences;
    int64_t pages; /* in the cache */
    int64_t page_size;
    int64_t max_query_len; /* an upper bound; default: tokens */
    int64_t max_kv_len;    /* an upper bound; default: what block_table and the engine's context allow */

    const void *q;     /* [tokens, heads, head_dim] */
    const void *cache; /* [pages, page_size, head_dim] */
    void *out;         /* [tokens, heads, latent_dim] */

    const int32_t *block_table;  /* [sequences, table_stride] */
    const int32_t *query_starts; /* [sequences + 1] */
    const int32_t *kv_lengths;   /* [sequences], the new tokens included */
    int64_t table_stride;        /* required */
    /* [tokens, top_k], if the operation has a top_k: the positions that each token sees. They rise, up to its
     * own at most. There is at least one, and -1 fills the rest. */
    const int32_t *indices;
    /* One value, positive and finite, or NULL for 1. Only for an fp8 cache, which holds value / scale. */
    const float *cache_scale;

    int64_t q_token_stride, q_head_stride;
    int64_t cache_page_stride, cache_token_stride;
    int64_t out_token_stride, out_head_stride;
    int64_t indices_stride;

    void *workspace; /* aligned to 256 bytes; its contents do not matter */
    size_t workspace_bytes;
    void *stream;                        /* a CUstream */
    smf_dtype input_dtype, weight_dtype; /* of q, and of the cache */
    smf_dtype out_dtype;                 /* the operation's output type by default, or SMF_DTYPE_F32 */
    int : 32;
} smf_latent_attention_args;

SMF_API smf_status smf_latent_attention(const smf_op *op, const smf_latent_attention_args *args,
                                        smf_error *error);

/* A token scores its own position and each earlier one by scale * sum over heads of weight * relu(q . key),
 * and gets the best top_k. Of equal scores, the lower position wins. A bad start, length or page is an error
 * at once on the CPU. On a GPU that sequence's indices become -1 and its scores NaN, the others keep theirs,
 * and smf_context_synchronize reports it. */
typedef struct smf_indexer_args {
    size_t struct_size;
    int64_t tokens; /* these six are as in smf_latent_attention_args */
    int64_t sequences;
    int64_t pages;
    int64_t page_size;
    int64_t max_query_len;
    int64_t max_kv_len;

    const void *q;        /* [tokens, heads, head_dim] */
    const float *weights; /* [tokens, heads] */
    const void *cache;    /* [pages, page_size, head_dim] */
    int32_t *indices;     /* [tokens, top_k]: the chosen positions in rising order, and then -1 */
    float *scores;        /* [tokens, top_k]: their scores, and then -inf; or NULL */

    const int32_t *block_table; /* these five are as in smf_latent_attention_args */
    const int32_t *query_starts;
    const int32_t *kv_lengths;
    int64_t table_stride;
    const float *cache_scale;

    int64_t q_token_stride, q_head_stride;
    int64_t cache_page_stride, cache_token_stride;
    int64_t weights_stride, indices_stride;

    void *workspace; /* aligned to 256 bytes; its contents do not matter */
    size_t workspace_bytes;
    void *stream;                        /* a CUstream */
    smf_dtype input_dtype, weight_dtype; /* of q, and of the cache */
} smf_indexer_args;

SMF_API smf_status smf_indexer(const smf_op *op, const smf_indexer_args *args, smf_error *error);

#endif
