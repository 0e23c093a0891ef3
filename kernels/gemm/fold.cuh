// Ends a split GEMM: adds the segments' sums left to right from +0, exactly as a replaying kernel does.
#pragma once

#include "gemm/epilogue.cuh"
#include "ptx/sync.cuh"

namespace smf {

// The four columns of one row that a thread takes.
struct FoldPlace {
    int row;
    u32 quad;

    SMF_DEVICE explicit FoldPlace(int n) {
        const u32 row_blocks = u32(n - 1) / SMF_GEMM_FOLD_COLUMNS + 1;
        row = blockIdx.x / row_blocks;
        quad = blockIdx.x % row_blocks * SMF_GEMM_FOLD_THREADS + threadIdx.x;
    }
};

// `parts` holds one [rows, part_stride] matrix for each segment; part_stride is a multiple of 4. The result
// goes to row `y_row` of the problem.
SMF_DEVICE void fold(const Problem &p, const float4 *parts, i64 part_stride, int rows, FoldPlace at,
                     int y_row) {
    const u32 row_quads = u32(part_stride / 4);
    const int segments = u32(p.k - 1) / u32(p.segment_k) + 1;
    float sums[4] = {};
#pragma unroll 8
    for (int segment = 0; segment < segments; ++segment) {
        const float4 part = parts[(i64(segment) * rows + at.row) * row_quads + at.quad];
        sums[0] = __fadd_rn(sums[0], part.x);
        sums[1] = __fadd_rn(sums[1], part.y);
        sums[2] = __fadd_rn(sums[2], part.z);
        sums[3] = __fadd_rn(sums[3], part.w);
    }
    const auto place = [&](int i) { return int2{y_row, int(at.quad * 4) + i}; };
    scale_and_bias(p, sums, place);
    store_each(p, sums, place);
}

} // namespace smf
