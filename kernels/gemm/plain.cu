// GEMM on the CUDA cores, for any type, shape and alignment.
#include "gemm/plain_tile.cuh"

using namespace smf;

extern "C" __global__ void __launch_bounds__(kThreads, GEMM_BLOCKS_PER_SM)
    SMF_ENTRY(GEMM_PARAMETERS, const In *x, i64 x_stride, GEMM_WEIGHT_PARAMETERS) {
    const Problem p = GEMM_PROBLEM;
    const Work work = Schedule<kTileM, kTileN, false>(p)[blockIdx.x];
    let_later_kernels_start();
    wait_for_earlier_kernels();
    compute_plain_tile(p, work, Operand{x, x_stride, m}, GEMM_WEIGHTS);
}
