/* GEMM on the CPU with packed weights. This prepares x and finishes the sums; simd_packed.h has the
 * arithmetic. */
#include "ops/gemm/cpu.h"

#include "base/arithmetic.h"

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

typedef smf_cpu_gemm_pass packed_pass;

static int64_t room_for_sums(const smf_packed_layout *layout) {
    return smf_round_up(smf_ceil_div(layout->depth, smf_cpu_packed_group(layout)), SMF_CPU_LANES);
}

/* Gives the row in f32 and in the weights' order of k, with zeros for their padding. */
static void gather_row(const packed_pass *pass, int64_t row, float *to) {
    const smf_op_desc *op = pass->op;
    const smf_packed_layout *layout = &pass->packed.layout;
    float *wide = op->act_order ? to + layout->depth + room_for_sums(layout) : to;
    pass->kernels->widen(op->input_dtype, wide, smf_cpu_gemm_input(pass, row, 0), op->k);
    const uint32_t *order = (const uint32_t *)(pass->packed.bytes + layout->order);
    for (int64_t i = 0; op->act_order && i < op->k; i++)
        to[i] = wide[smf_min(order[i],
                             op->k - 1)]; /* the order is the caller's memory, and must not lead outside */
    memset(to + op->k, 0, (size_t)(layout->depth - op->k) * sizeof *to);
}

static void prepare(const packed_pass *pass, int64_t row) {
    const smf_packed_layout *layout = &pass->packed.layout;
    struct preparation how = preparations[layout->codes];
    float *x = pass->x + row * pass->pitch, *negated_sums = x + layout->depth;
    float after =
        layout->codes == SMF_CODES_E4M3 && pass->rows > SMF_CPU_DOT_ROWS ? 1 / SMF_CPU_E4M3_LIFT : 1;
    gather_row(pass, row, x);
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
    int64_t count = smf_min(SMF_CPU_TASK_COLUMNS, pass->op->n - column);
    const float *channel_scales = (const float *)pass->packed.bytes + column,
                unit = preparations[pass->packed.layout.codes].unit;
    for (int64_t i = 0; i < count; i++)
        totals[i] = totals[i] * unit * channel_scales[i];
    smf_cpu_gemm_store(pass, row, column, totals, count);
}

static void multiply_by_dots(const packed_pass *pass, int64_t column) {
    for (int64_t row = 0; row < pass->rows; row++) {
        _Alignas(SMF_CPU_CACHE_LINE) float totals[SMF_CPU_TASK_COLUMNS] = {0};
        pass->kernels->dot_packed(pass->x + row * pass->pitch, &pass->packed, column, totals);
        store_totals(pass, row, column, totals);
    }
}

static bool multiply_by_panels(const packed_pass *pass, int64_t first, int64_t column) {
    int64_t rows = smf_min(BLOCK_ROWS, pass->rows - first);
    int64_t count = smf_round_up(rows, pass->kernels->panel_columns) * SMF_CPU_TASK_COLUMNS;
    float *totals = smf_cpu_alloc_floats(count);
    if (!totals)
        return false;
    memset(totals, 0, (size_t)count * sizeof *totals);
    pass->kernels->panels_packed(pass->x + first * pass->pitch, pass->pitch, rows, &pass->packed, column,
                                 totals);
    for (int64_t row = 0; row < rows; row++)
        store_totals(pass, first + row, column, totals + row * SMF_CPU_TASK_COLUMNS);
    free(totals);
    return true;
}

static bool multiply(const packed_pass *pass, int64_t first_row, int64_t column) {
    if (pass->rows > SMF_CPU_DOT_ROWS)
        return multiply_by_panels(pass, first_row, column);
    multiply_by_dots(pass, column);
    return true;
}

/* A row holds its values, its groups' sums, and with act_order room to gather it. */
static void lay_out(packed_pass *pass, int64_t wanted_blocks) {
    (void)wanted_blocks;
    pass->packed = (smf_cpu_packed){pass->args.packed, smf_packed_layout_of(pass->op)};
    pass->pitch = pass->packed.layout.depth * (1 + pass->op->act_order) + room_for_sums(&pass->packed.layout);
    pass->pitch |= SMF_CPU_LANES; /* an odd number of cache lines, so that rows fall into different sets */
    pass->floats = pass->rows * pass->pitch;
    pass->preparing_tasks = pass->rows;
    pass->block_rows = BLOCK_ROWS;
}

const smf_cpu_gemm_method smf_cpu_packed_method = {PASS_ROWS, lay_out, prepare, multiply};
