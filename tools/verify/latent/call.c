/* The calls that verify latent attention and the indexer. Their batches are attention's. */
#include "verify/attention/attention.h"

#include "oracle/latent.h"
#include "verify/operands.h"

#include <math.h>

enum {
    SAMPLED_HEADS = 2, /* besides the first and the last */
    REPEATED_KEYS = 13,
    UNWEIGHTED_ONE_IN = 11,
};

static bool is_indexer(const verify_trial *trial) {
    return trial->shape->desc.kind == SMF_OP_INDEXER;
}

/* Asks for the cases of an attention whose KV heads are the sets of heads that share a tile. */
static void list_cases(verify_cases *cases) {
    const smf_op_plan *op = cases->op;
    smf_op_plan ordinary = *op;
    int64_t packed_heads = op->routes[0].boundaries.columns[0];
    for (size_t i = 1; i < op->route_count; i++)
        packed_heads = op->routes[i].boundaries.columns[0] == packed_heads ? packed_heads : 0;
    if (cases->runs_on == SMF_CC_NONE && op->desc.kind != SMF_OP_INDEXER && op->desc.heads % 16 == 0)
        packed_heads = 16;
    ordinary.desc.kv_heads = packed_heads ? (int32_t)(op->desc.heads / packed_heads) : 1;
    cases->op = &ordinary;
    verify_attention_list_cases(cases);
    cases->op = op;
    for (size_t i = 0; i < cases->shape_count; i++)
        cases->shapes[i].desc.kv_heads = 0;
}

/* The span that holds a row, and the position of that row's token. */
static const verify_span *span_of(const verify_trial *trial, int64_t row, int64_t *position) {
    const verify_span *span = trial->item->attention.spans;
    for (; row >= span->count; span++)
        row -= span->count;
    *position = span->first + row;
    return span;
}

static verify_window pool_row(const verify_trial *trial, const harness_tensor *tensor, int64_t sequence,
                              int64_t position, int64_t head) {
    uint64_t stream = (uint64_t)(tensor - trial->call.tensors);
    return verify_pool_row(trial->pools[stream],
                           harness_hash(harness_hash(stream, (uint64_t)sequence), (uint64_t)head), position);
}

/* Half of an indexer's keys repeat a few others, so that many cuts fall among equal scores. */
static verify_window read_cache(const verify_trial *trial, const harness_tensor *cache, oracle_run run) {
    const verify_page *page = &((const verify_cache *)trial->kind_state)->pages[run.row];
    int64_t position = page->first_position + run.part;
    if (!page->span || position >= page->span->first + page->span->count)
        return (verify_window){0};
    uint64_t random = harness_hash(0, (uint64_t)position);
    if (is_indexer(trial) && random % 2 == 0)
        position = (int64_t)(random / 2 % REPEATED_KEYS);
    return pool_row(trial, cache, page->span->sequence, position, 0);
}

static verify_window read_values(const verify_trial *trial, const harness_tensor *tensor, oracle_run run,
                                 verify_buffer *buffer) {
    if (verify_is_cache_scale(trial, tensor))
        return verify_cache_scale(trial, tensor, 0, 1, buffer);
    if (!tensor->is_per_token)
        return read_cache(trial, tensor, run);
    if (run.row >= trial->live_rows)
        return (verify_window){0};
    int64_t position = 0, sequence = span_of(trial, run.row, &position)->sequence;
    const float *values = pool_row(trial, tensor, sequence, position, run.part).values;
    /* A token whose weights are all 0 must get the first positions. */
    float factor = !is_indexer(trial) ? verify_query_factor(&trial->shape->desc, position + run.part)
                   : tensor->rank == 2 && position % UNWEIGHTED_ONE_IN == 0 ? 0.F
                                                                            : 1.F;
    for (int64_t i = 0; i < run.count; i++)
        buffer->values[i] = values[i] * factor;
    return verify_buffer_round(buffer, tensor->format, run.count);
}

/* A padding token's list is out of range, since nothing may read it. */
static int64_t read_index(const verify_trial *trial, const harness_tensor *tensor, int64_t row,
                          int64_t column) {
    if (!tensor->is_per_token)
        return verify_batch_index(trial, tensor, row, column);
    if (row >= trial->live_rows)
        return INT32_MAX;
    int64_t position = 0, sequence = span_of(trial, row, &position)->sequence;
    return oracle_listed_key(&trial->shape->desc, (uint64_t)sequence + 1, position, column);
}

static smf_status prepare(verify_trial *trial, smf_error *error) {
    const smf_op_desc *desc = &trial->shape->desc;
    const verify_attention_case *batch = &trial->item->attention;
    const verify_cache *cache = trial->kind_state = verify_attention_cache(trial);
    if (!cache)
        return SMF_FAIL_MEMORY(error);
    harness_call_start(&trial->call, desc,
                       (smf_call_shape){0, batch->tokens, batch->span_count, batch->max_query_len,
                                        batch->max_kv_len, batch->page_size});
    *harness_size(&trial->call, "pages") = cache->page_count;
    SMF_TRY(harness_call_lay_out(&trial->call, batch->without_lse ? 0 : HARNESS_EVERY_OPTION, error));
    int64_t gap = verify_trial_gap(trial, desc->input_dtype), odd = gap != 0;
    int64_t cache_gap = verify_trial_gap(trial, desc->weight_dtype);
    verify_spread(trial, "q", 2 * gap, gap, 0);
    verify_spread(trial, "cache", cache_gap, 2 * cache_gap, 0);
    verify_spread(trial, "block_table", odd, 0, 0);
    verify_spread(trial, "indices", 3 * odd, 0, 0);
    if (is_indexer(trial))
        verify_spread(trial, "weights", 5 * odd, 0, 0);
    else
        verify_spread(trial, "out", gap, 2 * gap, 0);
    trial->live_rows = cache->query_starts[batch->span_count];
    trial->result_width =
        is_indexer(trial) ? 2 * (int64_t)desc->top_k : (int64_t)desc->heads * desc->latent_dim;
    return SMF_OK;
}

/* A call without options has no scale and no scores, so its rows get references of their own. */
static bool identify(const verify_trial *trial, int64_t row, uint64_t *key) {
    int64_t position = 0, step = trial->item->attention.probe_step;
    const verify_span *span = span_of(trial, row, &position);
    *key = harness_hash((uint64_t)span->sequence, (uint64_t)position) ^
           harness_tensor_of(&trial->call, "cache_scale")->is_present;
    if (is_indexer(trial))
        *key ^= (uint64_t)harness_tensor_of(&trial->call, "scores")->is_present << 1;
    return step == 0 || position + 1 == span->first + span->count || (position + 1) % step == 0;
}

static smf_status reference(const verify_trial *trial, verify_piece piece, oracle_value *expected,
                            smf_error *error) {
    const smf_op_desc *desc = &trial->shape->desc;
    if (is_indexer(trial)) {
        piece.count = trial->outputs[1] ? piece.count : desc->top_k;
        return verify_expect_all(trial, piece, expected, error);
    }
    int64_t position = 0;
    span_of(trial, piece.row, &position);
    for (int64_t head = 0; head < desc->heads; head++)
        if (head == 0 || head == desc->heads - 1 ||
            harness_hash((uint64_t)position, (uint64_t)head) % (uint64_t)desc->heads < SAMPLED_HEADS)
            SMF_TRY(oracle_latent_attention.expect(trial->oracle, trial->outputs[0],
                                                   (oracle_run){piece.row, head, 0, desc->latent_dim},
                                                   expected + head * desc->latent_dim, error));
    return SMF_OK;
}

static void describe_shape(const smf_op_desc *desc, smf_text *text) {
    smf_text_append(text, "heads=%d", desc->heads);
}

static void describe_case(const verify_case *item, smf_text *text) {
    verify_attention_kind.describe_case(item, text);
}

static void name_element(const verify_trial *trial, int64_t row, int64_t column, smf_text *text) {
    int64_t position = 0, width = trial->outputs[0]->width;
    span_of(trial, row, &position);
    if (is_indexer(trial))
        smf_text_append(text, "%s[%lld, ", column < width ? "indices" : "scores", (long long)row);
    else
        smf_text_append(text, "out[%lld, %lld, ", (long long)row, (long long)(column / width));
    smf_text_append(text, "%lld] (position %lld)", (long long)(column % width), (long long)position);
}

const verify_kind verify_latent_kind = {
    .list_cases = list_cases,
    .describe_shape = describe_shape,
    .describe_case = describe_case,
    .prepare = prepare,
    .read = read_values,
    .read_index = read_index,
    .identify = identify,
    .reference = reference,
    .name_element = name_element,
};
