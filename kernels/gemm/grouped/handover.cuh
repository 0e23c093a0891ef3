// What the persistent grouped kernels share. TMA cannot gather rows, so a whole warpgroup produces, behind
// the math warps. It alone follows the schedule, and hands each piece to the others in a table.
#pragma once

#include "gemm/grouped/gather.cuh"
#include "gemm/pipeline_tma.cuh"

namespace smf {

constexpr int kMathThreads = kMathWarps * kWarpSize;
constexpr int kProducers = SMF_GROUPED_PRODUCER_WARPS * kWarpSize;
constexpr int kProducerBarrier = 1;

using TableRing = StageRing<2>;
using Gatherer = RowGatherer<kProducers, kMathThreads>;

constexpr int kTableBarriersOffset =
    kStages * kStageBytes + Ring::kBytes + (kTcgen05 ? SMF_TCGEN05_CONTROL_BYTES : 0);
constexpr int kTablesOffset = kTableBarriersOffset + TableRing::kBytes;

template <int Threads>
using PieceSchedule = GroupedSchedule<!kReplay, Threads, kTablesOffset + 2 * int(sizeof(PieceTable))>;

SMF_DEVICE TableRing make_table_ring() {
    return {shared_base() + kTableBarriersOffset};
}

SMF_DEVICE PieceTable &table_of(const TableRing &tables) {
    return shared_at<PieceTable>(kTablesOffset)[tables.stage];
}

SMF_DEVICE int producer_index() {
    return threadIdx.x - kMathThreads;
}

// Rows that the tile lacks are left as they are, since their sums are never stored.
SMF_DEVICE void gather_next(Gatherer &x, u32 stage) {
    x.read_next([&](int i, const u8 *from, bool valid) {
        if (x.has_row(i)) {
            cp_async_16(Gatherer::Share::destination(stage, i), from, valid);
        }
    });
}

// The blocks of a cluster take equal parts of a tile. These overlap where it does not divide, so none is
// empty.
SMF_DEVICE RowTile own_part_of(RowTile tile) {
    static_assert(kClusterSize <= 2, "only the second part is moved back");
    const int rows = ceil_div(tile.rows, kClusterSize);
    return {tile.first + cluster_rank() * (tile.rows - rows), tile.expert, u16(rows)};
}

// Calls load(piece, table) for each piece. One of no rows then tells the other warps to stop.
template <class Schedule, class Load>
SMF_DEVICE void produce_pieces(const Schedule &schedule, Load load) {
    const int thread = producer_index();
    TableRing tables = make_table_ring();
    for (u32 index = blockIdx.x / kClusterSize;; index += gridDim.x / kClusterSize) {
        const bool is_last = index >= schedule.count();
        Piece piece = is_last ? Piece{} : schedule[index];
        piece.tile = own_part_of(piece.tile);
        if (schedule.store_if_absent(piece, thread, kProducers)) {
            continue;
        }
        piece.work.n0 = column_within(piece.work.n0, schedule.call.whole.n, schedule.width);
        PieceTable &table = table_of(tables);
        tables.wait_empty();
        if (!is_last) {
            schedule.list_rows(table, piece.tile, thread, kProducers);
        }
        barrier_sync(kProducerBarrier, kProducers);
        if (thread == 0) {
            table.piece = piece;
            mbarrier_arrive(tables.full_barrier());
        }
        if (is_last) {
            break;
        }
        load(piece, table);
        tables.advance();
    }
    cp_async_commit();
    cp_async_wait<0>();
}

// For a math warp: calls compute(problem, work) for each piece.
template <class Compute>
SMF_DEVICE void consume_pieces(const Call &call, int lane, Compute compute) {
    for (TableRing tables = make_table_ring();; tables.advance()) {
        tables.wait_full();
        const PieceTable &table = table_of(tables);
        const Piece piece = table.piece;
        if (!any_lane(piece.tile.rows > 0)) { // the vote tells the compiler that the warp stays converged
            return;
        }
        Work work;
        const Problem p = table.problem(call, piece, work);
        work.k_begin = from_lane(work.k_begin, 0);
        work.k_end = from_lane(work.k_end, 0);
        compute(p, work);
        __syncwarp();
        if (lane == 0) {
            mbarrier_arrive(tables.empty_barrier());
        }
    }
}

} // namespace smf
