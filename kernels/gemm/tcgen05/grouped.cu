// Grouped GEMM on tcgen05: the dense kernel's issuer and math warps, behind the warpgroup that follows the
// schedule and gathers x.
#include "gemm/grouped/handover.cuh"
#include "gemm/tcgen05/drain.cuh"
#include "gemm/tcgen05/issuer.cuh"

using namespace smf;

constexpr int kThreads = SMF_TCGEN05_WARPS(kMathWarps, SMF_GROUPED_PRODUCER_WARPS) * kWarpSize;
constexpr int kIssuingWarp = kMathWarps + SMF_GROUPED_PRODUCER_WARPS;
constexpr bool kMovesRegisters = kMathWarps == 8;
constexpr int kIssuerRegisters = 32;
constexpr int kProducerRegisters = 48;
constexpr int kMathRegisters = 216;

static_assert(kScaleTiles == 0 || kTileM <= SMF_SCALE_TILE_ROWS, "a producer copies one row's scales");

// Each row's scales lie together. Producer i copies word i of every tile, which is four of them.
struct ScaleGatherer {
    const u8 *next = nullptr;

    SMF_DEVICE ScaleGatherer(const u8 *scales, int k, const PieceTable &table, const Piece &piece) {
        const int row = producer_index() / 4 + producer_index() % 4 * 32;
        if (kScaleTiles > 0 && row < piece.tile.rows) {
            const u32 stages = ceil_div(k, SMF_SCALED_DEPTH_UNIT) * (SMF_SCALED_DEPTH_UNIT / kStageK);
            next = scales + (u64(table.scale_rows[row]) * stages + u32(piece.work.k_begin) / kStageK) *
                                (kScaleTiles * SMF_SCALE_TILE_GROUPS);
        }
    }

    SMF_DEVICE void copy_next(u32 stage) {
#pragma unroll
        for (int tile = 0; tile < kScaleTiles && next != nullptr; ++tile) {
            cp_async_4(x_scales_of(stage) + tile * SMF_SCALE_TILE_BYTES + producer_index() * 4, next, true);
            next += SMF_SCALE_TILE_GROUPS;
        }
    }
};

static SMF_DEVICE void load(const Piece &piece, Gatherer x, ScaleGatherer x_scales, Weights w, int width,
                            Ring &ring) {
    for (int k = piece.work.k_begin; k < piece.work.k_end; k += kStageK, ring.advance()) {
        ring.wait_empty();
        if (producer_index() == 0) {
            mbarrier_arrive_expect(ring.full_barrier(), Weights::stage_bytes(width));
            w.load(ring, k, piece.work.n0, width, int(piece.tile.expert));
        }
        gather_next(x, stage_address(ring));
        x_scales.copy_next(stage_address(ring));
        mbarrier_arrive_after_copies(ring.full_barrier());
    }
}

// cp.async can report only to its own block, so the odd one of a pair passes on each stage that it has
// filled.
static SMF_DEVICE void relay(const Work &work, Ring &ring) {
    for (int k = work.k_begin; k < work.k_end; k += kStageK, ring.advance()) {
        ring.wait_full();
        fence_proxy_async();
        mbarrier_arrive_remote(ring.full_barrier(), 0);
    }
}

static SMF_DEVICE void issue(const Problem &p) {
    Issuer issuer{chain_length(p), kRowsB};
    for (TableRing tables = make_table_ring();; tables.advance()) {
        tables.wait_full();
        const Piece piece = table_of(tables).piece;
        if (piece.tile.rows == 0) {
            return;
        }
        mbarrier_arrive(tables.empty_barrier());
        if (cluster_rank() == 0) {
            issuer.multiply(piece.work);
        } else {
            relay(piece.work, issuer.ring);
        }
    }
}

extern "C" __global__ void GEMM_CLUSTER_DIMS __launch_bounds__(kThreads, 1)
    SMF_ENTRY(GROUPED_PARAMETERS, SOURCE_PARAMETERS, const u8 *x_scales, int tile_width,
              TCGEN05_MAP_PARAMETERS) {
    const Call call = GROUPED_CALL;
    const int warp = warp_index(), width = kSwap ? tile_width : kTileN;
    if (threadIdx.x == 0) {
        make_ring().init(1 + kProducers + (cluster_rank() == 0 ? kClusterSize - 1 : 0), 1);
        make_table_ring().init(1, kMathWarps + 1);
        tma_prefetch_map(w);
    }
    set_up_accumulators(warp);
    let_later_kernels_start();
    wait_for_earlier_kernels();
    const PieceSchedule<kThreads> schedule(call, SOURCES, width);

    if (warp < kMathWarps) {
        if constexpr (kMovesRegisters) {
            registers_grow<kMathRegisters>();
        }
        Drain drain{{warp, lane_index()}, width};
        consume_pieces(call, lane_index(),
                       [&](const Problem &p, const Work &work) { drain.finish(p, work); });
    } else if (warp < kIssuingWarp) {
        if constexpr (kMovesRegisters) {
            registers_shrink<kProducerRegisters>();
        }
        Ring ring = make_ring();
        produce_pieces(schedule, [&](const Piece &piece, const PieceTable &table) {
            load(piece, Gatherer(x, table, piece.tile.rows, piece.work),
                 ScaleGatherer(x_scales, k, table, piece), TCGEN05_MAPS, width, ring);
        });
    } else {
        if constexpr (kMovesRegisters) {
            registers_shrink<kIssuerRegisters>();
        }
        if (warp == kIssuingWarp && elect_one()) {
            issue(call.whole);
        }
    }
    free_accumulators(warp);
}
