#include "oracle/oracle.h"

#include <smforge/memory.h>

#include <math.h>

enum summary {
    MEAN,
    MEAN_ERROR,
    SCALE
};

/* Reads the values to normalise: x, or x plus the residual, rounded to the input type. */
static const float *read_normalised(const oracle_call *call, oracle_run run, float buffer[ORACLE_RUN]) {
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

/* No value passes through more additions than this, in one thread's chain and then the tree. */
static double depth_of(const smf_op_desc *op) {
    return (double)op->width / 512 + 32;
}

/* The mean, mean absolute and mean square deviation from a centre, over one head. */
typedef struct moments {
    double first, absolute, second;
} moments;

static moments moments_of(const oracle_call *call, oracle_run head, double centre) {
    moments sums = {0};
    float buffer[ORACLE_RUN];
    ORACLE_EACH_RUN(run, head.row, head.part, call->call->desc.width) {
        const float *values = read_normalised(call, run, buffer);
        for (int64_t i = 0; i < run.count; i++) {
            double deviation = values[i] - centre;
            sums.first += deviation;
            sums.absolute += fabs(deviation);
            sums.second += deviation * deviation;
        }
    }
    double count = (double)call->call->desc.width;
    return (moments){sums.first / count, sums.absolute / count, sums.second / count};
}

/* An error in the mean reaches the variance only squared. */
static void normalise(oracle_call *call, oracle_run run, const float *values, oracle_value *expected) {
    const smf_op_desc *op = &call->call->desc;
    double *head = call->summary.values;
    if (!oracle_has_summary(call, run)) {
        moments plain = op->norm == SMF_NORM_LAYER ? moments_of(call, run, 0) : (moments){0};
        head[MEAN] = plain.first;
        head[MEAN_ERROR] = plain.absolute * depth_of(op) * ORACLE_F32_ROUNDING;
        head[SCALE] = 1 / sqrt(moments_of(call, run, plain.first).second + op->epsilon);
    }
    float buffers[2][ORACLE_RUN];
    oracle_run columns = {op->weight_per_head ? run.part : 0, 0, run.first, run.count};
    const float *weights = oracle_read(call, "weight", columns, buffers[0]);
    const float *biases = oracle_read(call, "bias", columns, buffers[1]);
    double shift = head[MEAN_ERROR] * head[SCALE];
    double relative = (depth_of(op) / 2 + 8) * ORACLE_F32_ROUNDING + shift * shift;
    for (int64_t i = 0; i < run.count; i++) {
        double plain = (values[i] - head[MEAN]) * head[SCALE];
        double weight = weights ? (double)weights[i] + op->weight_plus_one : 1;
        double value = plain * weight + (biases ? biases[i] : 0);
        expected[i] = (oracle_value){value, (shift + fabs(plain) * relative) * fabs(weight) +
                                                2 * ORACLE_F32_ROUNDING * fabs(value)};
    }
}

static smf_status expect(oracle_call *call, const harness_tensor *output, oracle_run run,
                         oracle_value *expected, smf_error *error) {
    (void)error;
    float buffer[ORACLE_RUN];
    const float *values = read_normalised(call, run, buffer);
    if (output != harness_tensor_of(call->call, "residual"))
        normalise(call, run, values, expected);
    else
        for (int64_t i = 0; i < run.count; i++)
            expected[i] = (oracle_value){values[i], 0};
    return SMF_OK;
}

/* Scales the values so that the sum of their squares overflows f32. f16 cannot hold such values. */
static float make_extreme(const smf_op_desc *op, int64_t column, float value) {
    (void)column;
    return op->input_dtype == SMF_DTYPE_F16 ? value : value * 0x1p70F;
}

const oracle oracle_norm = {expect, .make_extreme = make_extreme};
