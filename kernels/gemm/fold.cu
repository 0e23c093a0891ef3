// The kernel that ends a split GEMM.
#include "gemm/fold.cuh"

using namespace smf;

extern "C" __global__ void __launch_bounds__(SMF_GEMM_FOLD_THREADS, 4)
    SMF_ENTRY(GEMM_PARAMETERS, const float4 *parts, i64 part_stride) {
    const FoldPlace at(n);
    let_later_kernels_start();
    wait_for_earlier_kernels();
    if (at.quad * 4 < u32(n)) {
        fold(GEMM_PROBLEM, parts, part_stride, m, at, at.row);
    }
}
