#include "oracle/oracle.h"

#include <smforge/memory.h>

#include <math.h>

enum summary {
    MEAN,
    MEAN_ERROR,
    SCALE,
    INPUT_ERROR /* its root mean square, after scaling */
};

/* Reads x, or x plus the residual, rounded to the input type. */
static const float *read_sums(const oracle_call *call, oracle_run run, float buffer[ORACLE_RUN]) {
    float sums[ORACLE_RUN];
    const float *x = oracle_read(call, "x", run, buffer),
                *residual = oracle_read(call, "residual", run, sums);
    if (!residual)
        return x;
    for (int64_t i = 0; i < run.count; i++)
        buffer[i] = x[i] + residual[i];
    smf_convert_from_f32(call->call->desc.input_dtype, sums, buffer, (size_t)run.count);
    smf_convert_to_f32(call->call->desc.input_dtype, buffer, sums, (size_t)run.count);
    return buffer;
}

/* silu(z), and a bound on its error. A sigmoid below the least normal number may be 0. */
static oracle_value gate_of(double z) {
    double value = z / (1 + exp(-z));
    return (oracle_value){value,
                          fabs(value) * (12 + 2 * fmax(-z, 0)) * ORACLE_F32_ROUNDING + fabs(z) * 0x1p-125};
}

/* The values to normalise. Only a gate before the norm gives them an error. */
static void read_inputs(const oracle_call *call, oracle_run run, oracle_value *inputs) {
    float buffers[2][ORACLE_RUN];
    const float *values = read_sums(call, run, buffers[0]);
    const float *z =
        call->call->desc.gate == SMF_GATE_BEFORE ? oracle_read(call, "z", run, buffers[1]) : NULL;
    for (int64_t i = 0; i < run.count; i++) {
        oracle_value gate = z ? gate_of(z[i]) : (oracle_value){1, 0};
        inputs[i] = (oracle_value){values[i] * gate.value, fabsf(values[i]) * gate.bound};
    }
}

/* No value passes through more additions than this, in one thread's chain and then the tree. */
static double depth_of(const smf_op_desc *op) {
    return (double)op->width / 512 + 32;
}

/* The mean, mean absolute and mean square deviation from a centre, and the mean square error, over one head.
 */
typedef struct moments {
    double first, absolute, second, error;
} moments;

static moments moments_of(const oracle_call *call, oracle_run head, double centre) {
    moments sums = {0};
    oracle_value inputs[ORACLE_RUN];
    ORACLE_EACH_RUN(run, head.row, head.part, call->call->desc.width) {
        read_inputs(call, run, inputs);
        for (int64_t i = 0; i < run.count; i++) {
            double deviation = inputs[i].value - centre;
            sums.error += inputs[i].bound * inputs[i].bound;
            sums.first += deviation;
            sums.absolute += fabs(deviation);
            sums.second += deviation * deviation;
        }
    }
    double count = (double)call->call->desc.width;
    return (moments){sums.first / count, sums.absolute / count, sums.second / count, sums.error / count};
}

/* An error in the mean reaches the variance only squared. */
static void normalise(oracle_call *call, oracle_run run, oracle_value *expected) {
    const smf_op_desc *op = &call->call->desc;
    double *head = call->summary.values;
    if (!oracle_has_summary(call, run)) {
        moments plain = op->norm == SMF_NORM_LAYER ? moments_of(call, run, 0) : (moments){0};
        head[MEAN] = plain.first;
        head[MEAN_ERROR] = plain.absolute * depth_of(op) * ORACLE_F32_ROUNDING;
        moments centred = moments_of(call, run, plain.first);
        head[SCALE] = 1 / sqrt(centred.second + op->epsilon);
        head[INPUT_ERROR] = sqrt(centred.error) * head[SCALE];
    }
    float buffers[2][ORACLE_RUN];
    oracle_run columns = {op->weight_per_head ? run.part : 0, 0, run.first, run.count};
    const float *weights = oracle_read(call, "weight", columns, buffers[0]);
    const float *biases = oracle_read(call, "bias", columns, buffers[1]);
    double shift = head[MEAN_ERROR] * head[SCALE];
    double relative = (depth_of(op) / 2 + 8) * ORACLE_F32_ROUNDING + shift * shift + head[INPUT_ERROR];
    shift += op->norm == SMF_NORM_LAYER ? head[INPUT_ERROR] : 0;
    read_inputs(call, run, expected);
    for (int64_t i = 0; i < run.count; i++) {
        double plain = (expected[i].value - head[MEAN]) * head[SCALE];
        double own_error = expected[i].bound * head[SCALE];
        double weight = weights ? (double)weights[i] + op->weight_plus_one : 1;
        double value = plain * weight + (biases ? biases[i] : 0);
        expected[i] = (oracle_value){value, (shift + own_error + fabs(plain) * relative) * fabs(weight) +
                                                2 * ORACLE_F32_ROUNDING * fabs(value)};
    }
    const float *z = op->gate == SMF_GATE_AFTER ? oracle_read(call, "z", run, buffers[0]) : NULL;
    for (int64_t i = 0; z && i < run.count; i++) {
        oracle_value gate = gate_of(z[i]), plain = expected[i];
        expected[i] = (oracle_value){plain.value * gate.value, plain.bound * fabs(gate.value) +
                                                                   fabs(plain.value) * gate.bound + 0x1p-149};
    }
}

static smf_status expect(oracle_call *call, const harness_tensor *output, oracle_run run,
                         oracle_value *expected, smf_error *error) {
    (void)error;
    if (output != harness_tensor_of(call->call, "residual")) {
        normalise(call, run, expected);
        return SMF_OK;
    }
    float buffer[ORACLE_RUN];
    const float *values = read_sums(call, run, buffer);
    for (int64_t i = 0; i < run.count; i++)
        expected[i] = (oracle_value){values[i], 0};
    return SMF_OK;
}

/* Scales the values so that the sum of their squares overflows f32. f16 cannot hold such values. A gate is
 * scaled too, and shares the factor. */
static float make_extreme(const smf_op_desc *op, int64_t column, float value) {
    (void)column;
    return op->input_dtype == SMF_DTYPE_F16 ? value : value * (op->gate ? 0x1p35F : 0x1p70F);
}

const oracle oracle_norm = {expect, .make_extreme = make_extreme};
