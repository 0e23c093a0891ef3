// Online softmax, fold and output for 16 rows in the accumulator layout that mma.sync and wgmma share: a
// thread holds two columns in every eight, of two rows ("halves") eight apart, and four lanes make up a row.
#pragma once

#include "attention/softmax.cuh"
#include "attention/tile.cuh"
#include "ptx/memory.cuh"
#include "ptx/warp.cuh"

namespace smf {

constexpr int kFragmentRows = 16;
constexpr int kRowLanes = 4;
constexpr int kScoreTiles = kBlockKeys / 8;
constexpr int kOutputTiles = kHeadDim / 8;

using Scores = float[kScoreTiles][4];
using Weights = u32[kBlockKeys / 16][4]; // A operands for the product with the values
using Output = float[kOutputTiles][4];

SMF_DEVICE int own_row(int first_row, int half) {
    return first_row + lane_index() / kRowLanes + 8 * half;
}

SMF_DEVICE int own_column() {
    return lane_index() % kRowLanes * 2;
}

SMF_DEVICE void soft_cap(const Call &call, Scores &scores) {
#pragma unroll
    for (int i = 0; i < kScoreTiles * 4; ++i) {
        scores[i / 4][i % 4] = soft_capped(call, scores[i / 4][i % 4]);
    }
}

// By selection, because a stale key may have made a score NaN.
SMF_DEVICE void mask(Scores &scores, const Tile &tile, int first_row, int block) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        const Range seen = tile.keys_seen(own_row(first_row, half), own_row(first_row, half));
        const int begin = seen.begin - block * kBlockKeys - own_column();
        const int end = seen.end - block * kBlockKeys - own_column();
#pragma unroll
        for (int i = 0; i < kScoreTiles * 2; ++i) {
            const int key = i / 2 * 8 + i % 2;
            float &score = scores[i / 2][2 * half + i % 2];
            score = key < end && (kWindow == 0 || key >= begin) ? score : minus_infinity();
        }
    }
}

// Combines a thread's values of one row, in four chains and a fixed order.
template <class Combine>
SMF_DEVICE float reduce_row(const Scores &scores, int half, Combine combine) {
    float chains[4];
#pragma unroll
    for (int i = 0; i < kScoreTiles * 2; ++i) {
        const float value = scores[i / 2][2 * half + i % 2];
        chains[i % 4] = i < 4 ? value : combine(chains[i % 4], value);
    }
    return combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]));
}

// What a softmax step asks of the output so far. A warp skips it only where every factor is exactly 1.
struct Rescale {
    bool needed;
    float factors[2];

    SMF_DEVICE void apply(Output &output) const {
        if (needed) {
#pragma unroll
            for (int i = 0; i < kOutputTiles * 4; ++i) {
                output[i / 4][i % 4] = __fmul_rn(output[i / 4][i % 4], factors[i % 4 / 2]);
            }
        }
    }
};

// The softmax of the segment under way. Each lane sums its own columns until the segment closes.
struct Softmax {
    RowState rows[2];

    // Turns the scores of one block into weights.
    SMF_DEVICE Rescale step(const Call &call, const Tile &tile, int first_row, int block, Scores &scores) {
        if constexpr (kSoftcap) {
            soft_cap(call, scores);
        }
        if (tile.needs_mask(first_row, first_row + kFragmentRows - 1, block)) {
            mask(scores, tile, first_row, block);
        }
        const Rescale rescale = follow(call, scores);
#pragma unroll
        for (int i = 0; i < kScoreTiles * 4; ++i) {
            scores[i / 4][i % 4] = rows[i % 4 / 2].weight(call, scores[i / 4][i % 4]);
        }
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const float sum = reduce_row(scores, half, [](float a, float b) { return __fadd_rn(a, b); });
            rows[half].sum = __fadd_rn(rows[half].sum, sum);
        }
        return rescale;
    }

    SMF_DEVICE Rescale follow(const Call &call, const Scores &scores) {
        const auto larger = [](float a, float b) { return fmaxf(a, b); };
        const float largest[2] = {reduce_row(scores, 0, larger), reduce_row(scores, 1, larger)};
        Rescale rescale = {any_lane(rows[0].lags(call, largest[0]) || rows[1].lags(call, largest[1]))};
        if (rescale.needed) {
#pragma unroll
            for (int half = 0; half < 2; ++half) {
                rescale.factors[half] = rows[half].follow(call, max_over<kRowLanes>(largest[half]));
            }
        }
        return rescale;
    }

    // Returns the segment's state with whole rows summed, and starts the next segment.
    SMF_DEVICE Softmax close() {
        const Softmax closed = {{{rows[0].reference, sum_over<kRowLanes>(rows[0].sum)},
                                 {rows[1].reference, sum_over<kRowLanes>(rows[1].sum)}}};
        *this = {};
        return closed;
    }
};

SMF_DEVICE void round_weights(Weights &weights, const Scores &scores) {
#pragma unroll
    for (int i = 0; i < kScoreTiles * 2; ++i) {
        weights[i / 4][i % 4] = pack<Element>(scores[i / 2][i % 2 * 2], scores[i / 2][i % 2 * 2 + 1]);
    }
}

// The fold of a tile's earlier segments. Registers have no room for it, so it lives in shared or global
// memory.
struct Total {
    float4 output[kOutputTiles][kWarpSize];
    float4 rows[kWarpSize / kRowLanes];

    // Folds the total into a closed segment's state and output.
    SMF_DEVICE void fold_into(Softmax &closed, Output &segment) const {
        const float4 kept = rows[lane_index() / kRowLanes];
        Softmax total = {{{kept.x, kept.y}, {kept.z, kept.w}}};
        const Fold upper(total.rows[0], closed.rows[0]);
        const Fold lower(total.rows[1], closed.rows[1]);
        closed = total;
#pragma unroll
        for (int j = 0; j < kOutputTiles; ++j) {
            const float4 earlier = output[j][lane_index()];
            segment[j][0] = upper(earlier.x, segment[j][0]);
            segment[j][1] = upper(earlier.y, segment[j][1]);
            segment[j][2] = lower(earlier.z, segment[j][2]);
            segment[j][3] = lower(earlier.w, segment[j][3]);
        }
        __syncwarp(); // before `rows` changes
    }

    SMF_DEVICE void keep(const Softmax &state, const Output &folded) {
#pragma unroll
        for (int j = 0; j < kOutputTiles; ++j) {
            output[j][lane_index()] = {folded[j][0], folded[j][1], folded[j][2], folded[j][3]};
        }
        if (own_column() == 0) {
            rows[lane_index() / kRowLanes] = {state.rows[0].reference, state.rows[0].sum,
                                              state.rows[1].reference, state.rows[1].sum};
        }
        __syncwarp();
    }

    // Leaves the fold of the tile's segments so far in the arguments, and here too unless this is the last.
    SMF_DEVICE void add(Softmax &closed, Output &segment, bool first, bool last) {
        if (kFixedSegments && !first) {
            fold_into(closed, segment);
        }
        if (kFixedSegments && !last) {
            keep(closed, segment);
        }
    }
};
static_assert(sizeof(Total) == smf_attention_totals_bytes(kFragmentRows, kHeadDim), "the planner sizes this");

SMF_DEVICE u8 *shared_pointer(int offset) {
    return static_cast<u8 *>(__cvta_shared_to_generic(shared_base())) + offset;
}

// Neighbouring lanes trade columns, so that the four lanes of a row write whole sectors.
SMF_DEVICE void store_rounded_row(Element *row, bool live, const Output &output, int half, float inverse) {
    const auto rounded = [&](int j) {
        return pack<Element>(normalised(output[j][2 * half], inverse),
                             normalised(output[j][2 * half + 1], inverse));
    };
    const bool odd = lane_index() % 2 != 0;
    Element *own = row + own_column() + (odd ? 6 : 0);
#pragma unroll
    for (int j = 0; j < kOutputTiles; j += 2) {
        const u32 left = rounded(j);
        const u32 right = rounded(j + 1);
        const u32 traded = from_partner(odd ? left : right, 1);
        if (live) {
            *reinterpret_cast<uint2 *>(own + 8 * j) = {odd ? traded : left, odd ? right : traded};
        }
    }
}

template <class Transform>
SMF_DEVICE void store_float_row(float *row, const Output &output, int half, Transform transform) {
#pragma unroll
    for (int j = 0; j < kOutputTiles; ++j) {
        *reinterpret_cast<float2 *>(row + 8 * j + own_column()) = {transform(output[j][2 * half]),
                                                                   transform(output[j][2 * half + 1])};
    }
}

SMF_DEVICE void store_output(const Call &call, const Tile &tile, int first_row, const Softmax &total,
                             const Output &output) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        const int row = own_row(first_row, half);
        const int token = tile.sequence.first_token + tile.token(row);
        const i64 offset = call.out_offset(token, tile.head(row));
        const float inverse = total.rows[half].inverse_sum();
        if (!call.out_f32) {
            store_rounded_row(static_cast<Element *>(call.out) + offset, tile.has_row(row), output, half,
                              inverse);
        } else if (tile.has_row(row)) {
            store_float_row(static_cast<float *>(call.out) + offset, output, half,
                            [=](float value) { return normalised(value, inverse); });
        }
        if (tile.has_row(row) && own_column() == 0) {
            call.store_lse(token, tile.head(row), total.rows[half].log_sum_exp());
        }
    }
}

SMF_DEVICE void store_partial(const Call &call, const Tile &tile, int first_row, int slot,
                              const Softmax &closed, const Output &output) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        const int row = own_row(first_row, half);
        if (tile.has_row(row)) {
            float *partial = call.partial(slot + tile.token(row), tile.head(row));
            store_float_row(partial, output, half, [](float value) { return value; });
            if (own_column() == 0) {
                store_statistics(partial, closed.rows[half]);
            }
        }
    }
}

} // namespace smf
