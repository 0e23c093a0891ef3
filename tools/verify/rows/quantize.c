/* Quantisation's calls and its reference. The f32 result is held to the quotient, and fp8 to that result. */
#include "verify/rows/rows.h"

#include <float.h>
#include <math.h>

enum {
    X
};

static smf_status prepare(verify_trial *trial, smf_error *error) {
    int64_t tokens = trial->item->rows.tokens, width = trial->shape->desc.width;
    verify_extent x = verify_rows_extent(trial, X, tokens, 1, width);
    const verify_extent *y = verify_rows_add_output(trial, tokens, 1, width, SMF_DTYPE_DEFAULT);
    trial->extents[1] =
        (verify_extent){.rows = tokens, .row_stride = 1, .parts = 1, .width = 1, .dtype = SMF_DTYPE_F32};
    trial->result_width++;
    smf_quantize_args *args = &trial->rows.quantize;
    *args = (smf_quantize_args){
        .struct_size = sizeof *args, .tokens = tokens, .x_stride = x.row_stride, .y_stride = y->row_stride};
    SMF_TRY(verify_rows_add_summary(trial, error));
    return verify_rows_upload_input(trial, X, &x, &args->x, error);
}

static smf_status launch(const verify_trial *trial, const verify_launch *how, smf_error *error) {
    smf_quantize_args args = trial->rows.quantize;
    args.y = how->outputs[0];
    args.scale = how->outputs[1];
    args.out_dtype = how->out_dtype;
    return harness_launch(trial->op, how->route, &args, error);
}

static double scale_of(const verify_trial *trial, int64_t row) {
    verify_row_summary *summary = trial->rows.summary;
    if (summary->row == row)
        return summary->scale;
    float x[VERIFY_ROW_RUN], largest = 0;
    verify_piece whole = {row, 0, trial->shape->desc.width}, run;
    for (int64_t done = 0; done < whole.count; done += run.count) {
        run = verify_rows_run(whole, done, whole.count);
        verify_rows_read(trial, X, run, x);
        for (int64_t i = 0; i < run.count; i++)
            largest = fabsf(x[i]) > largest ? fabsf(x[i]) : largest;
    }
    *summary = (verify_row_summary){.row = row, .scale = fmax(FLT_MIN, largest / 448.0)};
    return summary->scale;
}

static smf_status reference(const verify_trial *trial, verify_piece piece, verify_expected *expected,
                            smf_error *error) {
    (void)error;
    int64_t width = trial->shape->desc.width;
    double scale = scale_of(trial, piece.row);
    if (piece.first + piece.count > width)
        expected[--piece.count] = (verify_expected){scale, VERIFY_F32_ROUNDING * scale};
    float x[VERIFY_ROW_RUN];
    verify_piece run;
    for (int64_t done = 0; done < piece.count; done += run.count) {
        run = verify_rows_run(piece, done, width);
        verify_rows_read(trial, X, run, x);
        for (int64_t i = 0; i < run.count; i++)
            *expected++ = (verify_expected){x[i] / scale, 4 * VERIFY_F32_ROUNDING * fabsf(x[i]) / scale};
    }
    return SMF_OK;
}

const verify_kind verify_quantize_kind = VERIFY_ROWS_KIND(prepare, launch, verify_rows_identify, reference);
