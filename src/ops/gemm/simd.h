/* The two GEMM kernels, as a part of cpu/simd/template.h. */
#ifndef SMF_OPS_GEMM_SIMD_H
#define SMF_OPS_GEMM_SIMD_H

#include "base/arithmetic.h"
#include "cpu/simd/loads.h"

enum {
    PANEL_ROWS = 2 * WIDTH,
    FULL_STEPS = SMF_CPU_SEGMENT / SMF_CPU_LANES,
    STREAMS = 6, /* rows of w that the dot kernel reads at a time */
    DOT_PREFETCH_BYTES = 256,
};

/* Adds positions [first, end) of one segment to one row's totals, which lie `spacing` apart. */
INLINE void dot_segment(smf_dtype dtype, int size, const float *x, const char *const w[STREAMS],
                        int64_t first, int64_t end, float *totals, int64_t spacing) {
    floats sums[STREAMS][PARTS] = {0};
    int64_t k = first;
    for (; k + SMF_CPU_LANES <= end; k += SMF_CPU_LANES) {
#pragma GCC unroll 16
        for (int stream = 0; stream < STREAMS; stream++) {
            const char *weights = w[stream] + k * size;
            __builtin_prefetch((const void *)((uintptr_t)weights + DOT_PREFETCH_BYTES));
#pragma GCC unroll 16
            for (int part = 0; part < PARTS; part++)
                sums[stream][part] = fused(load(x + k + part * WIDTH),
                                           load_as(dtype, weights + part * WIDTH * size), sums[stream][part]);
        }
    }
#pragma GCC unroll 16
    for (int stream = 0; stream < STREAMS; stream++) {
        float lanes[SMF_CPU_LANES], tail[SMF_CPU_LANES], total = totals[stream * spacing];
        if (k < end)
            widen_tail(dtype, size, tail, w[stream] + k * size, end - k);
#pragma GCC unroll 16
        for (int i = 0; i < SMF_CPU_LANES; i += WIDTH) {
            floats sum = sums[stream][i / WIDTH];
            store(lanes + i, k < end ? fused(load(x + k + i), load(tail + i), sum) : sum);
        }
        for (int lane = 0; lane < SMF_CPU_LANES; lane++)
            total += lanes[lane];
        totals[stream * spacing] = total;
    }
}

/* Each stream walks its own run of w's rows, so that the prefetchers never have to start again. */
INLINE void dot_as(smf_dtype dtype, int size, const float *x, int64_t rows, const smf_cpu_weights *w,
                   float *totals) {
    int64_t pitch = smf_round_up(w->k, SMF_CPU_LANES), run = smf_ceil_div(w->rows, STREAMS);
    for (int64_t column = 0; column < run; column++) {
        const char *streams[STREAMS];
        for (int i = 0; i < STREAMS; i++)
            streams[i] = w->bytes + smf_min(column + i * run, w->rows - 1) * w->row_bytes;
        for (int64_t k = 0; k < w->k; k += SMF_CPU_SEGMENT)
            for (int64_t row = 0; row < rows; row++)
                dot_segment(dtype, size, x + row * pitch, streams, k, smf_min(k + SMF_CPU_SEGMENT, w->k),
                            totals + row * SMF_CPU_TASK_COLUMNS + column, run);
    }
}

static TARGET void dot(const float *x, int64_t rows, const smf_cpu_weights *w, float *totals) {
    FOR_DTYPE(w->dtype, dot_as, x, rows, w, totals);
}

/* Each round of zips rotates the bits of a value's index by one place. */
INLINE void transpose_square(float *to, int64_t to_stride, const float *from, int64_t from_stride) {
    floats lines[WIDTH], zipped[WIDTH];
#pragma GCC unroll 16
    for (int i = 0; i < WIDTH; i++)
        lines[i] = load(from + i * from_stride);
#pragma GCC unroll 16
    for (int round = 1; round < WIDTH; round *= 2) {
#pragma GCC unroll 16
        for (int i = 0; i < WIDTH; i++)
            zipped[i] = i % 2 ? zip_upper(lines[i / 2], lines[(i + WIDTH) / 2])
                              : zip_lower(lines[i / 2], lines[(i + WIDTH) / 2]);
#pragma GCC unroll 16
        for (int i = 0; i < WIDTH; i++)
            lines[i] = zipped[i];
    }
#pragma GCC unroll 16
    for (int i = 0; i < WIDTH; i++)
        store(to + i * to_stride, lines[i]);
}

static TARGET void transpose(float *to, int64_t to_stride, const float *from, int64_t from_stride,
                             int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; row += WIDTH)
        for (int64_t column = 0; column < columns; column += WIDTH)
            transpose_square(to + column * to_stride + row, to_stride, from + row * from_stride + column,
                             from_stride);
}

/* Meanwhile, it brings steps * PANEL_COLUMNS weights from `next` on into L1. */
INLINE void panel_lane(const float *x, const float *w, uintptr_t next, int64_t steps, float *totals) {
    floats sums[PANEL_COLUMNS][2] = {0};
#pragma GCC unroll 4
    for (int64_t step = 0; step < steps; step++) {
        __builtin_prefetch((const void *)(next + (uintptr_t)step * PANEL_COLUMNS * sizeof *w));
        floats upper = load(x + step * PANEL_ROWS), lower = load(x + step * PANEL_ROWS + WIDTH);
#pragma GCC unroll 16
        for (int column = 0; column < PANEL_COLUMNS; column++) {
            floats weight = splat(w[(step * PANEL_COLUMNS + column) * SMF_CPU_SLICE_LANES]);
            sums[column][0] = fused(upper, weight, sums[column][0]);
            sums[column][1] = fused(lower, weight, sums[column][1]);
        }
    }
#pragma GCC unroll 16
    for (int column = 0; column < PANEL_COLUMNS; column++) {
        float *total = totals + column * PANEL_ROWS;
        store(total, load(total) + sums[column][0]);
        store(total + WIDTH, load(total + WIDTH) + sums[column][1]);
    }
}

static TARGET void panel(const float *x, const float *w, int64_t steps, float *totals) {
    for (int lane = 0; lane < SMF_CPU_SLICE_LANES; lane++) {
        const float *lane_x = x + lane * steps * PANEL_ROWS;
        uintptr_t next =
            (uintptr_t)w + (uintptr_t)((SMF_CPU_SLICE_LANES + lane) * steps) * PANEL_COLUMNS * sizeof *w;
        __asm__("" ::: "memory"); /* or the compiler copies the totals to the stack, and back */
        if (steps == FULL_STEPS)  /* a constant count spares the loop its remainder */
            panel_lane(lane_x, w + lane, next, FULL_STEPS, totals);
        else
            panel_lane(lane_x, w + lane, next, steps, totals);
    }
}

#endif
