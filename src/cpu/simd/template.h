/* The kernels of every instruction set; see vector.h. No result depends on WIDTH. */
#ifndef SMF_CPU_SIMD_TEMPLATE_H
#define SMF_CPU_SIMD_TEMPLATE_H

#include "base/arithmetic.h"
#include "cpu/simd/vector.h"

#include <math.h>

enum {
    PARTS = SMF_CPU_LANES / WIDTH, /* the vectors that hold the lanes */
    PANEL_ROWS = 2 * WIDTH,
    FULL_STEPS = SMF_CPU_SEGMENT / SMF_CPU_LANES,
    OUT_PARTS = SMF_CPU_HEAD_PADDING / WIDTH,
    STREAMS = 6, /* rows of w that the dot kernel reads at a time */
    DOT_PREFETCH_BYTES = 256,
};

/* Calls function(dtype, size, ...) with constants, so that each type gets its own loop. */
#define FOR_DTYPE(dtype, function, ...)                                                                      \
    switch (dtype) {                                                                                         \
    case SMF_DTYPE_F16: function(SMF_DTYPE_F16, 2, __VA_ARGS__); break;                                      \
    case SMF_DTYPE_BF16: function(SMF_DTYPE_BF16, 2, __VA_ARGS__); break;                                    \
    case SMF_DTYPE_FP8_E4M3: function(SMF_DTYPE_FP8_E4M3, 1, __VA_ARGS__); break;                            \
    default: function(SMF_DTYPE_F32, 4, __VA_ARGS__); break;                                                 \
    }

/* ---- Loads and elementary functions ---- */

typedef float unaligned_floats __attribute__((vector_size(sizeof(floats)), aligned(4), may_alias));

INLINE floats load(const void *from) {
    return *(const unaligned_floats *)from;
}

INLINE void store(float *to, floats values) {
    *(unaligned_floats *)to = values;
}

INLINE floats choose(integers mask, floats where_set, floats elsewhere) {
    return (floats)((mask & (integers)where_set) | (~mask & (integers)elsewhere));
}

INLINE floats load_e4m3(const void *from) {
    words bits = load_u8(from);
    integers magnitude = (integers)(bits & 0x7F);
    floats subnormal = __builtin_convertvector(magnitude, floats) * 0x1p-9F;
    floats value = choose(magnitude < 8, subnormal, (floats)((magnitude << 20) + (120 << 23)));
    return (floats)((words)value | (words)(magnitude == 0x7F) | (bits >> 7 << 31));
}

INLINE floats load_as(smf_dtype dtype, const void *from) {
    switch (dtype) {
    case SMF_DTYPE_F16: return load_f16(from);
    case SMF_DTYPE_BF16: return (floats)(load_u16(from) << 16);
    case SMF_DTYPE_FP8_E4M3: return load_e4m3(from);
    default: return load(from);
    }
}

/* For fewer than SMF_CPU_LANES values. */
INLINE void widen_tail(smf_dtype dtype, int size, float *to, const char *from, int64_t count) {
    _Alignas(float) char padded[SMF_CPU_LANES * sizeof(float)] = {0};
    memcpy(padded, from, (size_t)(count * size));
    for (int i = 0; i < SMF_CPU_LANES; i += WIDTH)
        store(to + i, load_as(dtype, padded + i * size));
}

INLINE void widen_as(smf_dtype dtype, int size, float *to, const char *from, int64_t count) {
    int64_t whole = count - count % SMF_CPU_LANES;
#pragma GCC unroll 4
    for (int64_t i = 0; i < whole; i += WIDTH)
        store(to + i, load_as(dtype, from + i * size));
    if (whole < count)
        widen_tail(dtype, size, to + whole, from + whole * size, count - whole);
}

static TARGET void widen(smf_dtype dtype, float *to, const void *from,
                         int64_t count){FOR_DTYPE(dtype, widen_as, to, from, count)}

/* The coefficients start with the highest power's. */
INLINE floats polynomial(floats x, const float *coefficients, int count) {
    floats sum = splat(coefficients[0]);
#pragma GCC unroll 16
    for (int i = 1; i < count; i++)
        sum = fused(sum, x, splat(coefficients[i]));
    return sum;
}

/* For x <= 0, as 2^n * e^r. It gives exactly 1 at 0, and 0 where the result would be subnormal. */
INLINE floats exponential(floats x) {
    static const float taylor[] = {1.F / 5040, 1.F / 720, 1.F / 120, 1.F / 24, 1.F / 6, 1.F / 2, 1, 1};
    const float ln2_high = 0x1.62e4p-1F, ln2_low = 0x1.7f7d1cp-20F;
    const float rounder = 0x1.8p23F + 127; /* leaves n, biased as an exponent, in the low bits */
    floats rounded = fused(x, splat((float)M_LOG2E), splat(rounder)), n = rounded - rounder;
    floats r = fused(n, splat(-ln2_low), fused(n, splat(-ln2_high), x));
    floats power_of_two = (floats)((words)rounded << 23);
    return choose(x < -87.F, splat(0), polynomial(r, taylor, SMF_COUNT_OF(taylor)) * power_of_two);
}

INLINE floats hyperbolic_tangent(floats x) {
    static const float taylor[] = {62.F / 2835, -17.F / 315, 2.F / 15, -1.F / 3, 1};
    words sign = (words)x & 0x80000000U;
    floats magnitude = (floats)((words)x ^ sign), decay = exponential(magnitude * -2.F);
    floats near_zero = magnitude * polynomial(x * x, taylor, SMF_COUNT_OF(taylor));
    return (floats)((words)choose(magnitude < 0.25F, near_zero, (1.F - decay) / (1.F + decay)) | sign);
}

#include "cpu/simd/activation.h"

/* ---- GEMM ---- */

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

static TARGET void dot(const float *x, int64_t rows, const smf_cpu_weights *w,
                       float *totals){FOR_DTYPE(w->dtype, dot_as, x, rows, w, totals)}

INLINE void panel_lane(const float *x, const float *w, int64_t steps, float *totals) {
    floats sums[PANEL_COLUMNS][2] = {0};
#pragma GCC unroll 4
    for (int64_t step = 0; step < steps; step++) {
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
        if (steps == FULL_STEPS) /* a constant count spares the loop its remainder */
            panel_lane(lane_x, w + lane, FULL_STEPS, totals);
        else
            panel_lane(lane_x, w + lane, steps, totals);
    }
}

/* ---- Attention ---- */

/* Overwrites the lanes. */
INLINE float sum_lanes(floats lanes[PARTS]) {
#pragma GCC unroll 16
    for (int half = PARTS / 2; half > 0; half /= 2) {
#pragma GCC unroll 16
        for (int part = 0; part < half; part++)
            lanes[part] += lanes[part + half];
    }
    return sum_by_halves(lanes[0]);
}

INLINE float score(const float *q, const float *k, int64_t pitch) {
    floats lanes[PARTS] = {0};
    for (int64_t start = 0; start < pitch; start += SMF_CPU_HEAD_PADDING) {
#pragma GCC unroll 16
        for (int part = 0; part < OUT_PARTS; part++)
            lanes[part % PARTS] =
                fused(load(q + start + part * WIDTH), load(k + start + part * WIDTH), lanes[part % PARTS]);
    }
    return sum_lanes(lanes);
}

/* Fills scores, with -infinity outside [first, end), and returns the largest. */
INLINE float score_block(const float *q, const smf_cpu_kv_block *block, int first, int end, float *scores) {
    memset(scores, 0, SMF_CPU_KV_BLOCK * sizeof *scores);
    for (int i = first; i < end; i++)
        scores[i] = score(q, block->k + i * block->pitch, block->pitch) * block->scale;
    if (block->softcap != 0)
        for (int i = 0; i < SMF_CPU_KV_BLOCK; i += WIDTH)
            store(scores + i, hyperbolic_tangent(load(scores + i) / block->softcap) * block->softcap);
    float largest = -INFINITY;
    for (int i = 0; i < SMF_CPU_KV_BLOCK; i++) {
        if (i < first || i >= end)
            scores[i] = -INFINITY;
        largest = scores[i] > largest ? scores[i] : largest;
    }
    return largest;
}

/* out = out * rescale + weights * v, one position after another. */
INLINE void add_values(float *out, float rescale, const float *weights, const smf_cpu_kv_block *block,
                       int first, int end) {
    for (int64_t start = 0; start < block->pitch; start += SMF_CPU_HEAD_PADDING) {
        floats sums[OUT_PARTS];
#pragma GCC unroll 16
        for (int part = 0; part < OUT_PARTS; part++)
            sums[part] = load(out + start + part * WIDTH) * rescale;
        for (int i = first; i < end; i++) {
            const float *v = block->v + i * block->pitch + start;
#pragma GCC unroll 16
            for (int part = 0; part < OUT_PARTS; part++)
                sums[part] = fused(splat(weights[i]), load(v + part * WIDTH), sums[part]);
        }
#pragma GCC unroll 16
        for (int part = 0; part < OUT_PARTS; part++)
            store(out + start + part * WIDTH, sums[part]);
    }
}

static TARGET void attend(smf_cpu_query *query, const smf_cpu_kv_block *block, int first, int end) {
    float weights[SMF_CPU_KV_BLOCK];
    float largest = score_block(query->q, block, first, end, weights);
    float max = largest > query->max ? largest : query->max;
    float rescale = exponential(splat(query->max - max))[0];
    floats lanes[PARTS] = {0};
#pragma GCC unroll 16
    for (int part = 0; part < SMF_CPU_KV_BLOCK / WIDTH; part++) {
        floats weight = exponential(load(weights + part * WIDTH) - max);
        store(weights + part * WIDTH, weight);
        lanes[part % PARTS] += weight;
    }
    query->max = max;
    query->sum = query->sum * rescale + sum_lanes(lanes);
    add_values(query->out, rescale, weights, block, first, end);
}

#define KERNEL_TABLE(set_name, supported)                                                                    \
    {                                                                                                        \
        .name = (set_name), .is_supported = (supported), .panel_rows = PANEL_ROWS,                           \
        .panel_columns = PANEL_COLUMNS, .widen = widen, .dot = dot, .panel = panel, .attend = attend,        \
        .activate = activate                                                                                 \
    }

#endif
