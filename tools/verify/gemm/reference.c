/* GEMM in double precision, with a bound on each value's error.
 *
 * An accumulator that sums any run of consecutive products never exceeds the spread of the partial sums.
 * Adding one product to it loses at most 2^-23 of that, or of the largest product: a tensor core truncates
 * each of a group's 8 or more terms at 2^-24 of the largest, and their sum at 2^-23. An fp8 tensor core keeps
 * only 13 bits, so there it is 2^-12, of sums that start afresh every 128 products. */
#include "verify/gemm/gemm.h"

#include "base/arithmetic.h"

#include <math.h>

enum {
    FP8_RUN = 128,
    SAMPLED_COLUMNS = 256, /* of a real shape, besides its edges */
    EDGE_COLUMNS = 16,
};

#define F32_STEP 0x1p-23
#define FP8_STEP 0x1p-12

typedef struct partial_sums {
    double sum, low, high;
    double largest_product;
} partial_sums;

static double larger(double a, double b) {
    return a > b ? a : b;
}

/* A tensor core aligns a subnormal operand as if it were the least normal number. */
static partial_sums sum_products(const float *x, const float *w, int64_t count, double least_normal) {
    partial_sums sums = {0};
    for (int64_t i = 0; i < count; i++) {
        double a = x[i], b = w[i];
        sums.sum += a * b;
        sums.low = sums.low < sums.sum ? sums.low : sums.sum;
        sums.high = larger(sums.high, sums.sum);
        sums.largest_product =
            larger(sums.largest_product, larger(fabs(a), least_normal) * larger(fabs(b), least_normal));
    }
    return sums;
}

static verify_expected dot(const float *x, const float *w, const smf_op_desc *desc, bool has_fp8_mma) {
    int64_t run = has_fp8_mma ? FP8_RUN : desc->k;
    verify_expected total = {0};
    double largest_total = 0;
    for (int64_t start = 0; start < desc->k; start += run) {
        int64_t count = smf_min(run, desc->k - start);
        partial_sums sums = sum_products(x + start, w + start, count, verify_least_normal(desc->input_dtype));
        total.value += sums.sum;
        total.bound += (double)count * (has_fp8_mma ? FP8_STEP : F32_STEP) *
                       larger(sums.high - sums.low, sums.largest_product);
        largest_total = larger(largest_total, fabs(total.value));
        total.bound += F32_STEP * largest_total;
    }
    return total;
}

static bool uses_fp8_mma(const smf_op_plan *op) {
    bool uses_mma = false;
    for (size_t i = 0; i < op->route_count; i++)
        uses_mma |= op->routes[i].numerics.mma != SMF_MMA_NONE;
    return uses_mma && op->desc.input_dtype == SMF_DTYPE_FP8_E4M3;
}

static bool is_sampled(const verify_trial *trial, int64_t column) {
    int64_t n = trial->shape->desc.n;
    return !trial->shape->is_real || column < EDGE_COLUMNS || column >= n - EDGE_COLUMNS ||
           verify_hash(trial->run->pools.seed, (uint64_t)column) % (uint64_t)n < SAMPLED_COLUMNS;
}

smf_status verify_gemm_reference(const verify_trial *trial, verify_piece piece, verify_expected *expected,
                                 smf_error *error) {
    (void)error;
    const smf_op_desc *desc = &trial->shape->desc;
    const float *x = verify_gemm_x(trial, piece.row).values;
    bool has_fp8_mma = uses_fp8_mma(trial->run->cases.op);
    for (int64_t column = piece.first; column < piece.first + piece.count; column++, expected++) {
        if (!is_sampled(trial, column))
            continue;
        verify_expected sum = dot(x, verify_gemm_w(trial, column).values, desc, has_fp8_mma);
        double scale = (double)verify_gemm_x_scale(trial, piece.row) * verify_gemm_w_scale(trial, column);
        double bias = trial->item->gemm.bias ? *verify_gemm_bias(trial, column).values : 0;
        double scaled = sum.value * scale, epilogue = 2 * F32_STEP * (fabs(scaled) + fabs(bias));
        expected->value = scaled + bias;
        expected->bound = trial->item->values == VERIFY_INTEGERS ? 0 : sum.bound * scale + epilogue;
    }
    return SMF_OK;
}
