/* A quick check that what is about to be timed computes the right thing. `smforge verify` is the thorough
 * one.
 */
#include "base/op_kind.h"
#include "bench/rows.h"

#include "base/arithmetic.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    GEMM_SAMPLE_COLUMNS = 48
};

static void expect_gemm(const bench_work *work, bench_sample *sample) {
    int64_t depth = work->desc.k;
    double squares = 0;
    for (int64_t i = 0; i < sample->count; i++) {
        int64_t column = sample->first_column + i;
        double scale = work->x_scale.memory ? bench_tensor_value(&work->x_scale, sample->row) *
                                                  bench_tensor_value(&work->w_scale, column)
                                            : 1;
        for (int64_t k = 0; k < depth; k++) {
            double product = bench_tensor_value(&work->x, sample->row * depth + k) *
                             bench_tensor_value(&work->w, column * depth + k) * scale;
            sample->expected[i] += product;
            squares += product * product;
        }
    }
    sample->size = sqrt(squares); /* what the values come to without lucky cancellation */
}

static void expect_attention(const bench_work *work, bench_sample *sample) {
    const smf_op_desc *op = &work->desc;
    const int32_t *starts = work->tables, *lengths = starts + work->shape.sequences + 1;
    int64_t sequence = 0, first, end, page_size = work->shape.page_size;
    while (starts[sequence + 1] <= sample->row)
        sequence++;
    const int32_t *table = lengths + work->shape.sequences + sequence * work->table_stride;
    bench_visible(op, lengths[sequence] - (starts[sequence + 1] - sample->row), lengths[sequence], &first,
                  &end);
    int64_t q = sample->row * work->row_length + sample->first_column;
    int64_t kv_head = sample->first_column / op->head_dim / (op->heads / op->kv_heads);
    double max = -INFINITY, sum = 0, squares = 0;
    for (int64_t position = first; position < end; position++) {
        int64_t slot = table[position / page_size] * page_size + position % page_size;
        int64_t kv = (slot * op->kv_heads + kv_head) * op->head_dim;
        double score = 0;
        for (int i = 0; i < op->head_dim; i++)
            score += bench_tensor_value(&work->q, q + i) * bench_tensor_value(&work->k, kv + i);
        score = op->softcap != 0 ? op->softcap * tanh(score * op->scale / op->softcap) : score * op->scale;
        double new_max = fmax(max, score), rescale = exp(max - new_max), weight = exp(score - new_max);
        max = new_max;
        sum = sum * rescale + weight;
        for (int i = 0; i < op->head_dim; i++)
            sample->expected[i] =
                sample->expected[i] * rescale + weight * bench_tensor_value(&work->v, kv + i);
    }
    for (int i = 0; i < op->head_dim; i++) {
        sample->expected[i] /= sum;
        squares += sample->expected[i] * sample->expected[i];
    }
    sample->size = sqrt(squares);
}

/* The first, the last, then any. */
static int64_t pick(bench_rig *rig, int sample, int64_t choices) {
    return sample == 0 ? 0 : sample == 1 ? choices - 1 : bench_random(rig, choices);
}

smf_status bench_draw_samples(bench_rig *rig, bench_work *work, smf_error *error) {
    const smf_op_desc *op = &work->desc;
    for (int i = 0; i < BENCH_SAMPLES; i++) {
        bench_sample *sample = &work->samples[i];
        sample->row = pick(rig, i, work->shape.rows);
        if (op->kind == SMF_OP_GEMM) {
            sample->count = smf_min(GEMM_SAMPLE_COLUMNS, op->n);
            sample->first_column = pick(rig, i, op->n - sample->count + 1);
        } else {
            sample->count = op->width ? op->width : op->head_dim;
            sample->first_column = op->kind == SMF_OP_ATTENTION ? pick(rig, i, op->heads) * op->head_dim : 0;
        }
        sample->expected = calloc((size_t)sample->count, sizeof(double));
        if (!sample->expected)
            return SMF_FAIL_MEMORY(error);
        if (smf_is_row_kind(op->kind))
            bench_rows_expect(work, sample);
        else
            (op->kind == SMF_OP_GEMM ? expect_gemm : expect_attention)(work, sample);
    }
    return SMF_OK;
}

static void compare_row(const bench_work *work, const bench_sample *sample, const float *row,
                        smf_error *wrong) {
    /* A few times each type's rounding error. */
    static const double tolerances[BENCH_DTYPE_SLOTS] = {
        [SMF_DTYPE_F32] = 1e-4, [SMF_DTYPE_F16] = 3e-3, [SMF_DTYPE_BF16] = 1e-2, [SMF_DTYPE_FP8_E4M3] = 2e-2};
    for (int64_t column = 0; column < work->row_length; column++) {
        if (!isfinite(row[column])) {
            smf_error_set(wrong, SMF_ERROR_UNSUPPORTED,
                          "row %" PRId64 ", column %" PRId64 " is unwritten or not finite", sample->row,
                          column);
            return;
        }
    }
    double squares = 0;
    for (int64_t i = 0; i < sample->count; i++)
        squares += pow(row[sample->first_column + i] - sample->expected[i], 2);
    double tolerance = fmax(tolerances[work->desc.input_dtype], tolerances[work->out.dtype]);
    if (sqrt(squares) > tolerance * sample->size)
        smf_error_set(wrong, SMF_ERROR_UNSUPPORTED,
                      "row %" PRId64 " has a relative error of %.2g from column %" PRId64
                      " on; %.2g is allowed",
                      sample->row, sqrt(squares) / sample->size, sample->first_column, tolerance);
}

smf_status bench_check_output(bench_rig *rig, const bench_work *work, smf_error *wrong, smf_error *error) {
    SMF_TRY(smf_context_synchronize(rig->context, error));
    size_t length = (size_t)work->row_length, row_bytes = length * smf_dtype_size(work->out.dtype);
    float *row = malloc(length * sizeof(float) + row_bytes);
    smf_status status = row ? SMF_OK : SMF_FAIL_MEMORY(error);
    for (int i = 0; i < BENCH_SAMPLES && status == SMF_OK && wrong->status == SMF_OK; i++) {
        const bench_sample *sample = &work->samples[i];
        status = smf_memory_download(rig->context, row + length,
                                     work->out.memory + (size_t)sample->row * row_bytes, row_bytes, error);
        if (status == SMF_OK) {
            smf_convert_to_f32(work->out.dtype, row, row + length, length);
            compare_row(work, sample, row, wrong);
        }
    }
    free(row);
    return status;
}
