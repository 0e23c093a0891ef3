/* GEMM on the CPU. A few rows stream w once through the dot kernel. More rows are first transposed into
 * panels, and w is regrouped a few lanes at a time. */
#include "ops/gemm/cpu.h"

#include "base/arithmetic.h"

#include <smforge/memory.h>

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    TALLEST_PANEL = 32,   /* two AVX-512 vectors */
    PACKED_AT_ONCE = 128, /* values of each row of a panel, which then stay in L1 */
    MIN_BLOCK_ROWS = 64,
    TASKS_PER_THREAD = 3,
    PREFETCH_ROWS = 2,
    LINE_FLOATS = SMF_CPU_CACHE_LINE / sizeof(float),
    PASS_ROWS = 512, /* packed at a time, which bounds the memory */
};

/* Rows [first_row, first_row + rows) of a call. */
typedef struct gemm_pass {
    const smf_cpu_kernels *kernels;
    const smf_op_desc *op;
    const smf_gemm_args *args;
    int64_t first_row, rows;
    int64_t padded_k, block_rows;
    float *x; /* widened rows, or panels of [segment][lane][step][row] */
    atomic_bool out_of_memory;
} gemm_pass;

static const void *x_at(const gemm_pass *pass, int64_t row, int64_t k) {
    int64_t element = (pass->first_row + row) * pass->args->x_stride + k;
    return (const char *)pass->args->x + element * (int64_t)smf_dtype_size(pass->op->input_dtype);
}

/* At most `rows` rows and `depth` values of w, from row `column` and position k on. */
static smf_cpu_weights weights_at(const gemm_pass *pass, int64_t column, int64_t k, int64_t rows,
                                  int64_t depth) {
    const smf_op_desc *op = pass->op;
    int64_t size = (int64_t)smf_dtype_size(op->weight_dtype), stride = pass->args->w_stride;
    return (smf_cpu_weights){.bytes = (const char *)pass->args->w + (column * stride + k) * size,
                             .row_bytes = stride * size,
                             .rows = smf_min(rows, op->n - column),
                             .k = smf_min(depth, op->k - k),
                             .dtype = op->weight_dtype};
}

void smf_cpu_gemm_store(const smf_cpu_job *job, int64_t row, int64_t column, float *values, int64_t count) {
    const smf_gemm_args *args = job->args;
    smf_dtype bias_dtype = job->op->output_dtype;
    if (args->bias) {
        float bias[SMF_CPU_TASK_COLUMNS];
        job->kernels->widen(bias_dtype, bias, (const char *)args->bias + column * smf_dtype_size(bias_dtype),
                            count);
        for (int64_t i = 0; i < count; i++)
            values[i] += bias[i];
    }
    char *y = (char *)args->y + (row * args->y_stride + column) * (int64_t)smf_dtype_size(args->out_dtype);
    if (args->out_dtype == SMF_DTYPE_F32)
        memcpy(y, values, (size_t)count * sizeof *values);
    else
        smf_convert_from_f32(args->out_dtype, y, values, (size_t)count);
}

/* The epilogue: scales, then bias, then the output type. It overwrites values. */
static void store_row(const gemm_pass *pass, int64_t row, int64_t column, float *values, int64_t count) {
    const smf_gemm_args *args = pass->args;
    row += pass->first_row;
    if (pass->op->scales == SMF_SCALES_TOKEN_CHANNEL)
        for (int64_t i = 0; i < count; i++)
            values[i] = values[i] * args->x_scale[row] * args->w_scale[column + i];
    smf_cpu_gemm_store(&(smf_cpu_job){pass->kernels, pass->op, args}, row, column, values, count);
}

static void dot_task(void *job, size_t unused, size_t task) {
    (void)unused;
    const gemm_pass *pass = job;
    int64_t column = (int64_t)task * SMF_CPU_TASK_COLUMNS;
    smf_cpu_weights w = weights_at(pass, column, 0, SMF_CPU_TASK_COLUMNS, pass->op->k);
    float totals[SMF_CPU_DOT_ROWS * SMF_CPU_TASK_COLUMNS] = {0};
    pass->kernels->dot(pass->x, pass->rows, &w, totals);
    for (int64_t row = 0; row < pass->rows; row++)
        store_row(pass, row, column, totals + row * SMF_CPU_TASK_COLUMNS, w.rows);
}

static int64_t segment_steps(const gemm_pass *pass, int64_t k) {
    return smf_min(SMF_CPU_SEGMENT, pass->padded_k - k) / SMF_CPU_LANES;
}

/* The segment that starts at k, of the panel that starts at row. A segment's panels lie side by side. */
static float *packed_x(const gemm_pass *pass, int64_t row, int64_t k) {
    int64_t padded_rows = smf_round_up(pass->rows, pass->kernels->panel_rows);
    return pass->x + k * padded_rows + row * segment_steps(pass, k) * SMF_CPU_LANES;
}

static void pack_task(void *job, size_t panel, size_t segment) {
    const gemm_pass *pass = job;
    int64_t height = pass->kernels->panel_rows, first = (int64_t)panel * height;
    int64_t k = (int64_t)segment * SMF_CPU_SEGMENT, steps = segment_steps(pass, k);
    float *packed = packed_x(pass, first, k);
    _Alignas(SMF_CPU_CACHE_LINE) float values[TALLEST_PANEL][PACKED_AT_ONCE];
    for (int64_t start = 0; start < steps * SMF_CPU_LANES; start += PACKED_AT_ONCE) {
        int64_t count = smf_min(PACKED_AT_ONCE, pass->op->k - k - start);
        for (int64_t row = 0; row < height; row++) {
            if (first + row < pass->rows)
                pass->kernels->widen(pass->op->input_dtype, values[row], x_at(pass, first + row, k + start),
                                     count);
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

static void block_task(void *job, size_t column_block, size_t row_block) {
    gemm_pass *pass = job;
    block part = {.first_row = (int64_t)row_block * pass->block_rows,
                  .first_column = (int64_t)column_block * SMF_CPU_TASK_COLUMNS};
    part.rows = smf_min(pass->block_rows, pass->rows - part.first_row);
    part.padded_rows = smf_round_up(part.rows, pass->kernels->panel_rows);
    part.columns = smf_min(SMF_CPU_TASK_COLUMNS, pass->op->n - part.first_column);
    part.totals = smf_cpu_alloc_floats((part.padded_rows + SMF_CPU_SEGMENT) * SMF_CPU_TASK_COLUMNS);
    if (!part.totals) {
        atomic_store(&pass->out_of_memory, true);
        return;
    }
    part.w = part.totals + part.padded_rows * SMF_CPU_TASK_COLUMNS;
    memset(part.totals, 0, (size_t)part.padded_rows * SMF_CPU_TASK_COLUMNS * sizeof(float));
    for (int64_t k = 0; k < pass->op->k; k += SMF_CPU_SEGMENT) {
        pack_weights(pass, &part, k);
        multiply_segment(pass, &part, k);
    }
    store_block(pass, &part);
    free(part.totals);
}

static void run_pass(smf_cpu *cpu, gemm_pass *pass) {
    const smf_op_desc *op = pass->op;
    double inputs = (double)pass->rows * (double)op->k, multiply_adds = inputs * (double)op->n;
    if (pass->rows <= SMF_CPU_DOT_ROWS) {
        for (int64_t row = 0; row < pass->rows; row++)
            pass->kernels->widen(op->input_dtype, pass->x + row * pass->padded_k, x_at(pass, row, 0), op->k);
        smf_cpu_run(cpu, dot_task, pass, 1, smf_ceil_div(op->n, SMF_CPU_TASK_COLUMNS), multiply_adds);
        return;
    }
    smf_cpu_run(cpu, pack_task, pass, smf_ceil_div(pass->rows, pass->kernels->panel_rows),
                smf_ceil_div(op->k, SMF_CPU_SEGMENT), inputs);
    /* A taller block packs w less often, but every thread needs a few. */
    int64_t column_blocks = smf_ceil_div(op->n, SMF_CPU_TASK_COLUMNS);
    int64_t wanted_blocks = TASKS_PER_THREAD * (int64_t)cpu->threads;
    pass->block_rows =
        smf_round_up(smf_ceil_div(pass->rows, smf_ceil_div(wanted_blocks, column_blocks)), MIN_BLOCK_ROWS);
    smf_cpu_run(cpu, block_task, pass, column_blocks, smf_ceil_div(pass->rows, pass->block_rows),
                multiply_adds);
}

static int64_t held_rows(int64_t m, int64_t panel_rows) {
    return m <= SMF_CPU_DOT_ROWS ? m : smf_round_up(smf_min(m, PASS_ROWS), panel_rows);
}

int64_t smf_cpu_gemm_packed_rows(int64_t m) {
    return held_rows(m, TALLEST_PANEL);
}

static smf_status run(smf_cpu *cpu, const smf_op_desc *op, const void *arguments, smf_error *error) {
    const smf_gemm_args *args = arguments;
    if (args->m == 0)
        return SMF_OK;
    if (op->weight_format)
        return smf_cpu_packed_gemm(cpu, op, args, error);
    gemm_pass pass = {
        .kernels = cpu->kernels, .op = op, .args = args, .padded_k = smf_round_up(op->k, SMF_CPU_LANES)};
    pass.x = smf_cpu_alloc_floats(held_rows(args->m, cpu->kernels->panel_rows) * pass.padded_k);
    if (!pass.x)
        return SMF_FAIL_MEMORY(error);
    for (; pass.first_row < args->m; pass.first_row += PASS_ROWS) {
        pass.rows = smf_min(PASS_ROWS, args->m - pass.first_row);
        run_pass(cpu, &pass);
    }
    free(pass.x);
    return atomic_load(&pass.out_of_memory) ? SMF_FAIL_MEMORY(error) : SMF_OK;
}

#define PACKED(format) format "-group-chains-r1"
static const char *const packed_recipes[] = {
    [SMF_WEIGHTS_FP8] = PACKED("fp8"),     [SMF_WEIGHTS_FP8_BLOCK] = PACKED("fp8_block"),
    [SMF_WEIGHTS_INT8] = PACKED("int8"),   [SMF_WEIGHTS_INT4] = PACKED("int4"),
    [SMF_WEIGHTS_NVFP4] = PACKED("nvfp4"), [SMF_WEIGHTS_MXFP4] = PACKED("mxfp4"),
    [SMF_WEIGHTS_MXFP8] = PACKED("mxfp8")};

const smf_cpu_op smf_gemm_cpu = {"lanes16-r1", .packed_recipes = packed_recipes, .run = run};
