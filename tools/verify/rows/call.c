/* The call of a row operation, from its kind's tables. */
#include "verify/cases.h"

#include "internal/engines.h"
#include "internal/support.h"
#include "verify/operands.h"

#include <math.h>

enum {
    EXTREME_TOKEN = 5,
    PADDING_PERIOD = 5,
};

/* A token's values are the pool's times a factor, plus an offset, cut off at a limit. */
static const struct token_style {
    float factor, offset, limit;
} token_styles[VERIFY_ROW_TOKENS] = {
    {1, 0, INFINITY},    {0x1p-9F, 0, INFINITY}, /* a variance below the usual epsilon */
    {1, 40, INFINITY},                           /* a mean far above the spread */
    {0, 0, INFINITY},                            /* nothing to normalise or to scale */
    {16, 0, INFINITY},                           /* deep in the tails of an activation */
    {1, -2, INFINITY},                           /* the oracle may make this one extreme */
    {1, 0, 448.F / 256}, /* a scale that is a power of two, so that rounding to fp8 meets ties */
};

static int64_t token_of(const verify_trial *trial, int64_t row) {
    return (trial->item->rows.first_token + row) % VERIFY_ROW_TOKENS;
}

static bool is_padding(const verify_trial *trial, int64_t row) {
    return trial->item->rows.options == HARNESS_EVERY_OPTION && row % PADDING_PERIOD == 1;
}

static verify_window read_values(const verify_trial *trial, const harness_tensor *tensor, oracle_run run,
                                 verify_buffer *buffer) {
    if (verify_is_cache_scale(trial, tensor)) /* small enough for the largest tokens to saturate */
        return verify_cache_scale(trial, tensor, run.row, 0x1p-4F, buffer);
    const smf_op_plan *op = trial->run->cases.op;
    const verify_pool *pool = trial->pools[tensor - trial->call.tensors];
    int64_t row = tensor->is_per_token ? token_of(trial, run.row) : run.row;
    const struct token_style *style = &token_styles[tensor->is_per_token ? row : 0];
    /* An engine with a known fault is reported as that, and not failed for it. */
    bool is_extreme = tensor->is_per_token && row == EXTREME_TOKEN &&
                      oracle_of(op->desc.kind)->make_extreme && !smf_has_known_fault(op);
    for (int64_t done = 0; done < run.count;) {
        int64_t column = run.first + done, start = column % VERIFY_WINDOW;
        uint64_t stream =
            (uint64_t)(tensor - trial->call.tensors + column / VERIFY_WINDOW * SMF_MAX_OPERANDS);
        const float *drawn = verify_pool_row(pool, stream, row * tensor->parts + run.part).values;
        for (int64_t i = start, end = smf_min(start + run.count - done, VERIFY_WINDOW); i < end;
             i++, done++) {
            float value = drawn[i] * style->factor + style->offset;
            value = fabsf(value) > style->limit ? copysignf(style->limit, value) : value;
            buffer->values[done] =
                is_extreme
                    ? oracle_of(op->desc.kind)->make_extreme(&trial->call.desc, run.first + done, value)
                    : value;
        }
    }
    return verify_buffer_round(buffer, tensor->format, run.count);
}

static int64_t read_index(const verify_trial *trial, const harness_tensor *tensor, int64_t row,
                          int64_t column) {
    if (is_padding(trial, row))
        return -1;
    return oracle_of(trial->call.desc.kind)
        ->choose_index(&trial->call, tensor, row, column, token_of(trial, row));
}

/* Each tensor gets a different gap, so that a kernel that uses another tensor's strides fails. */
static smf_status prepare(verify_trial *trial, smf_error *error) {
    static const int64_t page_sizes[] = {[VERIFY_DENSE] = 4, [VERIFY_PADDED] = 1, [VERIFY_AWKWARD] = 3};
    const verify_case *item = trial->item;
    const oracle *reference = oracle_of(trial->shape->desc.kind);
    harness_call *call = &trial->call;
    harness_call_start(call, &trial->shape->desc,
                       (smf_call_shape){.rows = item->rows.tokens, .page_size = page_sizes[item->layout]});
    if (reference->choose_sizes)
        reference->choose_sizes(call, VERIFY_ROW_TOKENS);
    SMF_TRY(harness_call_lay_out(call, item->rows.options, error));
    bool heads_outermost = item->layout == VERIFY_AWKWARD;
    HARNESS_EACH(tensor, call) {
        int64_t gap = (tensor - call->tensors + 1) * verify_trial_gap(trial, call->desc.input_dtype);
        /* The parts of an output must be evenly spaced, so only the inner of two middle axes has a gap. */
        bool is_paged = tensor->rank == SMF_MAX_RANK;
        harness_call_spread(
            call, tensor, (int64_t[]){gap, !is_paged || heads_outermost ? gap : 0, heads_outermost ? 0 : gap},
            heads_outermost);
        if (tensor->is_present && tensor->operand->role != SMF_READ) {
            trial->live_rows = tensor->rows;
            trial->result_width += tensor->parts * tensor->width;
        }
    }
    return SMF_OK;
}

static bool identify(const verify_trial *trial, int64_t row, uint64_t *key) {
    /* Cache pages get keys that no other call has. Their reference is exact, so they need no comparison. */
    if (!trial->outputs[0]->is_per_token) {
        *key = (uint64_t)(trial->item - trial->run->cases.items) << 32 | (uint64_t)row;
        return true;
    }
    *key = (uint64_t)token_of(trial, row);
    HARNESS_EACH(tensor, &trial->call)
        *key = *key << 2 | tensor->is_present |
               (uint64_t)(harness_reads_indices(tensor) && is_padding(trial, row)) << 1;
    return !(trial->outputs[0]->operand->skips_padding && is_padding(trial, row));
}

static void describe_shape(const smf_op_desc *desc, smf_text *text) {
    const char *separator = "";
    for (const smf_field *field = smf_kind_of(desc->kind)->fields; field->member.name; field++) {
        if (field->type == SMF_FIELD_INTEGER && !smf_field_is_default(field, desc)) {
            smf_text_append(text, "%s%s=%.0f", separator, smf_field_key(field), smf_field_get(field, desc));
            separator = " ";
        }
    }
}

static void describe_case(const verify_case *item, smf_text *text) {
    smf_text_append(text, " tokens=%lld%s%s%s", (long long)item->rows.tokens,
                    item->rows.options == HARNESS_EVERY_OPTION ? ", every option" : "",
                    item->rows.is_bare ? ", no option" : "", item->in_place ? ", in place" : "");
}

static void name_element(const verify_trial *trial, int64_t row, int64_t column, smf_text *text) {
    int64_t first_width = trial->outputs[0]->parts * trial->outputs[0]->width;
    smf_text_append(text, "%s[%lld, %lld]", trial->outputs[column >= first_width]->operand->pointer.name,
                    (long long)row, (long long)(column < first_width ? column : column - first_width));
}

const verify_kind verify_rows_kind = {
    .list_cases = verify_rows_list_cases,
    .describe_shape = describe_shape,
    .describe_case = describe_case,
    .prepare = prepare,
    .read = read_values,
    .read_index = read_index,
    .identify = identify,
    .reference = verify_expect_all,
    .name_element = name_element,
};
