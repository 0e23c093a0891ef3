// Grouped mma.sync GEMM: one block for each piece of work.
#include "gemm/compute_tile.cuh"
#include "gemm/grouped/gather.cuh"
#include "gemm/pipeline_copy.cuh"

using namespace smf;

extern "C" __global__ void __launch_bounds__(kThreads, GEMM_BLOCKS_PER_SM)
    SMF_ENTRY(GROUPED_PARAMETERS, SOURCE_PARAMETERS, i64 expert_bytes, GEMM_WEIGHT_PARAMETERS) {
    const auto compute = [&](const Problem &p, const Work &work, const PieceTable &table, int expert) {
        SKIP_WEIGHTS(expert * expert_bytes);
        CopyPipeline<RowGatherer<kThreads>> pipeline{{x, table, p.m, work}, GEMM_WEIGHT_COPIERS(work)};
        pipeline.start();
        compute_tile(p, work, pipeline, WarpPlace{warp_index(), lane_index()}, DirectStores{});
        cp_async_wait<0>();
    };
    with_own_piece<!kReplay, kThreads, kStages * kStageBytes>(GROUPED_CALL, SOURCES, compute);
}
