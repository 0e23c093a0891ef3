// Decode on mma.sync. A tile has few rows, so four warps share them: each takes a quarter of a block's keys
// for the scores, and 16 columns of every panel for the output. Between the two they exchange the weights.
// Every chain of additions stays within one warp, and in the order that it has in prefill.
#include "attention/output.cuh"
#include "attention/products.cuh"
#include "attention/schedule.cuh"

namespace smf {

constexpr int kFragments = kTileRows / kFragmentRows;
constexpr int kPanelColumns = SMF_ATTENTION_PANEL_COLUMNS;
constexpr int kRunColumns = kPanelColumns / kWarps;
constexpr int kQuarterSteps = kQuarterKeys / 16;
static_assert(kWarps == kQuarters && kStageKeys == kBlockKeys, "a warp takes a quarter of a stage");

struct Exchange {
    uint4 weights[kBlockKeys / 16][kWarpSize];
    float2 sums[kQuarters][kWarpSize]; // of a lane's two rows
    float largest[kFragmentRows][kQuarters];
};
static_assert(sizeof(Exchange) == smf_attention_exchange_bytes(kFragmentRows, kBlockKeys),
              "the planner sizes this");

// One warp's part of 16 rows. All four keep the same softmax.
class Fragment {
  public:
    SMF_DEVICE void open_segment() {
        softmax = {};
        clear(output[0]);
    }

    SMF_DEVICE void score(const Call &call, const Tile &tile, int first_row, int block, Stage keys) {
        clear(scores[0]);
        multiply_keys<kQuarterKeys>(scores, 0, KeyValueStream::queries(), first_row, keys,
                                    warp() * kQuarterKeys);
        prepare(scores[0], call, tile, first_row, block, warp() * kQuarterKeys);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const float largest = max_over<kRowLanes>(reduce_quarter<Larger>(scores[0], half));
            if (own_column() == 0) {
                exchange(first_row).largest[own_row(0, half)][warp()] = largest;
            }
        }
    }

    SMF_DEVICE void weigh(const Call &call, int first_row) {
        Exchange &shared = exchange(first_row);
        const auto follow = [&](int half) {
            const float4 largest = *reinterpret_cast<const float4 *>(shared.largest[own_row(0, half)]);
            return softmax.rows[half].follow(call, join_quarters<Larger>(largest));
        };
        Rescale{true, {follow(0), follow(1)}}.apply(output[0]);
        softmax.centre(scores[0], call);
        softmax.weigh(scores[0], call);
        Weights<kQuarterKeys> weights;
        round_weights(weights, scores[0]);
#pragma unroll
        for (int step = 0; step < kQuarterSteps; ++step) {
            const u32(&own)[4] = weights[step];
            shared.weights[warp() * kQuarterSteps + step][lane_index()] = {own[0], own[1], own[2], own[3]};
        }
        shared.sums[warp()][lane_index()] = {reduce_quarter<Sum>(scores[0], 0),
                                             reduce_quarter<Sum>(scores[0], 1)};
    }

    // Columns past the head, where a panel is not full, get garbage that is never stored.
    SMF_DEVICE void accumulate(int first_row, Stage values) {
        const Exchange &shared = exchange(first_row);
        Weights<kBlockKeys> weights[1];
#pragma unroll
        for (int step = 0; step < kBlockKeys / 16; ++step) {
            *reinterpret_cast<uint4 *>(weights[0][step]) = shared.weights[step][lane_index()];
        }
        multiply_values<kPanelColumns>(output, weights, 0, values, warp() * kRunColumns);
        const auto sums = [&](int quarter) { return shared.sums[quarter][lane_index()]; };
        const float2 a = sums(0), b = sums(1), c = sums(2), d = sums(3);
        softmax.rows[0].add(join_quarters<Sum>({a.x, b.x, c.x, d.x}));
        softmax.rows[1].add(join_quarters<Sum>({a.y, b.y, c.y, d.y}));
    }

    SMF_DEVICE void close_segment(const Call &call, const Tile &tile, int first_row, int slot, bool first) {
        softmax = softmax.closed();
        if (slot != kNoSlot) {
            placement(call, tile, first_row).store_partial(slot, softmax, output[0]);
        } else if constexpr (kFixedSegments) {
            if (!first) {
                fold_into(call, softmax, output[0], total_state, [&](int j) { return total[j]; });
            }
            total_state = softmax;
#pragma unroll
            for (int j = 0; j < kOutputTiles; ++j) {
                total[j] = {output[0][j][0], output[0][j][1], output[0][j][2], output[0][j][3]};
            }
        }
    }

    SMF_DEVICE void store(const Call &call, const Tile &tile, int first_row) const {
        placement(call, tile, first_row).store(softmax, output[0]);
    }

  private:
    static constexpr int kOutputTiles = kPanels * kRunColumns / 8;

    Softmax softmax;
    Softmax total_state;
    Accumulators<kQuarterKeys> scores[1];
    float output[1][kOutputTiles][4];
    float4 total[kOutputTiles];

    static SMF_DEVICE int warp() {
        return threadIdx.x / kWarpSize;
    }

    static SMF_DEVICE Exchange &exchange(int first_row) {
        return shared_at<Exchange>(KeyValueStream::kBytes + first_row / kFragmentRows * sizeof(Exchange));
    }

    static SMF_DEVICE Placement<kPanelColumns> placement(const Call &call, const Tile &tile, int first_row) {
        return {call, tile, first_row, warp() * kRunColumns};
    }
};

class TileRows {
  public:
    SMF_DEVICE TileRows(const Call &call, const Tile &tile) : call(call), tile(tile), stream(call, tile) {}

    SMF_DEVICE void open_segment() {
        each([](Fragment &rows, int) { rows.open_segment(); });
    }

    // Taking a stage is a barrier too.
    SMF_DEVICE void attend_block(int block) {
        const Stage keys = stream.next();
        each([&](Fragment &rows, int row) { rows.score(call, tile, row, block, keys); });
        const Stage values = stream.next();
        each([&](Fragment &rows, int row) { rows.weigh(call, row); });
        __syncthreads();
        each([&](Fragment &rows, int row) { rows.accumulate(row, values); });
    }

    SMF_DEVICE void close_segment(int slot, bool first, bool) {
        each([&](Fragment &rows, int row) { rows.close_segment(call, tile, row, slot, first); });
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
#pragma unroll
        for (int f = 0; f < kFragments; ++f) {
            if (f == 0 || tile.has_row(f * kFragmentRows)) {
                visit(fragments[f], f * kFragmentRows);
            }
        }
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
