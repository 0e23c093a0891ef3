/* It judges y alone, by taking the run's rows of the state from the sequence's first token on. A state shows
 * in the tokens that continue from it.
 *
 * No step lengthens the error that a row of the state already has, but for the decay. So a bound on that
 * error's Euclidean length decays with the row, and grows by each token's own roundings. */
#include "oracle/states.h"

#include <math.h>

typedef struct token {
    double q[ORACLE_RUN], k[ORACLE_RUN];
    double q_length, k_length;
    double decay, strength;
    double decay_roundings, strength_roundings; /* their relative errors, in roundings of fp32 */
} token;

static double scalar(const oracle_call *call, const char *name, int64_t row, int64_t column) {
    float buffer[ORACLE_RUN];
    const float *value = oracle_read(call, name, (oracle_run){row, 0, column, 1}, buffer);
    return value ? *value : 0;
}

static double dot(const double *a, const double *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

/* Returns the length of what it reads. */
static double read_key_head(const oracle_call *call, const char *name, int64_t row, int64_t head,
                            double scale, double *values) {
    const smf_op_desc *op = &call->call->desc;
    float buffer[ORACLE_RUN];
    const float *stored = oracle_read(
        call, name, (oracle_run){row, head / (op->heads / op->kv_heads), 0, op->head_dim}, buffer);
    for (int64_t i = 0; i < op->head_dim; i++)
        values[i] = stored[i];
    double squares = dot(values, values, op->head_dim);
    double factor = op->rule == SMF_RULE_GATED_DELTA ? scale / sqrt(squares + 1e-6) : 1;
    for (int64_t i = 0; i < op->head_dim; i++)
        values[i] *= factor;
    return sqrt(squares) * factor;
}

static void read_token(const oracle_call *call, int64_t row, int64_t head, token *read) {
    const smf_op_desc *op = &call->call->desc;
    read->q_length = read_key_head(call, "q", row, head, 1 / sqrt(op->head_dim), read->q);
    read->k_length = read_key_head(call, "k", row, head, 1, read->k);
    double x = scalar(call, "a", row, head) + scalar(call, "dt_bias", head, 0),
           b = scalar(call, "b", row, head);
    double a_log = scalar(call, "a_log", head, 0);
    double step = fmax(fmax(x, 0) + log1p(exp(-fabs(x))), op->step_min),
           step_roundings = 12 + 3 * fmax(-x, 0);
    step = op->step_max != 0 ? fmin(step, op->step_max) : step;
    double exponent = exp(a_log) * step;
    read->decay = exp(-exponent);
    read->decay_roundings = 4 + exponent * (step_roundings + 8 + 2 * fabs(a_log));
    read->strength = op->rule == SMF_RULE_GATED_DELTA ? 1 / (1 + exp(-b)) : step;
    read->strength_roundings = op->rule == SMF_RULE_GATED_DELTA ? 8 + 2 * fabs(b) : step_roundings;
}

/* No product passes through more additions, in a lane's chain and then the tree. Normalising costs as much
 * again. */
static double sum_roundings(const smf_op_desc *op) {
    return (double)op->head_dim / 8 + 16;
}

/* Returns the roundings that this adds to the row's error. */
static double take_in(const smf_op_desc *op, const token *next, double v, double *row) {
    double kept = next->decay * sqrt(dot(row, row, op->head_dim));
    bool recalls = op->rule == SMF_RULE_GATED_DELTA;
    double write = next->strength * (v - (recalls ? next->decay * dot(row, next->k, op->head_dim) : 0));
    for (int64_t i = 0; i < op->head_dim; i++)
        row[i] = next->decay * row[i] + write * next->k[i];
    double written = fabs(write) * next->k_length;
    return kept * (next->decay_roundings + 2) + written * (next->strength_roundings + 4) +
           (recalls ? (next->strength * kept + written) * sum_roundings(op) : 0);
}

static smf_status expect(oracle_call *call, const harness_tensor *output, oracle_run run,
                         oracle_value *expected, smf_error *error) {
    (void)output;
    const smf_op_desc *op = &call->call->desc;
    oracle_sequence sequence = oracle_sequence_of(call, run.row);
    SMF_SCOPED_ARENA(arena);
    double *state = smf_arena_alloc(&arena, (size_t)(run.count * op->head_dim), sizeof *state);
    double *roundings = smf_arena_alloc(&arena, (size_t)run.count, sizeof *roundings);
    token *next = smf_arena_alloc(&arena, 1, sizeof *next);
    if (!state || !roundings || !next)
        return SMF_FAIL_MEMORY(error);
    float buffer[ORACLE_RUN];
    for (int64_t i = 0; sequence.read_slot >= 0 && i < run.count; i++) {
        oracle_run saved = {sequence.read_slot, run.part * op->value_dim + run.first + i, 0, op->head_dim};
        const float *values = oracle_read(call, "state", saved, buffer);
        for (int64_t column = 0; column < op->head_dim; column++)
            state[i * op->head_dim + column] = values[column];
    }
    double d = scalar(call, "d", run.part, 0);
    for (int64_t row = sequence.first_row; row <= run.row; row++) {
        read_token(call, row, run.part, next);
        const float *v = oracle_read(call, "v", (oracle_run){row, run.part, run.first, run.count}, buffer);
        for (int64_t i = 0; i < run.count; i++) {
            double *own = state + i * op->head_dim;
            roundings[i] = next->decay * roundings[i] + take_in(op, next, v[i], own);
            if (row < run.row)
                continue;
            double reading = roundings[i] + sqrt(dot(own, own, op->head_dim)) * sum_roundings(op);
            /* The floor is for a decay or a step below the least normal number, which may be 0. */
            expected[i] = (oracle_value){
                dot(own, next->q, op->head_dim) + d * v[i],
                (reading * next->q_length + 2 * fabs(d * v[i])) * ORACLE_F32_ROUNDING + 0x1p-100};
        }
    }
    return SMF_OK;
}

const oracle oracle_recurrence = {expect, oracle_choose_slots, .choose_index = oracle_choose_state_index};
