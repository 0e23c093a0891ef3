// The shared and tensor memory of the tcgen05 kernel, and the mbarriers by which its warps hand them on.
//
//   STAGES   of keys, and as many of values
#pragma once

#include "attention/fragment.cuh"
#include "ptx/tcgen05.cuh"
#include "tile/ring.cuh"

namespace smf {

// A slab is the rows of one product. Decode pads its few rows to a slab, and so runs prefill's very
// instructions.
constexpr int kSlabRows = SMF_ATTENTION_TCGEN05_ROWS;
constexpr int kSlabs = ceil_div(kTileRows, kSlabRows);
constexpr int kSlabWarps = kSlabRows / kWarpSize;
constexpr int kWarpFragments = kTileRows > kSlabRows / 2 ? 2 : 1;

constexpr int kStages = STAGES;
constexpr int kPanelColumns = SMF_ATTENTION_PANEL_COLUMNS;
constexpr int kPanelRowBytes = kPanelColumns * sizeof(Element);
constexpr int kPanels = kHeadDim / kPanelColumns;
constexpr int kPanelBytes = kSlabRows * kPanelRowBytes;
constexpr int kStageBytes = kPanels * kPanelBytes; // a slab of queries has as many

static_assert(kSlabs <= 2 && kBlockKeys == kSlabRows && kHeadDim % kPanelColumns == 0 && !kFp8Cache,
              "no such kernel");

// The first warp of each role. The decode schedule needs thread 0.
constexpr int kQueryWarp = 0, kKeyWarp = 1, kValueWarp = 2, kIssuingWarp = 3, kOutputWarp = 4;
constexpr int kSoftmaxWarp = kOutputWarp + kSlabWarps;
constexpr int kWarps = kSoftmaxWarp + kSlabs * kSlabWarps;
static_assert(kWarps == smf_attention_tcgen05_warps(kTileRows), "the planner counts these");

// A step is one slab against one block. Steps use two buffers of scores in turn, so with two slabs each has
// its own. A step's weights replace the first half of its scores.
constexpr int kScoreBuffers = 2;
constexpr int kAllocatedColumns = tmem_allocation(kScoreBuffers * kBlockKeys + kSlabs * kHeadDim);

constexpr int kQueuedTiles = 4;
using TileRing = StageRing<kQueuedTiles>;
using CacheRing = StageRing<kStages>;
using ScoreRing = StageRing<kScoreBuffers>; // full of scores, and "empty" once they are weights
using SlabRing = StageRing<1>;

template <class Ring>
using Barriers = u64[Ring::kBytes / kMbarrierBytes];

struct QueuedTile {
    Tile tile; // one without blocks ends the work
    int slot;
};

struct Control {
    QueuedTile queue[kQueuedTiles];
    Barriers<TileRing> tile_barriers;
    Barriers<CacheRing> cache_barriers[2];
    Barriers<ScoreRing> score_barriers;
    Barriers<SlabRing> query_barriers[kSlabs];
    Barriers<SlabRing> output_barriers[kSlabs];
    u32 first_column;
};
static_assert(sizeof(Control) <= SMF_ATTENTION_TCGEN05_CONTROL_BYTES, "the planner sizes this");

constexpr int kStatesOffset = (kSlabs + 2 * kStages) * kStageBytes;
constexpr int kControlOffset =
    smf_attention_tcgen05_shared_bytes(kTileRows, kStages, kHeadDim) - SMF_ATTENTION_TCGEN05_CONTROL_BYTES;

SMF_DEVICE Control &control() {
    return shared_object<Control>(kControlOffset);
}

SMF_DEVICE u32 query_address(int slab) {
    return shared_base() + slab * kStageBytes;
}

SMF_DEVICE u32 stage_address(bool values, int stage) {
    return query_address(kSlabs) + (values * kStages + stage) * kStageBytes;
}

// The closed softmax of this lane's two rows, on its way to the output warps.
SMF_DEVICE float4 &closed_state(int first_row) {
    return shared_object<float4>(kStatesOffset + (first_row / 2 + lane_index() / kRowLanes) * sizeof(float4));
}

SMF_DEVICE TileRing tile_ring() {
    return {shared_address(control().tile_barriers)};
}

SMF_DEVICE CacheRing cache_ring(bool values) {
    return {shared_address(control().cache_barriers[values])};
}

// A ring as it stands after that many uses.
template <int Stages>
SMF_DEVICE StageRing<Stages> after(const StageRing<Stages> &ring, u32 uses) {
    return {ring.barriers, int(uses % Stages), uses / Stages % 2};
}

SMF_DEVICE ScoreRing score_ring(u32 step) {
    return after(ScoreRing{shared_address(control().score_barriers)}, step);
}

SMF_DEVICE SlabRing query_ring(int slab, u32 tiles) {
    return after(SlabRing{shared_address(control().query_barriers[slab])}, tiles);
}

// Full once the products and the softmax have both closed a segment.
SMF_DEVICE SlabRing output_ring(int slab, u32 segments) {
    return after(SlabRing{shared_address(control().output_barriers[slab])}, segments);
}

SMF_DEVICE void init_barriers() {
    tile_ring().init(1, kWarps - 1);
    cache_ring(false).init(kWarpSize, 1);
    cache_ring(true).init(kWarpSize, 1);
    score_ring(0).init(1, kSlabWarps);
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
        query_ring(slab, 0).init(kWarpSize, 1);
        output_ring(slab, 0).init(1 + kSlabWarps, kSlabWarps);
    }
}

struct TensorMemory {
    u32 base = control().first_column;

    SMF_DEVICE u32 scores(const ScoreRing &ring) const {
        return base + ring.stage * kBlockKeys;
    }

    SMF_DEVICE u32 output(int slab) const {
        return base + kScoreBuffers * kBlockKeys + slab * kHeadDim;
    }
};

// A warp's 32 lanes hold two fragments. A slab's rows are dealt to the warps 16 at a time, so that all
// four share a slab that is not full.
SMF_DEVICE int first_row_of(int slab, int warp, int fragment) {
    return slab * kSlabRows + (fragment * kSlabWarps + u32(warp) % kSlabWarps) * kFragmentRows;
}

SMF_DEVICE u32 lanes_of(int warp, int fragment) {
    return tmem_lanes_of(warp) + (fragment * kFragmentRows << 16);
}

SMF_DEVICE void arrive_as_warp(u32 barrier) {
    __syncwarp();
    if (elect_one()) {
        mbarrier_arrive(barrier);
    }
}

// By a whole warp: calls visit(tile, slot) for each tile that the query warp queues.
template <class Visit>
SMF_DEVICE void for_each_queued_tile(Visit visit) {
    for (TileRing ring = tile_ring();; ring.advance()) {
        ring.wait_full();
        const QueuedTile queued = control().queue[ring.stage];
        if (queued.tile.blocks.size() == 0) {
            return;
        }
        arrive_as_warp(ring.empty_barrier());
        visit(queued.tile, queued.slot);
    }
}

} // namespace smf
