// Turns a grouped GEMM into the pieces of a dense one. The row tiles of all experts stand one after another
// along m, and are visited in the dense order.
#pragma once

#include "gemm/grouped/call.cuh"
#include "gemm/schedule.cuh"
#include "ptx/memory.cuh"
#include "ptx/warp.cuh"

namespace smf {

// What the main kernels take after a Call.
struct Sources {
    const Pair *pairs; // from the sorting kernel; null if that did not run
    const RowTile *tiles;
    u64 *report;
    i64 x_token_stride, x_choice_stride;
};

#define SOURCE_PARAMETERS                                                                                    \
    const Pair *sorted_pairs, const RowTile *row_tiles, u64 *report, const In *x, i64 x_token_stride,        \
        i64 x_choice_stride
#define SOURCES (Sources{sorted_pairs, row_tiles, report, x_token_stride, x_choice_stride})

// Moves GEMM_WEIGHT_PARAMETERS on by that many bytes, to another expert's.
#if GEMM_UNPACKS
#define SKIP_WEIGHTS(bytes) (values += (bytes), records += (bytes))
#elif GEMM_MICROSCALE
#define SKIP_WEIGHTS(bytes) (w += (bytes), w_microscales += (bytes))
#else
#define SKIP_WEIGHTS(bytes) (w += (bytes) / i64(sizeof(In)))
#endif

// One row tile, by one tile of columns, over all of k or one segment.
struct Piece {
    RowTile tile;
    Work work;
};

// A piece in shared memory, with the places of its rows.
struct alignas(16) PieceTable {
    Piece piece;
    i64 x_offsets[GEMM_TILE_M], y_offsets[GEMM_TILE_M];
    int scale_rows[GEMM_TILE_M];

    // Where k is split, y is the workspace: one f32 matrix for each segment.
    SMF_DEVICE Problem problem(const Call &call, const Piece &own, Work &work) const {
        Problem p = call.problem_of(own.tile.expert, own.tile.rows, y_offsets, scale_rows);
        p.y = static_cast<float *>(p.y) + i64(own.work.segment) * call.whole.m * call.whole.y_stride;
        work = {0, own.work.n0, own.work.k_begin, own.work.k_end, 0};
        return p;
    }
};

static_assert(sizeof(PieceTable) == SMF_GROUPED_TABLE_BYTES(GEMM_TILE_M), "the planner sizes shared memory");

// Every one of a block's `Threads` threads constructs it, after earlier kernels have ended. It takes
// kSharedBytes of shared memory from `SharedOffset` on.
template <bool Split, int Threads, int SharedOffset>
struct GroupedSchedule {
    static constexpr int kRows = GEMM_TILE_M * GEMM_CLUSTER; // of a row tile, which a cluster shares
    static constexpr int kFewPairs = SMF_GROUPED_FEW_PAIRS(kRows, Threads);
    static constexpr int kSharedBytes = SMF_GROUPED_FEW_BYTES(kFewPairs);

    // A tcgen05 launch chooses the width of its tiles, so there the dense schedule only numbers them.
    using Dense = Schedule<kRows, GEMM_TCGEN05 ? 1 : GEMM_TILE_N, Split>;

    const Call &call;
    Sources sources;
    Problem stacked; // of all row tiles
    int width;

    SMF_DEVICE GroupedSchedule(const Call &grouped, const Sources &given, int tile_width = GEMM_TILE_N)
        : call(grouped), sources(given), stacked(grouped.whole), width(tile_width) {
        if constexpr (GEMM_TCGEN05) {
            stacked.n = ceil_div(stacked.n, width);
        }
        if (call.ids == nullptr) {
            stacked.m = call.experts * tiles_of_a_head() * kRows;
        } else if (kFewPairs == 0 || sources.pairs != nullptr) {
            stacked.m = sources.tiles[0].first * kRows;
            ++sources.tiles;
        } else {
            stacked.m = sort_few() * kRows;
        }
    }

    SMF_DEVICE u32 count() const {
        return Dense(stacked).count();
    }

    SMF_DEVICE Piece operator[](u32 index) const {
        Work work = Dense(stacked)[index];
        work.n0 *= GEMM_TCGEN05 ? width : 1;
        const u32 tile = u32(work.m0) / kRows;
        if (call.ids != nullptr) {
            return {sources.tiles[tile], work};
        }
        const u32 first = tile % tiles_of_a_head() * kRows;
        return {{first, u16(tile / tiles_of_a_head()), u16(min(u32(kRows), call.whole.m - first))}, work};
    }

    SMF_DEVICE Pair pair_at(const RowTile &tile, int row) const {
        return call.ids ? sources.pairs[tile.first + row] : Pair::of(tile.first + row, tile.expert);
    }

    // The next two are shared among `threads` threads, of which this is number `thread`.

    // Rows past the tile's last repeat it.
    SMF_DEVICE void list_rows(PieceTable &table, const RowTile &tile, int thread, int threads) const {
#pragma unroll 1
        for (int row = thread; row < GEMM_TILE_M; row += threads) {
            const Pair pair = pair_at(tile, min(row, tile.rows - 1));
            table.x_offsets[row] =
                pair.token() * sources.x_token_stride + call.x_row_of(pair) * sources.x_choice_stride;
            table.y_offsets[row] = call.y_offset_of(pair);
            if constexpr (sizeof(In) == 1) {
                table.scale_rows[row] = call.scale_row_of(pair);
            }
        }
    }

    // Returns false for a piece that has an expert. Else it writes the piece, and reports its bad ids.
    SMF_DEVICE bool store_if_absent(const Piece &piece, int thread, int threads) const {
        if (piece.tile.expert != call.experts) {
            return false;
        }
#pragma unroll 1
        for (int row = thread / kWarpSize; row < piece.tile.rows && piece.work.segment == 0;
             row += threads / kWarpSize) {
            const Pair pair = pair_at(piece.tile, row);
            const i32 id = call.id_of(pair);
            if (id >= 0 && piece.work.n0 == 0 && lane_index() == 0) {
                report_index(sources.report, SMF_INDEX_EXPERT, pair.token(), id);
            }
#pragma unroll 1
            for (int column = lane_index(); column < GEMM_TILE_N; column += kWarpSize) {
                call.store_absent(pair, id, piece.work.n0 + column);
            }
        }
        return true;
    }

  private:
    SMF_DEVICE u32 tiles_of_a_head() const {
        return u32(call.whole.m - 1) / kRows + 1;
    }

    // A stable sort, since all blocks must agree on the tiles. Returns their number.
    SMF_DEVICE int sort_few() {
        u32 *const leaders = shared_at<u32>(SharedOffset); // a bit for each pair that starts a tile
        RowTile *const tiles = shared_at<RowTile>(SharedOffset + 16);
        Pair *const pairs = reinterpret_cast<Pair *>(tiles + kFewPairs);
        u32 *const groups = reinterpret_cast<u32 *>(pairs + kFewPairs);
        const int count = call.whole.m * call.top_k, own = threadIdx.x, warp = own / kWarpSize;
        const bool has_pair = own < count;
        const u32 group = has_pair ? group_of(call.ids[own], call.experts) : 0;
        if (has_pair) {
            groups[own] = group;
        }
        __syncthreads();

        int lower = 0, equal = 0, rank = 0;
#pragma unroll 4
        for (int other = 0; has_pair && other < count; ++other) {
            lower += groups[other] < group;
            equal += groups[other] == group;
            rank += groups[other] == group && other < own;
        }
        const bool leads = has_pair && rank % kRows == 0;
        const u32 warp_leaders = lanes_where(leads);
        if (lane_index() == 0 && own < kFewPairs) {
            leaders[warp] = warp_leaders;
        }
        __syncthreads();

        int tile_count = 0, tile = __popc(warp_leaders & ((1u << lane_index()) - 1));
#pragma unroll
        for (int other = 0; other < kFewPairs / kWarpSize; ++other) {
            tile += other < warp ? __popc(leaders[other]) : 0;
            tile_count += __popc(leaders[other]);
        }
        if (has_pair) {
            pairs[lower + rank] = Pair::at(own, call.top_k);
        }
        if (leads) {
            tiles[tile] = {u32(lower + rank), u16(group), u16(min(kRows, equal - rank))};
        }
        __syncthreads();
        sources.pairs = pairs;
        sources.tiles = tiles;
        return tile_count;
    }
};

// For kernels with a block for each piece, and `SharedOffset` bytes of shared memory of their own. Calls
// compute(problem, work, table, expert) unless the block has nothing to multiply.
template <bool Split, int Threads, int SharedOffset, class Compute>
SMF_DEVICE void with_own_piece(const Call &call, const Sources &sources, Compute compute) {
    let_later_kernels_start();
    wait_for_earlier_kernels();
    const GroupedSchedule<Split, Threads, SharedOffset + int(sizeof(PieceTable))> schedule(call, sources);
    if (blockIdx.x >= schedule.count()) {
        return;
    }
    const Piece piece = schedule[blockIdx.x];
    if (schedule.store_if_absent(piece, threadIdx.x, Threads)) {
        return;
    }
    PieceTable &table = *shared_at<PieceTable>(SharedOffset);
    schedule.list_rows(table, piece.tile, threadIdx.x, Threads);
    __syncthreads();
    Work work;
    const Problem p = table.problem(call, piece, work);
    compute(p, work, table, piece.tile.expert);
}

} // namespace smf
