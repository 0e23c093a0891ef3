// Decode on mma.sync. A tile has few rows, so one team of four warps shares them.
#include "attention/schedule.cuh"
#include "attention/team.cuh"

namespace smf {

constexpr int kFragments = kTileRows / kFragmentRows;
static_assert(kWarps == kQuarters, "a block is one team");
static_assert(kSlices == 1 || kFragments == 1, "the workspace has one total for each warp");

// One warp's part of 16 rows, with the total of their earlier segments.
class Fragment : public TeamRows<1> {
  public:
    SMF_DEVICE void close_segment(const Call &call, const Tile &tile, int first_row, int slot, bool first,
                                  bool last) {
        softmax[0] = softmax[0].closed();
        if (slot != kNoSlot) {
            placement(call, tile, first_row).store_partial(slot, softmax[0], output[0]);
        } else if constexpr (kSlices > 1) {
            fold_in_workspace(call, first, last);
        } else if constexpr (kFixedSegments) {
            if (!first) {
                fold_into(call, softmax[0], output[0], total_state, [&](int j) { return total[j]; });
            }
            total_state = softmax[0];
#pragma unroll
            for (int j = 0; j < kOwnColumns / 8; ++j) {
                total[j] = {output[0][j][0], output[0][j][1], output[0][j][2], output[0][j][3]};
            }
        }
    }

    SMF_DEVICE void store(const Call &call, const Tile &tile, int first_row) const {
        placement(call, tile, first_row).store(softmax[0], output[0]);
    }

  private:
    Softmax total_state;
    float4 total[kOwnColumns / 8];
};

class TileRows {
  public:
    SMF_DEVICE TileRows(const Call &call, const Tile &tile) : call(call), tile(tile), stream(call, tile) {}

    SMF_DEVICE void open_segment() {
        each([](Fragment &rows, int) { rows.open_segment(); });
    }

    SMF_DEVICE void attend_block(int block) {
        attend_in_teams(fragments, call, tile, 0, stream, block);
    }

    SMF_DEVICE void close_segment(int slot, bool first, bool last) {
        each([&](Fragment &rows, int row) { rows.close_segment(call, tile, row, slot, first, last); });
    }

    SMF_DEVICE void store() {
        each([&](Fragment &rows, int row) { rows.store(call, tile, row); });
    }

  private:
    const Call &call;
    const Tile &tile;
    KeyValueStream stream;
    Fragment fragments[kFragments];

    template <class Visit>
    SMF_DEVICE void each(Visit visit) {
        for_live_rows(fragments, tile, 0, visit);
    }
};

extern "C" __global__ void __launch_bounds__(kWarps *kWarpSize, 1) SMF_ENTRY(SMF_CALL_PARAMETERS) {
    const Call call = {SMF_CALL_VALUES};
    begin_kernel();
    for_each_decode_tile(call, [&](const Tile &tile, int slot) {
        const Call &own = call.for_head(tile.first_head);
        TileRows rows(own, tile);
        attend(rows, tile, slot);
        __syncthreads(); // the next tile overwrites shared memory
    });
}

} // namespace smf
