// How a tensor-core kernel lays its tile out over warps and shared memory, from the variant's defines.
#pragma once

#include "gemm/problem.cuh"
#include "ptx/sync.cuh"
#include "tile/swizzled.cuh"

namespace smf {

constexpr int kTileM = GEMM_TILE_M;
constexpr int kTileN = GEMM_TILE_N;
constexpr int kStages = GEMM_STAGES;
constexpr int kMathWarps = GEMM_WARPS_M * GEMM_WARPS_N;
constexpr bool kWgmma = GEMM_WGMMA;

// A replaying kernel folds the segments of k itself. Any other gives each segment to its own block.
constexpr bool kReplay = GEMM_REPLAY;

constexpr int kStageK = GEMM_K_BYTES / sizeof(In);
constexpr int kStageBytes = SMF_GEMM_STAGE_BYTES(kTileM, kTileN, GEMM_K_BYTES);
constexpr int kRowBytes = GEMM_K_BYTES < SMF_GEMM_PANEL_BYTES ? GEMM_K_BYTES : SMF_GEMM_PANEL_BYTES;
constexpr int kPanels = GEMM_K_BYTES / kRowBytes;
constexpr int kPanelK = kRowBytes / sizeof(In);
constexpr int kSliceBytes = 32; // of k, for one tensor-core instruction
constexpr int kPanelSlices = kRowBytes / kSliceBytes;

static_assert(SMF_GEMM_SEGMENT_UNIT % kStageK == 0, "a stage must not straddle segments");
static_assert(!kFp8 || kPanelK == 128, "fp8 sums move to fp32 once a panel, which must be every 128 k");

using Panel = SwizzledTile<kRowBytes>;

SMF_DEVICE Panel x_panel(u32 stage, int panel) {
    return {stage + panel * (kTileM + kTileN) * kRowBytes};
}

SMF_DEVICE Panel w_panel(u32 stage, int panel) {
    return {x_panel(stage, panel).base + kTileM * kRowBytes};
}

// Tensor cores take A in 16 rows and B in 8. A is x, or with kSwap w, which wastes less on a few tokens.
constexpr bool kSwap = GEMM_SWAP;
constexpr int kWarpsA = kSwap ? GEMM_WARPS_N : GEMM_WARPS_M;
constexpr int kWarpsB = kMathWarps / kWarpsA;
constexpr int kBlocksA = (kSwap ? kTileN : kTileM) / kWarpsA / 16;
constexpr int kBlocksB = (kSwap ? kTileM : kTileN) / kWarpsB / 8;

static_assert(kBlocksA * 16 * kBlocksB * 8 * kMathWarps == kTileM * kTileN, "warps must cover the tile");
static_assert(!kWgmma || kWarpsA % 4 == 0, "a warpgroup is four warps along A");

SMF_DEVICE Panel a_panel(u32 stage, int panel) {
    return kSwap ? w_panel(stage, panel) : x_panel(stage, panel);
}

SMF_DEVICE Panel b_panel(u32 stage, int panel) {
    return kSwap ? x_panel(stage, panel) : w_panel(stage, panel);
}

// A math warp's share of the tile. Its blocks of A alternate with those of the other warps, as wgmma has it.
struct WarpPlace {
    int warp, lane;

    SMF_DEVICE int a_row(int block) const {
        return (block * kWarpsA + u32(warp) % kWarpsA) * 16;
    }

    SMF_DEVICE int b_row(int block) const {
        return (u32(warp) / kWarpsA * kBlocksB + block) * 8;
    }
};

using SumRow = float[kBlocksB][4];

SMF_DEVICE void add_row(SumRow &total, const SumRow &part) {
#pragma unroll
    for (int i = 0; i < kBlocksB * 4; ++i) {
        total[i / 4][i % 4] = __fadd_rn(total[i / 4][i % 4], part[i / 4][i % 4]);
    }
}

// One thread's sums: 16x8 blocks in the layout of ptx/mma.cuh.
struct Sums {
    using Flat = float[kBlocksA * kBlocksB * 4];

    SumRow row[kBlocksA];

    SMF_DEVICE Flat &flat() {
        return reinterpret_cast<Flat &>(row);
    }

    SMF_DEVICE void add(const Sums &part) {
#pragma unroll
        for (int i = 0; i < kBlocksA; ++i) {
            add_row(row[i], part.row[i]);
        }
    }
};

} // namespace smf
