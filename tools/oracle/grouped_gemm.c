/* Each pair of a token and a choice is a row of a dense GEMM with its expert's matrix. */
#include "oracle/gemm.h"

/* A token's choices start anywhere and are evenly spaced, so they differ where there are enough experts. */
static int64_t choose_index(const harness_call *call, const harness_tensor *tensor, int64_t row,
                            int64_t column, int64_t token) {
    (void)tensor, (void)row;
    uint64_t experts = (uint64_t)call->desc.experts, random = harness_hash(experts, (uint64_t)token);
    uint64_t step = 1 + (random >> 32) % (uint64_t)smf_max(call->desc.experts / call->desc.top_k, 1);
    return (int64_t)(((uint32_t)random + (uint64_t)column * step) % experts);
}

static smf_status expect(oracle_call *call, const harness_tensor *output, oracle_run run,
                         oracle_value *expected, smf_error *error) {
    (void)output, (void)error;
    smf_grouping grouping = call->call->desc.grouping;
    int64_t expert =
        grouping == SMF_GROUPING_BY_HEAD ? run.part : oracle_index(call, "expert_ids", run.row, run.part);
    if (expert < 0) {
        memset(expected, 0, (size_t)run.count * sizeof *expected);
        return SMF_OK;
    }
    oracle_product product = {
        .row = run.row,
        .part = run.part,
        .x_part = grouping == SMF_GROUPING_BY_TOKEN ? 0 : run.part,
        .w_row = expert,
        .has_weight = harness_tensor_of(call->call, "input_weights")->is_present,
        .weight = (float)oracle_element_or(call, "input_weights", run.row, run.part, 1),
    };
    double x_scale = oracle_element_or(call, "x_scale", run.row, product.x_part, 1);
    call->weights.expert = expert;
    for (int64_t column = run.first; column < run.first + run.count; column++) {
        product.column = product.w_part = column;
        product.scale = x_scale * oracle_element_or(call, "w_scale", expert, column, 1);
        product.bias = oracle_element_or(call, "bias", expert, column, 0);
        *expected++ = oracle_multiply(call, &product);
    }
    call->weights.expert = 0;
    return SMF_OK;
}

const oracle oracle_grouped_gemm = {.expect = expect, .choose_index = choose_index};
