// mma.sync GEMM for sm_75 and later: one block for each piece of work, fed by a ring of stages.
#include "gemm/compute_tile.cuh"
#include "gemm/pipeline_copy.cuh"

using namespace smf;

extern "C" __global__ void __launch_bounds__(kThreads, GEMM_BLOCKS_PER_SM)
    SMF_ENTRY(GEMM_PARAMETERS, const In *x, i64 x_stride, GEMM_WEIGHT_PARAMETERS) {
    const Problem p = GEMM_PROBLEM;
    const Work work = Schedule<kTileM, kTileN, !kReplay>(p)[blockIdx.x];
    CopyPipeline<> pipeline{{x, x_stride * i64(sizeof(In)), m, work.m0, work}, GEMM_WEIGHT_COPIERS(work)};
    let_later_kernels_start();
    wait_for_earlier_kernels();
    pipeline.start();
    compute_tile(p, work, pipeline, WarpPlace{warp_index(), lane_index()}, DirectStores{});
    cp_async_wait<0>();
}
