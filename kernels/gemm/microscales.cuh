// The scales of NVFP4, MXFP4 and MXFP8 in a stage, and their way from there to mma.sync.
#pragma once

#include "gemm/tiling.cuh"
#include "ptx/mma_scaled.cuh"

namespace smf {

// A word holds four scales of one row, as it does in a tile of them.
constexpr int kWordK = SMF_SCALE_TILE_GROUPS * kMicroscaleGroup;
constexpr int kStageWords = kStageK / kWordK;

static_assert(kStageK % kWordK == 0 && SMF_SCALED_DEPTH_UNIT % kStageK == 0,
              "a stage takes whole words, and never passes the end of a row's scales");

SMF_DEVICE u32 scales_in_a_row(int k) {
    return (u32(k - 1) / SMF_SCALED_DEPTH_UNIT + 1) * (SMF_SCALED_DEPTH_UNIT / kMicroscaleGroup);
}

// One operand's scales. Whole tiles lie as they do in memory, and other rows' words as [word][row].
template <int Rows, bool StoredInTiles>
struct ScalePanel {
    static constexpr int kRows = Rows;
    static constexpr int kBytes = Rows * kStageWords * 4;
    static constexpr bool kStoredInTiles = StoredInTiles;
    static constexpr bool kHoldsTiles = StoredInTiles && Rows == SMF_SCALE_TILE_ROWS;

    u32 base;

    SMF_DEVICE u32 address(u32 row, int word) const {
        return base + word * Rows * 4 + (kHoldsTiles ? SMF_SCALE_OF_ROW(row, 0) : row * 4);
    }

    // Where in memory a row's scales of that k start. k is a multiple of kWordK.
    static SMF_DEVICE const u8 *source(const u8 *scales, u64 row, u32 k, u32 row_scales) {
        const u32 group = k / kMicroscaleGroup;
        return scales + (StoredInTiles ? SMF_SCALE_OF_ROW(row, row_scales) + SMF_SCALE_OF_GROUP(group)
                                       : row * row_scales + group);
    }
};

using InputScales = ScalePanel<kTileM, !GEMM_GROUPED>;
using WeightScales = ScalePanel<kTileN, true>;

SMF_DEVICE InputScales x_scale_panel(u32 stage) {
    return {records_of(stage, 0)};
}

SMF_DEVICE WeightScales w_scale_panel(u32 stage) {
    return {records_of(stage, 0) + InputScales::kBytes};
}

// A warp's scales for one slice of k, or the words that hold those of several slices.
struct ScaleFragments {
    static constexpr int kWordSlices = kWordK / (kSliceBytes * kElementValues);

    u32 a[kBlocksA], b[kBlocksB];

    // In a tile, rows g and g + 8 of a block share a bank. So odd lanes take each two blocks the other way
    // round.
    template <class Scales>
    SMF_DEVICE void load_a(Scales panel, int word, WarpPlace warp) {
        static_assert(!Scales::kHoldsTiles || (kBlocksA % 2 == 0 && kWarpsA % 2 == 0),
                      "two neighbouring blocks of a warp must lie in different banks");
        const u32 odd = u32(warp.lane) % 2, turned = Scales::kHoldsTiles ? odd : 0;
        u32 loaded[kBlocksA];
#pragma unroll
        for (int i = 0; i < kBlocksA; ++i) {
            loaded[i] =
                load_shared<u32>(panel.address(warp.a_row(i ^ turned) + u32(warp.lane) / 4 + odd * 8, word));
        }
#pragma unroll
        for (int i = 0; i < kBlocksA; ++i) {
            a[i] = turned ? loaded[i ^ int(Scales::kHoldsTiles)] : loaded[i];
        }
    }

    template <class Scales>
    SMF_DEVICE void load_b(Scales panel, int word, WarpPlace warp) {
#pragma unroll
        for (int j = 0; j < kBlocksB; ++j) {
            b[j] = load_shared<u32>(panel.address(warp.b_row(j) + u32(warp.lane) / 4, word));
        }
    }

    // Call it for each slice in turn. It shifts the slice's scales to the lowest bytes, so that the
    // instruction needs no other selector than the one that Triton's output confirms.
    SMF_DEVICE void load(const ScaleFragments &before, u32 stage, int slice, WarpPlace warp) {
        if (slice % kWordSlices != 0) {
            constexpr int shift = 32 / kWordSlices % 32;
#pragma unroll
            for (int i = 0; i < kBlocksA; ++i) {
                a[i] = before.a[i] >> shift;
            }
#pragma unroll
            for (int j = 0; j < kBlocksB; ++j) {
                b[j] = before.b[j] >> shift;
            }
            return;
        }
#if GEMM_SWAP
        load_a(w_scale_panel(stage), slice / kWordSlices, warp);
        load_b(x_scale_panel(stage), slice / kWordSlices, warp);
#else
        load_a(x_scale_panel(stage), slice / kWordSlices, warp);
        load_b(w_scale_panel(stage), slice / kWordSlices, warp);
#endif
    }
};

} // namespace smf
