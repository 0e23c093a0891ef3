/* GEMM on the CPU with packed weights. This prepares x and divides the work; simd_packed.h has the
 * arithmetic. */
#include "ops/gemm/cpu.h"

#include "base/arithmetic.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    WORD_VALUES = 8,  /* x is prepared in runs of one word of 4-bit codes, or two of 8-bit ones */
    BLOCK_ROWS = 264, /* of x in a task: whole panels, whose totals stay in L2 */
    PASS_ROWS = 2 * BLOCK_ROWS,
};

/* How x matches the levels that simd_packed.h makes. Each factor is a power of two, so that nothing rounds.
 */
static const struct preparation {
    int fields[WORD_VALUES]; /* the order in which a word's codes are taken */
    float factors[WORD_VALUES];
    float unit; /* what the total is still to be multiplied by */
} preparations[] = {
    [SMF_CODES_INT4] = {{0, 1, 2, 3, 4, 5, 6, 7},
                        {1, 0x1p-4F, 0x1p-8F, 0x1p-12F, 0x1p-16F, 0x1p-20F, 0x1p-24F, 1},
                        1},
    [SMF_CODES_INT8] = {{0, 1, 2, 3, 4, 5, 6, 7}, {1, 0x1p-8F, 0x1p-16F, 1, 1, 0x1p-8F, 0x1p-16F, 1}, 1},
    [SMF_CODES_E2M1] = {{0, 2, 4, 6, 1, 3, 5, 7}, {1, 0x1p-8F, 0x1p-16F, 1, 1, 0x1p-8F, 0x1p-16F, 1}, 0.5F},
    [SMF_CODES_E4M3] = {{0, 1, 2, 3, 4, 5, 6, 7},
                        {0x1p64F, 0x1p64F, 0x1p64F, 0x1p64F, 0x1p64F, 0x1p64F, 0x1p64F, 0x1p64F},
                        0x1p56F},
};

/* Rows [first_row, first_row + rows) of a call. */
typedef struct packed_pass {
    smf_cpu_job job;
    smf_cpu_packed w;
    int64_t first_row, rows;
    int64_t pitch; /* of a row of x: its values, its groups' sums, and with act_order room to gather it */
    float *x;
    atomic_bool out_of_memory;
} packed_pass;

static int64_t room_for_sums(const smf_packed_layout *layout) {
    return smf_round_up(smf_ceil_div(layout->depth, smf_cpu_packed_group(layout)), SMF_CPU_LANES);
}

/* Gives the row in f32 and in the weights' order of k, with zeros for their padding. */
static void gather_row(const packed_pass *pass, int64_t row, float *to) {
    const smf_op_desc *op = pass->job.op;
    const smf_gemm_args *args = pass->job.args;
    const smf_packed_layout *layout = &pass->w.layout;
    float *wide = op->act_order ? to + layout->depth + room_for_sums(layout) : to;
    int64_t offset = (pass->first_row + row) * args->x_stride * (int64_t)smf_dtype_size(op->input_dtype);
    pass->job.kernels->widen(op->input_dtype, wide, (const char *)args->x + offset, op->k);
    const uint32_t *order = (const uint32_t *)(pass->w.bytes + layout->order);
    for (int64_t i = 0; op->act_order && i < op->k; i++)
        to[i] = wide[smf_min(order[i],
                             op->k - 1)]; /* the order is the caller's memory, and must not lead outside */
    memset(to + op->k, 0, (size_t)(layout->depth - op->k) * sizeof *to);
}

static void prepare_task(void *job, size_t row, size_t only) {
    (void)only;
    const packed_pass *pass = job;
    const smf_packed_layout *layout = &pass->w.layout;
    struct preparation how = preparations[layout->codes];
    float *x = pass->x + (int64_t)row * pass->pitch, *negated_sums = x + layout->depth;
    float after =
        layout->codes == SMF_CODES_E4M3 && pass->rows > SMF_CPU_DOT_ROWS ? 1 / SMF_CPU_E4M3_LIFT : 1;
    gather_row(pass, (int64_t)row, x);
    for (int64_t first = 0, group = smf_cpu_packed_group(layout); first < layout->depth; first += group) {
        float sums[WORD_VALUES] = {0}, values[WORD_VALUES];
        for (float *run = x + first; run < x + smf_min(first + group, layout->depth); run += WORD_VALUES) {
            for (int i = 0; i < WORD_VALUES; i++) {
                values[i] = run[how.fields[i]];
                sums[i] += run[i];
            }
            for (int i = 0; i < WORD_VALUES; i++)
                run[i] = values[i] * how.factors[i] * after;
        }
        *negated_sums++ =
            -(((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7])));
    }
}

static void store_totals(const packed_pass *pass, int64_t row, int64_t column, float *totals) {
    int64_t count = smf_min(SMF_CPU_TASK_COLUMNS, pass->job.op->n - column);
    const float *channel_scales = (const float *)pass->w.bytes + column,
                unit = preparations[pass->w.layout.codes].unit;
    for (int64_t i = 0; i < count; i++)
        totals[i] = totals[i] * unit * channel_scales[i];
    smf_cpu_gemm_store(&pass->job, pass->first_row + row, column, totals, count);
}

static void dot_task(void *job, size_t only, size_t task) {
    (void)only;
    const packed_pass *pass = job;
    int64_t column = (int64_t)task * SMF_CPU_TASK_COLUMNS;
    for (int64_t row = 0; row < pass->rows; row++) {
        _Alignas(SMF_CPU_CACHE_LINE) float totals[SMF_CPU_TASK_COLUMNS] = {0};
        pass->job.kernels->dot_packed(pass->x + row * pass->pitch, &pass->w, column, totals);
        store_totals(pass, row, column, totals);
    }
}

static void block_task(void *job, size_t row_block, size_t task) {
    packed_pass *pass = job;
    int64_t column = (int64_t)task * SMF_CPU_TASK_COLUMNS, first = (int64_t)row_block * BLOCK_ROWS;
    int64_t rows = smf_min(BLOCK_ROWS, pass->rows - first);
    int64_t count = smf_round_up(rows, pass->job.kernels->panel_columns) * SMF_CPU_TASK_COLUMNS;
    float *totals = smf_cpu_alloc_floats(count);
    if (!totals) {
        atomic_store(&pass->out_of_memory, true);
        return;
    }
    memset(totals, 0, (size_t)count * sizeof *totals);
    pass->job.kernels->panels_packed(pass->x + first * pass->pitch, pass->pitch, rows, &pass->w, column,
                                     totals);
    for (int64_t row = 0; row < rows; row++)
        store_totals(pass, first + row, column, totals + row * SMF_CPU_TASK_COLUMNS);
    free(totals);
}

smf_status smf_cpu_packed_gemm(smf_cpu *cpu, const smf_op_desc *op, const smf_gemm_args *args,
                               smf_error *error) {
    if (op->packing != SMF_PACKING_COLUMNS)
        return SMF_FAIL(error, SMF_ERROR_INPUT, "the CPU cannot read this packing; rebuild the engine");
    packed_pass pass = {.job = {cpu->kernels, op, args}, .w = {args->packed, smf_packed_layout_of(op)}};
    pass.pitch = pass.w.layout.depth * (1 + op->act_order) + room_for_sums(&pass.w.layout);
    pass.pitch |= SMF_CPU_LANES; /* an odd number of cache lines, so that rows fall into different sets */
    pass.x = smf_cpu_alloc_floats(smf_min(args->m, PASS_ROWS) * pass.pitch);
    if (!pass.x)
        return SMF_FAIL_MEMORY(error);
    for (; pass.first_row < args->m; pass.first_row += pass.rows) {
        pass.rows = smf_min(PASS_ROWS, args->m - pass.first_row);
        double inputs = (double)pass.rows * (double)op->k;
        smf_cpu_run(cpu, prepare_task, &pass, pass.rows, 1, pass.rows > 1 ? inputs : 0);
        smf_cpu_run(cpu, pass.rows <= SMF_CPU_DOT_ROWS ? dot_task : block_task, &pass,
                    smf_ceil_div(pass.rows, BLOCK_ROWS), smf_ceil_div(op->n, SMF_CPU_TASK_COLUMNS),
                    inputs * (double)op->n);
    }
    free(pass.x);
    return atomic_load(&pass.out_of_memory) ? SMF_FAIL_MEMORY(error) : SMF_OK;
}
