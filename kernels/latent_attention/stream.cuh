// Brings a tile's queries, and then its cached rows block by block, into shared memory. Each row is loaded
// once, and serves as key and as value.
//
//   STAGES   blocks in shared memory
//   HELD     whether the next block waits in registers: without cp.async, without room for a second stage,
//            or to be widened from fp8
//   WGMMA
#pragma once

#include "latent_attention/schedule.cuh"
#include "tile/swizzled.cuh"

namespace smf {

constexpr int kStages = STAGES;
constexpr int kPanelColumns = SMF_ATTENTION_PANEL_COLUMNS;
constexpr int kPanels = ceil_div(kKeyDim, kPanelColumns);
constexpr int kRowBytes = 128;
constexpr int kPanelChunks = kRowBytes / kChunkBytes;
constexpr int kChunkColumns = kPanelColumns / kPanelChunks;
constexpr int kCopiedRows = SMF_LATENT_THREADS / kPanelChunks; // by the whole CTA at once

// Whole rows in shared memory, as swizzled panels.
template <int Rows>
struct Panels {
    static constexpr int kPanelBytes = Rows * kRowBytes;
    static constexpr int kBytes = kPanels * kPanelBytes;

    u32 base;

    SMF_DEVICE u32 address(int row, int chunk) const {
        return SwizzledTile<>{base + chunk / kPanelChunks * kPanelBytes}.address(row, chunk % kPanelChunks);
    }

    // From an address on by a multiple of 8 rows, and by chunks that share no bit with its own chunk's index.
    static SMF_DEVICE u32 moved(u32 address, int rows, int chunks) {
        return (address ^ chunks % kPanelChunks * kChunkBytes) + chunks / kPanelChunks * kPanelBytes +
               rows * kRowBytes;
    }
};

using Queries = Panels<kTileRows>;
using Stage = Panels<kBlockKeys>;

// Makes this thread's writes to shared memory visible to the tensor cores of every warp.
SMF_DEVICE void publish() {
    if constexpr (WGMMA) {
        fence_proxy_async();
    }
    __syncthreads();
}

// Eight lanes copy a row, and each takes the same chunk of every panel. Rows that the tile does not see are
// zeros, and are not read.
class RowStream {
  public:
    static constexpr int kBytes = Queries::kBytes + kStages * Stage::kBytes;

    // The queries arrive with the first block.
    SMF_DEVICE RowStream(const LatentCall &call, const Tile &tile, const KeySource &source)
        : call(call), source(source), block(tile.blocks.begin), end(tile.blocks.end) {
#pragma unroll
        for (int pass = 0; pass < kPasses; ++pass) {
            coming[pass] = source.position(block * kBlockKeys + own_row(pass));
        }
        look_up();
        load_queries(tile);
#pragma unroll 1
        for (int stage = 0; stage < (HELD ? 1 : kStages - 1); ++stage) {
            request(stage_at(stage));
        }
    }

    static SMF_DEVICE Queries queries() {
        return {shared_base()};
    }

    // The whole CTA calls this. The next request goes out before the wait, so that memory is never idle.
    SMF_DEVICE Stage next() {
        const Stage stage = stage_at(current);
        __syncthreads();
        if constexpr (HELD) {
#pragma unroll
            for (int pass = 0; pass < kPasses; ++pass) {
                for_own_chunks(stage, pass, [&](int panel, int, u32 destination) {
                    store_shared(destination, held[pass][panel].widened());
                });
            }
        }
        request(stage_at(current == 0 ? kStages - 1 : current - 1));
        cp_async_wait<kStages - 1>();
        publish();
        current = current == kStages - 1 ? 0 : current + 1;
        return stage;
    }

  private:
    static constexpr int kPasses = kBlockKeys / kCopiedRows;
    static_assert(!HELD || kStages == 1, "registers hold the other stage");

    const LatentCall &call;
    const KeySource &source;
    int block; // the next to be requested
    int end;
    int current = 0;
    int positions[kPasses], pages[kPasses]; // of this thread's rows in that block
    int coming[kPasses];                    // their positions in the block after it
    Octet<Stored> held[kPasses][kPanels];

    static SMF_DEVICE Stage stage_at(int index) {
        return {shared_base() + Queries::kBytes + index * Stage::kBytes};
    }

    static SMF_DEVICE int own_row(int pass) {
        return pass * kCopiedRows + thread_index_here() / kPanelChunks;
    }

    // Calls copy(panel, column, destination) for this thread's chunks of one row. The addresses are worked
    // out anew each time, since no registers could keep them.
    template <int Rows, class Copy>
    static SMF_DEVICE void for_own_chunks(Panels<Rows> rows, int pass, Copy copy) {
        const int own_chunk = thread_index_here() % kPanelChunks;
        const u32 first = rows.address(own_row(pass), own_chunk);
#pragma unroll
        for (int panel = 0; panel < kPanels; ++panel) {
            const int column = panel * kPanelColumns + own_chunk * kChunkColumns;
            if ((panel + 1) * kPanelColumns <= kKeyDim || column < kKeyDim) {
                copy(panel, column, first + panel * rows.kPanelBytes);
            }
        }
    }

    SMF_DEVICE void load_queries(const Tile &tile) const {
#pragma unroll 1
        for (int pass = 0; own_row(pass) < kTileRows; ++pass) {
            const int row = own_row(pass);
            const Element *query = call.query(tile.sequence.first_token + tile.token(row), tile.head(row));
            for_own_chunks(queries(), pass, [&](int, int column, u32 destination) {
                cp_async_16(destination, query + column, tile.has_row(row));
            });
        }
    }

    // The table is read one block ahead and a list two, so that no request waits for either.
    SMF_DEVICE void look_up() {
#pragma unroll
        for (int pass = 0; pass < kPasses; ++pass) {
            positions[pass] = kSparse ? coming[pass] : source.position(block * kBlockKeys + own_row(pass));
            pages[pass] = source.page(call, positions[pass]);
            coming[pass] = source.position((block + 1) * kBlockKeys + own_row(pass));
        }
    }

    SMF_DEVICE void request(Stage stage) {
        if (block < end) {
#pragma unroll
            for (int pass = 0; pass < kPasses; ++pass) {
                const Stored *row = call.cached_row(pages[pass], positions[pass]);
                for_own_chunks(stage, pass, [&](int panel, int column, u32 destination) {
                    if constexpr (HELD) {
                        held[pass][panel].load(row + column, call.has_page(pages[pass]));
                    } else {
                        cp_async_16(destination, row + column, call.has_page(pages[pass]));
                    }
                });
            }
            ++block;
            look_up();
        }
        cp_async_commit();
    }
};

} // namespace smf
