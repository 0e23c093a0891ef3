// A pipeline that one producer thread fills by TMA. The blocks of a cluster work on neighbouring tiles along
// m; each fetches a part of their common rows of w and multicasts it.
#pragma once

#include "gemm/schedule.cuh"
#include "gemm/tiling.cuh"
#include "ptx/tma.cuh"
#include "tile/ring.cuh"

namespace smf {

constexpr int kClusterSize = GEMM_CLUSTER;
constexpr bool kStagesOutput = SMF_GEMM_STAGES_OUTPUT(kWgmma, kSwap, kMathWarps);
constexpr int kStagingBytes = kStagesOutput ? SMF_GEMM_STAGING_BYTES(kTileM, kTileN) : 0;

static_assert(kTileN / kClusterSize % 8 == 0, "a block's part of w must be whole swizzle patterns");
static_assert(kClusterSize == 1 || kWgmma, "a remote arrival does not order ldmatrix");
static_assert(kClusterSize == 1 || !kUnpacks, "nor the loads of packed weights");
static_assert(kRowBytes == 128, "the tensor maps use the 128-byte swizzle");

using Ring = StageRing<kStages>;
static_assert(Ring::kBytes == SMF_GEMM_BARRIER_BYTES(kStages), "the planner sizes shared memory");

SMF_DEVICE Ring make_ring() {
    return {shared_base() + kStages * kStageBytes + kStagingBytes};
}

SMF_DEVICE u32 stage_address(const Ring &ring) {
    return shared_base() + ring.stage * kStageBytes;
}

SMF_DEVICE int cluster_rank() {
    return blockIdx.x % kClusterSize;
}

struct TmaProducer {
    const TensorMap &x, &w, &records; // the last only for packed weights with groups
    int x_rows; // in a box: fewer than the tile has when m is small. The sums of the rest are never stored.
    Ring ring = make_ring();

    SMF_DEVICE void load_panel(int panel, int k, const Work &work) const {
        const u32 stage = stage_address(ring);
        const u32 full = ring.full_barrier();
        const int own_row = cluster_rank() * (kTileN / kClusterSize);
        const u32 own_part = w_panel(stage, panel).base + own_row * kRowBytes;
#if GEMM_UNPACKS
        if constexpr (kHasGroups) { // that map counts words
            tma_load(records_of(stage, 0), records, full, k / kGroup * (kRecordBytes / 4),
                     work.n0 / SMF_PACKED_BLOCK_ROWS);
        }
#endif
        if constexpr (kClusterSize == 1) {
            tma_load(own_part, w, full, kWeightBits == 4 ? k / 2 : k, work.n0);
        } else {
            tma_load_multicast(own_part, w, full, (1 << kClusterSize) - 1, k, work.n0 + own_row);
        }
        tma_load(x_panel(stage, panel).base, x, full, k, work.m0);
    }

    SMF_DEVICE void load(const Work &work) {
        for (int k = work.k_begin; k < work.k_end; k += kStageK) {
            ring.wait_empty();
            constexpr int weight_bytes =
                kTileN * kWeightBytes + kTileN / SMF_PACKED_BLOCK_ROWS * kStageRecordBytes;
            mbarrier_arrive_expect(ring.full_barrier(), x_rows * GEMM_K_BYTES + weight_bytes);
#pragma unroll
            for (int panel = 0; panel < kPanels; ++panel) {
                load_panel(panel, k + panel * kPanelK, work);
            }
            ring.advance();
        }
    }
};

struct TmaConsumer {
    int lane;
    Ring next = make_ring();
    Ring oldest = make_ring();

    SMF_DEVICE u32 acquire() {
        next.wait_full();
        const u32 stage = stage_address(next);
        next.advance();
        return stage;
    }

    SMF_DEVICE void refill() {}

    // Every math warp tells every producer of the cluster, since each of them writes to this stage.
    SMF_DEVICE void release() {
        if constexpr (!kWgmma || kUnpacks) {
            fence_proxy_async(); // or the next copy could overtake the last ldmatrix
        }
        __syncwarp();
        if (lane < kClusterSize) {
            if constexpr (kClusterSize == 1) {
                mbarrier_arrive(oldest.empty_barrier());
            } else {
                mbarrier_arrive_remote(oldest.empty_barrier(), lane);
            }
        }
        oldest.advance();
    }
};

} // namespace smf
