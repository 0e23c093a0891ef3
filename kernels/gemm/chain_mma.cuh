// Sums `steps` stages of a pipeline with mma.sync, k ascending.
#pragma once

#include "gemm/operand_a.cuh"
#include "gemm/promotion.cuh"
#include "ptx/mma.cuh"
#if GEMM_MICROSCALE
#include "gemm/microscales.cuh"
#endif

namespace smf {

// A warp's operands for one slice of k.
struct Fragments {
    static_assert(kBlocksB % 2 == 0, "ldmatrix loads blocks of B in pairs");

    FragmentsA a;
    u32 b[kBlocksB / 2][4];
#if GEMM_MICROSCALE
    ScaleFragments scales;
#endif

    SMF_DEVICE void load(OperandA &operand_a, const Fragments &before, u32 stage, int slice, WarpPlace warp) {
#if GEMM_MICROSCALE
        scales.load(before.scales, stage, slice, warp);
#endif
        operand_a.load(a, stage, slice, warp);
#pragma unroll
        for (int j = 0; j < kBlocksB / 2; ++j) {
            b_panel(stage, slice / kPanelSlices).load_b(b[j], warp.b_row(2 * j), chunk_of(slice), warp.lane);
        }
    }

    template <class AnySums>
    SMF_DEVICE void multiply_into(AnySums &sums) const {
#pragma unroll
        for (int i = 0; i < kBlocksA; ++i) {
#pragma unroll
            for (int step = 0; step < kBlocksB; ++step) {
                const int j = i % 2 ? kBlocksB - 1 - step : step; // turning around reuses the last B
                const u32 b0 = b[j / 2][j % 2 * 2], b1 = b[j / 2][j % 2 * 2 + 1];
#if GEMM_MICROSCALE
                mma_scaled<In, kMicroscaleGroup>(sums.row[i][j], a[i], b0, b1, scales.a[i], scales.b[j]);
#else
                mma<In>(sums.row[i][j], a[i], b0, b1);
#endif
            }
        }
    }
};

// Each slice is loaded while the one before it is multiplied, across the end of a stage too.
template <class Pipeline, class AnySums>
SMF_DEVICE void run_chain(Pipeline &pipeline, int steps, WarpPlace warp, Promotion &promotion,
                          AnySums &sums) {
    constexpr int slices = kPanels * kPanelSlices;
    Fragments fragments[2];
    OperandA operand_a;
    AnySums panel_sums{};
    Promotion::Scales scales;
    u32 stage = pipeline.acquire();
    fragments[0].load(operand_a, fragments[1], stage, 0, warp);
#pragma unroll 1
    for (int left = steps; left > 0; --left) {
        pipeline.refill();
#pragma unroll
        for (int slice = 0; slice < slices; ++slice) {
            if (slice % kPanelSlices == 0) {
                scales = promotion.next();
            }
            if (slice + 1 < slices) {
                fragments[(slice + 1) % 2].load(operand_a, fragments[slice % 2], stage, slice + 1, warp);
            } else {
                pipeline.release();
                if (left > 1) {
                    stage = pipeline.acquire();
                    fragments[0].load(operand_a, fragments[1], stage, 0, warp);
                }
            }
            fragments[slice % 2].multiply_into(kFp8 ? panel_sums : sums);
            if constexpr (kFp8 && is_same<AnySums, Sums>) {
                if ((slice + 1) % kPanelSlices == 0) {
#pragma unroll
                    for (int i = 0; i < kBlocksA; ++i) {
                        Promotion::add(sums, i, panel_sums.row[i], scales);
                    }
                    panel_sums = {};
                }
            }
        }
    }
}

} // namespace smf
