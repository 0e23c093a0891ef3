// The shared memory of the wgmma kernel, and the warps that fill it by TMA: one for the keys, one for the
// values and one for the queries. Each follows the schedule by itself.
//
//   STAGES   of keys, and as many of values
#pragma once

#include "attention/schedule.cuh"
#include "ptx/tma.cuh"
#include "ptx/wgmma.cuh"
#include "tile/ring.cuh"
#include "tile/swizzled.cuh"

namespace smf {

constexpr int kStages = STAGES;
constexpr int kConsumerRows = SMF_ATTENTION_WGMMA_ROWS;
constexpr int kConsumers = kTileRows / kConsumerRows; // warpgroups
constexpr int kWarpgroupWarps = kWarpgroupSize / kWarpSize;
constexpr int kPanelColumns = SMF_ATTENTION_PANEL_COLUMNS;
constexpr int kPanelRowBytes = kPanelColumns * sizeof(Element);
constexpr int kPanels = ceil_div(kHeadDim, kPanelColumns);
constexpr int kQueryBytes = smf_attention_tile_bytes(kConsumerRows, kHeadDim, sizeof(Element));
constexpr int kStageBytes = smf_attention_tile_bytes(kBlockKeys, kHeadDim, sizeof(Element));
constexpr int kStagingBytes =
    smf_attention_staging_bytes(kTileRows, kBlockKeys, 2 * kStages, kHeadDim, sizeof(Element));
constexpr int kTotalsBytes = kFixedSegments ? smf_attention_totals_bytes(kTileRows, kHeadDim) : 0;

static_assert(kConsumerRows % kPackedHeads == 0, "a warpgroup's queries are one box of whole tokens");
static_assert(kBlockKeys / SMF_ATTENTION_MIN_BOX_KEYS * kPanels <= kWarpSize, "a lane copies one box");

using Ring = StageRing<kStages>;
using QueryRing = StageRing<1>;

struct alignas(16) Control {
    Tile tiles[kConsumers]; // handed over with the queries; one without blocks ends the work
    u64 query_barriers[kConsumers][QueryRing::kBytes / kMbarrierBytes];
    u64 cache_barriers[2][Ring::kBytes / kMbarrierBytes];
    u64 edge_barrier; // for values that need cleaning before anyone uses them
};
static_assert(sizeof(Control) <= SMF_ATTENTION_CONTROL_BYTES, "the planner sizes this");

SMF_DEVICE Control &control() {
    return shared_object<Control>(kStagingBytes + kTotalsBytes);
}

SMF_DEVICE u32 query_address(int consumer) {
    return shared_base() + consumer * kQueryBytes;
}

SMF_DEVICE u32 stage_address(bool values, int stage) {
    return query_address(kConsumers) + (values * kStages + stage) * kStageBytes;
}

SMF_DEVICE QueryRing query_ring(int consumer) {
    return {shared_address(control().query_barriers[consumer])};
}

SMF_DEVICE Ring cache_ring(bool values) {
    return {shared_address(control().cache_barriers[values])};
}

// One lane of each consuming warp releases a stage.
SMF_DEVICE void init_barriers() {
    mbarrier_init(shared_address(&control().edge_barrier), 1);
#pragma unroll
    for (int consumer = 0; consumer < kConsumers; ++consumer) {
        query_ring(consumer).init(1, kWarpgroupWarps);
    }
    cache_ring(false).init(1, kConsumers * kWarpgroupWarps);
    cache_ring(true).init(1, kConsumers * kWarpgroupWarps);
}

SMF_DEVICE void hand_over(const Tile &tile, const TensorMap &map, const QueryRing &ring, int consumer) {
    control().tiles[consumer] = tile;
    if (tile.blocks.size() == 0) {
        mbarrier_arrive(ring.full_barrier());
        return;
    }
    mbarrier_arrive_expect(ring.full_barrier(), kQueryBytes);
#pragma unroll
    for (int panel = 0; panel < kPanels; ++panel) {
        tma_load(query_address(consumer) + panel * (kQueryBytes / kPanels), map, ring.full_barrier(),
                 panel * kPanelColumns, tile.first_head,
                 tile.sequence.first_token + tile.token(consumer * kConsumerRows));
    }
}

// Rows past the sequence's end get whatever follows it in q. No row affects another, and these are not
// stored.
SMF_DEVICE void produce_queries(const Call &call, const TensorMap &map) {
    PrefillSchedule schedule;
    bool more = true;
    for (u32 parity = 0; more; parity ^= 1) {
        Tile tile = {};
        more = schedule.next(call, tile);
#pragma unroll 1
        for (int consumer = 0; consumer < kConsumers; ++consumer) {
            QueryRing ring = query_ring(consumer);
            ring.parity = parity;
            ring.wait_empty();
            if (elect_one()) {
                hand_over(tile, map, ring, consumer);
            }
        }
    }
}

// A weight of 0 does not cancel a NaN, so the stale values that came with the live ones become zeros.
SMF_DEVICE void zero_stale_rows(u32 stage, int first_key, const Range &live) {
    constexpr int kChunks = SwizzledTile<>::kChunks;
#pragma unroll 1
    for (int row = lane_index() / kChunks; row < kBlockKeys; row += kWarpSize / kChunks) {
        if (!live.has(first_key + row)) {
#pragma unroll
            for (int panel = 0; panel < kPanels; ++panel) {
                const SwizzledTile<> tile = {stage + panel * (kStageBytes / kPanels)};
                store_shared(tile.address(row, lane_index() % kChunks), uint4{});
            }
        }
    }
    fence_proxy_async();
    __syncwarp();
}

// Copies boxes of as many keys as divide both a page and a block. Boxes that the tile does not see are asked
// of page -1. Like any page outside the cache, it gives zeros without a read.
SMF_DEVICE void produce_cache(const Call &call, const TensorMap &map, bool values) {
    const int box_keys = min(call.page_size & -call.page_size, kBlockKeys);
    const int own_row = lane_index() / kPanels * box_keys;
    const int own_panel = lane_index() % kPanels;
    const u32 edge_barrier = shared_address(&control().edge_barrier);
    u32 edge_parity = 0;
    Ring ring = cache_ring(values);
    Tile tile;
    for (PrefillSchedule schedule; schedule.next(call, tile);) {
        const Range seen = tile.keys();
        const Range live = tile.sequence.live_keys();
        for (int block = tile.blocks.begin; block < tile.blocks.end; ++block, ring.advance()) {
            const int key = block * kBlockKeys + own_row;
            const bool wanted = own_row < kBlockKeys && key < seen.end && key + box_keys > seen.begin;
            const int page = wanted ? call.page_of(tile.sequence.index, key) : -1;
            const bool edge = any_lane(values && wanted && (key < live.begin || key + box_keys > live.end));
            const u32 barrier = edge ? edge_barrier : ring.full_barrier();
            const u32 stage = stage_address(values, ring.stage);
            ring.wait_empty();
            if (lane_index() == 0) {
                mbarrier_arrive_expect(barrier, kStageBytes);
            }
            __syncwarp();
            if (own_row < kBlockKeys) {
                tma_load(stage + own_panel * (kStageBytes / kPanels) + own_row * kPanelRowBytes, map, barrier,
                         own_panel * kPanelColumns, call.place_in_page(key), tile.kv_head(), page);
            }
            if (edge) {
                mbarrier_wait(edge_barrier, edge_parity);
                edge_parity ^= 1;
                zero_stale_rows(stage, block * kBlockKeys, live);
                if (lane_index() == 0) {
                    mbarrier_arrive(ring.full_barrier());
                }
            }
        }
    }
}

} // namespace smf
