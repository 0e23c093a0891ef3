/* An accumulator that sums any run of consecutive products never exceeds the spread of the partial sums.
 * Adding one product to it loses at most 2^-23 of that, or of the largest product: a tensor core truncates
 * each of a group's 8 or more terms at 2^-24 of the largest, and their sum at 2^-23. An fp8 tensor core keeps
 * only 13 bits, so there it is 2^-12, of sums that start afresh every 128 products. One that
 * applies scales itself keeps at least as many as a 16-bit one. */
#include "oracle/gemm.h"

#include "internal/support.h"

#include <float.h>
#include <math.h>

enum {
    FP8_RUN = 128
};

#define F32_STEP 0x1p-23
#define FP8_STEP 0x1p-12

typedef struct partial_sums {
    double sum, low, high;
    double largest_product, squares;
} partial_sums;

static double larger(double a, double b) {
    return a > b ? a : b;
}

/* A run of x and of w as the multiplier sees them, and what their sum is scaled by. */
typedef struct factors {
    const float *x, *w;
    double scale;
    double offsets; /* so far, what terms that cancel may have added to a sum */
    double
        alignment; /* so far, the largest size that a tensor core may take a small scaled product to have */
    float buffers[3][ORACLE_RUN];
} factors;

/* A tensor core aligns a subnormal operand as if it were the least normal number. */
static void add_products(partial_sums *total, const factors *run, int64_t count, double least_normal) {
    partial_sums sums = *total;
    for (int64_t i = 0; i < count; i++) {
        double a = run->x[i], b = run->w[i];
        sums.sum += a * b;
        sums.squares += a * b * a * b;
        sums.low = sums.low < sums.sum ? sums.low : sums.sum;
        sums.high = larger(sums.high, sums.sum);
        sums.largest_product =
            larger(sums.largest_product, larger(fabs(a), least_normal) * larger(fabs(b), least_normal));
    }
    *total = sums;
}

static bool multiplies_fp8(const smf_op_desc *op) {
    return op->input_dtype == SMF_DTYPE_FP8_E4M3 ||
           (op->packing == SMF_PACKING_ROWS && op->weight_format != SMF_WEIGHTS_INT8);
}

/* Rounds to so many significant bits, to nearest even. */
static float with_bits(float value, int bits) {
    uint32_t stored = smf_f32_bits(value), unit = 1U << (24 - bits);
    return smf_f32_from_bits((stored + unit / 2 - !(stored & unit)) & -unit);
}

static float largest_in(const float *values, int64_t count, float largest) {
    for (int64_t i = 0; i < count; i++)
        largest = fabsf(values[i]) > largest ? fabsf(values[i]) : largest;
    return largest;
}

/* Reads a run of the product's row of x, times its weight if it has one. */
static const float *read_x(const oracle_call *call, const oracle_product *product, oracle_run run,
                           float buffer[ORACLE_RUN]) {
    run.part = product->x_part;
    const float *x = oracle_read(call, "x", run, buffer);
    if (!product->has_weight)
        return x;
    const smf_number_format *format = harness_tensor_of(call->call, "x")->format;
    float weighed[ORACLE_RUN], stored[ORACLE_RUN];
    for (int64_t i = 0; i < run.count; i++)
        weighed[i] = x[i] * product->weight;
    format->from_f32(stored, weighed, (size_t)run.count);
    format->to_f32(buffer, stored, (size_t)run.count);
    return buffer;
}

/* The scale by which a GEMM quantises this run of x. Its roundings in f32 are part of the definition. */
static float input_scale(oracle_call *call, const oracle_product *product, oracle_run run, const float *x) {
    const smf_op_desc *op = &call->call->desc;
    if (op->activation_scales == SMF_ACTIVATIONS_STATIC)
        return harness_input_scale(&call->weights);
    if (op->activation_scales == SMF_ACTIVATIONS_TOKEN && !oracle_has_summary(call, run)) {
        float buffer[ORACLE_RUN], largest = 0;
        ORACLE_EACH_RUN(part, run.row, 0, op->k)
            largest = largest_in(read_x(call, product, part, buffer), part.count, largest);
        call->summary.values[0] = largest;
    }
    float largest = op->activation_scales == SMF_ACTIVATIONS_TOKEN ? (float)call->summary.values[0]
                                                                   : largest_in(x, run.count, 0);
    float scale = fmaxf(largest / (multiplies_fp8(op) ? 448.0F : 127.0F), FLT_MIN);
    int exponent = 0;
    bool is_power = frexpf(scale, &exponent) == 0.5F;
    return op->activation_scales == SMF_ACTIVATIONS_BLOCK_UE8M0 && !is_power ? ldexpf(1, exponent) : scale;
}

/* Adding 1.5 * 2^23 times a step, and taking it away again, rounds to that step. */
static float quantised(float value, bool is_fp8) {
    float limit = is_fp8 ? 448 : value < 0 ? 128 : 127, shifter = is_fp8 ? 0x1.8p14F : 0x1.8p23F;
    value = value < -limit ? -limit : value > limit ? limit : value;
    return is_fp8 && fabsf(value) >= 0x1p-6F ? with_bits(value, 4) : value + shifter - shifter;
}

/* E2M1 steps by a half up to 2, and has two significant bits from there. */
static float quantised_to_4_bits(float value) {
    value = fminf(fmaxf(value, -6), 6);
    return fabsf(value) >= 2 ? with_bits(value, 2) : value + 0x1.8p22F - 0x1.8p22F;
}

/* The scale of a group of x with that largest magnitude, apart from NVFP4's global one. */
static float microscale(smf_activation_scales format, float largest, float global) {
    if (format == SMF_ACTIVATIONS_NVFP4)
        return quantised(largest / 6 / global, true);
    int exponent = 0;
    float fraction = frexpf(largest, &exponent);
    exponent += format == SMF_ACTIVATIONS_MXFP4 ? (fraction >= 0.875F) - 3 : (fraction > 0.875F) - 9;
    return ldexpf(1, largest > 0 && exponent > -127 ? exponent : -127);
}

/* Replaces x and w by their codes times their groups' scales, which is exact. */
static void apply_microscales(const oracle_call *call, factors *run, int64_t count) {
    const smf_op_desc *op = &call->call->desc;
    float *x = run->buffers[0], *w = run->buffers[1], *w_scales = run->buffers[2];
    float global = op->activation_scales == SMF_ACTIVATIONS_NVFP4 ? harness_input_scale(&call->weights) : 1;
    for (int64_t first = 0; first < count; first += op->group_size) {
        int64_t end = smf_min(first + op->group_size, count);
        float scale = microscale(op->activation_scales, largest_in(run->x + first, end - first, 0), global);
        for (int64_t i = first; i < end; i++) {
            float value = scale > 0 ? run->x[i] / (scale * global) : 0;
            float code = op->activation_scales == SMF_ACTIVATIONS_MXFP8 ? quantised(value, true)
                                                                        : quantised_to_4_bits(value);
            double size = larger(fabsf(code), 0x1p-6) * larger(fabsf(w[i]), 0x1p-6);
            run->alignment = larger(run->alignment, size * scale * w_scales[i]);
            x[i] = code * scale;
            w[i] *= w_scales[i];
        }
    }
    run->x = x;
    run->scale = global;
}

static double largest_level(const smf_op_desc *op) {
    const smf_weight_traits *traits = smf_weight_traits_of(op->weight_format);
    return traits->codes == SMF_CODES_E4M3 ? 0 : 1 << traits->bits;
}

static void read_factors(oracle_call *call, const oracle_product *product, oracle_run of_x, factors *run) {
    const smf_op_desc *op = &call->call->desc;
    float *x = run->buffers[0], *w = run->buffers[1], *scales = run->buffers[2];
    run->x = read_x(call, product, of_x, x);
    oracle_run of_w = {product->w_row, product->w_part, of_x.first, of_x.count};
    run->w = op->weight_format ? w : oracle_read(call, "w", of_w, w);
    run->scale = 1;
    if (!op->weight_format)
        return;
    harness_weights_read(&call->weights, product->column, of_x.first, of_x.count, w, scales);
    if (op->packing == SMF_PACKING_TILES) {
        apply_microscales(call, run, of_x.count);
        return;
    }
    if (op->packing != SMF_PACKING_ROWS) { /* for tensor cores, a weight is rounded to x's type */
        int bits = op->input_dtype == SMF_DTYPE_F16 ? 11 : 8;
        for (int64_t i = 0; i < of_x.count; i++)
            w[i] = call->uses_mma ? with_bits(w[i] * scales[i], bits) : w[i] * scales[i];
        /* The CPU sums codes with their zero point left in, in chains of at most 128, and takes that away. */
        for (int64_t i = 0; op->packing == SMF_PACKING_COLUMNS && i < of_x.count; i++)
            run->offsets += fabs((double)run->x[i] * scales[i]) * largest_level(op);
        return;
    }
    float scale = input_scale(call, product, of_x, run->x), inverse = 1 / scale;
    for (int64_t i = 0; i < of_x.count; i++)
        x[i] = quantised(run->x[i] * inverse, multiplies_fp8(op));
    run->x = x;
    run->scale = (double)scale * scales[0];
}

static oracle_value dot(oracle_call *call, const oracle_product *product, double *squares) {
    const smf_op_desc *op = &call->call->desc;
    bool has_fp8_mma = multiplies_fp8(op) && (call->uses_mma || op->weight_format);
    double least_normal = has_fp8_mma ? 0x1p-6 : harness_tensor_of(call->call, "x")->format->least_normal;
    int64_t length = has_fp8_mma ? FP8_RUN : op->k;
    oracle_value total = {0};
    double largest_total = 0;
    factors run;
    run.scale = 1;
    run.offsets = run.alignment = 0;
    for (int64_t start = 0; start < op->k; start += length) {
        int64_t end = smf_min(start + length, op->k);
        partial_sums sums = {0};
        for (int64_t first = start; first < end; first += ORACLE_RUN) {
            oracle_run of_x = {product->row, product->part, first, smf_min(ORACLE_RUN, end - first)};
            read_factors(call, product, of_x, &run);
            add_products(&sums, &run, of_x.count, least_normal);
        }
        total.value += sums.sum * run.scale;
        total.bound += (double)(end - start) * (has_fp8_mma ? FP8_STEP : F32_STEP) * run.scale *
                       larger(sums.high - sums.low, larger(sums.largest_product, run.alignment));
        largest_total = larger(largest_total, fabs(total.value));
        total.bound += F32_STEP * largest_total;
        *squares += sums.squares * run.scale * run.scale;
    }
    total.bound += (double)smf_min(op->k + 8, FP8_RUN) * F32_STEP * run.offsets;
    return total;
}

oracle_value oracle_multiply(oracle_call *call, const oracle_product *product) {
    double squares = 0, scale = product->scale;
    if (call->call->desc.weight_format)
        scale = harness_row_scale(&call->weights, product->column);
    oracle_value sum = dot(call, product, &squares);
    double scaled = sum.value * scale, epilogue = 2 * F32_STEP * (fabs(scaled) + fabs(product->bias));
    call->term_squares += squares * scale * scale;
    return (oracle_value){scaled + product->bias, sum.bound * fabs(scale) + epilogue};
}

static smf_status expect(oracle_call *call, const harness_tensor *output, oracle_run run,
                         oracle_value *expected, smf_error *error) {
    (void)output, (void)error;
    for (int64_t column = run.first; column < run.first + run.count; column++) {
        oracle_product product = {
            .row = run.row,
            .column = column,
            .w_row = column,
            .scale = oracle_element_or(call, "x_scale", run.row, 0, 1) *
                     oracle_element_or(call, "w_scale", column, 0, 1),
            .bias = oracle_element_or(call, "bias", column, 0, 0),
        };
        *expected++ = oracle_multiply(call, &product);
    }
    return SMF_OK;
}

const oracle oracle_gemm = {.expect = expect};
