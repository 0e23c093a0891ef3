// What every GEMM kernel is given: y[m, n] = x[m, k] * w[n, k]^T, scaled, plus a bias.
#pragma once

#include "gemm/layout.h"
#include "ptx/types.cuh"

namespace smf {

using In = GEMM_IN;
using Out = GEMM_OUT;

constexpr bool kFp8 = is_same<In, e4m3>;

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

} // namespace smf
