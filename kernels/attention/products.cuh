// The two products of attention on mma.sync, for `Fragments` times 16 rows that share their B operands. Each
// output is one chain with k ascending, as in wgmma.
#pragma once

#include "attention/fragment.cuh"
#include "attention/stream.cuh"
#include "ptx/mma.cuh"

namespace smf {

// With one stage every operand's address is constant, and there are no registers to keep them all.
SMF_DEVICE int operand_lane() {
    return kStages == 1 ? int(thread_index_here() % kWarpSize) : lane_index();
}

// Adds the scores of `Keys` keys, from row `first_key` of the stage on, to those from `first_tile` on.
template <int Keys, int Fragments, int Tiles>
SMF_DEVICE void multiply_keys(float (&scores)[Fragments][Tiles][4], int first_tile, Queries queries,
                              int first_row, Stage keys, int first_key) {
    const int lane = operand_lane();
    const u32 own_query = queries.address(first_row + lane % 16, lane / 16);
    const u32 own_key = keys.address(first_key + lane % 8 + lane / 16 * 8, lane / 8 % 2);
#pragma unroll
    for (int chunk = 0; chunk < kHeadDim / kChunkColumns; chunk += 2) {
        u32 a[Fragments][4];
#pragma unroll
        for (int f = 0; f < Fragments; ++f) {
            ldmatrix_x4(a[f], Queries::moved(own_query, f * kFragmentRows, chunk));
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
template <int Stride, int Fragments, int Tiles>
SMF_DEVICE void multiply_values(float (&output)[Fragments][Tiles][4],
                                const Weights<kBlockKeys> (&weights)[Fragments], int first_step, Stage values,
                                int first_column) {
    const int lane = operand_lane();
    const u32 own_value = values.address(lane % 16, first_column / kChunkColumns + lane / 16);
#pragma unroll
    for (int key = 0; key < kStageKeys; key += 16) {
#pragma unroll
        for (int j = 0; j < Tiles; j += 2) {
            u32 b[4];
            ldmatrix_x4<true>(b, Stage::moved(own_value, key, j / 2 * Stride / kChunkColumns));
#pragma unroll
            for (int f = 0; f < Fragments; ++f) {
                mma<Element>(output[f][j], weights[f][first_step + key / 16], b[0], b[1]);
                mma<Element>(output[f][j + 1], weights[f][first_step + key / 16], b[2], b[3]);
            }
        }
    }
}

} // namespace smf
