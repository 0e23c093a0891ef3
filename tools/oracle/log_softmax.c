#include "oracle/oracle.h"

#include <math.h>

enum summary {
    LARGEST,
    LOG_SUM,
    LOG_SUM_ERROR
};

/* A weight is off by a few roundings of its exponent. It then passes through the additions of one thread's
 * chain, each of which may follow a rescaling, and those of the tree. */
static void summarise(const oracle_call *call, int64_t row, double summary[3]) {
    int64_t width = call->call->desc.width;
    float buffer[ORACLE_RUN];
    double largest = -INFINITY, sum = 0, exponents = 0;
    ORACLE_EACH_RUN(run, row, 0, width) {
        const float *x = oracle_read(call, "x", run, buffer);
        for (int64_t i = 0; i < run.count; i++)
            largest = fmax(largest, x[i]);
    }
    ORACLE_EACH_RUN(run, row, 0, width) {
        const float *x = oracle_read(call, "x", run, buffer);
        for (int64_t i = 0; i < run.count; i++) {
            double weight = exp(x[i] - largest);
            sum += weight;
            exponents += weight > 0 ? weight * (largest - x[i]) : 0;
        }
    }
    summary[LARGEST] = largest;
    summary[LOG_SUM] = log(sum);
    summary[LOG_SUM_ERROR] =
        (3 * exponents / sum + (double)width / 512 + 32 + 6 * log(sum)) * ORACLE_F32_ROUNDING;
}

static smf_status expect(oracle_call *call, const harness_tensor *output, oracle_run run,
                         oracle_value *expected, smf_error *error) {
    (void)output, (void)error;
    double *row = call->summary.values;
    if (!oracle_has_summary(call, run))
        summarise(call, run.row, row);
    float buffer[ORACLE_RUN];
    const float *x = oracle_read(call, "x", run, buffer);
    for (int64_t i = 0; i < run.count; i++) {
        double value = x[i] - row[LARGEST] - row[LOG_SUM];
        expected[i] = (oracle_value){
            value, isinf(value) ? 0 : row[LOG_SUM_ERROR] + 2 * ORACLE_F32_ROUNDING * fabs(value)};
    }
    return SMF_OK;
}

/* Masks most logits with -inf, so whole threads see no other, and makes the rest overflow a naive exp. */
static float make_extreme(const smf_op_desc *op, int64_t column, float value) {
    return (op->width - 1 - column) % 97 == 0 ? value + 1000 : -INFINITY;
}

const oracle oracle_log_softmax = {.expect = expect, .make_extreme = make_extreme};
