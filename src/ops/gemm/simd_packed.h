/* Unpacking quantised weights to f32, and the dot kernel on them, as a part of cpu/simd/template.h.
 * A weight is fma(level, scale, offset), where its level is its code as load_levels gives it. */
#ifndef SMF_OPS_GEMM_SIMD_PACKED_H
#define SMF_OPS_GEMM_SIMD_PACKED_H

#include "ops/gemm/simd.h"

enum {
    BLOCK_ROWS = SMF_PACKED_BLOCK_ROWS,
    STEP = 32, /* values that are unpacked at a time: a chunk of 4-bit codes, or two of 8-bit ones */
    STEP_VECTORS = STEP / WIDTH,
    PACKED_STREAMS = 4,
    SEGMENT_GROUPS = SMF_CPU_SEGMENT / SMF_PACKED_LEAST_GROUP,
};

/* One segment of k of one block of rows. */
typedef struct packed_segment {
    const uint8_t *values; /* of the block's first stored row */
    int64_t row_bytes, count;
    int group_log2;
    float scales[SEGMENT_GROUPS][BLOCK_ROWS], offsets[SEGMENT_GROUPS][BLOCK_ROWS];
} packed_segment;

INLINE floats load_i8(const void *from) {
    return __builtin_convertvector(load_s8(from), floats);
}

INLINE void read_record(const smf_packed_layout *layout, const char *record, float *scales, float *offsets) {
    const char *zeros = record + layout->record_bytes - BLOCK_ROWS;
    int64_t size = layout->scale_dtype == SMF_DTYPE_F32 ? 4 : 2;
    for (int i = 0; i < BLOCK_ROWS; i += WIDTH) {
        floats scale = load_as(layout->scale_dtype, record + i * size), zero = splat(0);
        if (layout->has_zeros)
            zero = load_i8(zeros + i);
        else if (layout->bits == 4)
            zero = splat(layout->codes == SMF_CODES_INT4 ? SMF_INT4_MIDPOINT : SMF_E2M1_LEVEL_OF_ZERO);
        if (layout->codes == SMF_CODES_E2M1)
            scale *= 0.5F;
        store(scales + i, scale);
        store(offsets + i, -zero * scale);
    }
}

INLINE void start_segment(packed_segment *segment, const smf_cpu_packed *w, int64_t block, int64_t k) {
    const smf_packed_layout *layout = &w->layout;
    segment->values = (const uint8_t *)w->bytes + layout->values + block * BLOCK_ROWS * layout->row_bytes +
                      k * layout->bits / 8;
    segment->row_bytes = layout->row_bytes;
    segment->count = smf_min(SMF_CPU_SEGMENT, layout->depth - k);
    segment->group_log2 = __builtin_ctz((unsigned)(layout->group ? layout->group : SMF_CPU_SEGMENT));
    for (int i = 0; !layout->group && i < BLOCK_ROWS; i++) {
        segment->scales[0][i] = 1;
        segment->offsets[0][i] = layout->codes == SMF_CODES_INT4 ? -SMF_INT4_MIDPOINT : 0;
    }
    const char *records = w->bytes + layout->records + block * layout->record_pitch;
    for (int64_t i = 0; layout->group && i << segment->group_log2 < segment->count; i++)
        read_record(layout, records + ((k >> segment->group_log2) + i) * layout->record_bytes,
                    segment->scales[i], segment->offsets[i]);
}

/* Unpacks STEP values of one row, from position k of the segment on. */
INLINE void unpack_step(smf_weight_codes codes, bool is_scaled, const packed_segment *segment, int64_t row,
                        int64_t k, floats weights[STEP_VECTORS]) {
    const uint8_t *values = segment->values + SMF_FRAGMENT_ROW((uint64_t)row) * (uint64_t)segment->row_bytes;
    if (codes == SMF_CODES_INT4 || codes == SMF_CODES_E2M1)
        load_levels(values + (uint64_t)k / 2, codes == SMF_CODES_E2M1, weights);
#pragma GCC unroll 8
    for (int i = 0; i < STEP_VECTORS; i++) {
        int64_t group =
            (k + i * WIDTH / SMF_PACKED_LEAST_GROUP * SMF_PACKED_LEAST_GROUP) >> segment->group_log2;
        if (codes == SMF_CODES_INT8 || codes == SMF_CODES_E4M3)
            weights[i] = codes == SMF_CODES_INT8 ? load_i8(values + k + i * WIDTH)
                                                 : load_small_e4m3(values + k + i * WIDTH);
        if (is_scaled && codes == SMF_CODES_E4M3)
            weights[i] *= splat(segment->scales[group][row]);
        else if (is_scaled)
            weights[i] =
                fused(weights[i], splat(segment->scales[group][row]), splat(segment->offsets[group][row]));
    }
}

/* Calls function(codes, is_scaled, ...) with constants, so that each format gets its own loop. */
#define FOR_CODES(layout, function, ...)                                                                     \
    do {                                                                                                     \
        switch ((layout)->codes) {                                                                           \
        case SMF_CODES_INT4: function(SMF_CODES_INT4, true, __VA_ARGS__); break;                             \
        case SMF_CODES_E2M1: function(SMF_CODES_E2M1, true, __VA_ARGS__); break;                             \
        case SMF_CODES_INT8:                                                                                 \
            (layout)->group ? function(SMF_CODES_INT8, true, __VA_ARGS__)                                    \
                            : function(SMF_CODES_INT8, false, __VA_ARGS__);                                  \
            break;                                                                                           \
        case SMF_CODES_E4M3:                                                                                 \
            (layout)->group ? function(SMF_CODES_E4M3, true, __VA_ARGS__)                                    \
                            : function(SMF_CODES_E4M3, false, __VA_ARGS__);                                  \
            break;                                                                                           \
        }                                                                                                    \
    } while (0)

INLINE void unpack_as(smf_weight_codes codes, bool is_scaled, const packed_segment *segment, float *to) {
    for (int64_t row = 0; row < BLOCK_ROWS; row++) {
        for (int64_t k = 0; k < segment->count; k += STEP) {
            floats weights[STEP_VECTORS];
            unpack_step(codes, is_scaled, segment, row, k, weights);
#pragma GCC unroll 8
            for (int i = 0; i < STEP_VECTORS; i++)
                store(to + row * SMF_CPU_SEGMENT + k + i * WIDTH, weights[i]);
        }
    }
}

static TARGET void unpack(const smf_cpu_packed *w, int64_t block, int64_t k, float *to) {
    packed_segment segment;
    start_segment(&segment, w, block, k);
    FOR_CODES(&w->layout, unpack_as, &segment, to);
}

/* Sets one segment's lanes for each row of the block, and meanwhile brings as many bytes from `next` on into
 * L2. */
INLINE void dot_packed_as(smf_weight_codes codes, bool is_scaled, const packed_segment *segment,
                          const float *x, uintptr_t next, float lanes[BLOCK_ROWS][SMF_CPU_LANES]) {
    int step_bytes = codes == SMF_CODES_INT4 || codes == SMF_CODES_E2M1 ? STEP / 2 : STEP;
    for (int64_t first = 0; first < BLOCK_ROWS; first += PACKED_STREAMS) {
        floats sums[PACKED_STREAMS][PARTS] = {0};
        for (int64_t k = 0; k < segment->count; k += STEP) {
            for (int line = 0; line < PACKED_STREAMS * step_bytes / SMF_CPU_CACHE_LINE;
                 line++, next += SMF_CPU_CACHE_LINE)
                __builtin_prefetch((const void *)next, 0, 2);
#pragma GCC unroll 8
            for (int stream = 0; stream < PACKED_STREAMS; stream++) {
                floats weights[STEP_VECTORS];
                unpack_step(codes, is_scaled, segment, first + stream, k, weights);
#pragma GCC unroll 8
                for (int i = 0; i < STEP_VECTORS; i++)
                    sums[stream][i % PARTS] =
                        fused(load(x + k + i * WIDTH), weights[i], sums[stream][i % PARTS]);
            }
        }
#pragma GCC unroll 16
        for (int i = 0; i < PACKED_STREAMS * PARTS; i++)
            store(lanes[first + i / PARTS] + i % PARTS * WIDTH, sums[i / PARTS][i % PARTS]);
    }
}

/* Adds each row's lanes to its total from left to right, for a vector of rows at a time. */
INLINE void add_lanes(float lanes[BLOCK_ROWS][SMF_CPU_LANES], float *totals) {
    float by_lane[SMF_CPU_LANES][BLOCK_ROWS];
    transpose(by_lane[0], BLOCK_ROWS, lanes[0], SMF_CPU_LANES, BLOCK_ROWS, SMF_CPU_LANES);
    for (int row = 0; row < BLOCK_ROWS; row += WIDTH) {
        floats total = load(totals + row);
#pragma GCC unroll 16
        for (int lane = 0; lane < SMF_CPU_LANES; lane++)
            total += load(by_lane[lane] + row);
        store(totals + row, total);
    }
}

static TARGET void dot_packed(const float *x, int64_t rows, const smf_cpu_packed *w, int64_t block,
                              float *totals) {
    const smf_packed_layout *layout = &w->layout;
    uintptr_t next_block =
        (uintptr_t)w->bytes + (uintptr_t)(layout->values + (block + 1) * BLOCK_ROWS * layout->row_bytes);
    packed_segment segment;
    float lanes[BLOCK_ROWS][SMF_CPU_LANES];
    for (int64_t k = 0; k < layout->depth; k += SMF_CPU_SEGMENT) {
        start_segment(&segment, w, block, k);
        for (int64_t row = 0; row < rows; row++) {
            FOR_CODES(layout, dot_packed_as, &segment, x + row * layout->depth + k,
                      next_block + (uintptr_t)(k * layout->bits / 8 * BLOCK_ROWS), lanes);
            add_lanes(lanes, totals + row * SMF_CPU_TASK_COLUMNS);
        }
    }
}

#endif
