// Grouped wgmma GEMM: blocks stay resident and take pieces in turn. TMA cannot gather rows, so a whole
// warpgroup produces: it copies x by cp.async, and one of its threads loads w by TMA. It alone follows the
// schedule, and hands each piece to the math warps in a table.
#include "gemm/compute_tile.cuh"
#include "gemm/grouped/gather.cuh"
#include "gemm/pipeline_tma.cuh"

using namespace smf;

constexpr int kMathThreads = kMathWarps * kWarpSize;
constexpr int kProducers = SMF_GROUPED_PRODUCER_WARPS * kWarpSize;
constexpr bool kMovesRegisters = kMathWarps == 8;
constexpr int kProducerRegisters = 56;
constexpr int kMathRegisters = 224;
constexpr int kProducerBarrier = 1;

using TableRing = StageRing<2>;
using Gatherer = RowGatherer<kProducers, kMathThreads>;

constexpr int kTableBarriersOffset = kStages * kStageBytes + Ring::kBytes;
constexpr int kTablesOffset = kTableBarriersOffset + TableRing::kBytes;

using PieceSchedule =
    GroupedSchedule<!kReplay, kMathThreads + kProducers, kTablesOffset + 2 * int(sizeof(PieceTable))>;

static SMF_DEVICE TableRing make_table_ring() {
    return {shared_base() + kTableBarriersOffset};
}

static SMF_DEVICE PieceTable &table_of(const TableRing &tables) {
    return shared_at<PieceTable>(kTablesOffset)[tables.stage];
}

// Rows that the tile lacks are left as they are, since their sums are never stored.
static SMF_DEVICE void load(const Piece &piece, Gatherer x, WeightMaps w, Ring &ring) {
    for (int k = piece.work.k_begin; k < piece.work.k_end; k += kStageK, ring.advance()) {
        ring.wait_empty();
        if (threadIdx.x == kMathThreads) {
            mbarrier_arrive_expect(ring.full_barrier(), WeightMaps::kStageBytes);
#pragma unroll
            for (int panel = 0; panel < kPanels; ++panel) {
                w.load_panel(ring, panel, k + panel * kPanelK, piece.work.n0, int(piece.tile.expert));
            }
        }
        x.read_next([&](int i, const u8 *from, bool valid) {
            if (x.has_row(i)) {
                cp_async_16(Gatherer::Share::destination(stage_address(ring), i), from, valid);
            }
        });
        mbarrier_arrive_after_copies(ring.full_barrier());
    }
}

// A piece of no rows tells the math warps to stop.
static SMF_DEVICE void produce(const PieceSchedule &schedule, const In *x, WeightMaps w) {
    const int thread = threadIdx.x - kMathThreads;
    Ring ring = make_ring();
    TableRing tables = make_table_ring();
    for (u32 index = blockIdx.x;; index += gridDim.x) {
        const bool is_last = index >= schedule.count();
        Piece piece = is_last ? Piece{} : schedule[index];
        if (schedule.store_if_absent(piece, thread, kProducers)) {
            continue;
        }
        piece.work.n0 = column_within(piece.work.n0, schedule.stacked.n);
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
        load(piece, Gatherer(x, table, piece.tile.rows, piece.work), w, ring);
        tables.advance();
    }
    cp_async_commit();
    cp_async_wait<0>();
}

static SMF_DEVICE void consume(const Call &call, WarpPlace warp) {
    TmaConsumer pipeline{warp.lane};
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
        compute_tile(p, work, pipeline, warp, DirectStores{});
        __syncwarp();
        if (warp.lane == 0) {
            mbarrier_arrive(tables.empty_barrier());
        }
    }
}

extern "C" __global__ void __launch_bounds__(kMathThreads + kProducers, GEMM_BLOCKS_PER_SM)
    SMF_ENTRY(GROUPED_PARAMETERS, SOURCE_PARAMETERS, GEMM_MAP_PARAMETERS) {
    const Call call = GROUPED_CALL;
    const int warp = warp_index();
    if (threadIdx.x == 0) {
        make_ring().init(1 + kProducers, kMathWarps);
        make_table_ring().init(1, kMathWarps);
        tma_prefetch_map(w);
    }
    __syncthreads();
    let_later_kernels_start();
    wait_for_earlier_kernels();
    const PieceSchedule schedule(call, SOURCES);

    if (warp >= kMathWarps) {
        if constexpr (kMovesRegisters) {
            registers_shrink<kProducerRegisters>();
        }
        produce(schedule, x, GEMM_MAPS);
    } else {
        if constexpr (kMovesRegisters) {
            registers_grow<kMathRegisters>();
        }
        consume(call, WarpPlace{warp, lane_index()});
    }
}
