// A pipeline that one producer thread fills by TMA. The blocks of a cluster work on neighbouring tiles; each
// fetches a part of the rows that they share and multicasts it.
#pragma once

#include "gemm/schedule.cuh"
#include "gemm/tiling.cuh"
#include "ptx/tma.cuh"
#include "tile/ring.cuh"

namespace smf {

constexpr int kClusterM = GEMM_CLUSTER_M;
constexpr int kClusterN = GEMM_CLUSTER_N;
constexpr int kClusterSize = kClusterM * kClusterN;

static_assert(kClusterM == 1 || kClusterN == 1, "a cluster is a row or a column of tiles");
static_assert(kRowBytes == 128, "the tensor maps use the 128-byte swizzle");

using Ring = StageRing<kStages>;
static_assert(Ring::kBytes == SMF_GEMM_BARRIER_BYTES(kStages), "the planner sizes shared memory");

SMF_DEVICE Ring make_ring() {
    return {shared_base() + kStages * kStageBytes};
}

SMF_DEVICE u32 stage_address(const Ring &ring) {
    return shared_base() + ring.stage * kStageBytes;
}

SMF_DEVICE int cluster_rank() {
    return blockIdx.x % kClusterSize;
}

// `Rows` rows of an operand that `Sharers` blocks need.
template <int Rows, int Sharers>
struct SharedRows {
    static_assert(Rows / Sharers % 8 == 0, "a part must be whole swizzle patterns");

    const TensorMap &map;

    static SMF_DEVICE int own_row() {
        return cluster_rank() % Sharers * (Rows / Sharers);
    }

    SMF_DEVICE void load(Panel panel, u32 barrier, int k, int first_row) const {
        const u32 destination = panel.base + own_row() * kRowBytes;
        if constexpr (Sharers == 1) {
            tma_load(destination, map, barrier, k, first_row);
        } else {
            tma_load_multicast(destination, map, barrier, (1 << Sharers) - 1, k, first_row + own_row());
        }
    }
};

struct TmaProducer {
    SharedRows<kTileM, kClusterN> x;
    SharedRows<kTileN, kClusterM> w;
    int x_box_rows; // fewer than the tile has when m is small; the sums of the rest are never stored
    Ring ring = make_ring();

    // Warms the L2 cache with the first weights. That reads no values, so it need not wait for other kernels.
    SMF_DEVICE void prefetch(const Work &work) const {
        const int k_end = min(work.k_end, work.k_begin + kStages * kStageK);
        for (int k = work.k_begin; k < k_end; k += kPanelK) {
            tma_prefetch(w.map, k, work.n0 + w.own_row());
        }
    }

    SMF_DEVICE void load(const Work &work) {
        for (int k = work.k_begin; k < work.k_end; k += kStageK) {
            ring.wait_empty();
            const u32 full = ring.full_barrier();
            mbarrier_arrive_expect(full, SMF_GEMM_STAGE_BYTES(x_box_rows * kClusterN, kTileN, GEMM_K_BYTES));
#pragma unroll
            for (int panel = 0; panel < kPanels; ++panel) {
                w.load(w_panel(stage_address(ring), panel), full, k + panel * kPanelK, work.n0);
                x.load(x_panel(stage_address(ring), panel), full, k + panel * kPanelK, work.m0);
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
