/* A token's latent attention is ordinary attention with one KV head, over a cache that holds just the keys
 * that it sees, as both keys and values. That call goes to attention's oracle. */
#include "oracle/latent.h"

#include <math.h>

enum {
    SHORT_LIST_ONE_IN = 5
};

oracle_token oracle_token_at(const oracle_call *call, int64_t row) {
    int64_t low = 0, high = *harness_size(call->call, "sequences");
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        *(oracle_index(call, "query_starts", middle, 0) <= row ? &low : &high) = middle;
    }
    return (oracle_token){low, oracle_index(call, "kv_lengths", low, 0) -
                                   (oracle_index(call, "query_starts", low + 1, 0) - row)};
}

const float *oracle_read_cached(const oracle_call *call, int64_t sequence, int64_t position,
                                float buffer[ORACLE_RUN]) {
    int64_t page_size = *harness_size(call->call, "page_size");
    oracle_run run = {oracle_index(call, "block_table", sequence, position / page_size), position % page_size,
                      0, call->call->desc.head_dim};
    return oracle_read(call, "cache", run, buffer);
}

/* Each slot draws from its own stretch of the positions, so the list rises. */
int64_t oracle_listed_key(const smf_op_desc *op, uint64_t seed, int64_t position, int64_t slot) {
    uint64_t random = harness_hash(seed, (uint64_t)position);
    int64_t count = smf_min(op->top_k, position + 1);
    if (seed != 0 && random % SHORT_LIST_ONE_IN == 0)
        count = 1 + (int64_t)(random / SHORT_LIST_ONE_IN % (uint64_t)count);
    if (slot >= count)
        return -1;
    int64_t first = slot * (position + 1) / count, end = (slot + 1) * (position + 1) / count;
    return first + (int64_t)(harness_hash(random, (uint64_t)slot) % (uint64_t)(end - first));
}

/* One token, as a sequence of its own with pages of one key. */
typedef struct lone_token {
    const oracle_call *latent;
    int64_t row, keys;
    oracle_token token;
    harness_call attention;
} lone_token;

static bool is_named(const harness_tensor *tensor, const char *name) {
    return strcmp(tensor->operand->pointer.name, name) == 0;
}

static const float *read_values(const void *source, const harness_tensor *tensor, oracle_run run,
                                float buffer[ORACLE_RUN]) {
    const lone_token *lone = source;
    if (tensor->rank == SMF_MAX_RANK) {
        bool is_listed = lone->latent->call->desc.top_k > 0;
        return oracle_read_cached(
            lone->latent, lone->token.sequence,
            is_listed ? oracle_index(lone->latent, "indices", lone->row, run.row) : run.row, buffer);
    }
    if (tensor->rank == 1)
        return oracle_read(lone->latent, "cache_scale", run, buffer);
    run.row = lone->row;
    return oracle_read(lone->latent, "q", run, buffer);
}

static int64_t read_index(const void *source, const harness_tensor *tensor, int64_t row, int64_t column) {
    const lone_token *lone = source;
    return tensor->rank == 2 ? column : is_named(tensor, "kv_lengths") ? lone->keys : row;
}

static smf_status expect(oracle_call *call, const harness_tensor *output, oracle_run run,
                         oracle_value *expected, smf_error *error) {
    (void)output;
    const smf_op_desc *op = &call->call->desc;
    lone_token lone = {call, run.row, .token = oracle_token_at(call, run.row)};
    lone.keys = op->top_k ? smf_min(op->top_k, lone.token.position + 1) : lone.token.position + 1;
    while (op->top_k && oracle_index(call, "indices", run.row, lone.keys - 1) < 0)
        lone.keys--;
    smf_op_desc ordinary = {.kind = SMF_OP_ATTENTION,
                            .input_dtype = op->input_dtype,
                            .weight_dtype = op->weight_dtype,
                            .output_dtype = op->output_dtype,
                            .heads = op->heads,
                            .kv_heads = 1,
                            .head_dim = op->head_dim,
                            .scale = op->scale};
    harness_call_start(&lone.attention, &ordinary,
                       (smf_call_shape){.rows = 1, .max_kv_len = lone.keys, .page_size = 1});
    bool is_scaled = harness_tensor_of(call->call, "cache_scale")->is_present;
    SMF_TRY(harness_call_lay_out(&lone.attention, is_scaled ? HARNESS_EVERY_OPTION : 0, error));
    oracle_call inner = {&lone.attention, call->uses_mma, &lone, read_values, .read_index = read_index};
    run.row = 0;
    SMF_TRY(oracle_attention.expect(&inner, harness_tensor_of(&lone.attention, "out"), run, expected, error));
    /* On tensor cores the sum has the rounded weights too. A query of zeros has exact ones. */
    float buffer[ORACLE_RUN];
    const float *query = oracle_read(call, "q", (oracle_run){lone.row, run.part, 0, op->head_dim}, buffer);
    bool is_rounded = false;
    for (int i = 0; call->uses_mma && i < op->head_dim; i++)
        is_rounded |= query[i] != 0;
    for (int64_t i = 0; is_rounded && i < run.count; i++)
        expected[i].bound += fabs(expected[i].value) * (op->input_dtype == SMF_DTYPE_F16 ? 0x1p-11 : 0x1p-8);
    return SMF_OK;
}

void oracle_latent_sizes(harness_call *call, int64_t tokens) {
    oracle_attention.choose_sizes(call, tokens);
}

int64_t oracle_latent_index(const harness_call *call, const harness_tensor *tensor, int64_t row,
                            int64_t column, int64_t token) {
    (void)token;
    int64_t length = *harness_size(call, "max_kv_len");
    if (is_named(tensor, "indices"))
        return oracle_listed_key(&call->desc, 0, smf_max(length - call->shape.rows + row, 0), column);
    if (is_named(tensor, "query_starts"))
        return row == 0 ? 0 : call->shape.rows;
    return is_named(tensor, "kv_lengths") ? length : column;
}

const oracle oracle_latent_attention = {expect, oracle_latent_sizes, .choose_index = oracle_latent_index};
