// A pipeline that one producer thread fills by TMA. The blocks of a cluster work on neighbouring tiles along
// m; each fetches a part of their common rows of w and multicasts it.
#pragma once

#include "gemm/schedule.cuh"
#include "gemm/tiling.cuh"
#include "ptx/tma.cuh"
#include "tile/ring.cuh"
#if GEMM_MICROSCALE
#include "gemm/microscales.cuh"
#endif

namespace smf {

constexpr int kClusterSize = GEMM_CLUSTER;
constexpr bool kStagesOutput = !GEMM_GROUPED && SMF_GEMM_STAGES_OUTPUT(kWgmma, kSwap, kMathWarps);
constexpr int kStagingBytes = kStagesOutput ? SMF_GEMM_STAGING_BYTES(kTileM, kTileN) : 0;

static_assert(kTileN / kClusterSize % 8 == 0, "a block's part of w must be whole swizzle patterns");
static_assert(kClusterSize == 1 || kWgmma || kTcgen05, "a remote arrival does not order ldmatrix");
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

#if GEMM_CLUSTER > 1
#define GEMM_CLUSTER_DIMS __cluster_dims__(kClusterSize, 1, 1)
#else
#define GEMM_CLUSTER_DIMS
#endif

SMF_DEVICE int cluster_rank() {
    return blockIdx.x % kClusterSize;
}

// TMA takes several times longer over a row outside the tensor than over one inside. So a tile that would
// stick out moves back to overlap its neighbour, and both write the same bits there. It moves by multiples of
// eight columns, which keeps stores aligned, or by whole blocks of rows that share scales. Tiles of
// microscales cannot move.
SMF_DEVICE int column_within(int n0, int n, int width = kTileN) {
    if constexpr (kScaleTiles > 0 || GEMM_MICROSCALE) {
        return n0;
    } else if constexpr (kTcgen05 && SMF_TCGEN05_WIDTH_STEP(kSwap, kTileN, GEMM_BLOCK_SCALES) == 1) {
        return min(n0, max(n - width + 7, 0)); // it may start anywhere
    } else {
        constexpr int step = kUnpacks || kTcgen05 || GEMM_BLOCK_SCALES ? SMF_PACKED_BLOCK_ROWS : 8;
        return min(n0, max(n - width + step - 1, 0) & -step);
    }
}

// The parameters that describe w, and the maps that they make.
#if GEMM_UNPACKS && GEMM_GROUP
#define GEMM_MAP_PARAMETERS const __grid_constant__ TensorMap w, const __grid_constant__ TensorMap records
#define GEMM_MAPS (WeightMaps{w, records})
#elif GEMM_MICROSCALE
#define GEMM_MAP_PARAMETERS const __grid_constant__ TensorMap w, GEMM_SCALE_PARAMETERS
#define GEMM_MAPS (WeightMaps{w, w, {x_microscales, w_microscales, scales_in_a_row(k)}})
#else
#define GEMM_MAP_PARAMETERS const __grid_constant__ TensorMap w
#define GEMM_MAPS (WeightMaps{w, w})
#endif

// A stage's tiles of microscales are consecutive in memory, for each operand.
struct ScaleTiles {
#if GEMM_MICROSCALE
    static constexpr int kStageBytes = InputScales::kBytes + WeightScales::kBytes;

    const u8 *x, *w;
    u32 row_scales;

    template <class Scales>
    SMF_DEVICE void load(const Ring &ring, Scales panel, const u8 *scales, u32 row, int k) const {
        static_assert(Scales::kHoldsTiles, "TMA loads only whole tiles of scales");
        tma_load_bytes(panel.base, Scales::source(scales, row, k, row_scales), Scales::kBytes,
                       ring.full_barrier());
    }

    SMF_DEVICE void load(const Ring &ring, const Work &work, int k) const {
        load(ring, x_scale_panel(stage_address(ring)), x, work.m0, k);
        load(ring, w_scale_panel(stage_address(ring)), w, work.n0, k);
    }
#else
    static constexpr int kStageBytes = 0;

    SMF_DEVICE void load(const Ring &, const Work &, int) const {}
#endif
};

struct WeightMaps {
    static constexpr int kStageBytes =
        kTileN * kWeightBytes + kTileN / SMF_PACKED_BLOCK_ROWS * kStageRecordBytes + ScaleTiles::kStageBytes;

    const TensorMap &values, &records; // the second only for packed weights with groups
    ScaleTiles scales;

    // The maps of a grouped GEMM have the expert as a third coordinate.
    template <class... Expert>
    SMF_DEVICE void load_panel(const Ring &ring, int panel, int k, int n0, Expert... expert) const {
        const u32 stage = stage_address(ring);
        const u32 full = ring.full_barrier();
        const int own_row = cluster_rank() * (kTileN / kClusterSize);
        const u32 own_part = w_panel(stage, panel).base + own_row * kRowBytes;
#if GEMM_UNPACKS
        if constexpr (kHasGroups) { // that map counts words
            tma_load(records_of(stage, 0), records, full, k / kGroup * (kRecordBytes / 4),
                     n0 / SMF_PACKED_BLOCK_ROWS, expert...);
        }
#endif
        if constexpr (kClusterSize == 1) {
            tma_load(own_part, values, full, kWeightBits == 4 ? k / 2 : k, n0, expert...);
        } else {
            tma_load_multicast(own_part, values, full, (1 << kClusterSize) - 1, k, n0 + own_row);
        }
    }
};

struct TmaProducer {
    const TensorMap &x;
    WeightMaps w;
    int x_rows; // in a box: fewer than the tile has when m is small. The sums of the rest are never stored.
    Ring ring = make_ring();

    SMF_DEVICE void load(const Work &work) {
        for (int k = work.k_begin; k < work.k_end; k += kStageK) {
            ring.wait_empty();
            mbarrier_arrive_expect(ring.full_barrier(), x_rows * GEMM_K_BYTES + WeightMaps::kStageBytes);
#pragma unroll
            for (int panel = 0; panel < kPanels; ++panel) {
                w.load_panel(ring, panel, k + panel * kPanelK, work.n0);
                tma_load(x_panel(stage_address(ring), panel).base, x, ring.full_barrier(),
                         u32(k + panel * kPanelK) / kElementValues, work.m0);
            }
            w.scales.load(ring, work, k);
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
        if constexpr (GEMM_GROUPED) {
            fence_proxy_async(); // cp.async wrote the rows of x
        }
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
