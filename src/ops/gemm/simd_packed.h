/* The two GEMM kernels for packed weights, as a part of cpu/simd/template.h. A lane is a row of w.
 *
 * For each group, one chain of fused multiply-adds starts at the zero point times the negated sum of the
 * group's x, and takes each x times its weight's level. One more adds that, times the group's scale, to the
 * total. A level is a code with the least work done on it, so cpu_packed.c scales x to match. */
#ifndef SMF_OPS_GEMM_SIMD_PACKED_H
#define SMF_OPS_GEMM_SIMD_PACKED_H

#include "base/arithmetic.h"
#include "cpu/simd/loads.h"

enum {
    DOT_VECTORS = 6,
    PANEL_DEPTH = SMF_PACKED_LARGEST_GROUP,
    PANEL_GROUPS = PANEL_DEPTH / SMF_PACKED_LEAST_GROUP,
    WORD_PITCH = SMF_PACKED_BLOCK_ROWS * sizeof(uint32_t), /* from one of a row's words to the next */
    PACKED_PREFETCH_BYTES = 1024,
};

typedef uint32_t unaligned_words __attribute__((vector_size(sizeof(words)), aligned(4), may_alias));

/* A vector of rows of w. Past the last block, it repeats that block. */
typedef struct row_vector {
    const char *values, *records;
    int64_t lane; /* of its first row, in the block */
} row_vector;

INLINE row_vector rows_from(const smf_cpu_packed *w, int64_t row) {
    const smf_packed_layout *layout = &w->layout;
    int64_t block = smf_min(row, layout->rows - 1) / SMF_PACKED_BLOCK_ROWS,
            lane = row % SMF_PACKED_BLOCK_ROWS;
    return (row_vector){w->bytes + layout->values + block * SMF_PACKED_BLOCK_ROWS * layout->row_bytes +
                            lane * 4,
                        w->bytes + layout->records + block * layout->record_pitch, lane};
}

INLINE floats group_scale(const smf_packed_layout *layout, row_vector rows, int64_t group) {
    int64_t size = layout->scale_dtype == SMF_DTYPE_F32 ? 4 : 2;
    return layout->group
               ? load_as(layout->scale_dtype, rows.records + group * layout->record_bytes + rows.lane * size)
               : splat(1);
}

/* The level of a weight that is zero. */
INLINE floats group_zero(smf_weight_codes codes, const smf_packed_layout *layout, row_vector rows,
                         int64_t group) {
    if (!smf_codes_are_integers(codes) || !layout->has_zeros)
        return splat(codes == SMF_CODES_INT4   ? SMF_INT4_MIDPOINT
                     : codes == SMF_CODES_INT8 ? 128
                                               : SMF_E2M1_LEVEL_OF_ZERO);
    words zeros =
        load_u8(rows.records + (group + 1) * layout->record_bytes - SMF_PACKED_BLOCK_ROWS + rows.lane);
    return __builtin_convertvector((integers)(codes == SMF_CODES_INT8 ? zeros ^ 0x80 : zeros), floats);
}

INLINE floats start_chain(smf_weight_codes codes, floats zero, float negated_sum) {
    return codes == SMF_CODES_E4M3 ? splat(0) : zero * splat(negated_sum);
}

/* A run is what one load gives levels for: a word, or half of one for E2M1. */
INLINE int run_length(smf_weight_codes codes) {
    return codes == SMF_CODES_INT4 ? 8 : 4;
}

INLINE int word_length(smf_weight_codes codes) {
    return codes == SMF_CODES_INT4 || codes == SMF_CODES_E2M1 ? 8 : 4;
}

INLINE words load_run(smf_weight_codes codes, const char *word, int position) {
    words stored = *(const unaligned_words *)word;
    if (codes == SMF_CODES_E2M1)
        return e2m1_levels(stored >> position & 0x0F0F0F0F);
    return codes == SMF_CODES_INT8 ? stored ^ 0x80808080 : stored;
}

/* An integer stays where it is in the word, unless it would reach the sign. fp8 moves into the lowest
 * exponents of f32, where it is 2^-120 times its value. */
INLINE floats level_in(smf_weight_codes codes, words run, int field) {
    if (codes == SMF_CODES_E4M3)
        return (floats)((words)((integers)(run << (24 - 8 * field)) >> 4) & 0x87F00000);
    int bits = 32 / run_length(codes);
    words level =
        field + 1 == run_length(codes) ? run >> (32 - bits) : run & ((1U << bits) - 1) << bits * field;
    return __builtin_convertvector((integers)level, floats);
}

/* Calls function(codes, ...) with a constant, so that each format gets its own loop. */
#define FOR_CODES(codes, function, ...)                                                                      \
    do {                                                                                                     \
        switch (codes) {                                                                                     \
        case SMF_CODES_INT4: function(SMF_CODES_INT4, __VA_ARGS__); break;                                   \
        case SMF_CODES_E2M1: function(SMF_CODES_E2M1, __VA_ARGS__); break;                                   \
        case SMF_CODES_INT8: function(SMF_CODES_INT8, __VA_ARGS__); break;                                   \
        case SMF_CODES_E4M3: function(SMF_CODES_E4M3, __VA_ARGS__); break;                                   \
        }                                                                                                    \
    } while (0)

INLINE void dot_word(smf_weight_codes codes, const float *x, const row_vector *rows, int64_t offset,
                     floats sums[DOT_VECTORS]) {
#pragma GCC unroll 8
    for (int i = 0; i < DOT_VECTORS; i += SMF_PACKED_BLOCK_ROWS / WIDTH)
        __builtin_prefetch(
            (const void *)((uintptr_t)rows[i].values + (uintptr_t)offset + PACKED_PREFETCH_BYTES));
#pragma GCC unroll 2
    for (int position = 0; position < word_length(codes); position += run_length(codes)) {
        words runs[DOT_VECTORS];
#pragma GCC unroll 8
        for (int i = 0; i < DOT_VECTORS; i++)
            runs[i] = load_run(codes, rows[i].values + offset, position);
#pragma GCC unroll 8
        for (int field = 0; field < run_length(codes); field++) {
            floats value = splat(x[position + field]);
#pragma GCC unroll 8
            for (int i = 0; i < DOT_VECTORS; i++)
                sums[i] = fused(value, level_in(codes, runs[i], field), sums[i]);
            __asm__("" ::: "memory"); /* or the compiler holds every mask and value at once, and spills */
        }
    }
}

INLINE void dot_packed_as(smf_weight_codes codes, const float *x, const smf_cpu_packed *w, int64_t column,
                          float *totals) {
    const smf_packed_layout layout = w->layout;
    int64_t length = smf_cpu_packed_group(&layout), offset = 0;
    row_vector rows[DOT_VECTORS];
    for (int i = 0; i < DOT_VECTORS; i++)
        rows[i] = rows_from(w, column + i * WIDTH);
    for (int64_t group = 0, k = 0; k < layout.depth; group++) {
        floats sums[DOT_VECTORS];
#pragma GCC unroll 8
        for (int i = 0; i < DOT_VECTORS; i++)
            sums[i] = start_chain(codes, group_zero(codes, &layout, rows[i], group), x[layout.depth + group]);
        for (int64_t end = smf_min(k + length, layout.depth); k < end;
             k += word_length(codes), offset += WORD_PITCH)
            dot_word(codes, x + k, rows, offset, sums);
#pragma GCC unroll 8
        for (int i = 0; i < DOT_VECTORS; i++)
            store(totals + i * WIDTH,
                  fused(sums[i], group_scale(&layout, rows[i], group), load(totals + i * WIDTH)));
    }
}

static TARGET void dot_packed(const float *x, const smf_cpu_packed *w, int64_t column, float *totals) {
    for (int i = 0; i < SMF_CPU_TASK_COLUMNS && column + i < w->layout.rows; i += DOT_VECTORS * WIDTH)
        FOR_CODES(w->layout.codes, dot_packed_as, x, w, column + i, totals + i);
}

/* Two vectors of rows of w, over at most PANEL_DEPTH values of k. */
typedef struct level_panel {
    floats levels[PANEL_DEPTH][2], scales[PANEL_GROUPS][2], zeros[PANEL_GROUPS][2];
    int64_t first, count, group_length;
} level_panel;

INLINE void fill_panel(smf_weight_codes codes, const smf_cpu_packed *w, int64_t column, level_panel *panel) {
    for (int half = 0; half < 2; half++) {
        row_vector rows = rows_from(w, column + half * WIDTH);
        for (int64_t i = 0; i * panel->group_length < panel->count; i++) {
            int64_t group = panel->first / panel->group_length + i;
            panel->scales[i][half] = group_scale(&w->layout, rows, group);
            panel->zeros[i][half] = group_zero(codes, &w->layout, rows, group);
        }
        const char *word = rows.values + panel->first / word_length(codes) * WORD_PITCH;
        for (int64_t k = 0; k < panel->count; k += word_length(codes), word += WORD_PITCH) {
            __builtin_prefetch(
                (const void *)((uintptr_t)word + PANEL_DEPTH / word_length(codes) * WORD_PITCH), 0, 2);
#pragma GCC unroll 8
            for (int i = 0; i < word_length(codes); i++) {
                floats level =
                    level_in(codes, load_run(codes, word, i - i % run_length(codes)), i % run_length(codes));
                panel->levels[k + i][half] = codes == SMF_CODES_E4M3 ? level * SMF_CPU_E4M3_LIFT : level;
            }
        }
    }
}

/* x holds PANEL_COLUMNS rows, from the panel's first value on. Their groups' sums lie `to_sums` further. */
INLINE void multiply_panel(bool has_zero, const level_panel *panel, const float *const x[PANEL_COLUMNS],
                           int64_t to_sums, float *totals) {
    for (int64_t group = 0, k = 0; k < panel->count; group++) {
        floats sums[PANEL_COLUMNS][2];
#pragma GCC unroll 32
        for (int i = 0; i < 2 * PANEL_COLUMNS; i++)
            sums[i / 2][i % 2] =
                has_zero ? panel->zeros[group][i % 2] * splat(x[i / 2][to_sums + group]) : splat(0);
        for (int64_t end = smf_min(k + panel->group_length, panel->count); k < end; k++) {
#pragma GCC unroll 32
            for (int i = 0; i < 2 * PANEL_COLUMNS; i++)
                sums[i / 2][i % 2] = fused(splat(x[i / 2][k]), panel->levels[k][i % 2], sums[i / 2][i % 2]);
        }
#pragma GCC unroll 32
        for (int i = 0; i < 2 * PANEL_COLUMNS; i++) {
            float *total = totals + i / 2 * SMF_CPU_TASK_COLUMNS + i % 2 * WIDTH;
            store(total, fused(sums[i / 2][i % 2], panel->scales[group][i % 2], load(total)));
        }
    }
}

static TARGET void panels_packed(const float *x, int64_t pitch, int64_t rows, const smf_cpu_packed *w,
                                 int64_t column, float *totals) {
    const smf_packed_layout *layout = &w->layout;
    level_panel panel;
    panel.group_length = smf_cpu_packed_group(layout);
    for (panel.first = 0; panel.first < layout->depth; panel.first += PANEL_DEPTH) {
        panel.count = smf_min(PANEL_DEPTH, layout->depth - panel.first);
        int64_t to_sums = layout->depth - panel.first + panel.first / panel.group_length;
        for (int i = 0; i < SMF_CPU_TASK_COLUMNS && column + i < layout->rows; i += 2 * WIDTH) {
            FOR_CODES(layout->codes, fill_panel, w, column + i, &panel);
            for (int64_t first = 0; first < rows; first += PANEL_COLUMNS) {
                const float *lines[PANEL_COLUMNS];
                for (int row = 0; row < PANEL_COLUMNS; row++)
                    lines[row] = x + smf_min(first + row, rows - 1) * pitch + panel.first;
                multiply_panel(layout->codes != SMF_CODES_E4M3, &panel, lines, to_sums,
                               totals + first * SMF_CPU_TASK_COLUMNS + i);
            }
        }
    }
}

#endif
