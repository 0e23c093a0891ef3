/* The inputs and outputs of a row operation's call. */
#include "verify/rows/rows.h"

#include <smforge/memory.h>

#include <math.h>

/* A token's values are the pool's times a factor, plus an offset, cut off at a limit. */
static const struct {
    float factor, offset, limit;
} token_styles[VERIFY_ROW_TOKENS] = {
    {1, 0, INFINITY},
    {0x1p-9F, 0, INFINITY}, /* a variance below the usual epsilon */
    {1, 40, INFINITY},      /* a mean far above the spread */
    {0, 0, INFINITY},       /* nothing to normalise or to scale */
    {16, 0, INFINITY},      /* deep in the tails of an activation */
    {1, -2, INFINITY},
    {1, 0, 448.F / 256}, /* a scale that is a power of two, so that rounding to fp8 meets ties */
};

verify_extent verify_rows_extent(const verify_trial *trial, int number, int64_t rows, int64_t parts,
                                 int64_t width) {
    int64_t gap = trial->item->layout == VERIFY_DENSE
                      ? 0
                      : (number + 1) * verify_trial_gap(trial, trial->shape->desc.input_dtype);
    return (verify_extent){.rows = rows,
                           .row_stride = parts * (width + gap) + gap,
                           .parts = parts,
                           .part_stride = width + gap,
                           .width = width};
}

const verify_extent *verify_rows_add_output(verify_trial *trial, int64_t rows, int64_t parts, int64_t width,
                                            smf_dtype dtype) {
    int index = trial->extents[0].rows > 0;
    trial->extents[index] = verify_rows_extent(trial, VERIFY_ROW_INPUTS + index, rows, parts, width);
    trial->extents[index].dtype = dtype;
    trial->result_width += parts * width;
    trial->live_rows = rows;
    trial->call.rows = trial->item->rows.tokens;
    return &trial->extents[index];
}

smf_status verify_rows_make_input(verify_trial *trial, int number, int64_t parts, int64_t width,
                                  smf_error *error) {
    smf_dtype dtype = trial->shape->desc.input_dtype;
    size_t count = (size_t)(VERIFY_ROW_TOKENS * parts * width);
    float *values = smf_arena_alloc(trial->scratch, count, sizeof *values);
    unsigned char *bytes = smf_arena_alloc(trial->scratch, count, smf_dtype_size(dtype));
    if (!values || !bytes)
        return SMF_FAIL_MEMORY(error);
    for (int64_t run = 0; run < VERIFY_ROW_TOKENS * parts; run++) {
        const float *drawn = verify_pool_row(trial->inputs_pool, (uint64_t)number, run).values;
        float limit = token_styles[run / parts].limit;
        for (int64_t i = 0; i < width; i++) {
            float value = drawn[i] * token_styles[run / parts].factor + token_styles[run / parts].offset;
            values[run * width + i] = fabsf(value) > limit ? copysignf(limit, value) : value;
        }
    }
    smf_convert_from_f32(dtype, bytes, values, count);
    smf_convert_to_f32(dtype, values, bytes, count);
    trial->rows.inputs[number] = (verify_row_input){values, bytes, parts * width};
    return SMF_OK;
}

const float *verify_rows_input(const verify_trial *trial, int number, int64_t row) {
    const verify_row_input *input = &trial->rows.inputs[number];
    return input->values + verify_rows_token(trial, row) * input->token_values;
}

typedef struct placement {
    const verify_trial *trial;
    const verify_row_input *input;
    const verify_extent *extent;
} placement;

static void fill_row(const void *source, int64_t row, unsigned char *bytes) {
    const placement *place = source;
    const verify_extent *extent = place->extent;
    int64_t size = (int64_t)smf_dtype_size(place->trial->shape->desc.input_dtype);
    const unsigned char *token =
        place->input->bytes + verify_rows_token(place->trial, row) * place->input->token_values * size;
    for (int64_t part = 0; part < extent->parts; part++)
        memcpy(bytes + part * extent->part_stride * size, token + part * extent->width * size,
               (size_t)(extent->width * size));
}

smf_status verify_rows_upload_input(verify_trial *trial, int number, const verify_extent *extent,
                                    const void **memory, smf_error *error) {
    SMF_TRY(verify_rows_make_input(trial, number, extent->parts, extent->width, error));
    size_t size = smf_dtype_size(trial->shape->desc.input_dtype);
    size_t row_values = (size_t)((extent->parts - 1) * extent->part_stride + extent->width);
    verify_rows rows = {extent->rows, (size_t)extent->row_stride * size, row_values * size, fill_row,
                        &(placement){trial, &trial->rows.inputs[number], extent}};
    return verify_trial_upload_rows(trial, &rows, memory, error);
}

smf_status verify_rows_upload_constant(verify_trial *trial, int number, int64_t parts, const void **memory,
                                       smf_error *error) {
    const smf_op_desc *desc = &trial->shape->desc;
    SMF_TRY(verify_rows_make_input(trial, number, parts, desc->width, error));
    verify_row_input *input = &trial->rows.inputs[number];
    input->token_values = 0;
    return verify_trial_upload(trial, input->bytes,
                               (size_t)(parts * desc->width) * smf_dtype_size(desc->input_dtype), memory,
                               error);
}

smf_status verify_rows_preload(const verify_trial *trial, const verify_launch *how, int output, int number,
                               smf_error *error) {
    const verify_extent *extent = &trial->extents[output];
    size_t row_bytes = (size_t)extent->row_stride * smf_dtype_size(trial->shape->desc.input_dtype);
    unsigned char *staged = smf_arena_alloc(trial->scratch, (size_t)extent->rows, row_bytes);
    if (!staged)
        return SMF_FAIL_MEMORY(error);
    memset(staged, VERIFY_UNWRITTEN & 0xFF, (size_t)extent->rows * row_bytes);
    for (int64_t row = 0; row < extent->rows; row++)
        fill_row(&(placement){trial, &trial->rows.inputs[number], extent}, row,
                 staged + (size_t)row * row_bytes);
    return smf_memory_upload(trial->rig->all_sms, how->outputs[output], staged,
                             (size_t)extent->rows * row_bytes, error);
}

bool verify_rows_runs_in_place(const verify_trial *trial, const verify_launch *how) {
    return trial->item->rows.in_place && how->out_dtype == trial->shape->desc.input_dtype;
}
