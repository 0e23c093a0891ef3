// Prefill on mma.sync. A warp owns its rows for all keys, so no sum crosses warps.
#include "attention/output.cuh"
#include "attention/prefill.cuh"
#include "attention/products.cuh"

namespace smf {

constexpr int kFragments = kTileRows / kWarps / kFragmentRows; // of each warp

// One warp's rows of a tile.
class WarpRows {
  public:
    static constexpr int kSharedBytes = KeyValueStream::kBytes;

    SMF_DEVICE WarpRows(const Call &call, const Tile &tile) : call(call), tile(tile), stream(call, tile) {}

    SMF_DEVICE void open_segment() {
#pragma unroll
        for (int f = 0; f < kFragments; ++f) {
            softmax[f] = {};
            clear(output[f]);
        }
    }

    SMF_DEVICE void attend_block(int block) {
        Accumulators<kBlockKeys> scores[kFragments] = {};
        Weights<kBlockKeys> weights[kFragments];
#pragma unroll
        for (int key = 0; key < kBlockKeys; key += kStageKeys) {
            multiply_keys<kStageKeys>(scores, key / 8, stream.queries(), row_of(0), stream.next(), 0);
        }
#pragma unroll
        for (int f = 0; f < kFragments; ++f) {
            softmax[f].step(scores[f], call, tile, row_of(f), block).apply(output[f]);
            round_weights(weights[f], scores[f]);
        }
#pragma unroll
        for (int key = 0; key < kBlockKeys; key += kStageKeys) {
            multiply_values<16>(output, weights, key / 16, stream.next(), 0);
        }
    }

    SMF_DEVICE void close_segment(int, bool first, bool last) {
        Total *totals = reinterpret_cast<Total *>(call.workspace + call.totals_offset);
#pragma unroll
        for (int f = 0; f < kFragments; ++f) {
            softmax[f] = softmax[f].closed();
            totals[(blockIdx.x * kTileRows + row_of(f)) / kFragmentRows].add(call, softmax[f], output[f],
                                                                             first, last);
        }
    }

    SMF_DEVICE void store() const {
#pragma unroll
        for (int f = 0; f < kFragments; ++f) {
            Placement<>{call, tile, row_of(f)}.store(softmax[f], output[f]);
        }
    }

  private:
    const Call &call;
    const Tile &tile;
    KeyValueStream stream;
    Softmax softmax[kFragments];
    Accumulators<kHeadDim> output[kFragments];

    static SMF_DEVICE int row_of(int fragment) {
        return (thread_index_here() / kWarpSize * kFragments + fragment) * kFragmentRows;
    }
};

extern "C" __global__ void __launch_bounds__(kWarps *kWarpSize, 1) SMF_ENTRY(SMF_CALL_PARAMETERS) {
    prefill<WarpRows>({SMF_CALL_VALUES});
}

} // namespace smf
