/* GEMM on the CPU with dense weights. A few rows stream w once through the dot kernel. More rows are first
 * transposed into panels, and w is regrouped a few lanes at a time. */
#include "ops/gemm/cpu.h"

#include "base/arithmetic.h"

#include <stdlib.h>
#include <string.h>

enum {
    FEW_ROWS = 3 * SMF_CPU_DOT_ROWS, /* for which reading w again from L2 costs less than regrouping it */
    TALLEST_PANEL = 32,              /* two AVX-512 vectors */
    PACKED_AT_ONCE = 128,            /* values of each row of a panel, which then stay in L1 */
    MIN_BLOCK_ROWS = 64,
    PREFETCH_ROWS = 2,
    LINE_FLOATS = SMF_CPU_CACHE_LINE / sizeof(float),
    PASS_ROWS = 512, /* packed at a time, which bounds the memory */
};

typedef smf_cpu_gemm_pass gemm_pass;

/* At most `rows` rows and `depth` values of w, from row `column` and position k on. */
static smf_cpu_weights weights_at(const gemm_pass *pass, int64_t column, int64_t k, int64_t rows,
                                  int64_t depth) {
    const smf_op_desc *op = pass->op;
    int64_t size = (int64_t)smf_dtype_size(op->weight_dtype), stride = pass->args.w_stride;
    return (smf_cpu_weights){.bytes = (const char *)pass->args.w + (column * stride + k) * size,
                             .row_bytes = stride * size,
                             .rows = smf_min(rows, op->n - column),
                             .k = smf_min(depth, op->k - k),
                             .dtype = op->weight_dtype};
}

/* The epilogue: scales, then bias, then the output type. It overwrites values. */
static void store_row(const gemm_pass *pass, int64_t row, int64_t column, float *values, int64_t count) {
    if (pass->op->scales == SMF_SCALES_TOKEN_CHANNEL) {
        float x_scale = pass->args.x_scale[smf_cpu_gemm_row_at(pass, row).scale];
        for (int64_t i = 0; i < count; i++)
            values[i] = values[i] * x_scale * pass->args.w_scale[column + i];
    }
    smf_cpu_gemm_store(pass, row, column, values, count);
}

static void multiply_by_dots(const gemm_pass *pass, int64_t column) {
    smf_cpu_weights w = weights_at(pass, column, 0, SMF_CPU_TASK_COLUMNS, pass->op->k);
    float totals[FEW_ROWS * SMF_CPU_TASK_COLUMNS] = {0};
    for (int64_t row = 0; row < pass->rows; row += SMF_CPU_DOT_ROWS)
        pass->kernels->dot(pass->x + row * pass->pitch, smf_min(SMF_CPU_DOT_ROWS, pass->rows - row), &w,
                           totals + row * SMF_CPU_TASK_COLUMNS);
    for (int64_t row = 0; row < pass->rows; row++)
        store_row(pass, row, column, totals + row * SMF_CPU_TASK_COLUMNS, w.rows);
}

static int64_t segment_steps(const gemm_pass *pass, int64_t k) {
    return smf_min(SMF_CPU_SEGMENT, pass->pitch - k) / SMF_CPU_LANES;
}

/* The segment that starts at k, of the panel that starts at row. A segment's panels lie side by side. */
static float *packed_x(const gemm_pass *pass, int64_t row, int64_t k) {
    int64_t padded_rows = smf_round_up(pass->rows, pass->kernels->panel_rows);
    return pass->x + k * padded_rows + row * segment_steps(pass, k) * SMF_CPU_LANES;
}

/* Its result is panels of [segment][lane][step][row]. */
static void pack_panel(const gemm_pass *pass, int64_t panel, int64_t segment) {
    int64_t height = pass->kernels->panel_rows, first = panel * height;
    int64_t k = segment * SMF_CPU_SEGMENT, steps = segment_steps(pass, k);
    float *packed = packed_x(pass, first, k);
    _Alignas(SMF_CPU_CACHE_LINE) float values[TALLEST_PANEL][PACKED_AT_ONCE];
    for (int64_t start = 0; start < steps * SMF_CPU_LANES; start += PACKED_AT_ONCE) {
        int64_t count = smf_min(PACKED_AT_ONCE, pass->op->k - k - start);
        for (int64_t row = 0; row < height; row++) {
            if (first + row < pass->rows)
                pass->kernels->widen(pass->op->input_dtype, values[row],
                                     smf_cpu_gemm_input(pass, first + row, k + start), count);
            else
                memset(values[row], 0, sizeof values[row]);
        }
        for (int64_t i = 0; i < count; i += SMF_CPU_LANES)
            pass->kernels->transpose(packed + (start + i) / SMF_CPU_LANES * height, steps * height,
                                     &values[0][i], PACKED_AT_ONCE, height, SMF_CPU_LANES);
    }
}

/* A task's part of y. */
typedef struct block {
    int64_t first_row, rows, padded_rows;
    int64_t first_column, columns;
    float *totals; /* [row panel][column][row] */
    float *w;      /* one segment: [slice][column panel][step][column][lane] */
} block;

static float *packed_w(const block *part, int64_t lane, int64_t column, int64_t steps) {
    return part->w + (lane * SMF_CPU_TASK_COLUMNS + column * SMF_CPU_SLICE_LANES) * steps;
}

/* Into L2. The address may lie past the array. */
static void prefetch(const void *array, int64_t byte) {
    __builtin_prefetch((const void *)((uintptr_t)array + (uintptr_t)byte), 0, 2);
}

/* A last panel is filled up with copies of the last row. */
static void pack_weights(const gemm_pass *pass, const block *part, int64_t k) {
    int64_t width = pass->kernels->panel_columns, steps = segment_steps(pass, k);
    smf_cpu_weights w = weights_at(pass, part->first_column, k, part->columns, SMF_CPU_SEGMENT);
    _Alignas(SMF_CPU_CACHE_LINE) float values[SMF_CPU_SEGMENT];
    int64_t step_bytes = SMF_CPU_LANES * (int64_t)smf_dtype_size(w.dtype);
    for (int64_t column = 0; column < smf_round_up(w.rows, width); column++) {
        const char *row = w.bytes + smf_min(column, w.rows - 1) * w.row_bytes;
        pass->kernels->widen(w.dtype, values, row, w.k);
        float *to = packed_w(part, 0, column - column % width, steps) + column % width * SMF_CPU_SLICE_LANES;
        for (int64_t step = 0; step < steps; step++) {
            prefetch(row, PREFETCH_ROWS * w.row_bytes + step * step_bytes);
            for (int64_t lane = 0; lane < SMF_CPU_LANES; lane += SMF_CPU_SLICE_LANES)
                memcpy(to + lane * SMF_CPU_TASK_COLUMNS * steps + step * width * SMF_CPU_SLICE_LANES,
                       values + step * SMF_CPU_LANES + lane, SMF_CPU_SLICE_LANES * sizeof(float));
        }
    }
}

/* The packed w streams from L2 past each slice of x, while the next slice arrives. */
static void multiply_segment(const gemm_pass *pass, const block *part, int64_t k) {
    const smf_cpu_kernels *kernels = pass->kernels;
    int64_t height = kernels->panel_rows, width = kernels->panel_columns, steps = segment_steps(pass, k);
    int64_t slice = SMF_CPU_SLICE_LANES * steps * height, share = slice / SMF_CPU_TASK_COLUMNS + 1;
    const float *x = packed_x(pass, part->first_row, k);
    for (int64_t row = 0; row < part->rows; row += height) {
        for (int64_t lane = 0; lane < SMF_CPU_LANES; lane += SMF_CPU_SLICE_LANES, x += slice) {
            for (int64_t column = 0; column < part->columns; column += width) {
                for (int64_t i = column * share; i < (column + width) * share; i += LINE_FLOATS)
                    prefetch(x, (slice + i) * (int64_t)sizeof *x);
                kernels->panel(x, packed_w(part, lane, column, steps), steps,
                               part->totals + row * SMF_CPU_TASK_COLUMNS + column * height);
            }
        }
    }
}

static void store_block(const gemm_pass *pass, const block *part) {
    int64_t height = pass->kernels->panel_rows;
    _Alignas(SMF_CPU_CACHE_LINE) float values[TALLEST_PANEL][SMF_CPU_TASK_COLUMNS];
    for (int64_t first = 0; first < part->rows; first += height) {
        pass->kernels->transpose(values[0], SMF_CPU_TASK_COLUMNS, part->totals + first * SMF_CPU_TASK_COLUMNS,
                                 height, SMF_CPU_TASK_COLUMNS, height);
        for (int64_t row = first; row < smf_min(first + height, part->rows); row++)
            store_row(pass, part->first_row + row, part->first_column, values[row - first], part->columns);
    }
}

static bool multiply_by_panels(const gemm_pass *pass, int64_t first_row, int64_t column) {
    block part = {.first_row = first_row, .first_column = column};
    part.rows = smf_min(pass->block_rows, pass->rows - part.first_row);
    part.padded_rows = smf_round_up(part.rows, pass->kernels->panel_rows);
    part.columns = smf_min(SMF_CPU_TASK_COLUMNS, pass->op->n - part.first_column);
    part.totals = smf_cpu_alloc_floats((part.padded_rows + SMF_CPU_SEGMENT) * SMF_CPU_TASK_COLUMNS);
    if (!part.totals)
        return false;
    part.w = part.totals + part.padded_rows * SMF_CPU_TASK_COLUMNS;
    memset(part.totals, 0, (size_t)part.padded_rows * SMF_CPU_TASK_COLUMNS * sizeof(float));
    for (int64_t k = 0; k < pass->op->k; k += SMF_CPU_SEGMENT) {
        pack_weights(pass, &part, k);
        multiply_segment(pass, &part, k);
    }
    store_block(pass, &part);
    free(part.totals);
    return true;
}

static int64_t held_rows(int64_t m, int64_t panel_rows) {
    return m <= FEW_ROWS ? m : smf_round_up(smf_min(m, PASS_ROWS), panel_rows);
}

int64_t smf_cpu_gemm_packed_rows(int64_t m) {
    return held_rows(m, TALLEST_PANEL);
}

static void lay_out(gemm_pass *pass, int64_t wanted_blocks) {
    int64_t height = pass->kernels->panel_rows, k = pass->op->k;
    pass->pitch = smf_round_up(k, SMF_CPU_LANES);
    pass->floats = held_rows(pass->rows, height) * pass->pitch;
    if (pass->rows > FEW_ROWS)
        pass->preparing_tasks = smf_ceil_div(pass->rows, height) * smf_ceil_div(k, SMF_CPU_SEGMENT);
    /* A taller block packs w less often, but every thread needs a few. */
    pass->block_rows = smf_round_up(smf_ceil_div(pass->rows, wanted_blocks), MIN_BLOCK_ROWS);
}

static void prepare(const gemm_pass *pass, int64_t task) {
    const smf_op_desc *op = pass->op;
    if (pass->rows > FEW_ROWS) {
        int64_t segments = smf_ceil_div(op->k, SMF_CPU_SEGMENT);
        pack_panel(pass, task / segments, task % segments);
        return;
    }
    for (int64_t row = 0; row < pass->rows; row++)
        pass->kernels->widen(op->input_dtype, pass->x + row * pass->pitch, smf_cpu_gemm_input(pass, row, 0),
                             op->k);
}

static bool multiply(const gemm_pass *pass, int64_t first_row, int64_t column) {
    if (pass->rows > FEW_ROWS)
        return multiply_by_panels(pass, first_row, column);
    multiply_by_dots(pass, column);
    return true;
}

const smf_cpu_gemm_method smf_cpu_dense_method = {PASS_ROWS, lay_out, prepare, multiply};
