/* A norm's calls, and its reference in double precision. */
#include "verify/rows/rows.h"

#include <smforge/memory.h>

#include <math.h>

enum input {
    X,
    RESIDUAL,
    WEIGHT,
    BIAS
};

static smf_status prepare(verify_trial *trial, smf_error *error) {
    const smf_op_desc *desc = &trial->shape->desc;
    const verify_rows_case *item = &trial->item->rows;
    verify_extent x = verify_rows_extent(trial, X, item->tokens, desc->heads, desc->width);
    const verify_extent *y =
        verify_rows_add_output(trial, item->tokens, desc->heads, desc->width, SMF_DTYPE_DEFAULT);
    smf_norm_args *args = &trial->rows.norm;
    *args = (smf_norm_args){.struct_size = sizeof *args,
                            .tokens = item->tokens,
                            .x_token_stride = x.row_stride,
                            .x_head_stride = x.part_stride,
                            .y_token_stride = y->row_stride,
                            .y_head_stride = y->part_stride};
    SMF_TRY(verify_rows_upload_input(trial, X, &x, &args->x, error));
    SMF_TRY(verify_rows_add_summary(trial, error));
    int64_t weight_parts = desc->weight_per_head ? desc->heads : 1;
    if (!item->unweighted)
        SMF_TRY(verify_rows_upload_constant(trial, WEIGHT, weight_parts, &args->weight, error));
    if (!item->extras)
        return SMF_OK;
    const verify_extent *residual =
        verify_rows_add_output(trial, item->tokens, desc->heads, desc->width, desc->input_dtype);
    args->residual_token_stride = residual->row_stride;
    args->residual_head_stride = residual->part_stride;
    verify_rows_add_input(trial, RESIDUAL, desc->heads, desc->width);
    return verify_rows_upload_constant(trial, BIAS, weight_parts, &args->bias, error);
}

static smf_status launch(const verify_trial *trial, const verify_launch *how, smf_error *error) {
    smf_norm_args args = trial->rows.norm;
    args.y = how->outputs[0];
    args.residual = how->outputs[1];
    args.out_dtype = how->out_dtype;
    if (args.residual)
        SMF_TRY(verify_rows_preload(trial, how, 1, RESIDUAL, error));
    if (verify_rows_runs_in_place(trial, how)) {
        SMF_TRY(verify_rows_preload(trial, how, 0, X, error));
        args.x = args.y;
        args.x_token_stride = args.y_token_stride;
        args.x_head_stride = args.y_head_stride;
    }
    return harness_launch(trial->op, how->route, &args, error);
}

/* x, or its sum with the residual as the input type holds it. */
static void read_normalised(const verify_trial *trial, verify_piece run, float *values) {
    verify_rows_read(trial, X, run, values);
    if (!trial->item->rows.extras)
        return;
    float other[VERIFY_ROW_RUN];
    verify_rows_read(trial, RESIDUAL, run, other);
    for (int64_t i = 0; i < run.count; i++)
        values[i] += other[i];
    smf_convert_from_f32(trial->shape->desc.input_dtype, other, values, (size_t)run.count);
    smf_convert_to_f32(trial->shape->desc.input_dtype, values, other, (size_t)run.count);
}

/* No value passes through more additions than this, in one thread's chain and then the tree. */
static double depth_of(const smf_op_desc *desc) {
    return (double)desc->width / 512 + 32;
}

/* Means over one head, of the deviations from a centre. */
typedef struct moments {
    double first, absolute, second;
} moments;

static moments moments_of(const verify_trial *trial, verify_piece head, double centre) {
    moments sums = {0};
    float values[VERIFY_ROW_RUN];
    verify_piece run;
    for (int64_t done = 0; done < head.count; done += run.count) {
        run = verify_rows_run(head, done, head.count);
        read_normalised(trial, run, values);
        for (int64_t i = 0; i < run.count; i++) {
            double deviation = values[i] - centre;
            sums.first += deviation;
            sums.absolute += fabs(deviation);
            sums.second += deviation * deviation;
        }
    }
    double count = (double)head.count;
    return (moments){sums.first / count, sums.absolute / count, sums.second / count};
}

static const verify_row_summary *summary_of(const verify_trial *trial, int64_t row, int64_t head) {
    const smf_op_desc *desc = &trial->shape->desc;
    verify_row_summary *summary = trial->rows.summary;
    if (summary->row == row && summary->part == head)
        return summary;
    verify_piece values = {row, head * desc->width, desc->width};
    moments plain = desc->norm == SMF_NORM_LAYER ? moments_of(trial, values, 0) : (moments){0};
    *summary = (verify_row_summary){
        .row = row,
        .part = head,
        .mean = plain.first,
        .mean_error = plain.absolute * depth_of(desc) * VERIFY_F32_ROUNDING,
        .scale = 1 / sqrt(moments_of(trial, values, plain.first).second + desc->epsilon),
    };
    return summary;
}

/* For a run within one head. An error in the mean reaches the variance only squared. */
static void normalise(const verify_trial *trial, verify_piece run, verify_expected *expected) {
    const smf_op_desc *desc = &trial->shape->desc;
    const verify_rows_case *item = &trial->item->rows;
    const verify_row_summary *head = summary_of(trial, run.row, run.first / desc->width);
    float values[VERIFY_ROW_RUN], weights[VERIFY_ROW_RUN], biases[VERIFY_ROW_RUN];
    read_normalised(trial, run, values);
    run.first = desc->weight_per_head ? run.first : run.first % desc->width;
    if (!item->unweighted)
        verify_rows_read(trial, WEIGHT, run, weights);
    if (item->extras)
        verify_rows_read(trial, BIAS, run, biases);
    double shift = head->mean_error * head->scale;
    double relative = (depth_of(desc) / 2 + 8) * VERIFY_F32_ROUNDING + shift * shift;
    for (int64_t i = 0; i < run.count; i++) {
        double plain = (values[i] - head->mean) * head->scale;
        double weight = item->unweighted ? 1 : (double)weights[i] + desc->weight_plus_one;
        double value = plain * weight + (item->extras ? biases[i] : 0);
        expected[i] = (verify_expected){value, (shift + fabs(plain) * relative) * fabs(weight) +
                                                   2 * VERIFY_F32_ROUNDING * fabs(value)};
    }
}

static void expect_residual(const verify_trial *trial, verify_piece run, verify_expected *expected) {
    float sums[VERIFY_ROW_RUN];
    read_normalised(trial, run, sums);
    for (int64_t i = 0; i < run.count; i++)
        expected[i] = (verify_expected){sums[i], 0};
}

static smf_status reference(const verify_trial *trial, verify_piece piece, verify_expected *expected,
                            smf_error *error) {
    (void)error;
    const smf_op_desc *desc = &trial->shape->desc;
    int64_t count = desc->heads * desc->width;
    verify_piece run;
    for (int64_t done = 0; done < piece.count; done += run.count) {
        run = verify_rows_run(piece, done, desc->width);
        if (run.first < count)
            normalise(trial, run, expected + done);
        else
            expect_residual(trial, (verify_piece){run.row, run.first - count, run.count}, expected + done);
    }
    return SMF_OK;
}

const verify_kind verify_norm_kind = VERIFY_ROWS_KIND(prepare, launch, verify_rows_identify, reference);
