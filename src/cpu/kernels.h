/* The inner loops of the CPU backend, compiled once for each instruction set.
 *
 * GEMM cuts k into segments. In a segment, lane l chains the products whose k is l modulo 16, by fused
 * multiply-adds from +0. A result is the sum of the lanes from left to right, segment after segment. Both
 * GEMM kernels compute exactly that: one holds the lanes in a vector, the other takes them in turn.
 * Packed weights have arithmetic of their own; see ops/gemm/simd_packed.h. */
#ifndef SMF_CPU_KERNELS_H
#define SMF_CPU_KERNELS_H

#include "formats/weights.h"

enum {
    /* These three fix the bits. */
    SMF_CPU_LANES = 16,
    SMF_CPU_SEGMENT = 512,
    SMF_CPU_KV_BLOCK = 64,

    SMF_CPU_HEAD_PADDING = 64, /* rows of q, k, v and out are padded with zeros to a multiple of this */
    SMF_CPU_LANE_ROWS = 8,     /* that multiply_lanes takes at once */
    SMF_CPU_TASK_COLUMNS = 96,
    SMF_CPU_SLICE_LANES = 4, /* so that this slice of a panel of x stays in L1 */
    SMF_CPU_CACHE_LINE = 64,
};

/* Some rows of w, as the caller stores them. */
typedef struct smf_cpu_weights {
    const char *bytes;
    int64_t row_bytes;
    int64_t rows, k;
    smf_dtype dtype;
} smf_cpu_weights;

/* Weights in SMF_PACKING_COLUMNS. */
typedef struct smf_cpu_packed {
    const char *bytes;
    smf_packed_layout layout;
} smf_cpu_packed;

/* The length of a chain. It fixes the bits. */
static inline int64_t smf_cpu_packed_group(const smf_packed_layout *layout) {
    return layout->group ? layout->group : SMF_PACKED_LARGEST_GROUP;
}

/* Panels hold fp8 levels times this, and x over it, since some processors are slow to multiply subnormals. */
#define SMF_CPU_E4M3_LIFT 0x1p32F

/* One query head of one token, part of the way through its positions. */
typedef struct smf_cpu_query {
    const float *q;
    float *out; /* not yet divided by sum */
    float max, sum;
} smf_cpu_query;

/* The keys and values of SMF_CPU_KV_BLOCK positions, pitch floats apart. */
typedef struct smf_cpu_kv_block {
    float *k, *v;
    int64_t pitch;
    float scale, softcap;
} smf_cpu_kv_block;

struct smf_cpu_stage;
/* A matrix of [rows][steps], with any strides. It has room for a multiple of SMF_CPU_LANE_ROWS rows. */
typedef struct smf_cpu_factors {
    const float *values;
    int64_t rows, steps;
    int64_t row_stride, step_stride;
} smf_cpu_factors;

/* One query in each lane, part of the way through its keys. */
typedef struct smf_cpu_lane_softmax {
    float max[SMF_CPU_LANES], sum[SMF_CPU_LANES];
    float seen[SMF_CPU_LANES]; /* how many keys of the next block */
    float scale;
    float *out; /* [columns][SMF_CPU_LANES], not yet divided by sum */
    int64_t columns;
} smf_cpu_lane_softmax;

typedef struct smf_cpu_kernels {
    const char *name;
    bool (*is_supported)(void);
    int panel_rows, panel_columns;
    /* Converts count values, and adds zeros up to a multiple of SMF_CPU_LANES. */
    void (*widen)(smf_dtype dtype, float *to, const void *from, int64_t count);
    /* totals[row][SMF_CPU_TASK_COLUMNS] += widened rows of x times at most that many rows of w. */
    void (*dot)(const float *x, int64_t rows, const smf_cpu_weights *w, float *totals);
    /* One slice of one segment: totals[panel_columns][panel_rows] += x[lane][step][panel_rows] times
     * w[step][panel_columns][lane]. */
    void (*panel)(const float *x, const float *w, int64_t steps, float *totals);
    /* totals[SMF_CPU_TASK_COLUMNS] += one prepared row of x times the packed rows of w from `column` on. The
     * row is followed by its groups' negated sums. */
    void (*dot_packed)(const float *x, const smf_cpu_packed *w, int64_t column, float *totals);
    /* The same for several rows. totals has room for a multiple of panel_columns of them. */
    void (*panels_packed)(const float *x, int64_t pitch, int64_t rows, const smf_cpu_packed *w,
                          int64_t column, float *totals);
    /* to[column][row] = from[row][column]. Both counts are multiples of half of panel_rows. */
    void (*transpose)(float *to, int64_t to_stride, const float *from, int64_t from_stride, int64_t rows,
                      int64_t columns);
    /* Takes in the block's positions [first, end), and reads no others. */
    void (*attend)(smf_cpu_query *query, const smf_cpu_kv_block *block, int first, int end);
    /* totals[row][SMF_CPU_LANES] += factors times lanes[step][SMF_CPU_LANES], each as one chain. */
    void (*multiply_lanes)(float *totals, smf_cpu_factors factors, const float *lanes);
    /* Turns scores[keys][SMF_CPU_LANES] into weights, and rescales the output for them. */
    void (*weigh_lanes)(smf_cpu_lane_softmax *softmax, float *scores, int keys);
    /* In place, on values that widen gave. */
    void (*activate)(smf_activation_function function, float *values, int64_t count);
    /* to = a * b + c, rounded once, on values that widen gave. */
    void (*multiply_add)(float *to, const float *a, const float *b, const float *c, int64_t count);
    /* Takes the stage's state through its tokens, and sets its y. It overwrites q, k, a and b. */
    void (*recur)(struct smf_cpu_stage *stage, const smf_op_desc *op);
} smf_cpu_kernels;

extern const smf_cpu_kernels smf_cpu_portable, smf_cpu_avx2, smf_cpu_neon, smf_cpu_avx512;

/* The index-th instruction set that this processor runs, fastest first; NULL past the last. */
const smf_cpu_kernels *smf_cpu_kernels_at(size_t index);

#endif
