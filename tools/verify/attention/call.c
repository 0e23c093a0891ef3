/* An attention case's queries and its launch. */
#include "verify/attention/attention.h"

#include "base/arithmetic.h"

#include <smforge/memory.h>

#include <math.h>

enum stream {
    QUERIES,
    KEYS,
    VALUES
};

enum {
    LISTED_SPANS = 6
};

static verify_window head_row(const verify_pool *pool, enum stream stream, int64_t sequence, int64_t position,
                              int64_t head) {
    return verify_pool_row(pool, verify_hash(verify_hash(stream, (uint64_t)sequence), (uint64_t)head),
                           position);
}

verify_window verify_attention_key(const verify_trial *trial, int64_t sequence, int64_t position,
                                   int64_t kv_head) {
    return head_row(trial->weights_pool, KEYS, sequence, position, kv_head);
}

verify_window verify_attention_value(const verify_trial *trial, int64_t sequence, int64_t position,
                                     int64_t kv_head) {
    return head_row(trial->weights_pool, VALUES, sequence, position, kv_head);
}

/* Queries take turns at four strengths. At 0 every weight is exactly 1, so that even one key in thousands
 * shows if it is masked wrongly; at the last the running maximum jumps, and scores reach a soft cap. One
 * in sixteen is so strong that its scores are in the thousands, where the softmax takes another path. */
static float query_factor(const smf_op_desc *desc, int64_t turn) {
    if (turn % 16 == 15)
        return 4096;
    double deviations[] = {0, 0.5, 1.5, fmax(5, desc->softcap / 2)};
    double unscaled = fabs(desc->scale) * sqrt(desc->head_dim) * VERIFY_WIDE_RMS * VERIFY_WIDE_RMS;
    return (float)fmin(deviations[turn % 4] / unscaled, 32);
}

void verify_attention_query(const verify_trial *trial, verify_token token, int64_t head, void *bytes) {
    const smf_op_desc *desc = &trial->shape->desc;
    const float *values = head_row(trial->inputs_pool, QUERIES, token.sequence, token.position, head).values;
    float factor = query_factor(desc, token.position + head);
    for (int i = 0; i < desc->head_dim; i++)
        smf_convert_from_f32(desc->input_dtype, (char *)bytes + i * smf_dtype_size(desc->input_dtype),
                             &(float){values[i] * factor}, 1);
}

verify_token verify_attention_token(const verify_trial *trial, int64_t row) {
    const verify_span *span = trial->item->attention.spans;
    for (; row >= span->count; span++)
        row -= span->count;
    return (verify_token){span->sequence, span->first + row, span->first + span->count};
}

int64_t verify_attention_first_key(const smf_op_desc *desc, int64_t position) {
    return desc->window ? smf_max(0, position + 1 - desc->window) : 0;
}

/* Padding rows stay NaN. */
static void fill_queries(const void *source, int64_t row, unsigned char *bytes) {
    const verify_trial *trial = source;
    if (row >= trial->live_rows)
        return;
    const smf_op_desc *desc = &trial->shape->desc;
    verify_token token = verify_attention_token(trial, row);
    for (int64_t head = 0; head < desc->heads; head++)
        verify_attention_query(trial, token, head,
                               bytes +
                                   head * trial->attention.q_head_stride * smf_dtype_size(desc->input_dtype));
}

static void set_sizes(verify_trial *trial) {
    const smf_op_desc *desc = &trial->shape->desc;
    const verify_attention_case *batch = &trial->item->attention;
    int64_t gap = trial->item->layout == VERIFY_DENSE ? 0 : verify_trial_gap(trial, desc->input_dtype);
    trial->attention = (smf_attention_args){
        .struct_size = sizeof trial->attention,
        .tokens = batch->tokens,
        .sequences = batch->span_count,
        .page_size = batch->page_size,
        .max_query_len = batch->max_query_len,
        .max_kv_len = batch->max_kv_len,
        .q_head_stride = desc->head_dim + gap,
        .q_token_stride = desc->heads * (desc->head_dim + gap) + 2 * gap,
        .out_head_stride = desc->head_dim + 2 * gap,
        .out_token_stride = desc->heads * (desc->head_dim + 2 * gap) + gap,
    };
    trial->call = (smf_call_shape){sizeof trial->call,   batch->tokens,     batch->span_count,
                                   batch->max_query_len, batch->max_kv_len, batch->page_size};
    for (int64_t i = 0; i < batch->span_count; i++)
        trial->live_rows += batch->spans[i].count;
}

static smf_status prepare(verify_trial *trial, smf_error *error) {
    const smf_op_desc *desc = &trial->shape->desc;
    smf_attention_args *args = &trial->attention;
    set_sizes(trial);
    trial->result_width = (int64_t)desc->heads * (desc->head_dim + 1);
    trial->extents[0] = (verify_extent){.rows = args->tokens,
                                        .row_stride = args->out_token_stride,
                                        .parts = desc->heads,
                                        .part_stride = args->out_head_stride,
                                        .width = desc->head_dim};
    if (!trial->item->attention.without_lse)
        trial->extents[1] = (verify_extent){.rows = args->tokens,
                                            .row_stride = desc->heads,
                                            .parts = 1,
                                            .width = desc->heads,
                                            .dtype = SMF_DTYPE_F32};

    size_t bytes = smf_dtype_size(desc->input_dtype);
    verify_rows queries = {args->tokens, (size_t)args->q_token_stride * bytes,
                           (size_t)((desc->heads - 1) * args->q_head_stride + desc->head_dim) * bytes,
                           fill_queries, trial};
    SMF_TRY(verify_trial_upload_rows(trial, &queries, &args->q, error));
    return verify_attention_upload_cache(trial, error);
}

static smf_status launch(const verify_trial *trial, const verify_launch *how, smf_error *error) {
    smf_attention_args args = trial->attention;
    args.out = how->outputs[0];
    args.lse = how->outputs[1];
    args.out_dtype = how->out_dtype;
    args.workspace = how->workspace;
    args.workspace_bytes = how->workspace_bytes;
    return harness_launch(trial->op, how->route, &args, error);
}

static bool identify(const verify_trial *trial, int64_t row, uint64_t *key) {
    verify_token token = verify_attention_token(trial, row);
    int64_t last_key = trial->shape->desc.non_causal ? token.length : token.position + 1;
    int64_t step = trial->item->attention.probe_step;
    *key = verify_hash(verify_hash((uint64_t)token.sequence, (uint64_t)token.position), (uint64_t)last_key);
    return step == 0 || token.position + 1 == token.length || (token.position + 1) % step == 0;
}

/* A profile's limits keep a result within one piece, but an engine's own do not. */
static smf_status reference(const verify_trial *trial, verify_piece piece, verify_expected *expected,
                            smf_error *error) {
    if (piece.count < trial->result_width)
        return SMF_FAIL(error, SMF_ERROR_INPUT,
                        "a token's result has more values than the %d that can be verified",
                        VERIFY_PIECE_VALUES);
    return verify_attention_reference(trial, piece.row, expected, error);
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
    smf_text_append(text, " (position %lld)", (long long)verify_attention_token(trial, row).position);
}

const verify_kind verify_attention_kind = {
    .list_cases = verify_attention_list_cases,
    .describe_shape = describe_shape,
    .describe_case = describe_case,
    .prepare = prepare,
    .launch = launch,
    .identify = identify,
    .reference = reference,
    .name_element = name_element,
};
