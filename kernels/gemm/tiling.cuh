// How a tensor-core kernel lays its tile out over warps and shared memory, from the variant's defines.
#pragma once

#include "gemm/problem.cuh"
#include "gemm/tcgen05/layout.h"
#include "ptx/sync.cuh"
#include "tile/swizzled.cuh"
#if GEMM_UNPACKS
#include "gemm/packed.cuh"
#endif

namespace smf {

constexpr int kTileM = GEMM_TILE_M;
constexpr int kTileN = GEMM_TILE_N;
constexpr int kStages = GEMM_STAGES;
constexpr int kMathWarps = GEMM_WARPS_M * GEMM_WARPS_N;
constexpr bool kWgmma = GEMM_WGMMA;
constexpr bool kTcgen05 = GEMM_TCGEN05;
constexpr int kScaleTiles = GEMM_SCALE_TILES;

// A replaying kernel folds the segments of k itself. Any other gives each segment to its own block.
constexpr bool kReplay = GEMM_REPLAY;

constexpr int kStageK = GEMM_K_BYTES * 8 / kValueBits;
constexpr int kRowBytes = GEMM_K_BYTES < SMF_GEMM_PANEL_BYTES ? GEMM_K_BYTES : SMF_GEMM_PANEL_BYTES;
constexpr int kPanels = GEMM_K_BYTES / kRowBytes;
constexpr int kPanelK = kRowBytes * 8 / kValueBits;
constexpr int kSliceBytes = 32; // of k, for one tensor-core instruction
constexpr int kPanelSlices = kRowBytes / kSliceBytes;

static_assert(SMF_GEMM_SEGMENT_UNIT % kStageK == 0, "a stage must not straddle segments");
static_assert(!kFp8 || kPanelK == 128, "fp8 sums move to fp32 once a panel, which must be every 128 k");

using Panel = SwizzledTile<kRowBytes>;

// A stage holds x's panels, then w's, and then for each 16 rows of packed weights the records of their
// groups, or the scales of microscales.cuh.
#if GEMM_UNPACKS
constexpr int kWeightBits = Codes::kBits;
constexpr int kStageRecordBytes = SMF_GEMM_STAGE_RECORDS(kStageK, GEMM_GROUP) * kRecordBytes;
constexpr int kStageBytes =
    SMF_GEMM_PACKED_STAGE_BYTES(kTileM, kTileN, GEMM_K_BYTES, kWeightBits, kStageRecordBytes);
static_assert(GEMM_SWAP && sizeof(In) == 2, "weights are unpacked into 16-bit fragments of A");
#else
constexpr int kWeightBits = kValueBits;
constexpr int kStageRecordBytes = 0;
#if GEMM_MICROSCALE
constexpr int kMicroscaleGroup = GEMM_MICROSCALE;
constexpr int kStageBytes =
    SMF_GEMM_SCALED_STAGE_BYTES(kTileM, kTileN, GEMM_K_BYTES, kStageK / kMicroscaleGroup);
#else
constexpr int kStageBytes =
    kTcgen05 ? SMF_TCGEN05_STAGE_BYTES(kTileM, kTileN, GEMM_K_BYTES, GEMM_CLUSTER, kScaleTiles)
             : SMF_GEMM_STAGE_BYTES(kTileM, kTileN, GEMM_K_BYTES);
#endif
#endif
constexpr int kWeightBytes = kStageK * kWeightBits / 8; // of each row in a stage
constexpr int kWeightRowBytes = kWeightBytes < SMF_GEMM_PANEL_BYTES ? kWeightBytes : SMF_GEMM_PANEL_BYTES;

using WeightPanel = SwizzledTile<kWeightRowBytes>;

SMF_DEVICE Panel x_panel(u32 stage, int panel) {
    return {stage + panel * kTileM * kRowBytes};
}

SMF_DEVICE WeightPanel w_panel(u32 stage, int panel) {
    constexpr int rows = kTileN / (kTcgen05 ? GEMM_CLUSTER : 1);
    return {stage + kTileM * GEMM_K_BYTES + panel * rows * kWeightRowBytes};
}

// `row` is a multiple of 16.
SMF_DEVICE u32 records_of(u32 stage, u32 row) {
    return w_panel(stage, 0).base + kTileN * kWeightBytes + row / SMF_PACKED_BLOCK_ROWS * kStageRecordBytes;
}

SMF_DEVICE int chunk_of(int slice) {
    return slice % kPanelSlices * (kSliceBytes / kChunkBytes);
}

// Tensor cores take A in 16 rows and B in 8. A is x, or with kSwap w, which wastes less on a few tokens.
constexpr bool kSwap = GEMM_SWAP;
constexpr int kWarpsA = kSwap ? GEMM_WARPS_N : GEMM_WARPS_M;
constexpr int kWarpsB = kMathWarps / kWarpsA;
constexpr int kBlocksA = (kSwap ? kTileN : kTileM) / kWarpsA / 16;
// Sums in tensor memory come into registers a chunk at a time.
constexpr int kWarpColumns = (kSwap ? kTileM : kTileN) / kWarpsB;
constexpr int kBlocksB =
    (kTcgen05 && kWarpColumns > SMF_TCGEN05_CHUNK_COLUMNS ? SMF_TCGEN05_CHUNK_COLUMNS : kWarpColumns) / 8;

static_assert(kBlocksA * 16 * kWarpColumns * kMathWarps == kTileM * kTileN &&
                  kWarpColumns % (kBlocksB * 8) == 0,
              "warps must cover the tile");
static_assert(!kTcgen05 || kWarpsA == 4, "a warp reaches a quarter of tensor memory's lanes");
static_assert(!kWgmma || kWarpsA % 4 == 0, "a warpgroup is four warps along A");

SMF_DEVICE Panel a_panel(u32 stage, int panel) {
    return {kSwap ? w_panel(stage, panel).base : x_panel(stage, panel).base};
}

SMF_DEVICE Panel b_panel(u32 stage, int panel) {
    return {kSwap ? x_panel(stage, panel).base : w_panel(stage, panel).base};
}

// A math warp's share of the tile. Its blocks of A alternate with those of the other warps, as wgmma has it,
// but in tensor memory they lie together.
struct WarpPlace {
    int warp, lane;

    SMF_DEVICE int a_row(int block) const {
        return (kTcgen05 ? u32(warp) % kWarpsA * kBlocksA + block : block * kWarpsA + u32(warp) % kWarpsA) *
               16;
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

// The same in int32, for int8.
struct IntegerSums {
    i32 row[kBlocksA][kBlocksB][4];

    SMF_DEVICE void convert_to(Sums &sums) const {
#pragma unroll
        for (int i = 0; i < kBlocksA * kBlocksB * 4; ++i) {
            sums.flat()[i] = __int2float_rn(row[i / 4 / kBlocksB][i / 4 % kBlocksB][i % 4]);
        }
    }
};

} // namespace smf
