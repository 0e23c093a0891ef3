// Sums `steps` stages of a pipeline with mma.sync, k ascending.
#pragma once

#include "gemm/tiling.cuh"
#include "ptx/mma.cuh"

namespace smf {

// A warp's operands for one slice of k.
struct Fragments {
    static_assert(kBlocksB % 2 == 0, "ldmatrix loads blocks of B in pairs");

    u32 a[kBlocksA][4];
    u32 b[kBlocksB / 2][4];

    SMF_DEVICE void load(u32 stage, int slice, WarpPlace warp) {
        const int panel = slice / kPanelSlices;
        const int chunk = slice % kPanelSlices * (kSliceBytes / kChunkBytes);
#pragma unroll
        for (int i = 0; i < kBlocksA; ++i) {
            a_panel(stage, panel).load_a(a[i], warp.a_row(i), chunk, warp.lane);
        }
#pragma unroll
        for (int j = 0; j < kBlocksB / 2; ++j) {
            b_panel(stage, panel).load_b(b[j], warp.b_row(2 * j), chunk, warp.lane);
        }
    }

    SMF_DEVICE void multiply_into(Sums &sums) const {
#pragma unroll
        for (int i = 0; i < kBlocksA; ++i) {
#pragma unroll
            for (int step = 0; step < kBlocksB; ++step) {
                const int j = i % 2 ? kBlocksB - 1 - step : step; // turning around reuses the last B
                mma<In>(sums.row[i][j], a[i], b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
            }
        }
    }
};

// Each slice is loaded while the one before it is multiplied, across the end of a stage too.
template <class Pipeline>
SMF_DEVICE void run_chain(Pipeline &pipeline, int steps, WarpPlace warp, Sums &sums) {
    constexpr int slices = kPanels * kPanelSlices;
    Fragments fragments[2];
    Sums panel_sums{};
    u32 stage = pipeline.acquire();
    fragments[0].load(stage, 0, warp);
#pragma unroll 1
    for (int left = steps; left > 0; --left) {
        pipeline.refill();
#pragma unroll
        for (int slice = 0; slice < slices; ++slice) {
            if (slice + 1 < slices) {
                fragments[(slice + 1) % 2].load(stage, slice + 1, warp);
            } else {
                pipeline.release();
                if (left > 1) {
                    stage = pipeline.acquire();
                    fragments[0].load(stage, 0, warp);
                }
            }
            fragments[slice % 2].multiply_into(kFp8 ? panel_sums : sums);
            if (kFp8 && (slice + 1) % kPanelSlices == 0) {
                sums.add(panel_sums);
                panel_sums = {};
            }
        }
    }
}

} // namespace smf
