// Grouped wgmma GEMM: blocks stay resident and take pieces in turn. The producers copy x by cp.async, and one
// of them loads w by TMA.
#include "gemm/compute_tile.cuh"
#include "gemm/grouped/handover.cuh"

using namespace smf;

constexpr bool kMovesRegisters = kMathWarps == 8;
constexpr int kProducerRegisters = 56;
constexpr int kMathRegisters = 224;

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
        gather_next(x, stage_address(ring));
        mbarrier_arrive_after_copies(ring.full_barrier());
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
    const PieceSchedule<kMathThreads + kProducers> schedule(call, SOURCES);

    if (warp >= kMathWarps) {
        if constexpr (kMovesRegisters) {
            registers_shrink<kProducerRegisters>();
        }
        Ring ring = make_ring();
        produce_pieces(schedule, [&](const Piece &piece, const PieceTable &table) {
            load(piece, Gatherer(x, table, piece.tile.rows, piece.work), GEMM_MAPS, ring);
        });
    } else {
        if constexpr (kMovesRegisters) {
            registers_grow<kMathRegisters>();
        }
        const WarpPlace place{warp, lane_index()};
        TmaConsumer pipeline{place.lane};
        consume_pieces(call, place.lane, [&](const Problem &p, const Work &work) {
            compute_tile(p, work, pipeline, place, DirectStores{});
        });
    }
}
