// Grouped GEMM on the CUDA cores, for any type, shape and alignment.
#include "gemm/grouped/schedule.cuh"
#include "gemm/plain_tile.cuh"

using namespace smf;

extern "C" __global__ void __launch_bounds__(kThreads, GEMM_BLOCKS_PER_SM)
    SMF_ENTRY(GROUPED_PARAMETERS, SOURCE_PARAMETERS, i64 expert_bytes, GEMM_WEIGHT_PARAMETERS) {
    const auto compute = [&](const Problem &p, const Work &work, const PieceTable &table, int expert) {
        SKIP_WEIGHTS(expert * expert_bytes);
        compute_plain_tile(p, work, GatheredOperand{x, table.x_offsets, p.m}, GEMM_WEIGHTS);
    };
    with_own_piece<false, kThreads, kTileBytes>(GROUPED_CALL, SOURCES, compute);
}
