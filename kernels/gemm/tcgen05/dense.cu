// GEMM on tcgen05: blocks, or pairs of them, stay resident and take tiles in turn. One thread loads by TMA,
// one issues the products, and the math warps store a tile's sums while the next one's are made.
//
// A launch may narrow the tiles to `width` columns of y, so that its last wave is as full as the others.
#include "gemm/tcgen05/drain.cuh"
#include "gemm/tcgen05/issuer.cuh"

using namespace smf;

constexpr int kWarps = SMF_TCGEN05_WARPS(kMathWarps, 1);
constexpr bool kMovesRegisters = kMathWarps == 8;
constexpr int kProducerRegisters = 40;
constexpr int kMathRegisters = 232;

// The last tiles move back along m as they do along n.
template <class Visit>
static SMF_DEVICE void for_each_tile(const Problem &p, int width, Visit visit) {
    Problem numbered = p;
    numbered.n = ceil_div(p.n, width);
    const Schedule<kTileM * kClusterSize, 1, !kReplay> schedule(numbered);
    for (u32 index = blockIdx.x / kClusterSize; index < schedule.count(); index += gridDim.x / kClusterSize) {
        Work work = schedule[index];
        work.m0 += cluster_rank() * kTileM;
        if constexpr (kScaleTiles == 0) {
            work.m0 = min(work.m0, max(p.m - kTileM, 0));
        }
        work.n0 = column_within(work.n0 * width, p.n, width);
        visit(work);
    }
}

struct Loader {
    const TensorMap &x, &x_scales;
    Weights w;
    int x_rows, width; // in a box. What lies behind them in a stage goes into sums that are never stored.
    Ring ring = make_ring();

    SMF_DEVICE void load(const Work &work) {
        const int bytes = x_rows * GEMM_K_BYTES + kScaleBytesOfX + Weights::stage_bytes(width);
        for (int k = work.k_begin; k < work.k_end; k += kStageK, ring.advance()) {
            ring.wait_empty();
            if (cluster_rank() == 0) {
                mbarrier_arrive_expect(ring.full_barrier(), bytes * kClusterSize);
            }
            w.load(ring, k, work.n0, width);
#pragma unroll
            for (int panel = 0; panel < kPanels; ++panel) {
                load_box(ring, x_panel(stage_address(ring), panel).base, x,
                         u32(k + panel * kPanelK) / kElementValues, work.m0);
            }
            load_scales(ring, x_scales_of(stage_address(ring)), x_scales, k, work.m0);
        }
    }
};

#if GEMM_SCALE_TILES
#define X_PARAMETERS const __grid_constant__ TensorMap x, const __grid_constant__ TensorMap x_scales
#define X_MAPS x, x_scales
#else
#define X_PARAMETERS const __grid_constant__ TensorMap x
#define X_MAPS x, x
#endif

extern "C" __global__ void GEMM_CLUSTER_DIMS __launch_bounds__(kWarps *kWarpSize, 1)
    SMF_ENTRY(GEMM_PARAMETERS, int width, X_PARAMETERS, TCGEN05_MAP_PARAMETERS) {
    const Problem p = GEMM_PROBLEM;
    const int warp = warp_index();
    if (threadIdx.x == 0) {
        make_ring().init(1, 1);
        tma_prefetch_map(w);
        tma_prefetch_map(x);
    }
    set_up_accumulators(warp);
    let_later_kernels_start();
    wait_for_earlier_kernels();

    if (warp < kMathWarps) {
        if constexpr (kMovesRegisters) {
            registers_grow<kMathRegisters>();
        }
        Drain drain{{warp, lane_index()}, width};
        for_each_tile(p, width, [&](const Work &work) { drain.finish(p, work); });
    } else {
        if constexpr (kMovesRegisters) {
            registers_shrink<kProducerRegisters>();
        }
        if (warp == kMathWarps && elect_one()) {
            Loader loader{X_MAPS, TCGEN05_MAPS, min(m, kTileM), width};
            for_each_tile(p, width, [&](const Work &work) { loader.load(work); });
        } else if (warp == kMathWarps + 1 && cluster_rank() == 0 && elect_one()) {
            Issuer issuer{chain_length(p), columns_of(width)};
            for_each_tile(p, width, [&](const Work &work) { issuer.multiply(work); });
        }
    }
    free_accumulators(warp);
}
