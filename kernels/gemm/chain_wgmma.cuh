// Sums `steps` stages of a pipeline with wgmma, k ascending.
#pragma once

#include "gemm/tiling.cuh"
#include "ptx/wgmma.cuh"

namespace smf {

// Starts the products of one panel for one block of A.
SMF_DEVICE void start_panel(SumRow &sums, u32 stage, int panel, int block, WarpPlace warp, bool accumulate) {
    const WarpPlace leader{warp.warp & ~3, 0};
    const u64 a = wgmma_descriptor(a_panel(stage, panel).address(leader.a_row(block), 0));
    const u64 b = wgmma_descriptor(b_panel(stage, panel).address(leader.b_row(0), 0));
#pragma unroll
    for (int slice = 0; slice < kPanelSlices; ++slice) {
        const int offset = slice * kSliceBytes >> 4;
        Wgmma<kBlocksB * 8>::ss<In>(sums, a + offset, b + offset, accumulate || slice > 0);
    }
}

SMF_DEVICE void pin(Sums &sums) {
#pragma unroll
    for (int i = 0; i < kBlocksA; ++i) {
        wgmma_pin(sums.row[i]);
    }
}

// One stage's products stay in flight while the next stage's are started.
template <class Pipeline>
SMF_DEVICE void run_16_bit_chain(Pipeline &pipeline, int steps, WarpPlace warp, Sums &sums) {
    pin(sums);
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
        const u32 stage = pipeline.acquire();
        wgmma_fence();
#pragma unroll
        for (int i = 0; i < kPanels * kBlocksA; ++i) {
            start_panel(sums.row[i % kBlocksA], stage, i / kBlocksA, i % kBlocksA, warp, true);
        }
        wgmma_commit();
        wgmma_wait<1>();
        if (step > 0) {
            pipeline.release();
        }
    }
    wgmma_wait<0>();
    pin(sums);
    pipeline.release();
}

// The tensor cores keep few bits of an fp8 sum, so each panel is summed apart and added in fp32. Small tiles
// have the registers to start all panels of a stage at once.
template <class Pipeline>
SMF_DEVICE void run_fp8_chain(Pipeline &pipeline, int steps, WarpPlace warp, Sums &sums) {
    SumRow parts[kPanels] = {};
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
        const u32 stage = pipeline.acquire();
#pragma unroll
        for (int block = 0; block < kBlocksA; ++block) {
#pragma unroll
            for (int panel = 0; panel < kPanels; ++panel) {
                wgmma_pin(parts[panel]);
            }
            wgmma_fence();
#pragma unroll
            for (int panel = 0; panel < kPanels; ++panel) {
                start_panel(parts[panel], stage, panel, block, warp, false);
            }
            wgmma_commit();
            wgmma_wait<0>();
            if (block == kBlocksA - 1) {
                pipeline.release();
            }
#pragma unroll
            for (int panel = 0; panel < kPanels; ++panel) {
                wgmma_pin(parts[panel]);
                add_row(sums.row[block], parts[panel]);
            }
        }
    }
}

template <class Pipeline>
SMF_DEVICE void run_chain(Pipeline &pipeline, int steps, WarpPlace warp, Sums &sums) {
    if constexpr (kFp8) {
        run_fp8_chain(pipeline, steps, warp, sums);
    } else {
        run_16_bit_chain(pipeline, steps, warp, sums);
    }
}

} // namespace smf
