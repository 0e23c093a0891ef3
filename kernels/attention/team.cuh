// A team of four warps that share their rows: each takes a quarter of a block's keys for the scores, and 16
// columns of every panel for the output. Between the two they exchange the weights. Every chain of additions
// stays within one warp, and in the order that it has where a warp owns its rows.
#pragma once

#include "attention/output.cuh"
#include "attention/products.cuh"

namespace smf {

constexpr int kPanelColumns = SMF_ATTENTION_PANEL_COLUMNS;
constexpr int kRunColumns = kPanelColumns / kQuarters;
constexpr int kOwnColumns = smf_attention_team_columns(kHeadDim);
constexpr int kQuarterSteps = kQuarterKeys / 16;
static_assert(kWarps % kQuarters == 0 && kStageKeys == kBlockKeys, "a warp takes a quarter of a stage");

// One for each 16 rows of the tile, after the stages.
struct Exchange {
    uint4 weights[kBlockKeys / 16][kWarpSize];
    float2 sums[kQuarters][kWarpSize]; // of a lane's two rows
    float largest[kFragmentRows][kQuarters];
};
static_assert(sizeof(Exchange) == smf_attention_exchange_bytes(kFragmentRows, kBlockKeys),
              "the planner sizes this");

// One warp's part of `Fragments` times 16 rows. All four keep the same softmax.
template <int Fragments>
class TeamRows {
  public:
    Softmax softmax[Fragments];
    Accumulators<kOwnColumns> output[Fragments];

    SMF_DEVICE void open_segment() {
#pragma unroll
        for (int f = 0; f < Fragments; ++f) {
            softmax[f] = {};
            clear(output[f]);
        }
    }

    template <int Slice>
    SMF_DEVICE void score(const Call &call, const Tile &tile, int first_row, int block, Stage keys) {
#pragma unroll
        for (int f = 0; f < Fragments && Slice == 0; ++f) {
            clear(scores[f]);
        }
        multiply_keys<kQuarterKeys, Slice>(scores, 0, KeyValueStream::queries(), first_row, keys,
                                           quarter() * kQuarterKeys);
#pragma unroll
        for (int f = 0; f < Fragments && Slice == kSlices - 1; ++f) {
            const int row = first_row + f * kFragmentRows;
            prepare(scores[f], call, tile, row, block, quarter() * kQuarterKeys);
#pragma unroll
            for (int half = 0; half < 2; ++half) {
                const float largest = max_over<kRowLanes>(reduce_quarter<Larger>(scores[f], half));
                if (own_column() == 0) {
                    exchange(row).largest[own_row(0, half)][quarter()] = largest;
                }
            }
        }
    }

    SMF_DEVICE void weigh(const Call &call, int first_row) {
#pragma unroll
        for (int f = 0; f < Fragments; ++f) {
            weigh_fragment(call, f, exchange(first_row + f * kFragmentRows));
        }
    }

    // Columns past the head, where a panel is not full, get garbage that is never stored.
    template <int Slice>
    SMF_DEVICE void accumulate(int first_row, Stage values) {
#pragma unroll
        for (int f = 0; f < Fragments && Slice == 0; ++f) {
#pragma unroll
            for (int step = 0; step < kBlockKeys / 16; ++step) {
                *reinterpret_cast<uint4 *>(weights[f][step]) =
                    exchange(first_row + f * kFragmentRows).weights[step][lane_index()];
            }
        }
        multiply_values<kPanelColumns, Slice>(output, weights, 0, values, quarter() * kRunColumns);
#pragma unroll
        for (int f = 0; f < Fragments && Slice == kSlices - 1; ++f) {
            const Exchange &shared = exchange(first_row + f * kFragmentRows);
            const auto sums = [&](int index) { return shared.sums[index][lane_index()]; };
            const float2 a = sums(0), b = sums(1), c = sums(2), d = sums(3);
            softmax[f].rows[0].add(join_quarters<Sum>({a.x, b.x, c.x, d.x}));
            softmax[f].rows[1].add(join_quarters<Sum>({a.y, b.y, c.y, d.y}));
        }
    }

    // Folds a closed segment where registers cannot hold the total of the earlier ones.
    SMF_DEVICE void fold_in_workspace(const Call &call, bool first, bool last) {
        const u32 warp = (blockIdx.y * gridDim.x + blockIdx.x) * kWarps + thread_index_here() / kWarpSize;
        auto *totals = reinterpret_cast<TotalOf<kOwnColumns> *>(call.workspace + call.totals_offset);
#pragma unroll
        for (int f = 0; f < Fragments; ++f) {
            totals[warp * Fragments + f].add(call, softmax[f], output[f], first, last);
        }
    }

    static SMF_DEVICE Placement<kPanelColumns> placement(const Call &call, const Tile &tile, int first_row) {
        return {call, tile, first_row, quarter() * kRunColumns};
    }

  private:
    Accumulators<kQuarterKeys> scores[Fragments];
    Weights<kBlockKeys> weights[Fragments];

    static SMF_DEVICE int quarter() {
        const u32 warp = threadIdx.x / kWarpSize;
        return kWarps == kQuarters ? warp : warp % kQuarters;
    }

    static SMF_DEVICE Exchange &exchange(int first_row) {
        return shared_object<Exchange>(KeyValueStream::kBytes + first_row / kFragmentRows * sizeof(Exchange));
    }

    SMF_DEVICE void weigh_fragment(const Call &call, int f, Exchange &shared) {
        const auto follow = [&](int half) {
            const float4 largest = *reinterpret_cast<const float4 *>(shared.largest[own_row(0, half)]);
            return softmax[f].rows[half].follow(call, join_quarters<Larger>(largest));
        };
        const float upper = follow(0), lower = follow(1);
        // A vote pays only where the head is so wide that it comes in slices.
        Rescale{kSlices == 1 || any_lane(upper != 1.0f | lower != 1.0f), {upper, lower}}.apply(output[f]);
        softmax[f].centre(scores[f], call);
        softmax[f].weigh(scores[f], call);
        Weights<kQuarterKeys> rounded;
        round_weights(rounded, scores[f]);
#pragma unroll
        for (int step = 0; step < kQuarterSteps; ++step) {
            const u32(&own)[4] = rounded[step];
            shared.weights[quarter() * kQuarterSteps + step][lane_index()] = {own[0], own[1], own[2], own[3]};
        }
        shared.sums[quarter()][lane_index()] = {reduce_quarter<Sum>(scores[f], 0),
                                                reduce_quarter<Sum>(scores[f], 1)};
    }
};

// Calls visit(rows, first_row) for those of a team's fragments that the tile reaches, and always for the
// first.
template <class Rows, int Count, class Visit>
SMF_DEVICE void for_live_rows(Rows (&rows)[Count], const Tile &tile, int first_row, Visit visit) {
#pragma unroll
    for (int f = 0; f < Count; ++f) {
        if (f == 0 || tile.has_row(first_row + f * kFragmentRows)) {
            visit(rows[f], first_row + f * kFragmentRows);
        }
    }
}

// One softmax step, by the whole block: a stage for each slice of the keys, and then of the values. Taking a
// stage is a barrier too.
template <int Step = 0, class Rows, int Count>
SMF_DEVICE void attend_in_teams(Rows (&rows)[Count], const Call &call, const Tile &tile, int first_row,
                                KeyValueStream &stream, int block) {
    const Stage stage = stream.next();
    if constexpr (Step == kSlices) {
        for_live_rows(rows, tile, first_row, [&](Rows &own, int row) { own.weigh(call, row); });
        __syncthreads();
    }
    for_live_rows(rows, tile, first_row, [&](Rows &own, int row) {
        if constexpr (Step < kSlices) {
            own.template score<Step>(call, tile, row, block, stage);
        } else {
            own.template accumulate<Step - kSlices>(row, stage);
        }
    });
    if constexpr (Step + 1 < 2 * kSlices) {
        attend_in_teams<Step + 1>(rows, call, tile, first_row, stream, block);
    }
}

} // namespace smf
