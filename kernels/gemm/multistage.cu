// mma.sync GEMM for sm_75 and later: one block for each piece of work, fed by a ring of stages.
#include "gemm/compute_tile.cuh"
#include "gemm/pipeline_copy.cuh"

using namespace smf;

extern "C" __global__ void __launch_bounds__(kThreads, GEMM_BLOCKS_PER_SM)
    SMF_ENTRY(GEMM_PARAMETERS, const In *x, i64 x_stride, GEMM_WEIGHT_PARAMETERS) {
    const Problem p = GEMM_PROBLEM;
    const Work work = Schedule<kTileM, kTileN, !kReplay>(p)[blockIdx.x];
    const i64 x_bytes = x_stride * sizeof(In);
#if GEMM_UNPACKS
    const int rows = ceil_div(n, SMF_PACKED_BLOCK_ROWS) * SMF_PACKED_BLOCK_ROWS;
    CopyPipeline pipeline{
        {x, x_bytes, m, work.m0, work}, {values, row_bytes, rows, work.n0, work}, {GEMM_WEIGHTS, n, work}};
#else
    CopyPipeline pipeline{{x, x_bytes, m, work.m0, work}, {w, w_stride * i64(sizeof(In)), n, work.n0, work}};
#endif
    let_later_kernels_start();
    wait_for_earlier_kernels();
    pipeline.start();
    compute_tile(p, work, pipeline, WarpPlace{warp_index(), lane_index()}, DirectStores{});
    cp_async_wait<0>();
}
