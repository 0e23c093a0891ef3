// The warps that fill the tcgen05 kernel's shared memory: one follows the schedule and loads the queries, one
// loads the keys and one the values.
//
//   DECODE   which schedule to follow
#pragma once

#include "attention/schedule.cuh"
#include "attention/tcgen05/handover.cuh"
#include "tile/swizzled.cuh"

namespace smf {

// Fills a stage by cp.async from rows that may lie anywhere. A null row becomes zeros, and is not read.
class GatheredRows {
  public:
    // source(run) gives row 32 * run + lane.
    template <class Source>
    SMF_DEVICE explicit GatheredRows(Source source) {
#pragma unroll
        for (int run = 0; run < kRuns; ++run) {
            rows[run] = u64(source(run));
        }
    }

    SMF_DEVICE void copy(u32 stage, u32 full_barrier) const {
        const int chunk = lane_index() % kChunks;
#pragma unroll 1
        for (int row = lane_index() / kChunks; row < kWarpSize; row += kWarpSize / kChunks) {
            const u32 destination = SwizzledTile<>{stage}.address(row, chunk);
#pragma unroll
            for (int run = 0; run < kRuns; ++run) {
                const u8 *source = reinterpret_cast<const u8 *>(from_lane(rows[run], row));
#pragma unroll
                for (int panel = 0; panel < kPanels; ++panel) {
                    cp_async_16(destination + panel * kPanelBytes + run * kWarpSize * kPanelRowBytes,
                                source + panel * kPanelRowBytes + chunk * kChunkBytes, source != nullptr);
                }
            }
        }
        mbarrier_arrive_after_copies(full_barrier);
    }

  private:
    static constexpr int kRuns = kSlabRows / kWarpSize;
    static constexpr int kChunks = SwizzledTile<>::kChunks;

    u64 rows[kRuns];
};

class QueryProducer {
  public:
    SMF_DEVICE explicit QueryProducer(const Call &call) : call(call) {}

    SMF_DEVICE void run() {
        if constexpr (DECODE) {
            for_each_decode_tile(call, [&](const Tile &tile, int slot) { start(tile, slot); });
        } else {
            Tile tile;
            for (PrefillSchedule schedule; schedule.next(call, tile);) {
                start(tile, kNoSlot);
            }
        }
        enqueue({});
    }

  private:
    const Call &call;
    u32 tiles = 0;

    SMF_DEVICE void enqueue(const QueuedTile &queued) const {
        const TileRing ring = after(tile_ring(), tiles);
        ring.wait_empty();
        if (elect_one()) {
            control().queue[ring.stage] = queued;
            mbarrier_arrive(ring.full_barrier());
        }
        __syncwarp();
    }

    SMF_DEVICE void start(const Tile &tile, int slot) {
        enqueue({tile, slot});
#pragma unroll 1
        for (int slab = 0; slab < kSlabs; ++slab) {
            const GatheredRows rows([&](int warp) {
                const int row =
                    first_row_of(slab, warp, lane_index() / kFragmentRows) + lane_index() % kFragmentRows;
                return tile.has_row(row)
                           ? call.query(tile.sequence.first_token + tile.token(row), tile.head(row))
                           : nullptr;
            });
            const SlabRing ring = query_ring(slab, tiles);
            ring.wait_empty();
            rows.copy(query_address(slab), ring.full_barrier());
        }
        ++tiles;
    }
};

class CacheProducer {
  public:
    SMF_DEVICE CacheProducer(const Call &call, const TensorMap &map, bool values)
        : call(call), map(map), values(values), ring(cache_ring(values)) {}

    // TMA cannot leave out a stale key, which may be NaN, nor take fewer rows than a swizzle has.
    SMF_DEVICE void run() {
        for_each_queued_tile([&](const Tile &tile, int) {
            const Range live = tile.sequence.live_keys();
            for (int block = tile.blocks.begin; block < tile.blocks.end; ++block, ring.advance()) {
                const int key = block * kBlockKeys;
                if (call.page_size % SMF_ATTENTION_MIN_BOX_KEYS == 0 && key >= live.begin &&
                    live.end - key >= kBlockKeys) {
                    copy_boxes(tile, key);
                } else {
                    copy_rows(tile, key, live);
                }
            }
        });
    }

  private:
    static_assert(kBlockKeys / SMF_ATTENTION_MIN_BOX_KEYS * kPanels <= kWarpSize, "a lane copies one box");

    const Call &call;
    const TensorMap &map;
    bool values;
    CacheRing ring;

    // A box has as many keys as divide both a page and a block. A page outside the cache gives zeros.
    SMF_DEVICE void copy_boxes(const Tile &tile, int first_key) const {
        const int box_keys = min(call.page_size & -call.page_size, kBlockKeys);
        const int row = lane_index() / kPanels * box_keys, panel = lane_index() % kPanels;
        const bool copies = row < kBlockKeys;
        const int page = copies ? call.page_of(tile.sequence.index, first_key + row) : 0;
        ring.wait_empty();
        mbarrier_arrive_expect(ring.full_barrier(), copies ? box_keys * kPanelRowBytes : 0);
        if (copies) {
            tma_load(stage_address(values, ring.stage) + panel * kPanelBytes + row * kPanelRowBytes, map,
                     ring.full_barrier(), panel * kPanelColumns, call.place_in_page(first_key + row),
                     tile.kv_head(), page);
        }
        __syncwarp();
    }

    SMF_DEVICE void copy_rows(const Tile &tile, int first_key, const Range &live) const {
        const GatheredRows rows([&](int run) {
            const int key = first_key + run * kWarpSize + lane_index();
            const int page = live.has(key) ? call.page_of(tile.sequence.index, key) : -1;
            return call.has_page(page) ? call.cached(values, page, key, tile.kv_head()) : nullptr;
        });
        ring.wait_empty();
        rows.copy(stage_address(values, ring.stage), ring.full_barrier());
    }
};

} // namespace smf
