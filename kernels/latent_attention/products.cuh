// The two products of a block, on mma.sync or on wgmma. Each score and each output is one chain with k
// ascending, so neither the instruction nor the tile changes a bit.
//
// For the scores a warp has 16 rows and a part of the keys. For the output it has a share of the columns: of
// all rows on mma.sync, and of the same 16 on wgmma.
#pragma once

#include "attention/fragment.cuh"
#include "latent_attention/stream.cuh"
#include "ptx/mma.cuh"
#if WGMMA
#include "ptx/wgmma.cuh"
#endif

namespace smf {

constexpr int kWarps = SMF_LATENT_WARPS;
constexpr int kFragments = kTileRows / kFragmentRows;
constexpr int kKeySteps = kBlockKeys / 16;
constexpr int kKeyParts = kWarps / kFragments < kKeySteps ? kWarps / kFragments : kKeySteps;
constexpr int kPartKeys = kBlockKeys / kKeyParts;
static_assert(kKeyParts <= SMF_LATENT_KEY_PARTS, "the planner sizes their maxima");

SMF_DEVICE int own_warp() {
    return thread_index_here() / kWarpSize;
}

SMF_DEVICE int scored_row() {
    return own_warp() % kFragments * kFragmentRows;
}

SMF_DEVICE int key_part() {
    return own_warp() / kFragments;
}

// A block's weights, [rows][keys].
SMF_DEVICE SwizzledTile<2 * kBlockKeys> weight_tile() {
    return {shared_base() + RowStream::kBytes};
}

// The sum of a row's weights is their product with a column of ones. It then has the order of the outputs,
// and counts the weights as they were rounded.
SMF_DEVICE void add_weights(float (&sums)[4], const u32 (&weights)[4]) {
    mma<Element>(sums, weights, pair_of_powers<Element>(0), pair_of_powers<Element>(0));
}

#if WGMMA

static_assert(kTileRows == 64 && kBlockKeys == 64 && kHeadDim % (2 * kPanelColumns) == 0,
              "each of two warpgroups has all rows, and whole panels of the output");
constexpr int kOwnFragments = 1;
constexpr int kOwnColumns = kHeadDim / 2;
constexpr int kRunStride = 16;
constexpr int kStepBytes = 32; // of k, in one wgmma

SMF_DEVICE int output_row(int) {
    return scored_row();
}

SMF_DEVICE int output_column() {
    return key_part() * kOwnColumns;
}

// Descriptors live in uniform registers, so the compiler must know that all lanes agree.
SMF_DEVICE int warpgroup() {
    return warp_index() / kFragments;
}

SMF_DEVICE void multiply_keys(Accumulators<kPartKeys> &scores, Stage stage) {
    const u64 queries = wgmma_descriptor(RowStream::queries().base);
    const u64 keys = wgmma_descriptor(stage.base + warpgroup() * kPartKeys * kRowBytes);
    wgmma_pin(scores);
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < kKeyDim / 16; ++step) {
        const int offset = step / 4 * Stage::kPanelBytes + step % 4 * kStepBytes;
        Wgmma<kPartKeys>::ss<Element>(scores, queries + (offset >> 4), keys + (offset >> 4), true);
    }
    wgmma_commit();
    wgmma_wait<0>();
    wgmma_pin(scores);
}

SMF_DEVICE void multiply_values(Accumulators<kOwnColumns> (&output)[1], float (&sums)[1][4], Stage stage) {
    const u64 weights = wgmma_descriptor(weight_tile().base);
    const u64 values = wgmma_descriptor(
        stage.base + warpgroup() * (kOwnColumns / kPanelColumns) * Stage::kPanelBytes, Stage::kPanelBytes);
    wgmma_pin(output[0]);
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < kKeySteps; ++step) {
        Wgmma<kOwnColumns>::ss<Element, true>(output[0], weights + (step * kStepBytes >> 4),
                                              values + (step * 16 * kRowBytes >> 4), true);
    }
    wgmma_commit();
#pragma unroll
    for (int step = 0; step < kKeySteps; ++step) {
        u32 a[4];
        weight_tile().load_a(a, scored_row(), 2 * step, lane_index());
        add_weights(sums[0], a);
    }
    wgmma_wait<0>();
    wgmma_pin(output[0]);
}

#else

constexpr int kOwnFragments = kFragments;
constexpr int kOwnColumns = 16 * smf_latent_runs(kHeadDim);
constexpr int kRunStride = 16 * kWarps;

SMF_DEVICE int output_row(int fragment) {
    return fragment * kFragmentRows;
}

SMF_DEVICE int output_column() {
    return own_warp() * 16;
}

SMF_DEVICE void multiply_keys(Accumulators<kPartKeys> &scores, Stage stage) {
    const int lane = thread_index_here() % kWarpSize;
    const u32 own_query = RowStream::queries().address(scored_row() + lane % 16, lane / 16);
    const u32 own_key = stage.address(key_part() * kPartKeys + lane % 8 + lane / 16 * 8, lane / 8 % 2);
#pragma unroll
    for (int chunk = 0; chunk < kKeyDim / kChunkColumns; chunk += 2) {
        u32 a[4];
        ldmatrix_x4(a, Queries::moved(own_query, 0, chunk));
#pragma unroll
        for (int key = 0; key < kPartKeys; key += 16) {
            u32 b[4];
            ldmatrix_x4(b, Stage::moved(own_key, key, chunk));
            mma<Element>(scores[key / 8], a, b[0], b[1]);
            mma<Element>(scores[key / 8 + 1], a, b[2], b[3]);
        }
    }
}

SMF_DEVICE void multiply_values(Accumulators<kOwnColumns> (&output)[kFragments], float (&sums)[kFragments][4],
                                Stage stage) {
    const int lane = thread_index_here() % kWarpSize;
    const u32 own_value = stage.address(lane % 16, output_column() / kChunkColumns + lane / 16);
#pragma unroll
    for (int step = 0; step < kKeySteps; ++step) {
        u32 a[kFragments][4];
#pragma unroll
        for (int f = 0; f < kFragments; ++f) {
            weight_tile().load_a(a[f], output_row(f), 2 * step, lane);
            add_weights(sums[f], a[f]);
        }
#pragma unroll
        for (int run = 0; run < kOwnColumns / 16; ++run) {
            if ((run + 1) * kRunStride > kHeadDim && run * kRunStride + output_column() >= kHeadDim) {
                continue;
            }
            u32 b[4];
            ldmatrix_x4<true>(b, Stage::moved(own_value, 16 * step, run * kRunStride / kChunkColumns));
#pragma unroll
            for (int f = 0; f < kFragments; ++f) {
                mma<Element>(output[f][2 * run], a[f], b[0], b[1]);
                mma<Element>(output[f][2 * run + 1], a[f], b[2], b[3]);
            }
        }
    }
}

#endif

} // namespace smf
