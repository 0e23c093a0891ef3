// What becomes of the output of 16 rows when a segment closes: it is folded, and at last stored.
#pragma once

#include "attention/fragment.cuh"

namespace smf {

// Folds the total of the earlier segments into a closed one. earlier(j) gives the total's jth accumulators.
template <int Tiles, class Earlier>
SMF_DEVICE void fold_into(const Call &call, Softmax &closed, float (&output)[Tiles][4], Softmax total,
                          Earlier earlier) {
    const Fold upper(call, total.rows[0], closed.rows[0]);
    const Fold lower(call, total.rows[1], closed.rows[1]);
    closed = total;
#pragma unroll
    for (int j = 0; j < Tiles; ++j) {
        const float4 values = earlier(j);
        output[j][0] = upper(values.x, output[j][0]);
        output[j][1] = upper(values.y, output[j][1]);
        output[j][2] = lower(values.z, output[j][2]);
        output[j][3] = lower(values.w, output[j][3]);
    }
}

// The total of a warp's columns. Prefill has no registers for it, so it lives in shared or global memory.
template <int Columns>
struct TotalOf {
    float4 values[Columns / 8][kWarpSize];
    float4 rows[kWarpSize / kRowLanes];

    // Leaves the fold of the tile's segments so far in the arguments, and here too unless this is the last.
    SMF_DEVICE void add(const Call &call, Softmax &closed, Accumulators<Columns> &output, bool first,
                        bool last) {
        const u32 lane = thread_index_here() % kWarpSize;
        float4 &state = rows[lane / kRowLanes];
        if (kFixedSegments && !first) {
            const float4 kept = state;
            fold_into(call, closed, output, {{{kept.x, kept.y}, {kept.z, kept.w}}},
                      [&](int j) { return values[j][lane]; });
            __syncwarp(); // four lanes share the state
        }
        if (kFixedSegments && !last) {
#pragma unroll
            for (int j = 0; j < Columns / 8; ++j) {
                values[j][lane] = {output[j][0], output[j][1], output[j][2], output[j][3]};
            }
            if (own_column() == 0) {
                state = {closed.rows[0].reference, closed.rows[0].sum, closed.rows[1].reference,
                         closed.rows[1].sum};
            }
            __syncwarp();
        }
    }
};
using Total = TotalOf<kHeadDim>;
static_assert(sizeof(Total) == smf_attention_totals_bytes(kFragmentRows, kHeadDim), "the planner sizes this");

// Where a warp's accumulators lie in the output: in runs of 16 columns, `Stride` apart from `first_column`
// on. With an fp8 cache, a run's two tiles hold its even and its odd columns, so a lane has four in a row.
template <int Stride = 16>
struct Placement {
    const Call &call;
    const Tile &tile;
    int first_row;
    int first_column = 0;

    template <int Tiles>
    SMF_DEVICE void store(const Softmax &total, const float (&output)[Tiles][4]) const {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const int row = own_row(first_row, half);
            const int token = tile.sequence.first_token + tile.token(row);
            const i64 offset = call.out_offset(token, tile.head(row));
            const Normaliser normaliser = {call, total.rows[half], tile.head(row)};
            const auto value = [&, inverse = call.output_factor(tile.first_head, normaliser.inverse_sum())](
                                   int j, int i) { return normalised(output[j][2 * half + i], inverse); };
            if (!call.out_f32) {
                store_rounded<Tiles>(static_cast<Element *>(call.out) + offset, tile.has_row(row), value);
            } else if (tile.has_row(row)) {
                store_floats<Tiles>(static_cast<float *>(call.out) + offset, value);
            }
            if (tile.has_row(row) && stores_statistics()) {
                call.store_lse(token, tile.head(row), normaliser.log_sum_exp());
            }
        }
    }

    template <int Tiles>
    SMF_DEVICE void store_partial(int slot, const Softmax &closed, const float (&output)[Tiles][4]) const {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const int row = own_row(first_row, half);
            if (tile.has_row(row)) {
                float *partial = call.partial(slot + tile.token(row), tile.head(row));
                store_floats<Tiles>(partial, [&](int j, int i) { return output[j][2 * half + i]; });
                if (stores_statistics()) {
                    store_statistics(partial, closed.rows[half]);
                }
            }
        }
    }

    SMF_DEVICE bool stores_statistics() const {
        return first_column + own_column() == 0;
    }

    // Of the jth accumulators, from first_column.
    static SMF_DEVICE int column_of(int j) {
        return j / 2 * Stride + j % 2 * 8;
    }

    SMF_DEVICE bool in_head(int j) const {
        return (j / 2 + 1) * Stride <= kHeadDim || first_column + column_of(j) < kHeadDim;
    }

    template <int Tiles, class Value>
    SMF_DEVICE void store_floats(float *row, Value value) const {
        float *own = row + first_column + own_column() * (kFp8Cache ? 2 : 1);
#pragma unroll
        for (int j = 0; j < Tiles; j += kFp8Cache ? 2 : 1) {
            if (!in_head(j)) {
                continue;
            }
            if constexpr (kFp8Cache) {
                store_global_16(own + column_of(j),
                                {value(j, 0), value(j + 1, 0), value(j, 1), value(j + 1, 1)});
            } else {
                store_global_8(own + column_of(j), value(j, 0), value(j, 1));
            }
        }
    }

    // The four lanes of a row write whole sectors. With a 16-bit cache, neighbours trade columns for that.
    template <int Tiles, class Value>
    SMF_DEVICE void store_rounded(Element *row, bool live, Value value) const {
        const bool odd = thread_index_here() % 2 != 0;
        uint2 runs[Tiles / 2];
#pragma unroll
        for (int j = 0; j < Tiles; j += 2) {
            if constexpr (kFp8Cache) {
                runs[j / 2] = {pack<Element>(value(j, 0), value(j + 1, 0)),
                               pack<Element>(value(j, 1), value(j + 1, 1))};
            } else {
                const u32 left = pack<Element>(value(j, 0), value(j, 1));
                const u32 right = pack<Element>(value(j + 1, 0), value(j + 1, 1));
                const u32 traded = from_partner(odd ? left : right, 1);
                runs[j / 2] = {odd ? traded : left, odd ? right : traded};
            }
        }
        Element *own = row + first_column + own_column() + (kFp8Cache ? own_column() : odd ? 6 : 0);
#pragma unroll
        for (int j = 0; j < Tiles; j += 2) {
            if (live && in_head(j)) {
                store_global_8(own + column_of(j), runs[j / 2].x, runs[j / 2].y);
            }
        }
    }
};

} // namespace smf
