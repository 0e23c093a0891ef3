// The two products of attention on mma.sync, for `Fragments` times 16 rows that share their B operands. Each
// output is one chain with k ascending, as in wgmma. An fp8 cache is widened between ldmatrix and mma.
#pragma once

#include "attention/fragment.cuh"
#include "attention/stream.cuh"
#include "ptx/fp8.cuh"
#include "ptx/mma.cuh"

namespace smf {

// With one stage every operand's address is constant, and there are no registers to keep them all.
SMF_DEVICE int operand_lane() {
    return kStages == 1 ? int(thread_index_here() % kWarpSize) : lane_index();
}

// The head's columns in a slice. Only the last may have fewer than a stage holds.
template <int Slice>
constexpr int kSliceColumns = Slice + 1 < kSlices ? kStageColumns : kHeadDim - Slice *kStageColumns;

// How many of a warp's accumulators a slice adds to, where its runs of 16 columns lie `Stride` apart.
template <int Slice, int Tiles, int Stride>
constexpr int kSliceTiles = kSlices == 1 ? Tiles : ceil_div(kSliceColumns<Slice>, Stride) * 2;

#ifndef FP8_CACHE

// Adds the scores of `Keys` keys, from row `first_key` of the stage on, to those from `first_tile` on.
template <int Keys, int Slice = 0, int Fragments, int Tiles>
SMF_DEVICE void multiply_keys(float (&scores)[Fragments][Tiles][4], int first_tile, Queries queries,
                              int first_row, Stage keys, int first_key) {
    const int lane = operand_lane();
    const u32 own_query = queries.address(first_row + lane % 16, lane / 16);
    const u32 own_key = keys.address(first_key + lane % 8 + lane / 16 * 8, lane / 8 % 2);
#pragma unroll
    for (int chunk = 0; chunk < kSliceColumns<Slice> / kChunkColumns; chunk += 2) {
        u32 a[Fragments][4];
#pragma unroll
        for (int f = 0; f < Fragments; ++f) {
            ldmatrix_x4(a[f], Queries::moved(own_query, f * kFragmentRows,
                                             Slice * kStageColumns / kChunkColumns + chunk));
        }
#pragma unroll
        for (int key = 0; key < Keys; key += 16) {
            u32 b[4];
            ldmatrix_x4(b, Stage::moved(own_key, key, chunk));
#pragma unroll
            for (int f = 0; f < Fragments; ++f) {
                mma<Element>(scores[f][first_tile + key / 8], a[f], b[0], b[1]);
                mma<Element>(scores[f][first_tile + key / 8 + 1], a[f], b[2], b[3]);
            }
        }
    }
}

// Adds a stage's values, with the weights from `first_step` on, to runs of 16 columns that lie `Stride`
// apart.
template <int Stride, int Slice = 0, int Fragments, int Tiles>
SMF_DEVICE void multiply_values(float (&output)[Fragments][Tiles][4],
                                const Weights<kBlockKeys> (&weights)[Fragments], int first_step, Stage values,
                                int first_column) {
    const int lane = operand_lane();
    const u32 own_value = values.address(lane % 16, first_column / kChunkColumns + lane / 16);
#pragma unroll
    for (int key = 0; key < kStageKeys; key += 16) {
#pragma unroll
        for (int own = 0; own < kSliceTiles<Slice, Tiles, Stride>; own += 2) {
            const int j = Slice * kSliceTiles<0, Tiles, Stride> + own;
            u32 b[4];
            ldmatrix_x4<true>(b, Stage::moved(own_value, key, own / 2 * Stride / kChunkColumns));
#pragma unroll
            for (int f = 0; f < Fragments; ++f) {
                mma<Element>(output[f][j], weights[f][first_step + key / 16], b[0], b[1]);
                mma<Element>(output[f][j + 1], weights[f][first_step + key / 16], b[2], b[3]);
            }
        }
    }
}

#else

// One ldmatrix brings 16 keys by 32 columns, which are two steps of k.
template <int Keys, int Slice = 0, int Fragments, int Tiles>
SMF_DEVICE void multiply_keys(float (&scores)[Fragments][Tiles][4], int first_tile, Queries queries,
                              int first_row, Stage keys, int first_key) {
    constexpr int kSteps = kSliceColumns<Slice> / 16;
    const int lane = operand_lane();
    const u32 own_query = queries.address(first_row + lane % 16, lane / 16);
    const u32 own_key = keys.address(first_key + lane % 16, lane / 16);
#pragma unroll
    for (int first = 0; first < kSteps; first += 2) {
        u32 codes[Keys / 16][4];
#pragma unroll
        for (int key = 0; key < Keys; key += 16) {
            ldmatrix_x4(codes[key / 16], Stage::moved(own_key, key, first));
        }
#pragma unroll
        for (int step = first; step < min(first + 2, kSteps); ++step) {
            u32 a[Fragments][4];
#pragma unroll
            for (int f = 0; f < Fragments; ++f) {
                ldmatrix_x4(a[f], Queries::moved(own_query, f * kFragmentRows,
                                                 Slice * kStageColumns / kChunkColumns + 2 * step));
            }
#pragma unroll
            for (int j = 0; j < Keys / 8; ++j) {
                const uint2 b = widen_e4m3<Element>(codes[j / 2][step % 2 * 2 + j % 2]);
#pragma unroll
                for (int f = 0; f < Fragments; ++f) {
                    mma<Element>(scores[f][first_tile + j], a[f], b.x, b.y);
                }
            }
        }
    }
}

// One ldmatrix brings 32 keys by a run of 16 columns. It transposes pairs of bytes, so a word holds an even
// and an odd column of two keys; the even columns go to a run's first tile, and the odd ones to its second.
template <int Stride, int Slice = 0, int Fragments, int Tiles>
SMF_DEVICE void multiply_values(float (&output)[Fragments][Tiles][4],
                                const Weights<kBlockKeys> (&weights)[Fragments], int first_step, Stage values,
                                int first_column) {
    static_assert(kStageKeys % kWarpSize == 0, "each lane addresses one key");
    const u32 own_value = values.address(operand_lane(), first_column / kChunkBytes);
#pragma unroll
    for (int key = 0; key < kStageKeys; key += kWarpSize) {
#pragma unroll
        for (int own = 0; own < kSliceTiles<Slice, Tiles, Stride>; own += 2) {
            const int j = Slice * kSliceTiles<0, Tiles, Stride> + own;
            u32 codes[4];
            ldmatrix_x4<true>(codes, Stage::moved(own_value, key, own / 2 * Stride / kChunkBytes));
#pragma unroll
            for (int step = 0; step < 2; ++step) {
                const uint2 low = widen_e4m3<Element, true>(codes[2 * step]);
                const uint2 high = widen_e4m3<Element, true>(codes[2 * step + 1]);
#pragma unroll
                for (int f = 0; f < Fragments; ++f) {
                    mma<Element>(output[f][j], weights[f][first_step + key / 16 + step], low.x, high.x);
                    mma<Element>(output[f][j + 1], weights[f][first_step + key / 16 + step], low.y, high.y);
                }
            }
        }
    }
}

#endif

} // namespace smf
