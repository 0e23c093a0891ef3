// How a block divides its tensor memory. One thread sums a chain of products into an accumulator and hands it
// to the math warps, which drain it while the next chain fills another.
#pragma once

#include "gemm/pipeline_tma.cuh"
#include "ptx/tcgen05.cuh"

namespace smf {

// A gives the lanes of an accumulator, and B its columns.
constexpr int kRowsA = kSwap ? kTileN : kTileM;
constexpr int kRowsB = kSwap ? kTileM : kTileN;

static_assert(kRowsA == 128 || (kRowsA == 64 && kClusterSize == 1 && kScaleTiles == 0), "no such product");
static_assert(kClusterSize == 1 || !kSwap, "a pair shares w");

// The columns that the products of a narrowed tile fill.
SMF_DEVICE int columns_of(int width) {
    return kSwap || kScaleTiles > 0 ? kRowsB : width;
}

// A chain is all of a piece's k, unless the math warps add several up in their registers.
constexpr bool kAddsChains = kReplay || GEMM_BLOCK_SCALES;

SMF_DEVICE int chain_length(const Problem &p) {
    return GEMM_BLOCK_SCALES ? kPanelK : p.segment_k;
}

// Each tile of scales takes four columns. They follow the accumulators: A's, then B's.
constexpr int kScaleColumnsA = SMF_SCALE_TILE_GROUPS;
constexpr int kScaleColumnsB = SMF_SCALE_TILE_GROUPS * ceil_div(kRowsB, SMF_SCALE_TILE_ROWS);
constexpr int kScaleColumns = kScaleTiles * (kScaleColumnsA + kScaleColumnsB);

// Two of the widest accumulators leave no room for scales. So they share some columns, which are drained
// first, and count as one that changes its place.
constexpr bool kOverlaps = 2 * kRowsB + kScaleColumns > kTmemColumns;
constexpr int kSharedColumns = kOverlaps ? 2 * SMF_TCGEN05_CHUNK_COLUMNS : 0;
constexpr int kAccumulators =
    kOverlaps ? 1
    : kAddsChains && SMF_TCGEN05_MOST_ACCUMULATORS * kRowsB + kScaleColumns <= kTmemColumns
        ? SMF_TCGEN05_MOST_ACCUMULATORS
        : 2;
constexpr int kSumColumns = kOverlaps ? 2 * kRowsB - kSharedColumns : kAccumulators * kRowsB;
constexpr int kAllocatedColumns = tmem_allocation(kSumColumns + kScaleColumns);

static_assert(kAllocatedColumns <= kTmemColumns, "the scales do not fit");
static_assert(!kOverlaps || (!kAddsChains && kWarpsB == 1), "only whole chunks are drained out of order");

constexpr int kControlOffset = kStages * kStageBytes + Ring::kBytes;
constexpr int kTmemAddressOffset = kControlOffset + StageRing<SMF_TCGEN05_MOST_ACCUMULATORS>::kBytes;

SMF_DEVICE u32 tmem_base() {
    return *shared_at<u32>(kTmemAddressOffset);
}

// Each side keeps its own copy. Of a pair, the even block's hears from the math warps of both.
struct Accumulators {
    u32 base;
    StageRing<kAccumulators> ring{shared_base() + kControlOffset};

    SMF_DEVICE bool is_second_of_overlapping() const {
        return kOverlaps && ring.parity;
    }

    SMF_DEVICE u32 address() const {
        return base + (is_second_of_overlapping() ? kRowsB - kSharedColumns : ring.stage * kRowsB);
    }

    SMF_DEVICE void wait_drained() const {
        ring.wait_empty();
        tcgen05_fence_after_sync();
    }

    SMF_DEVICE void hand_over() {
        tcgen05_commit<kClusterSize>(ring.full_barrier());
        ring.advance();
    }

    SMF_DEVICE void wait_summed() const {
        ring.wait_full();
        tcgen05_fence_after_sync();
    }

    // By every math warp, once it has waited for its loads.
    SMF_DEVICE void give_back(int lane) const {
        tcgen05_fence_before_sync();
        __syncwarp();
        if (lane == 0) {
            if constexpr (kClusterSize == 1) {
                mbarrier_arrive(ring.empty_barrier());
            } else {
                mbarrier_arrive_remote(ring.empty_barrier(), 0);
            }
        }
    }
};

SMF_DEVICE void sync_blocks() {
    if constexpr (kClusterSize > 1) {
        cluster_sync();
    } else {
        __syncthreads();
    }
}

// By all threads. It also publishes the mbarriers that thread 0 has made before. Later kernels must not start
// until it returns, or they could take the tensor memory and then wait for this one.
SMF_DEVICE void set_up_accumulators(int warp) {
    if (threadIdx.x == 0) {
        Accumulators{}.ring.init(1, kMathWarps * kClusterSize);
    }
    __syncwarp();
    if constexpr (kClusterSize > 1) {
        cluster_sync(); // both blocks must have started
    }
    if (warp == 1) {
        tmem_allocate<kClusterSize>(shared_base() + kTmemAddressOffset, kAllocatedColumns);
    }
    tcgen05_fence_before_sync();
    sync_blocks();
    tcgen05_fence_after_sync();
}

SMF_DEVICE void free_accumulators(int warp) {
    __syncwarp();
    tcgen05_fence_before_sync();
    sync_blocks();
    if (warp == 1) {
        tcgen05_fence_after_sync();
        tmem_free<kClusterSize>(tmem_base(), kAllocatedColumns);
    }
}

} // namespace smf
