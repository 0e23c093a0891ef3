// Prefill on mma.sync for heads whose output outgrows one warp's registers. A team of four warps shares each
// 32 rows, and the cache comes in slices of columns, since a block of whole heads outgrows shared memory.
#include "attention/prefill.cuh"
#include "attention/team.cuh"

namespace smf {

constexpr int kFragments = kTileRows * kQuarters / kWarps / kFragmentRows; // of each team

class WarpRows {
  public:
    static constexpr int kSharedBytes =
        KeyValueStream::kBytes + smf_attention_exchange_bytes(kTileRows, kBlockKeys);

    SMF_DEVICE WarpRows(const Call &call, const Tile &tile) : call(call), tile(tile), stream(call, tile) {}

    SMF_DEVICE void open_segment() {
        team->open_segment();
    }

    SMF_DEVICE void attend_block(int block) {
        attend_in_teams(team, call, tile, row_of(0), stream, block);
    }

    SMF_DEVICE void close_segment(int, bool first, bool last) {
#pragma unroll
        for (Softmax &softmax : team->softmax) {
            softmax = softmax.closed();
        }
        team->fold_in_workspace(call, first, last);
    }

    SMF_DEVICE void store() const {
#pragma unroll
        for (int f = 0; f < kFragments; ++f) {
            team->placement(call, tile, row_of(f)).store(team->softmax[f], team->output[f]);
        }
    }

  private:
    const Call &call;
    const Tile &tile;
    KeyValueStream stream;
    TeamRows<kFragments> team[1]; // one, so that its fragments share their keys and values

    static SMF_DEVICE int row_of(int fragment) {
        return (thread_index_here() / (kQuarters * kWarpSize) * kFragments + fragment) * kFragmentRows;
    }
};

extern "C" __global__ void __launch_bounds__(kWarps *kWarpSize, 1) SMF_ENTRY(SMF_CALL_PARAMETERS) {
    prefill<WarpRows>({SMF_CALL_VALUES});
}

} // namespace smf
