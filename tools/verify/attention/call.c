/* An attention case's inputs, and the sample of its results that is judged. */
#include "verify/attention/attention.h"

#include "internal/support.h"
#include "verify/operands.h"

#include <math.h>

enum {
    LISTED_SPANS = 6,
    MOST_HEADS = 16,   /* with more heads, or in a real shape, only a sample is judged */
    SAMPLED_HEADS = 4, /* besides the first and the last */
    SPANS_PERIOD = 320,
    PREFIX = 200, /* the span with which sequence 1 starts */
};

/* A query token, and how long its sequence is in this call. */
typedef struct verify_token {
    int64_t sequence, position, length;
} verify_token;

static verify_window head_row(const verify_trial *trial, const harness_tensor *tensor, int64_t sequence,
                              int64_t position, int64_t head) {
    uint64_t stream = (uint64_t)(tensor - trial->call.tensors);
    return verify_pool_row(trial->pools[stream],
                           harness_hash(harness_hash(stream, (uint64_t)sequence), (uint64_t)head), position);
}

/* Queries take turns at four strengths. At 0 every weight is exactly 1, so that even one key in thousands
 * shows if it is masked wrongly; at the last the running maximum jumps, and scores reach a soft cap. One in
 * sixteen is so strong that its scores are in the thousands, where the softmax takes another path. */
float verify_query_factor(const smf_op_desc *desc, int64_t turn) {
    if (turn % 16 == 15)
        return 4096;
    double deviations[] = {0, 0.5, 1.5, fmax(5, desc->softcap / 2)};
    double unscaled = fabs(desc->scale) * sqrt(desc->head_dim) * VERIFY_WIDE_RMS * VERIFY_WIDE_RMS;
    return (float)fmin(deviations[turn % 4] / unscaled, 32);
}

static verify_token token_of(const verify_trial *trial, int64_t row) {
    const verify_span *span = trial->item->attention.spans;
    for (; row >= span->count; span++)
        row -= span->count;
    return (verify_token){span->sequence, span->first + row, span->first + span->count};
}

/* Returns the token's entry of span_ends. Spans touch, end on and just past the edges of blocks, outgrow a
 * tile, and cross the edges of segments. One that the call cuts short ends with its sequence. */
static int64_t span_end(const verify_trial *trial, verify_token token) {
    static const int64_t spans[][2] = {{3, 9}, {9, 17}, {30, 31}, {60, 65}, {100, 128}, {128, 270}};
    if (!harness_tensor_of(&trial->call, "span_ends")->is_present)
        return 0;
    if (token.sequence == 1)
        return token.position < PREFIX ? smf_min(PREFIX, token.length) : 0;
    int64_t within = token.position % SPANS_PERIOD;
    for (size_t i = 0; i < SMF_COUNT_OF(spans); i++)
        if (within >= spans[i][0] && within < spans[i][1])
            return smf_min(token.position - within + spans[i][1], token.length);
    return 0;
}

/* Most sinks take a fair share of the weights. One takes nearly all, and one none. */
static verify_window read_sink(const harness_tensor *sinks, int64_t head, verify_buffer *buffer) {
    static const float logits[] = {2.5F, -1, 6.3F, 40, 0, -INFINITY, 4.1F, -30, 1.2F};
    buffer->values[0] = logits[head % (int64_t)SMF_COUNT_OF(logits)];
    return verify_buffer_round(buffer, sinks->format, 1);
}

static verify_window read_query(const verify_trial *trial, const harness_tensor *q, oracle_run run,
                                verify_buffer *buffer) {
    if (run.row >= trial->live_rows)
        return (verify_window){0};
    verify_token token = token_of(trial, run.row);
    const float *values = head_row(trial, q, token.sequence, token.position, run.part).values;
    float factor = verify_query_factor(&trial->shape->desc, token.position + run.part);
    for (int64_t i = 0; i < run.count; i++)
        buffer->values[i] = values[i] * factor;
    return verify_buffer_round(buffer, q->format, run.count);
}

/* Reads one whole head. Padding tokens, and cache slots that hold no token, have no values. */
static verify_window read_values(const verify_trial *trial, const harness_tensor *tensor, oracle_run run,
                                 verify_buffer *buffer) {
    if (tensor == harness_tensor_of(&trial->call, "sink_logits"))
        return read_sink(tensor, run.row, buffer);
    if (verify_is_cache_scale(trial, tensor))
        return verify_cache_scale(trial, tensor, run.row, 1, buffer);
    if (tensor->is_per_token)
        return read_query(trial, tensor, run, buffer);
    const verify_page *page = &((const verify_cache *)trial->kind_state)->pages[run.row];
    int64_t kv_heads = trial->shape->desc.kv_heads, position = page->first_position + run.part / kv_heads;
    if (!page->span || position >= page->span->first + page->span->count)
        return (verify_window){0};
    return head_row(trial, tensor, page->span->sequence, position, run.part % kv_heads);
}

static int64_t read_index(const verify_trial *trial, const harness_tensor *tensor, int64_t row,
                          int64_t column) {
    if (tensor == harness_tensor_of(&trial->call, "span_ends")) /* a padding token's may be anything */
        return row < trial->live_rows ? span_end(trial, token_of(trial, row)) : INT32_MAX;
    return verify_batch_index(trial, tensor, row, column);
}

/* K and V get different gaps, so that a kernel that confuses their strides fails. */
static void spread(verify_trial *trial) {
    int64_t gap = verify_trial_gap(trial, trial->shape->desc.input_dtype);
    verify_spread(trial, "q", 2 * gap, gap, 0);
    verify_spread(trial, "out", gap, 2 * gap, 0);
    verify_spread(trial, "block_table", gap != 0, 0, 0);
    gap = verify_trial_gap(trial, trial->shape->desc.weight_dtype);
    int64_t outer = trial->item->layout == VERIFY_AWKWARD ? 0 : gap;
    verify_spread(trial, "k", outer, outer, gap);
    verify_spread(trial, "v", 2 * outer, 2 * outer, 2 * gap);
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
    spread(trial);
    trial->live_rows = cache->query_starts[batch->span_count];
    trial->result_width = (int64_t)desc->heads * (desc->head_dim + 1);
    return SMF_OK;
}

static bool identify(const verify_trial *trial, int64_t row, uint64_t *key) {
    verify_token token = token_of(trial, row);
    int64_t last_key =
        smf_max(oracle_end_key(&trial->shape->desc, token.position, token.length), span_end(trial, token));
    int64_t step = trial->item->attention.probe_step;
    *key = harness_hash(harness_hash((uint64_t)token.sequence, (uint64_t)token.position), (uint64_t)last_key);
    *key ^= harness_tensor_of(&trial->call, "k_scale")->is_present;
    return step == 0 || token.position + 1 == token.length || (token.position + 1) % step == 0;
}

static bool is_sampled(const verify_trial *trial, int64_t position, int64_t head) {
    int64_t heads = trial->shape->desc.heads;
    return (!trial->shape->is_real && heads <= MOST_HEADS) || head == 0 || head == heads - 1 ||
           harness_hash((uint64_t)position, (uint64_t)head) % (uint64_t)heads < SAMPLED_HEADS;
}

_Static_assert(SMF_LIMIT_HEADS *(SMF_LIMIT_HEAD_DIM + 1) <= VERIFY_PIECE_VALUES,
               "a token's result is one piece");

static smf_status reference(const verify_trial *trial, verify_piece piece, oracle_value *expected,
                            smf_error *error) {
    const smf_op_desc *desc = &trial->shape->desc;
    const harness_tensor *out = harness_tensor_of(&trial->call, "out"),
                         *lse = harness_tensor_of(&trial->call, "lse");
    int64_t position = token_of(trial, piece.row).position, width = desc->head_dim;
    for (int64_t head = 0; head < desc->heads; head++) {
        if (!is_sampled(trial, position, head))
            continue;
        SMF_TRY(oracle_attention.expect(trial->oracle, out, (oracle_run){piece.row, head, 0, width},
                                        expected + head * width, error));
        SMF_TRY(oracle_attention.expect(trial->oracle, lse, (oracle_run){piece.row, 0, head, 1},
                                        expected + desc->heads * width + head, error));
    }
    return SMF_OK;
}

static void describe_shape(const smf_op_desc *desc, smf_text *text) {
    smf_text_append(text, "heads=%d kv_heads=%d", desc->heads, desc->kv_heads);
}

static void describe_case(const verify_case *item, smf_text *text) {
    const verify_attention_case *batch = &item->attention;
    smf_text_append(text, " tokens=%lld, cached+new", (long long)batch->tokens);
    for (int64_t i = 0; i < smf_min(batch->span_count, LISTED_SPANS); i++)
        smf_text_append(text, " %lld+%lld", (long long)batch->spans[i].first,
                        (long long)batch->spans[i].count);
    if (batch->span_count > LISTED_SPANS)
        smf_text_append(text, " and %lld more", (long long)(batch->span_count - LISTED_SPANS));
    smf_text_append(text, ", page_size=%lld max_query_len=%lld max_kv_len=%lld", (long long)batch->page_size,
                    (long long)batch->max_query_len, (long long)batch->max_kv_len);
}

static void name_element(const verify_trial *trial, int64_t row, int64_t column, smf_text *text) {
    const smf_op_desc *desc = &trial->shape->desc;
    int64_t outputs = (int64_t)desc->heads * desc->head_dim;
    if (column < outputs)
        smf_text_append(text, "out[%lld, %lld, %lld]", (long long)row, (long long)(column / desc->head_dim),
                        (long long)(column % desc->head_dim));
    else
        smf_text_append(text, "lse[%lld, %lld]", (long long)row, (long long)(column - outputs));
    smf_text_append(text, " (position %lld)", (long long)token_of(trial, row).position);
}

const verify_kind verify_attention_kind = {
    .list_cases = verify_attention_list_cases,
    .describe_shape = describe_shape,
    .describe_case = describe_case,
    .prepare = prepare,
    .read = read_values,
    .read_index = read_index,
    .identify = identify,
    .reference = reference,
    .name_element = name_element,
};
