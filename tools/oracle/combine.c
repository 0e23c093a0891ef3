#include "oracle/oracle.h"

#include <math.h>

/* A kernel may flush the shared expert's gate to zero below this value. */
#define LEAST_GATE 0x1p-124

/* Drops a third of the choices. */
static int64_t choose_index(const harness_call *call, const harness_tensor *tensor, int64_t row,
                            int64_t column, int64_t token) {
    (void)call, (void)tensor, (void)row;
    return (token + column) % 3 == 1 ? -1 : column;
}

static void add_term(oracle_call *call, const float *row, oracle_value weight, int64_t count,
                     oracle_value *sums) {
    double roundings = (call->call->desc.top_k + 3) * ORACLE_F32_ROUNDING;
    for (int64_t i = 0; i < count; i++) {
        double term = weight.value * row[i];
        sums[i].value += term;
        sums[i].bound += fabs(term) * roundings + fabsf(row[i]) * weight.bound;
        call->term_squares += term * term;
    }
}

static oracle_value gate_of(const oracle_call *call, int64_t row) {
    float buffer[ORACLE_RUN];
    const float *logit = oracle_read(call, "shared_gate", (oracle_run){row, 0, 0, 1}, buffer);
    if (!logit)
        return (oracle_value){1, 0};
    double gate = 1 / (1 + exp(-(double)*logit));
    return (oracle_value){gate, gate * (12 + 3 * fabsf(*logit)) * ORACLE_F32_ROUNDING + LEAST_GATE};
}

static smf_status expect(oracle_call *call, const harness_tensor *output, oracle_run run,
                         oracle_value *expected, smf_error *error) {
    (void)output, (void)error;
    float buffer[ORACLE_RUN], weight_buffer[ORACLE_RUN];
    int64_t top_k = call->call->desc.top_k;
    const float *weights = oracle_read(call, "weights", (oracle_run){run.row, 0, 0, top_k}, weight_buffer);
    bool has_ids = harness_tensor_of(call->call, "expert_ids")->is_present;
    for (int64_t i = 0; i < run.count; i++)
        expected[i] = (oracle_value){0, LEAST_GATE};
    for (int64_t choice = 0; choice < top_k; choice++)
        if (!has_ids || oracle_index(call, "expert_ids", run.row, choice) >= 0)
            add_term(call,
                     oracle_read(call, "x", (oracle_run){run.row, choice, run.first, run.count}, buffer),
                     (oracle_value){weights ? weights[choice] : 1, 0}, run.count, expected);
    const float *shared = oracle_read(call, "shared", run, buffer);
    if (shared)
        add_term(call, shared, gate_of(call, run.row), run.count, expected);
    return SMF_OK;
}

const oracle oracle_combine = {.expect = expect, .choose_index = choose_index};
