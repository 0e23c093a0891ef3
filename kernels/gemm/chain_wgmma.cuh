// Sums `steps` stages of a pipeline with wgmma, k ascending.
#pragma once

#include "gemm/operand_a.cuh"
#include "gemm/promotion.cuh"
#include "ptx/wgmma.cuh"

namespace smf {

// Starts the products of one panel for one block of A.
template <class Row>
SMF_DEVICE void start_panel(Row &sums, u32 stage, int panel, int block, WarpPlace warp, bool accumulate) {
    const WarpPlace leader{warp.warp & ~3, 0};
    const u64 a = wgmma_descriptor(a_panel(stage, panel).address(leader.a_row(block), 0));
    const u64 b = wgmma_descriptor(b_panel(stage, panel).address(leader.b_row(0), 0));
#pragma unroll
    for (int slice = 0; slice < kPanelSlices; ++slice) {
        const int offset = slice * kSliceBytes >> 4;
        Wgmma<kBlocksB * 8>::ss<In>(sums, a + offset, b + offset, accumulate || slice > 0);
    }
}

template <class AnySums>
SMF_DEVICE void pin(AnySums &sums) {
#pragma unroll
    for (int i = 0; i < kBlocksA; ++i) {
        wgmma_pin(sums.row[i]);
    }
}

// One stage's products stay in flight while the next stage's are started.
template <class Pipeline, class AnySums>
SMF_DEVICE void run_whole_chain(Pipeline &pipeline, int steps, WarpPlace warp, AnySums &sums) {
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

// A comes from registers, which must not change while products are in flight. So a warpgroup unpacks a panel
// while the other one's products keep the tensor cores busy.
template <class Pipeline, class T = In>
SMF_DEVICE void run_unpacking_chain(Pipeline &pipeline, int steps, WarpPlace warp, Sums &sums) {
    static_assert(!kUnpacks || kPanels == 1, "a stage is unpacked at once");
    OperandA operand_a;
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
        const u32 stage = pipeline.acquire();
        FragmentsA a[kPanelSlices];
#pragma unroll
        for (int slice = 0; slice < kPanelSlices; ++slice) {
            operand_a.load(a[slice], stage, slice, warp);
            wgmma_pin(a[slice]);
        }
        const u64 b = wgmma_descriptor(b_panel(stage, 0).address(WarpPlace{warp.warp & ~3, 0}.b_row(0), 0));
        pin(sums);
        wgmma_fence();
#pragma unroll
        for (int i = 0; i < kPanelSlices * kBlocksA; ++i) {
            Wgmma<kBlocksB * 8>::rs<T>(sums.row[i % kBlocksA], a[i / kBlocksA][i % kBlocksA],
                                       b + (i / kBlocksA * kSliceBytes >> 4), true);
        }
        wgmma_commit();
        wgmma_wait<0>();
        pin(sums);
        pipeline.release();
    }
}

// Each panel is summed apart; see promotion.cuh. Small tiles have the registers to start all panels of a
// stage at once.
template <class Pipeline, class Row = SumRow>
SMF_DEVICE void run_fp8_chain(Pipeline &pipeline, int steps, WarpPlace warp, Promotion &promotion,
                              Sums &sums) {
    Row parts[kPanels] = {};
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
        Promotion::Scales scales[kPanels];
#pragma unroll
        for (int panel = 0; panel < kPanels; ++panel) {
            scales[panel] = promotion.next();
        }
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
                Promotion::add(sums, block, parts[panel], scales[panel]);
            }
        }
    }
}

template <class Pipeline, class AnySums>
SMF_DEVICE void run_chain(Pipeline &pipeline, int steps, WarpPlace warp, Promotion &promotion,
                          AnySums &sums) {
    if constexpr (kUnpacks) {
        run_unpacking_chain(pipeline, steps, warp, sums);
    } else if constexpr (kFp8) {
        run_fp8_chain(pipeline, steps, warp, promotion, sums);
    } else {
        run_whole_chain(pipeline, steps, warp, sums);
    }
}

} // namespace smf
