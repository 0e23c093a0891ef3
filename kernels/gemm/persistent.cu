// Warp-specialised GEMM for sm_90 and later: blocks stay resident and take tiles in turn. One thread loads
// by TMA and runs ahead into the next tile, while the math warps multiply with wgmma or mma.sync.
#include "gemm/compute_tile.cuh"
#include "gemm/pipeline_tma.cuh"

using namespace smf;

constexpr int kProducerWarps = SMF_GEMM_PRODUCER_WARPS(kWgmma, kMathWarps);
constexpr bool kMovesRegisters = kProducerWarps == 4;
constexpr int kProducerRegisters = 40;
constexpr int kMathRegisters = 232;

// This block's part of every piece of work that falls to its cluster.
struct BlockWork {
    Schedule<kTileM * kClusterM, kTileN * kClusterN, !kReplay> schedule;

    SMF_DEVICE Work at(u32 index) const {
        Work work = schedule[index];
        work.m0 += cluster_rank() % kClusterM * kTileM;
        work.n0 += cluster_rank() % kClusterN * kTileN;
        return work;
    }

    static SMF_DEVICE u32 first() {
        return blockIdx.x / kClusterSize;
    }

    template <class Visit>
    SMF_DEVICE void for_each(Visit visit) const {
        for (u32 index = first(); index < schedule.count(); index += gridDim.x / kClusterSize) {
            visit(at(index));
        }
    }
};

static SMF_DEVICE void produce(const BlockWork &mine, TmaProducer producer) {
    tma_prefetch_map(producer.x.map);
    producer.prefetch(mine.at(mine.first()));
    wait_for_earlier_kernels();
    mine.for_each([&](const Work &work) { producer.load(work); });
}

static SMF_DEVICE void consume(const Problem &p, const BlockWork &mine, WarpPlace warp) {
    TmaConsumer pipeline{warp.lane};
    let_later_kernels_start();
    wait_for_earlier_kernels();
    mine.for_each([&](const Work &work) { compute_tile(p, work, pipeline, warp); });
}

#if GEMM_CLUSTER_M * GEMM_CLUSTER_N > 1
#define CLUSTER __cluster_dims__(kClusterSize, 1, 1)
#else
#define CLUSTER
#endif

extern "C" __global__ void CLUSTER __launch_bounds__((kMathWarps + kProducerWarps) * kWarpSize,
                                                     GEMM_BLOCKS_PER_SM)
    SMF_ENTRY(GEMM_PARAMETERS, const __grid_constant__ TensorMap x, const __grid_constant__ TensorMap w,
              int x_box_rows) {
    const Problem p = GEMM_PROBLEM;
    const BlockWork mine{decltype(mine.schedule)(p)};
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
            produce(mine, TmaProducer{{x}, {w}, x_box_rows});
        }
        __syncwarp();
        let_later_kernels_start();
    } else {
        if constexpr (kMovesRegisters) {
            registers_grow<kMathRegisters>();
        }
        consume(p, mine, WarpPlace{warp, lane_index()});
    }

    // A block must outlive the arrivals that the others send to its mbarriers.
    if constexpr (kClusterSize > 1) {
        cluster_sync();
    }
}
