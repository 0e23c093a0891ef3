/* The inputs and outputs of a row operation's call. */
#include "verify/rows/rows.h"

#include "base/arithmetic.h"
#include "engine/known_faults.h"

#include <smforge/memory.h>

#include <math.h>
#include <stdlib.h>

enum {
    HUGE_TOKEN = 5
};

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

void verify_rows_add_input(verify_trial *trial, int number, int64_t parts, int64_t width) {
    trial->rows.inputs[number] = (verify_row_input){.parts = parts, .width = width};
}

smf_status verify_rows_add_summary(verify_trial *trial, smf_error *error) {
    verify_row_summary none = {.row = -1, .part = -1};
    trial->rows.summary = smf_arena_copy(trial->scratch, &none, 1, sizeof none);
    return trial->rows.summary ? SMF_OK : SMF_FAIL_MEMORY(error);
}

verify_piece verify_rows_run(verify_piece piece, int64_t done, int64_t width) {
    int64_t first = piece.first + done;
    return (verify_piece){piece.row, first,
                          smf_min(smf_min(VERIFY_ROW_RUN, piece.count - done), width - first % width)};
}

/* One of a norm's tokens is so large that its sum of squares overflows. f16 has no such values, and an engine
 * that is known to get them wrong is reported as that. */
static float extra_factor(const verify_trial *trial, int64_t token) {
    const smf_op_plan *op = trial->run->cases.op;
    bool is_huge = token == HUGE_TOKEN && op->desc.kind == SMF_OP_NORM &&
                   op->desc.input_dtype != SMF_DTYPE_F16 && !smf_has_known_fault(op);
    return is_huge ? 0x1p70F : 1;
}

/* Writes the run in the input type. */
static void make_run(const verify_trial *trial, int number, verify_piece run, unsigned char *bytes) {
    const verify_row_input *input = &trial->rows.inputs[number];
    int64_t token = input->is_constant ? 0 : verify_rows_token(trial, run.row);
    float values[VERIFY_ROW_RUN], limit = token_styles[token].limit, extra = extra_factor(trial, token);
    for (int64_t done = 0; done < run.count;) {
        int64_t part = (run.first + done) / input->width, column = (run.first + done) % input->width;
        uint64_t stream = (uint64_t)(number + column / VERIFY_ROW_WINDOW * VERIFY_ROW_INPUTS);
        const float *drawn = verify_pool_row(trial->inputs_pool, stream, token * input->parts + part).values;
        int64_t start = column % VERIFY_ROW_WINDOW;
        int64_t end = smf_min(start + smf_min(run.count - done, input->width - column), VERIFY_ROW_WINDOW);
        for (int64_t i = start; i < end; i++) {
            float value = (drawn[i] * token_styles[token].factor + token_styles[token].offset) * extra;
            values[done++] = fabsf(value) > limit ? copysignf(limit, value) : value;
        }
    }
    smf_convert_from_f32(trial->shape->desc.input_dtype, bytes, values, (size_t)run.count);
}

void verify_rows_read(const verify_trial *trial, int number, verify_piece run, float *values) {
    _Alignas(float) unsigned char bytes[VERIFY_ROW_RUN * sizeof(float)];
    make_run(trial, number, run, bytes);
    smf_convert_to_f32(trial->shape->desc.input_dtype, values, bytes, (size_t)run.count);
}

typedef struct placement {
    const verify_trial *trial;
    int number;
    const verify_extent *extent;
} placement;

static void fill_row(const void *source, int64_t row, unsigned char *bytes) {
    const placement *place = source;
    const verify_extent *extent = place->extent;
    int64_t size = (int64_t)smf_dtype_size(place->trial->shape->desc.input_dtype);
    verify_piece whole = {row, 0, extent->parts * extent->width}, run;
    for (int64_t done = 0; done < whole.count; done += run.count) {
        run = verify_rows_run(whole, done, extent->width);
        make_run(place->trial, place->number, run,
                 bytes + (done / extent->width * extent->part_stride + done % extent->width) * size);
    }
}

static smf_status upload(verify_trial *trial, int number, const verify_extent *extent, const void **memory,
                         smf_error *error) {
    size_t size = smf_dtype_size(trial->shape->desc.input_dtype);
    size_t row_values = (size_t)((extent->parts - 1) * extent->part_stride + extent->width);
    verify_rows rows = {extent->rows, (size_t)extent->row_stride * size, row_values * size, fill_row,
                        &(placement){trial, number, extent}};
    return verify_trial_upload_rows(trial, &rows, memory, error);
}

smf_status verify_rows_upload_input(verify_trial *trial, int number, const verify_extent *extent,
                                    const void **memory, smf_error *error) {
    verify_rows_add_input(trial, number, extent->parts, extent->width);
    return upload(trial, number, extent, memory, error);
}

smf_status verify_rows_upload_constant(verify_trial *trial, int number, int64_t parts, const void **memory,
                                       smf_error *error) {
    int64_t width = trial->shape->desc.width;
    trial->rows.inputs[number] = (verify_row_input){parts, width, .is_constant = true};
    verify_extent dense = {
        .rows = 1, .row_stride = parts * width, .parts = parts, .part_stride = width, .width = width};
    return upload(trial, number, &dense, memory, error);
}

smf_status verify_rows_preload(const verify_trial *trial, const verify_launch *how, int output, int number,
                               smf_error *error) {
    const verify_extent *extent = &trial->extents[output];
    size_t row_bytes = (size_t)extent->row_stride * smf_dtype_size(trial->shape->desc.input_dtype);
    unsigned char *staged = malloc(row_bytes);
    if (!staged)
        return SMF_FAIL_MEMORY(error);
    memset(staged, VERIFY_UNWRITTEN & 0xFF, row_bytes);
    smf_status status = SMF_OK;
    for (int64_t row = 0; status == SMF_OK && row < extent->rows; row++) {
        fill_row(&(placement){trial, number, extent}, row, staged);
        status =
            smf_memory_upload(trial->rig->all_sms, (char *)how->outputs[output] + (size_t)row * row_bytes,
                              staged, row_bytes, error);
    }
    free(staged);
    return status;
}

bool verify_rows_runs_in_place(const verify_trial *trial, const verify_launch *how) {
    return trial->item->rows.in_place && how->out_dtype == trial->shape->desc.input_dtype;
}
