// What every GEMM kernel is given: y[m, n] = x[m, k] * w[n, k]^T, scaled, plus a bias.
#pragma once

#include "formats/layout.h"
#include "gemm/layout.h"
#include "ptx/types.cuh"

// Only operations with packed weights define these.
#ifndef GEMM_UNPACKS
#define GEMM_UNPACKS 0
#endif
#ifndef GEMM_BLOCK_SCALES
#define GEMM_BLOCK_SCALES 0
#endif

// Only kernels on block-scaled mma.sync define this, as the number of values that share a scale.
#ifndef GEMM_MICROSCALE
#define GEMM_MICROSCALE 0
#endif

// Only a grouped GEMM defines this, for the kernels under grouped/.
#ifndef GEMM_GROUPED
#define GEMM_GROUPED 0
#endif

// Only the kernels under tcgen05/ define these. The second counts a stage's tiles of scales along k.
#ifndef GEMM_TCGEN05
#define GEMM_TCGEN05 0
#define GEMM_SCALE_TILES 0
#endif

namespace smf {

using In = GEMM_IN;
using Out = GEMM_OUT;

// k counts values, but addresses and strides count elements of In.
constexpr int kElementValues = is_same<In, e2m1x2> ? 2 : 1;
constexpr int kValueBits = 8 * sizeof(In) / kElementValues;

constexpr bool kFp8 = is_same<In, e4m3> && !GEMM_MICROSCALE;
constexpr bool kUnpacks = GEMM_UNPACKS;
// Whether the epilogue multiplies by x_scale and by w_scale. Block scales apply in the main loop instead.
constexpr bool kScalesRows = sizeof(In) == 1 && !GEMM_BLOCK_SCALES && !GEMM_MICROSCALE;
constexpr bool kScalesColumns = kScalesRows || kUnpacks || GEMM_MICROSCALE;

struct Problem {
    int m, n, k;
    int segment_k; // k is summed in segments of this length, each from +0
    int group_m;   // how many tiles along m are visited before the next along n
    void *y;
    i64 y_stride;
    int y_f32;
    const Out *bias; // this and the scales may be null
    const float *x_scale;
    const float *w_scale;

#if GEMM_GROUPED
    // The rows are one tile's, and lie anywhere in y and x_scale. y_stride tells only how they are aligned.
    const i64 *y_offsets;
    const int *scale_rows;

    SMF_DEVICE i64 y_offset(int row) const {
        return y_offsets[row];
    }

    SMF_DEVICE int scale_row(int row) const {
        return scale_rows[row];
    }
#else
    SMF_DEVICE i64 y_offset(int row) const {
        return row * y_stride;
    }

    SMF_DEVICE int scale_row(int row) const {
        return row;
    }
#endif
};

// The leading parameters of every kernel, and the Problem that they make.
#define GEMM_PARAMETERS                                                                                      \
    int m, int n, int k, int segment_k, int group_m, void *y, i64 y_stride, int y_f32, const Out *bias,      \
        const float *x_scale, const float *w_scale
#define GEMM_PROBLEM                                                                                         \
    Problem {                                                                                                \
        m, n, k, segment_k, group_m, y, y_stride, y_f32, bias, x_scale, w_scale                              \
    }

// A row-major input.
struct Operand {
    const In *data;
    i64 stride;
    int rows;
};

// The parameters that follow x's, and the weights that they make. packed.cuh has those of packed ones.
#if GEMM_MICROSCALE
#define GEMM_SCALE_PARAMETERS const u8 *x_microscales, const u8 *w_microscales
#define GEMM_WEIGHT_PARAMETERS const In *w, i64 w_stride, GEMM_SCALE_PARAMETERS
#elif !GEMM_UNPACKS
#define GEMM_WEIGHT_PARAMETERS const In *w, i64 w_stride
#define GEMM_WEIGHTS                                                                                         \
    Operand {                                                                                                \
        w, w_stride, n                                                                                       \
    }
#endif

} // namespace smf
