#include "oracle/oracle.h"

#include <math.h>

/* A kernel may flush the factor that multiplies x to zero below this value. */
#define LEAST_FACTOR 0x1p-124

/* Each activation is a power of x times a factor from 0 to 1. Returns that factor. */
static double factor_of(smf_activation_function function, double x) {
    switch (function) {
    case SMF_ACTIVATION_SILU:
    case SMF_ACTIVATION_SIGMOID: return 1 / (1 + exp(-x));
    case SMF_ACTIVATION_SWIGLU_OAI: return 1 / (1 + exp(-1.702 * x));
    case SMF_ACTIVATION_GELU: return erfc(-x * M_SQRT1_2) / 2;
    case SMF_ACTIVATION_GELU_TANH: return 1 / (1 + exp(-2 * sqrt(M_2_PI) * (x + 0.044715 * x * x * x)));
    case SMF_ACTIVATION_RELU:
    case SMF_ACTIVATION_RELU2: break;
    }
    return x > 0;
}

static double power_of(smf_activation_function function, double x) {
    return function == SMF_ACTIVATION_SIGMOID ? 1 : function == SMF_ACTIVATION_RELU2 ? x * x : x;
}

/* A small factor is an exponential, which magnifies its argument's rounding error by the argument's size. */
static oracle_value activate(const smf_op_desc *op, double gate, double up) {
    double limit = op->limit > 0 ? (float)op->limit : INFINITY, x = fmin(gate, limit);
    double multiplier =
        op->gated ? fmax(-limit, fmin(up, limit)) + (op->function == SMF_ACTIVATION_SWIGLU_OAI) : 1;
    double factor = factor_of(op->function, x), rest = power_of(op->function, x) * multiplier,
           roundings = 24 - 6 * log(fmax(factor, LEAST_FACTOR));
    return (oracle_value){
        factor * rest, fabs(rest) * (factor * roundings * ORACLE_F32_ROUNDING + LEAST_FACTOR) + LEAST_FACTOR};
}

static void expect_interleaved(const oracle_call *call, oracle_run run, oracle_value *expected) {
    float buffer[ORACLE_RUN];
    ORACLE_EACH_RUN(pairs, run.row, 0, 2 * run.count) {
        oracle_run in_row = {run.row, 0, 2 * run.first + pairs.first, pairs.count};
        const float *x = oracle_read(call, "x", in_row, buffer);
        for (int64_t i = 0; i < pairs.count; i += 2)
            *expected++ = activate(&call->call->desc, x[i], x[i + 1]);
    }
}

static smf_status expect(oracle_call *call, const harness_tensor *output, oracle_run run,
                         oracle_value *expected, smf_error *error) {
    (void)output, (void)error;
    const smf_op_desc *op = &call->call->desc;
    if (op->interleaved) {
        expect_interleaved(call, run, expected);
        return SMF_OK;
    }
    float buffers[2][ORACLE_RUN];
    const float *x = oracle_read(call, "x", run, buffers[0]), *up = oracle_read(call, "up", run, buffers[1]);
    if (op->gated && !up)
        up = oracle_read(call, "x", (oracle_run){run.row, 0, op->width + run.first, run.count}, buffers[1]);
    for (int64_t i = 0; i < run.count; i++)
        expected[i] = activate(op, x[i], up ? up[i] : 1);
    return SMF_OK;
}

const oracle oracle_activation = {.expect = expect};
