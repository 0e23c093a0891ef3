/* A grouped GEMM case's call, and the choices of its tokens. Its values are made as a dense GEMM's are. */
#include "verify/grouped/grouped.h"

#include "verify/operands.h"

enum {
    EMPTY_EXPERT = 1,
    PADDING_PERIOD = 7,
    REPEAT_PERIOD = 5,
};

int64_t verify_grouped_expert(const verify_trial *trial, int64_t row, int64_t choice) {
    const smf_op_desc *desc = &trial->shape->desc;
    int64_t token = verify_gemm_token(trial, row);
    if (desc->grouping == SMF_GROUPING_BY_HEAD)
        return choice;
    if (trial->item->grouped.choices == VERIFY_ONE_EXPERT || token + choice == 0)
        return desc->experts - 1;
    if ((token + 2 * choice) % PADDING_PERIOD == 3)
        return token % 2 ? -1 : INT32_MIN;
    int64_t drawn = token % REPEAT_PERIOD == 2 ? 0 : choice;
    int64_t expert = oracle_grouped_gemm.choose_index(&trial->call, NULL, row, drawn, token);
    return expert == EMPTY_EXPERT ? 0 : expert;
}

static int64_t read_index(const verify_trial *trial, const harness_tensor *tensor, int64_t row,
                          int64_t column) {
    (void)tensor;
    return verify_grouped_expert(trial, row, column);
}

static uint32_t option(const harness_call *call, const char *name, bool is_wanted) {
    const smf_operand *operand = call->kind->operands;
    while (strcmp(operand->pointer.name, name) != 0)
        operand++;
    return (uint32_t)is_wanted << (operand - call->kind->operands);
}

static smf_status prepare(verify_trial *trial, smf_error *error) {
    const smf_op_desc *desc = &trial->shape->desc;
    const verify_case *item = trial->item;
    harness_call *call = &trial->call;
    harness_call_start(call, desc, (smf_call_shape){.rows = item->gemm.m});
    SMF_TRY(harness_call_lay_out(call,
                                 option(call, "bias", item->gemm.bias) |
                                     option(call, "input_weights", item->grouped.input_weights),
                                 error));
    /* In an awkward layout, only the stride between a token's choices breaks y's alignment. */
    int64_t gap = verify_trial_gap(trial, desc->input_dtype), odd = item->layout == VERIFY_AWKWARD;
    int64_t y_gap = item->layout == VERIFY_DENSE ? 0 : smf_round_up(desc->n + 1, 8) + odd - desc->n;
    verify_spread(trial, "x", 2 * gap, gap, 0);
    verify_spread(trial, "w", gap, 2 * gap, 0);
    verify_spread(trial, "y", y_gap ? 8 + odd * 7 * desc->top_k : 0, y_gap, 0);
    trial->oracle->weights =
        (harness_weights){desc, trial->run->pools.seed, .is_exact = item->values == VERIFY_INTEGERS};
    trial->live_rows = item->gemm.m;
    trial->result_width = desc->top_k * desc->n;
    return SMF_OK;
}

static bool identify(const verify_trial *trial, int64_t row, uint64_t *key) {
    const verify_case *item = trial->item;
    *key = (uint64_t)verify_gemm_token(trial, row) << 4 | (uint64_t)item->grouped.choices << 3 |
           (uint64_t)item->values << 2 | (uint64_t)item->grouped.input_weights << 1 | item->gemm.bias;
    return verify_gemm_judges(trial, row);
}

static smf_status cross_check(const verify_trial *trial, verify_output *first, smf_error *error) {
    if (trial->item->grouped.against_dense)
        SMF_TRY(verify_grouped_compare_dense(trial, first, error));
    return trial->item->grouped.with_bad_id ? verify_grouped_try_bad_id(trial, first, error) : SMF_OK;
}

static void describe_shape(const smf_op_desc *desc, smf_text *text) {
    smf_text_append(text, "n=%lld k=%lld experts=%d top_k=%d", (long long)desc->n, (long long)desc->k,
                    desc->experts, desc->top_k);
}

static void describe_case(const verify_case *item, smf_text *text) {
    smf_text_append(text, " tokens=%lld%s%s%s", (long long)item->gemm.m,
                    item->grouped.choices == VERIFY_ONE_EXPERT ? ", one expert" : "",
                    item->gemm.bias ? ", bias" : "", item->grouped.input_weights ? ", input weights" : "");
}

static void name_element(const verify_trial *trial, int64_t row, int64_t column, smf_text *text) {
    int64_t n = trial->shape->desc.n;
    smf_text_append(text, "y[%lld, %lld, %lld] (token %lld, expert %lld)", (long long)row,
                    (long long)(column / n), (long long)(column % n),
                    (long long)verify_gemm_token(trial, row),
                    (long long)verify_grouped_expert(trial, row, column / n));
}

const verify_kind verify_grouped_kind = {
    .list_cases = verify_grouped_list_cases,
    .describe_shape = describe_shape,
    .describe_case = describe_case,
    .prepare = prepare,
    .place_lasting = verify_gemm_place_weights,
    .read = verify_gemm_read,
    .read_index = read_index,
    .identify = identify,
    .reference = verify_gemm_reference,
    .name_element = name_element,
    .cross_check = cross_check,
};
