// Ends a split GEMM: adds the segments' sums left to right from +0, exactly as a replaying kernel does.
#include "gemm/epilogue.cuh"
#include "ptx/sync.cuh"

using namespace smf;

// `parts` holds one [m, part_stride] matrix for each segment; part_stride is a multiple of 4.
extern "C" __global__ void __launch_bounds__(SMF_GEMM_FOLD_THREADS, 4)
    SMF_ENTRY(GEMM_PARAMETERS, const float4 *parts, i64 part_stride) {
    const Problem p = GEMM_PROBLEM;
    const u32 row_quads = u32(part_stride / 4);
    const u32 row_blocks = u32(n - 1) / SMF_GEMM_FOLD_COLUMNS + 1;
    const int row = blockIdx.x / row_blocks;
    const u32 quad = blockIdx.x % row_blocks * SMF_GEMM_FOLD_THREADS + threadIdx.x;
    let_later_kernels_start();
    wait_for_earlier_kernels();
    if (quad * 4 >= u32(n)) {
        return;
    }

    const int segments = u32(k - 1) / u32(segment_k) + 1;
    float sums[4] = {};
#pragma unroll 8
    for (int segment = 0; segment < segments; ++segment) {
        const float4 part = parts[(i64(segment) * m + row) * row_quads + quad];
        sums[0] = __fadd_rn(sums[0], part.x);
        sums[1] = __fadd_rn(sums[1], part.y);
        sums[2] = __fadd_rn(sums[2], part.z);
        sums[3] = __fadd_rn(sums[3], part.w);
    }
    const auto place = [&](int i) { return int2{row, int(quad * 4) + i}; };
    scale_and_bias(p, sums, place);
    store_each(p, sums, place);
}
