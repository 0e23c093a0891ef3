// Brings a tile's queries, and then its keys and values, from their pages into shared memory.
//
//   WARPS   STAGES   STAGE_KEYS   keys or values in one stage; divides BLOCK_KEYS
//   STAGE_COLUMNS   defined if a stage holds only a slice of the head; a multiple of 128 bytes
#pragma once

#include "attention/tile.cuh"
#include "ptx/warp.cuh"
#include "tile/swizzled.cuh"

namespace smf {

constexpr int kWarps = WARPS;
constexpr int kStages = STAGES;
constexpr int kStageKeys = STAGE_KEYS;
constexpr int kBlockParts = kBlockKeys / kStageKeys;
#ifdef STAGE_COLUMNS
constexpr int kStageColumns = STAGE_COLUMNS;
#else
constexpr int kStageColumns = kHeadDim;
#endif
constexpr int kSlices = ceil_div(kHeadDim, kStageColumns);
static_assert(kBlockParts == 1 || kSlices == 1, "a block is staged by keys or by columns");
constexpr int kChunkColumns = kChunkBytes / sizeof(Element);
constexpr int kPanels = ceil_div(kHeadDim, SMF_ATTENTION_PANEL_COLUMNS);

// `Rows` heads or slices of T in shared memory, as panels whose rows are 128 bytes, or 64 where that saves
// room.
template <int Rows, class T, int Width = kHeadDim>
struct HeadTile {
    static constexpr int kBytes = smf_attention_tile_bytes(Rows, Width, sizeof(T));
    static constexpr int kRowBytes = kBytes / Rows % 128 == 0 ? 128 : 64;
    static constexpr int kPanelBytes = Rows * kRowBytes;
    static constexpr int kPanelCount = kBytes / kPanelBytes;
    static constexpr int kPanelChunks = kRowBytes / kChunkBytes;
    static constexpr int kCopyRows = kWarpSize / kPanelChunks; // that a warp copies at once

    u32 base;

    SMF_DEVICE u32 address(int row, int chunk, int panel = 0) const {
        return SwizzledTile<kRowBytes>{base + panel * kPanelBytes}.address(row, chunk);
    }

    // From an address on by a multiple of 8 rows, and by chunks that share no bit with its own chunk's index.
    // This costs one register for all the fragments of a tile.
    static SMF_DEVICE u32 moved(u32 address, int rows, int chunks) {
        return (address ^ chunks % kPanelChunks * kChunkBytes) + chunks / kPanelChunks * kPanelBytes +
               rows * kRowBytes;
    }

    // The lanes that copy a row each take the same chunk of every panel.
    static SMF_DEVICE int own_chunk() {
        return lane_index() % kPanelChunks;
    }

    // Calls copy(panel, column) for those of this lane's chunks that lie within the width.
    template <class Copy>
    static SMF_DEVICE void for_own_chunks(Copy copy) {
        constexpr int kColumns = kRowBytes / sizeof(T);
#pragma unroll
        for (int panel = 0; panel < kPanelCount; ++panel) {
            const int column = panel * kColumns + own_chunk() * (kColumns / kPanelChunks);
            if ((panel + 1) * kColumns <= Width || column < Width) {
                copy(panel, column);
            }
        }
    }
};

using Queries = HeadTile<kTileRows, Element>;
using Stage = HeadTile<kStageKeys, Cached, kStageColumns>;

// ldmatrix gives a lane four neighbouring columns of fp8 keys. So that it gives it the same four of the
// queries, each 16 columns of those are stored as their even pairs and then their odd ones.
SMF_DEVICE void copy_reordered(u32 destination, const Element *source, bool wanted) {
    const bool odd = Queries::own_chunk() % 2 != 0;
    const Element *run = source - (odd ? kChunkColumns : 0);
    const uint4 left = load_global_16(run, wanted), right = load_global_16(run + kChunkColumns, wanted);
    store_shared(destination,
                 odd ? uint4{left.y, left.w, right.y, right.w} : uint4{left.x, left.z, right.x, right.z});
}

SMF_DEVICE void load_queries(const Call &call, const Tile &tile, Queries queries) {
#pragma unroll 2
    for (int row = thread_index_here() / Queries::kPanelChunks; row < kTileRows;
         row += kWarps * Queries::kCopyRows) {
        const Element *source = call.query(tile.sequence.first_token + tile.token(row), tile.head(row));
        Queries::for_own_chunks([&](int panel, int column) {
            const u32 destination = queries.address(row, Queries::own_chunk(), panel);
            if constexpr (kFp8Cache) {
                copy_reordered(destination, source + column, tile.has_row(row));
            } else {
                cp_async_16(destination, source + column, tile.has_row(row));
            }
        });
    }
}

// Yields, block by block, the stages of keys and then those of values. Rows that the tile does not see are
// zeros, and are not read. Without cp.async, the stage in flight waits in registers.
class KeyValueStream {
  public:
    static constexpr int kBytes =
        smf_attention_sliced_bytes(kTileRows, kStageKeys, kStages, kHeadDim, kStageColumns, sizeof(Cached));

    // The queries arrive with the first stage.
    SMF_DEVICE KeyValueStream(const Call &call, const Tile &tile)
        : call(call), tile(tile), step(tile.blocks.begin * kSteps) {
#pragma unroll
        for (int i = 0; i < kLookahead; ++i) {
            pages[i] = look_up_page(step + i);
        }
        if constexpr (!kFp8Cache) {
            load_queries(call, tile, queries());
        }
#pragma unroll 1
        for (int stage = 0; stage < kStages - 1; ++stage) {
            request(stage_at(stage));
        }
        if constexpr (kFp8Cache) { // these loads block, so the stages start first
            load_queries(call, tile, queries());
        }
    }

    static SMF_DEVICE Queries queries() {
        return {shared_base()};
    }

    // The whole block calls this, having finished with the stage before.
    SMF_DEVICE Stage next() {
        const Stage stage = stage_at(current);
        if constexpr (kStages == 1) { // no room to load ahead
            __syncthreads();
            request(stage);
        }
        complete(stage);
        __syncthreads();
        if constexpr (kStages > 1) {
            request(stage_at(current == 0 ? kStages - 1 : current - 1));
        }
        current = current == kStages - 1 ? 0 : current + 1;
        return stage;
    }

  private:
    static constexpr int kSteps = 2 * kBlockParts * kSlices;
    static constexpr int kWarpRows = kStageKeys / kWarps;
    static constexpr int kCopyRows = Stage::kCopyRows;
    static constexpr int kCopies = kWarpRows / kCopyRows;
    // Steps by which the table is read ahead. A step of one fragment is shorter than a cache miss.
    static constexpr int kLookahead = kTileRows == SMF_ATTENTION_FRAGMENT_ROWS ? 2 : 1;
    static_assert(kWarpRows % kCopyRows == 0 && kWarpRows <= kWarpSize, "each lane looks up one row");

    const Call &call;
    const Tile &tile;
    u32 step; // the next to be requested
    int current = 0;
    int pages[kLookahead]; // of this lane's row in the next steps; negative if the row is not wanted

    static SMF_DEVICE Stage stage_at(int index) {
        return {shared_base() + Queries::kBytes + index * Stage::kBytes};
    }

    static SMF_DEVICE int stage_row(int warp_row) {
        return threadIdx.x / kWarpSize * kWarpRows + warp_row;
    }

    static SMF_DEVICE int copied_row(int copy) {
        return copy * kCopyRows + lane_index() / Stage::kPanelChunks;
    }

    static SMF_DEVICE u32 destination(Stage stage, int copy, int panel) {
        constexpr int kPeriod = 8 / kCopyRows; // of the swizzle, in copies
        const u32 address = stage.address(stage_row(copied_row(copy % kPeriod)), Stage::own_chunk(), panel);
        return Stage::moved(address, copy / kPeriod * 8, 0);
    }

    static SMF_DEVICE int own_key(u32 step) {
        return step / kSteps * kBlockKeys + step % kBlockParts * kStageKeys +
               stage_row(lane_index() % kWarpRows);
    }

    SMF_DEVICE int look_up_page(u32 step) const {
        return tile.keys().has(own_key(step)) ? call.page_of(tile.sequence.index, own_key(step)) : -1;
    }

    SMF_DEVICE void request(Stage stage) {
        if (step < tile.blocks.end * kSteps) {
            const bool values = step % kSteps >= kSteps / 2;
            const int first_column = step % kSlices * kStageColumns;
            const u64 own =
                call.has_page(pages[0])
                    ? u64(call.cached(values, pages[0], own_key(step), tile.kv_head()) + first_column)
                    : 0;
#pragma unroll
            for (int copy = 0; copy < kCopies; ++copy) {
                const auto *row = reinterpret_cast<const Cached *>(from_lane(own, copied_row(copy)));
                Stage::for_own_chunks([&](int panel, int column) {
                    const bool in_head = kHeadDim % kStageColumns == 0 || first_column + column < kHeadDim;
                    fetch(stage, copy, panel, row + column, row != nullptr && in_head);
                });
            }
        }
        cp_async_commit();
        pages[0] = pages[kLookahead - 1];
        pages[kLookahead - 1] = look_up_page(step + kLookahead);
        ++step;
    }

#if __CUDA_ARCH__ >= 800 || STAGES == 1
    SMF_DEVICE void fetch(Stage stage, int copy, int panel, const Cached *source, bool wanted) {
        cp_async_16(destination(stage, copy, panel), source, wanted);
    }

    SMF_DEVICE void complete(Stage) {
        cp_async_wait<(kStages > 1 ? kStages - 2 : 0)>();
    }
#else
    static_assert(kStages == 2, "registers hold one stage");
    uint4 held[kCopies][Stage::kPanelCount];

    SMF_DEVICE void fetch(Stage, int copy, int panel, const Cached *source, bool wanted) {
        held[copy][panel] = load_global_16(source, wanted);
    }

    SMF_DEVICE void complete(Stage stage) {
#pragma unroll
        for (int copy = 0; copy < kCopies; ++copy) {
            Stage::for_own_chunks(
                [&](int panel, int) { store_shared(destination(stage, copy, panel), held[copy][panel]); });
        }
    }
#endif
};

} // namespace smf
