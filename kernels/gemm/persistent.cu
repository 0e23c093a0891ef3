// Warp-specialised GEMM for sm_90 and later: blocks stay resident and take tiles in turn. One thread loads
// by TMA and runs ahead into the next tile, while the math warps multiply with wgmma or mma.sync.
#include "gemm/compute_tile.cuh"
#include "gemm/pipeline_tma.cuh"

#if SMF_GEMM_STAGES_OUTPUT(GEMM_WGMMA, GEMM_SWAP, GEMM_WARPS_M * GEMM_WARPS_N)
#include "gemm/store_staged.cuh"
#define OUTPUT_PARAMETER , const __grid_constant__ TensorMap y_map
#define STORES StagedStores(y_map)
#else
#define OUTPUT_PARAMETER
#define STORES DirectStores()
#endif

using namespace smf;

constexpr int kProducerWarps = SMF_GEMM_PRODUCER_WARPS(kWgmma, kMathWarps);
constexpr bool kMovesRegisters = kProducerWarps == 4;
constexpr int kProducerRegisters = 40;
constexpr int kMathRegisters = 232;

// Visits this block's part of every piece of work that falls to its cluster. The last tiles move back along m
// as they do along n.
template <class Visit>
static SMF_DEVICE void for_each_tile(const Problem &p, Visit visit) {
    const Schedule<kTileM * kClusterSize, kTileN, !kReplay> schedule(p);
    for (u32 index = blockIdx.x / kClusterSize; index < schedule.count(); index += gridDim.x / kClusterSize) {
        Work work = schedule[index];
        if constexpr (!GEMM_MICROSCALE) {
            work.m0 = min(work.m0 + cluster_rank() * kTileM, max(p.m - kTileM, 0));
        }
        work.n0 = column_within(work.n0, p.n);
        visit(work);
    }
}

static SMF_DEVICE void produce(const Problem &p, TmaProducer producer) {
    tma_prefetch_map(producer.w.values);
    tma_prefetch_map(producer.x);
    wait_for_earlier_kernels();
    for_each_tile(p, [&](const Work &work) { producer.load(work); });
}

template <class Stores>
static SMF_DEVICE void consume(const Problem &p, WarpPlace warp, Stores stores) {
    TmaConsumer pipeline{warp.lane};
    let_later_kernels_start();
    wait_for_earlier_kernels();
    for_each_tile(p, [&](const Work &work) { compute_tile(p, work, pipeline, warp, stores); });
}

extern "C" __global__ void GEMM_CLUSTER_DIMS __launch_bounds__((kMathWarps + kProducerWarps) * kWarpSize,
                                                               GEMM_BLOCKS_PER_SM)
    SMF_ENTRY(GEMM_PARAMETERS, const __grid_constant__ TensorMap x, GEMM_MAP_PARAMETERS OUTPUT_PARAMETER) {
    const Problem p = GEMM_PROBLEM;
    const int warp = warp_index();
    if (threadIdx.x == 0) {
        make_ring().init(1, kMathWarps * kClusterSize);
    }
    if constexpr (kClusterSize > 1) {
        cluster_sync();
    } else {
        __syncthreads();
    }

    if (warp >= kMathWarps) {
        if constexpr (kMovesRegisters) {
            registers_shrink<kProducerRegisters>();
        }
        if (warp == kMathWarps && elect_one()) {
            produce(p, TmaProducer{x, GEMM_MAPS, min(m, kTileM)});
        }
        __syncwarp();
        let_later_kernels_start();
    } else {
        if constexpr (kMovesRegisters) {
            registers_grow<kMathRegisters>();
        }
        consume(p, WarpPlace{warp, lane_index()}, STORES);
        if constexpr (kStagesOutput) {
            tma_store_wait_read<0>();
        }
    }

    // A block must outlive the arrivals that the others send to its mbarriers.
    if constexpr (kClusterSize > 1) {
        cluster_sync();
    }
}
