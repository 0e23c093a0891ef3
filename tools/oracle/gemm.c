/* An accumulator that sums any run of consecutive products never exceeds the spread of the partial sums.
 * Adding one product to it loses at most 2^-23 of that, or of the largest product: a tensor core truncates
 * each of a group's 8 or more terms at 2^-24 of the largest, and their sum at 2^-23. An fp8 tensor core keeps
 * only 13 bits, so there it is 2^-12, of sums that start afresh every 128 products. */
#include "oracle/oracle.h"

#include "internal/support.h"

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

/* A tensor core aligns a subnormal operand as if it were the least normal number. */
static void add_products(partial_sums *total, const float *x, const float *w, int64_t count,
                         double least_normal) {
    partial_sums sums = *total;
    for (int64_t i = 0; i < count; i++) {
        double a = x[i], b = w[i];
        sums.sum += a * b;
        sums.squares += a * b * a * b;
        sums.low = sums.low < sums.sum ? sums.low : sums.sum;
        sums.high = larger(sums.high, sums.sum);
        sums.largest_product =
            larger(sums.largest_product, larger(fabs(a), least_normal) * larger(fabs(b), least_normal));
    }
    *total = sums;
}

static partial_sums sum_products(const oracle_call *call, int64_t row, int64_t column, int64_t first,
                                 int64_t end) {
    const harness_tensor *x = harness_tensor_of(call->call, "x"), *w = harness_tensor_of(call->call, "w");
    partial_sums sums = {0};
    float buffers[2][ORACLE_RUN];
    for (; first < end; first += ORACLE_RUN) {
        int64_t count = smf_min(ORACLE_RUN, end - first);
        add_products(&sums, call->read(call->source, x, (oracle_run){row, 0, first, count}, buffers[0]),
                     call->read(call->source, w, (oracle_run){column, 0, first, count}, buffers[1]), count,
                     x->format->least_normal);
    }
    return sums;
}

static oracle_value dot(const oracle_call *call, int64_t row, int64_t column, double *squares) {
    const smf_op_desc *op = &call->call->desc;
    bool has_fp8_mma = call->uses_mma && op->input_dtype == SMF_DTYPE_FP8_E4M3;
    int64_t run = has_fp8_mma ? FP8_RUN : op->k;
    oracle_value total = {0};
    double largest_total = 0;
    for (int64_t start = 0; start < op->k; start += run) {
        int64_t count = smf_min(run, op->k - start);
        partial_sums sums = sum_products(call, row, column, start, start + count);
        total.value += sums.sum;
        total.bound += (double)count * (has_fp8_mma ? FP8_STEP : F32_STEP) *
                       larger(sums.high - sums.low, sums.largest_product);
        largest_total = larger(largest_total, fabs(total.value));
        total.bound += F32_STEP * largest_total;
        *squares += sums.squares;
    }
    return total;
}

static double element_or(const oracle_call *call, const char *vector, int64_t index, double absent) {
    float buffer[ORACLE_RUN];
    const float *value = oracle_read(call, vector, (oracle_run){index, 0, 0, 1}, buffer);
    return value ? *value : absent;
}

static smf_status expect(oracle_call *call, const harness_tensor *output, oracle_run run,
                         oracle_value *expected, smf_error *error) {
    (void)output, (void)error;
    for (int64_t column = run.first; column < run.first + run.count; column++) {
        double squares = 0, bias = element_or(call, "bias", column, 0);
        double scale = element_or(call, "x_scale", run.row, 1) * element_or(call, "w_scale", column, 1);
        oracle_value sum = dot(call, run.row, column, &squares);
        double scaled = sum.value * scale, epilogue = 2 * F32_STEP * (fabs(scaled) + fabs(bias));
        *expected++ = (oracle_value){scaled + bias, sum.bound * fabs(scale) + epilogue};
        call->term_squares += squares * scale * scale;
    }
    return SMF_OK;
}

const oracle oracle_gemm = {.expect = expect};
