// Copies the scales of NVFP4, MXFP4 and MXFP8 to the stages by cp.async.
#pragma once

#include "gemm/microscales.cuh"
#include "gemm/schedule.cuh"

namespace smf {

// One thread's share of one operand's: a chunk of whole tiles, or else some words of one row.
template <class Scales, int Threads>
struct ScaleCopier {
    static constexpr int kWordStride = Scales::kStoredInTiles ? SMF_SCALE_TILE_BYTES : 4;
    static constexpr int kWordStep = Threads / Scales::kRows;
    static_assert(Threads % Scales::kRows == 0 && kStageWords * 4 <= kChunkBytes,
                  "threads must cover the rows");

    const u8 *source;

    static SMF_DEVICE int row() {
        return Scales::kHoldsTiles ? 0 : threadIdx.x % Scales::kRows;
    }

    SMF_DEVICE void copy_next(Scales panel, bool valid) {
        if constexpr (Scales::kHoldsTiles) {
            const u32 offset = threadIdx.x * kChunkBytes;
            if (offset < Scales::kBytes) {
                cp_async_16(panel.base + offset, source + offset, valid);
            }
        } else {
#pragma unroll
            for (int i = 0; i < ceil_div(kStageWords, kWordStep); ++i) {
                const u32 word = threadIdx.x / Scales::kRows + i * kWordStep;
                if (kStageWords % kWordStep == 0 || word < kStageWords) {
                    cp_async_4(panel.address(row(), word), source + word * kWordStride, valid);
                }
            }
        }
        source += kStageWords * kWordStride;
    }
};

// Rows past an operand's last repeat it.
template <int Threads>
struct ScaleCopiers {
    ScaleCopier<InputScales, Threads> x;
    ScaleCopier<WeightScales, Threads> w;
    int k_left;

    SMF_DEVICE ScaleCopiers(const Problem &p, const u8 *x_scales, const u8 *w_scales, const Work &work)
        : k_left(work.k_end - work.k_begin) {
        const u32 x_row = p.scale_row(min(work.m0 + x.row(), p.m - 1)),
                  w_row = min(work.n0 + w.row(), p.n - 1);
        x.source = InputScales::source(x_scales, x_row, work.k_begin, scales_in_a_row(p.k));
        w.source = WeightScales::source(w_scales, w_row, work.k_begin, scales_in_a_row(p.k));
    }

    SMF_DEVICE void copy_next(u32 stage) {
        x.copy_next(x_scale_panel(stage), k_left > 0);
        w.copy_next(w_scale_panel(stage), k_left > 0);
        k_left -= kStageK;
    }
};

} // namespace smf
