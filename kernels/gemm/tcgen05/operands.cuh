// Where a stage keeps its scales, and the loads that the dense and the grouped kernel share.
#pragma once

#include "gemm/tcgen05/accumulators.cuh"

namespace smf {

// For each 128 rows, a stage has kScaleTiles tiles along k.
constexpr int kScaleRunBytes = kScaleTiles * SMF_SCALE_TILE_BYTES;
constexpr int kScaleBytesOfX = SMF_TCGEN05_SCALE_BYTES(kTileM, kScaleTiles);
constexpr int kScaleBytesOfW = SMF_TCGEN05_SCALE_BYTES(kTileN, kScaleTiles);

SMF_DEVICE u32 x_scales_of(u32 stage) {
    return w_panel(stage, kPanels).base;
}

SMF_DEVICE u32 w_scales_of(u32 stage) {
    return x_scales_of(stage) + kScaleBytesOfX;
}

// Loads into the ring's stage. Both blocks of a dense pair report to the even one, which issues the products.
template <class... Expert>
SMF_DEVICE void load_box(const Ring &ring, u32 destination, const TensorMap &map, int column, int row,
                         Expert... expert) {
    if constexpr (kClusterSize == 1 || GEMM_GROUPED) {
        tma_load(destination, map, ring.full_barrier(), column, row, expert...);
    } else {
        tma_load_for_pair(destination, map, in_even_block(ring.full_barrier()), column, row);
    }
}

// A map of scales counts words of 8 bytes along k, and tiles along the rows.
template <class... Expert>
SMF_DEVICE void load_scales(const Ring &ring, u32 destination, const TensorMap &map, int k, int row,
                            Expert... expert) {
    if constexpr (kScaleTiles > 0) {
        load_box(ring, destination, map, u32(k) / kStageK * (kScaleRunBytes / 8),
                 u32(row) / SMF_SCALE_TILE_ROWS, expert...);
    }
}

// The parameters that describe w, and the maps that they make.
#if GEMM_SCALE_TILES
#define TCGEN05_MAP_PARAMETERS const __grid_constant__ TensorMap w, const __grid_constant__ TensorMap w_scales
#define TCGEN05_MAPS (Weights{w, w_scales})
#else
#define TCGEN05_MAP_PARAMETERS const __grid_constant__ TensorMap w
#define TCGEN05_MAPS (Weights{w, w})
#endif

struct Weights {
    const TensorMap &values, &scales;

    // Loads this block's share of `width` rows from n0 on.
    template <class... Expert>
    SMF_DEVICE void load(const Ring &ring, int k, int n0, int width, Expert... expert) const {
        const u32 stage = stage_address(ring);
#pragma unroll
        for (int panel = 0; panel < kPanels; ++panel) {
            load_box(ring, w_panel(stage, panel).base, values, u32(k + panel * kPanelK) / kElementValues,
                     n0 + cluster_rank() * (width / kClusterSize), expert...);
        }
        load_scales(ring, w_scales_of(stage), scales, k, n0, expert...);
    }

    static SMF_DEVICE int stage_bytes(int width) {
        return width / kClusterSize * GEMM_K_BYTES + kScaleBytesOfW;
    }
};

} // namespace smf
