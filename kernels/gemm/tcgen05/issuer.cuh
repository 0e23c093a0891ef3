// The main loop: one thread issues all products of a block, or of a pair.
#pragma once

#include "gemm/tcgen05/operands.cuh"

namespace smf {

struct Issuer {
    int chain_k;
    int columns; // of the accumulator, that the products fill
    Accumulators sums{tmem_base()};
    Ring ring = make_ring();

    // Panels past the end of k are skipped, so every depth of stage issues the same products.
    SMF_DEVICE void multiply(const Work &work) {
        int left = 0; // of the chain
        for (int k = work.k_begin; k < work.k_end; ring.advance()) {
            ring.wait_full();
            if constexpr (GEMM_GROUPED) {
                fence_proxy_async(); // cp.async wrote the rows of x
            }
            tcgen05_fence_after_sync();
#pragma unroll
            for (int panel = 0; panel < kPanels && k < work.k_end; ++panel) {
                const bool continues = left > 0;
                if (!continues) {
                    sums.wait_drained();
                    left = min(chain_k, work.k_end - k);
                }
                multiply_panel(panel, work.n0, continues);
                k += kPanelK;
                left -= kPanelK;
                // First, so that no arrival is under way once the last sums are handed over.
                if (panel == kPanels - 1 || k >= work.k_end) {
                    tcgen05_commit<kClusterSize>(ring.empty_barrier());
                }
                if (left <= 0) {
                    sums.hand_over();
                }
            }
        }
    }

  private:
#if GEMM_SCALE_TILES
    static_assert(kPanels == 1, "a stage's scales are copied once");

    // A product takes as many scales of each row as a stage has tiles.
    static constexpr Tcgen05Scaling kScaling = kScaleTiles == 1   ? Tcgen05Scaling::mxfp8
                                               : kScaleTiles == 2 ? Tcgen05Scaling::mxfp4
                                                                  : Tcgen05Scaling::nvfp4;

    SMF_DEVICE u32 a_scales(int tile) const {
        return sums.base + kSumColumns + tile * kScaleColumnsA;
    }

    SMF_DEVICE u32 b_scales(int tile) const {
        return a_scales(kScaleTiles) + tile * kScaleColumnsB;
    }

    SMF_DEVICE void copy_scales(u32 stage) const {
        const u32 of_a = kSwap ? w_scales_of(stage) : x_scales_of(stage);
        const u32 of_b = kSwap ? x_scales_of(stage) : w_scales_of(stage);
#pragma unroll
        for (int tile = 0; tile < kScaleTiles; ++tile) {
            tmem_copy_scales<kClusterSize>(a_scales(tile), of_a + tile * SMF_SCALE_TILE_BYTES);
#pragma unroll
            for (int run = 0; run < ceil_div(kRowsB, SMF_SCALE_TILE_ROWS); ++run) {
                tmem_copy_scales<kClusterSize>(b_scales(tile) + run * SMF_SCALE_TILE_GROUPS,
                                               of_b + run * kScaleRunBytes + tile * SMF_SCALE_TILE_BYTES);
            }
        }
    }

    SMF_DEVICE void multiply_slice(int slice, u64 a, u64 b, int n0, bool accumulate) const {
        const int tile = slice * kScaleTiles / SMF_SCALE_TILE_GROUPS;
        const u32 shape = tcgen05_scaled_shape(kScaling, kRowsA * kClusterSize, kRowsB,
                                               slice * kScaleTiles % SMF_SCALE_TILE_GROUPS);
        // A narrow tile may start in the middle of its tile of scales, where a column holds 32 rows.
        const u32 skipped = kTileN < SMF_SCALE_TILE_ROWS ? u32(n0) % SMF_SCALE_TILE_ROWS / 32 : 0;
        tcgen05_scaled_mma<kScaling, kClusterSize>(sums.address(), a, b, shape, a_scales(tile),
                                                   b_scales(tile) + skipped, accumulate);
    }
#else
    SMF_DEVICE void copy_scales(u32) const {}

    SMF_DEVICE void multiply_slice(int, u64 a, u64 b, int, bool accumulate) const {
        tcgen05_mma<In, kClusterSize>(sums.address(), a, b, tcgen05_shape<In>(kRowsA * kClusterSize, columns),
                                      accumulate);
    }
#endif

    SMF_DEVICE void multiply_panel(int panel, int n0, bool continues) const {
        const u32 stage = stage_address(ring);
        const u64 a = tcgen05_descriptor(a_panel(stage, panel).base);
        const u64 b = tcgen05_descriptor(b_panel(stage, panel).base);
        copy_scales(stage);
#pragma unroll
        for (int slice = 0; slice < kPanelSlices; ++slice) {
            const int step = slice * kSliceBytes >> 4;
            multiply_slice(slice, a + step, b + step, n0, continues || slice > 0);
        }
    }
};

} // namespace smf
