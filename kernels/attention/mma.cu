// Flash attention on mma.sync, for prefill or for decode. A warp owns its rows for all keys, so no sum
// crosses warps. Decode has few rows: warps without any only help to load.
#include "attention/fragment.cuh"
#include "attention/schedule.cuh"
#include "attention/stream.cuh"
#include "ptx/mma.cuh"

namespace smf {

constexpr int kFragments = ceil_div(kTileRows, kWarps *kFragmentRows); // of each warp

using Queries = HeadTile<kTileRows>;
using Stage = KeyValueStream::Stage;

// One warp's rows of a tile.
class WarpRows {
  public:
    SMF_DEVICE WarpRows(const Call &call, const Tile &tile)
        : call(call), tile(tile), first_row(warp_index() * kFragments * kFragmentRows) {}

    SMF_DEVICE bool busy() const {
        return !kDecode || tile.has_row(first_row);
    }

    SMF_DEVICE void attend_block(Queries queries, KeyValueStream &stream, int block) {
        Scores scores[kFragments] = {};
        Weights weights[kFragments];
#pragma unroll
        for (int part = 0; part < kBlockParts; ++part) {
            const Stage keys = stream.next();
            if (busy()) {
                multiply_keys(scores, queries, keys, part);
            }
        }
        if (busy()) {
#pragma unroll
            for (int f = 0; f < kFragments; ++f) {
                softmax[f].step(call, tile, row_of(f), block, scores[f]).apply(output[f]);
                round_weights(weights[f], scores[f]);
            }
        }
#pragma unroll
        for (int part = 0; part < kBlockParts; ++part) {
            const Stage values = stream.next();
            if (busy()) {
                multiply_values(weights, values, part);
            }
        }
    }

    SMF_DEVICE void close_segment(int slot, bool first, bool last) {
#pragma unroll
        for (int f = 0; f < kFragments; ++f) {
            softmax[f] = softmax[f].close();
            if (slot != kNoSlot) {
                store_partial(call, tile, row_of(f), slot, softmax[f], output[f]);
            } else {
                total(f).add(softmax[f], output[f], first, last);
            }
        }
    }

    SMF_DEVICE void open_segment() {
#pragma unroll
        for (int f = 0; f < kFragments; ++f) {
            softmax[f] = {};
#pragma unroll
            for (int i = 0; i < kOutputTiles * 4; ++i) {
                output[f][i / 4][i % 4] = 0.0f;
            }
        }
    }

    SMF_DEVICE void store() const {
#pragma unroll
        for (int f = 0; f < kFragments; ++f) {
            store_output(call, tile, row_of(f), softmax[f], output[f]);
        }
    }

  private:
    const Call &call;
    const Tile &tile;
    int first_row;
    Softmax softmax[kFragments];
    Output output[kFragments];

    SMF_DEVICE int row_of(int fragment) const {
        return first_row + fragment * kFragmentRows;
    }

    SMF_DEVICE Total &total(int fragment) const {
        const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
        Total *totals = reinterpret_cast<Total *>(call.workspace + call.totals_offset);
        return totals[u32(block * kTileRows + row_of(fragment)) / kFragmentRows];
    }

    SMF_DEVICE void multiply_keys(Scores (&scores)[kFragments], Queries queries, Stage keys, int part) const {
        const int lane = lane_index();
        const u32 own_query = queries.address(first_row + lane % 16, lane / 16);
        const u32 own_key = keys.address(lane % 8 + lane / 16 * 8, lane / 8 % 2);
#pragma unroll
        for (int chunk = 0; chunk < kHeadDim / kChunkColumns; chunk += 2) {
            u32 a[kFragments][4];
#pragma unroll
            for (int f = 0; f < kFragments; ++f) {
                ldmatrix_x4(a[f], Queries::moved(own_query, f * kFragmentRows, chunk));
            }
#pragma unroll
            for (int key = 0; key < kStageKeys; key += 16) {
                const int j = (part * kStageKeys + key) / 8;
                u32 b[4];
                ldmatrix_x4(b, Stage::moved(own_key, key, chunk));
#pragma unroll
                for (int f = 0; f < kFragments; ++f) {
                    mma<Element>(scores[f][j], a[f], b[0], b[1]);
                    mma<Element>(scores[f][j + 1], a[f], b[2], b[3]);
                }
            }
        }
    }

    SMF_DEVICE void multiply_values(const Weights (&weights)[kFragments], Stage values, int part) {
        const u32 own_value = values.address(lane_index() % 16, lane_index() / 16);
#pragma unroll
        for (int key = 0; key < kStageKeys; key += 16) {
            const int step = (part * kStageKeys + key) / 16;
#pragma unroll
            for (int chunk = 0; chunk < kOutputTiles; chunk += 2) {
                u32 b[4];
                ldmatrix_x4<true>(b, Stage::moved(own_value, key, chunk));
#pragma unroll
                for (int f = 0; f < kFragments; ++f) {
                    mma<Element>(output[f][chunk], weights[f][step], b[0], b[1]);
                    mma<Element>(output[f][chunk + 1], weights[f][step], b[2], b[3]);
                }
            }
        }
    }
};

// The tile's description stays in shared memory, to leave the registers to the accumulators.
SMF_DEVICE const Tile &share(const Tile &tile) {
    Tile &shared = *reinterpret_cast<Tile *>(shared_pointer(Queries::kBytes + kStages * Stage::kBytes));
    if (threadIdx.x == 0) {
        shared = tile;
    }
    __syncthreads();
    return shared;
}

SMF_DEVICE void attend(const Call &call, const Tile &tile, int slot) {
    const Queries queries = {shared_base()};
    load_queries(call, tile, queries);
    KeyValueStream stream(call, tile, shared_base() + Queries::kBytes);
    WarpRows rows(call, tile);
    for_each_segment(rows, tile, slot, [&](int block) { rows.attend_block(queries, stream, block); });
    __syncthreads(); // the next tile overwrites shared memory
}

extern "C" __global__ void __launch_bounds__(kWarps *kWarpSize, 1) SMF_ENTRY(SMF_CALL_PARAMETERS) {
    const Call call = {SMF_CALL_VALUES};
    for_each_tile<kDecode>(call, [&](const Tile &tile, int slot) { attend(call, share(tile), slot); });
}

} // namespace smf
