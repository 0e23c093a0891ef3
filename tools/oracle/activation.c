#include "oracle/oracle.h"

#include <math.h>

/* A kernel may flush the factor that multiplies x to zero below this value. */
#define LEAST_FACTOR 0x1p-124

/* Each activation is x times a factor from 0 to 1. Returns that factor. */
static double factor_of(smf_activation_function function, double x) {
    switch (function) {
    case SMF_ACTIVATION_SILU: return 1 / (1 + exp(-x));
    case SMF_ACTIVATION_GELU: return erfc(-x * M_SQRT1_2) / 2;
    case SMF_ACTIVATION_GELU_TANH: return 1 / (1 + exp(-2 * sqrt(M_2_PI) * (x + 0.044715 * x * x * x)));
    case SMF_ACTIVATION_RELU: break;
    }
    return x > 0;
}

/* A small factor is an exponential, which magnifies its argument's rounding error by the argument's size. */
static oracle_value activate(smf_activation_function function, double x, double up) {
    double factor = factor_of(function, x), rest = x * up,
           roundings = 24 - 6 * log(fmax(factor, LEAST_FACTOR));
    return (oracle_value){
        factor * rest, fabs(rest) * (factor * roundings * ORACLE_F32_ROUNDING + LEAST_FACTOR) + LEAST_FACTOR};
}

static smf_status expect(oracle_call *call, const harness_tensor *output, oracle_run run,
                         oracle_value *expected, smf_error *error) {
    (void)output, (void)error;
    const smf_op_desc *op = &call->call->desc;
    float buffers[2][ORACLE_RUN];
    const float *x = oracle_read(call, "x", run, buffers[0]), *up = oracle_read(call, "up", run, buffers[1]);
    if (op->gated && !up)
        up = oracle_read(call, "x", (oracle_run){run.row, 0, op->width + run.first, run.count}, buffers[1]);
    for (int64_t i = 0; i < run.count; i++)
        expected[i] = activate(op->function, x[i], up ? up[i] : 1);
    return SMF_OK;
}

const oracle oracle_activation = {.expect = expect};
