/* Checking and reading a batch over a cache with one row for each token. */
#include "ops/latent_attention/cpu.h"

#include "base/arithmetic.h"
#include "cpu/cache_scales.h"

#include <string.h>

smf_status smf_latent_check_batch(const smf_attention_args *batch, const float *cache_scale,
                                  smf_error *error) {
    const smf_op_desc causal = {.kind = SMF_OP_ATTENTION, .kv_heads = 1};
    SMF_TRY(check_cache_scales(&causal, "cache_scale", cache_scale, error));
    return smf_cpu_check_indices(&causal, batch, error);
}

smf_latent_token smf_latent_find_token(const smf_attention_args *batch, int64_t token) {
    int64_t low = 0, high = batch->sequences;
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        *(batch->query_starts[middle] <= token ? &low : &high) = middle;
    }
    return (smf_latent_token){low, batch->kv_lengths[low] - (batch->query_starts[low + 1] - token)};
}

double smf_latent_count_pairs(const smf_attention_args *batch) {
    double pairs = 0;
    for (int64_t i = 0; i < batch->sequences; i++)
        pairs += (double)(batch->query_starts[i + 1] - batch->query_starts[i]) * batch->kv_lengths[i];
    return pairs;
}

static void widen_row(const smf_latent_batch *batch, smf_dtype dtype, const void *tensor, int64_t element,
                      float *to) {
    batch->kernels->widen(dtype, to, (const char *)tensor + element * (int64_t)smf_dtype_size(dtype),
                          batch->op->head_dim);
}

void smf_latent_load_queries(const smf_latent_batch *batch, int64_t first, int64_t count, float *to) {
    const smf_attention_args *args = &batch->args;
    int64_t heads = batch->op->heads;
    float row[SMF_LIMIT_HEAD_DIM];
    for (int64_t lane = 0, query = first; lane < SMF_CPU_LANES; lane++, query++) {
        if (lane < count)
            widen_row(batch, batch->op->input_dtype, args->q,
                      query / heads * args->q_token_stride + query % heads * args->q_head_stride, row);
        for (int64_t i = 0; i < batch->op->head_dim; i++)
            to[i * SMF_CPU_LANES + lane] = lane < count ? row[i] : 0;
    }
}

void smf_latent_load_keys(const smf_latent_batch *batch, int64_t sequence, const int32_t *list, int64_t first,
                          int64_t count, float *to) {
    const smf_attention_args *args = &batch->args;
    const int32_t *table = args->block_table + sequence * args->table_stride;
    for (int64_t slot = first; slot < first + count; slot++, to += batch->pitch) {
        int64_t position = list ? list[slot] : slot;
        widen_row(batch, batch->op->weight_dtype, args->k,
                  table[position / args->page_size] * args->k_page_stride +
                      position % args->page_size * args->k_token_stride,
                  to);
    }
    memset(to, 0, (size_t)((smf_round_up(count, SMF_CPU_LANE_ROWS) - count) * batch->pitch) * sizeof *to);
}
