/* An activation's calls, and its reference in double precision. */
#include "verify/rows/rows.h"

#include <math.h>

enum {
    X
};

/* The factor of x may flush to zero below this. */
#define LEAST_FACTOR 0x1p-124

/* With extras, the two halves of a gated input lie apart. */
static smf_status prepare(verify_trial *trial, smf_error *error) {
    const smf_op_desc *desc = &trial->shape->desc;
    const verify_rows_case *item = &trial->item->rows;
    verify_extent x = verify_rows_extent(trial, X, item->tokens, desc->gated ? 2 : 1, desc->width);
    x.part_stride = item->extras ? x.part_stride : x.width;
    const verify_extent *y = verify_rows_add_output(trial, item->tokens, 1, desc->width, SMF_DTYPE_DEFAULT);
    smf_activation_args *args = &trial->rows.activation;
    *args = (smf_activation_args){.struct_size = sizeof *args,
                                  .tokens = item->tokens,
                                  .x_stride = x.row_stride,
                                  .y_stride = y->row_stride};
    SMF_TRY(verify_rows_upload_input(trial, X, &x, &args->x, error));
    if (desc->gated && item->extras)
        args->up = (const char *)args->x + (size_t)x.part_stride * smf_dtype_size(desc->input_dtype);
    return SMF_OK;
}

static smf_status launch(const verify_trial *trial, const verify_launch *how, smf_error *error) {
    smf_activation_args args = trial->rows.activation;
    args.y = how->outputs[0];
    args.out_dtype = how->out_dtype;
    if (!trial->shape->desc.gated && verify_rows_runs_in_place(trial, how)) {
        SMF_TRY(verify_rows_preload(trial, how, 0, X, error));
        args.x = args.y;
        args.x_stride = args.y_stride;
    }
    return harness_launch(trial->op, how->route, &args, error);
}

/* Each function is x times this, which runs from 0 to 1. */
static double factor_of(smf_activation_function function, double x) {
    switch (function) {
    case SMF_ACTIVATION_SILU: return 1 / (1 + exp(-x));
    case SMF_ACTIVATION_GELU: return erfc(-x * M_SQRT1_2) / 2;
    case SMF_ACTIVATION_GELU_TANH: return 1 / (1 + exp(-2 * sqrt(M_2_PI) * (x + 0.044715 * x * x * x)));
    case SMF_ACTIVATION_RELU: break;
    }
    return x > 0;
}

/* A small factor is an exponential, which magnifies the rounding of its argument by the size of that. */
static verify_expected activate(smf_activation_function function, double x, double up) {
    double factor = factor_of(function, x), rest = x * up,
           roundings = 24 - 6 * log(fmax(factor, LEAST_FACTOR));
    return (verify_expected){
        factor * rest, fabs(rest) * (factor * roundings * VERIFY_F32_ROUNDING + LEAST_FACTOR) + LEAST_FACTOR};
}

static smf_status reference(const verify_trial *trial, verify_piece piece, verify_expected *expected,
                            smf_error *error) {
    (void)error;
    const smf_op_desc *desc = &trial->shape->desc;
    float x[VERIFY_ROW_RUN], up[VERIFY_ROW_RUN];
    verify_piece run;
    for (int64_t done = 0; done < piece.count; done += run.count) {
        run = verify_rows_run(piece, done, desc->width);
        verify_rows_read(trial, X, run, x);
        if (desc->gated)
            verify_rows_read(trial, X, (verify_piece){run.row, desc->width + run.first, run.count}, up);
        for (int64_t i = 0; i < run.count; i++)
            *expected++ = activate(desc->function, x[i], desc->gated ? up[i] : 1);
    }
    return SMF_OK;
}

const verify_kind verify_activation_kind = VERIFY_ROWS_KIND(prepare, launch, verify_rows_identify, reference);
