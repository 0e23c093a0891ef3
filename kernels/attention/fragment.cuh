// Online softmax for 16 rows in the accumulator layout that mma.sync and wgmma share: a thread holds two
// columns in every eight, of two rows ("halves") eight apart, and four lanes make up a row.
//
// A lane sums its weights of each quarter of a block in one chain, and then the quarters in pairs. Decode can
// therefore give each quarter to another warp.
#pragma once

#include "attention/softmax.cuh"
#include "attention/tile.cuh"
#include "ptx/warp.cuh"

namespace smf {

constexpr int kFragmentRows = SMF_ATTENTION_FRAGMENT_ROWS;
constexpr int kRowLanes = 4;
constexpr int kQuarters = SMF_ATTENTION_DECODE_WARPS;
constexpr int kQuarterKeys = kBlockKeys / kQuarters;

// Scores of `Keys` keys, or the output of as many columns.
template <int Keys>
using Accumulators = float[Keys / 8][4];
// A operands for the product with the values.
template <int Keys>
using Weights = u32[Keys / 16][4];

SMF_DEVICE int own_row(int first_row, int half) {
    return first_row + thread_index_here() % kWarpSize / kRowLanes + 8 * half;
}

SMF_DEVICE int own_column() {
    return thread_index_here() % kRowLanes * 2;
}

// Replaces each value by change(value, half, columns past own_column()).
template <int Tiles, class Change>
SMF_DEVICE void transform(float (&values)[Tiles][4], Change change) {
#pragma unroll
    for (int i = 0; i < Tiles * 4; ++i) {
        values[i / 4][i % 4] = change(values[i / 4][i % 4], i % 4 / 2, i / 4 * 8 + i % 2);
    }
}

template <int Tiles>
SMF_DEVICE void clear(float (&values)[Tiles][4]) {
    transform(values, [](float, int, int) { return 0.0f; });
}

// Caps and masks scores that start `skipped` keys into a block. Masking selects, because a stale key may have
// made a score NaN.
template <int Tiles>
SMF_DEVICE void prepare(float (&scores)[Tiles][4], const Call &call, const Tile &tile, int first_row,
                        int block, int skipped = 0) {
    transform(scores, [&](float score, int, int) { return soft_capped<kSoftcap>(call, score); });
    if (tile.needs_mask(first_row, first_row + kFragmentRows - 1, block)) {
        const auto seen_by = [&](int half) {
            const Range keys = tile.keys_of_row(call, own_row(first_row, half));
            const int own_key = block * kBlockKeys + skipped + own_column();
            return Range{keys.begin - own_key, keys.end - own_key};
        };
        const Range seen[2] = {seen_by(0), seen_by(1)};
        transform(scores, [&](float score, int half, int key) {
            return key < seen[half].end && (!kMasksEarlierKeys || key >= seen[half].begin) ? score
                                                                                           : minus_infinity();
        });
    }
}

struct Larger {
    SMF_DEVICE float operator()(float a, float b) const {
        return fmaxf(a, b);
    }
};

struct Sum {
    SMF_DEVICE float operator()(float a, float b) const {
        return __fadd_rn(a, b);
    }
};

template <class Combine, int Tiles>
SMF_DEVICE float reduce_quarter(const float (&scores)[Tiles][4], int half, int quarter = 0) {
    constexpr int kTiles = kQuarterKeys / 8;
    float result = scores[quarter * kTiles][2 * half];
#pragma unroll
    for (int i = 1; i < kTiles * 2; ++i) {
        result = Combine{}(result, scores[quarter * kTiles + i / 2][2 * half + i % 2]);
    }
    return result;
}

template <class Combine>
SMF_DEVICE float join_quarters(float4 quarters) {
    return Combine{}(Combine{}(quarters.x, quarters.y), Combine{}(quarters.z, quarters.w));
}

template <class Combine>
SMF_DEVICE float reduce_block(const Accumulators<kBlockKeys> &scores, int half) {
    const auto quarter = [&](int index) { return reduce_quarter<Combine>(scores, half, index); };
    return join_quarters<Combine>({quarter(0), quarter(1), quarter(2), quarter(3)});
}

// What a softmax step asks of the output so far. A warp skips it only where every factor is exactly 1.
struct Rescale {
    bool needed;
    float factors[2];

    template <int Tiles>
    SMF_DEVICE void apply(float (&output)[Tiles][4]) const {
        if (needed) {
            transform(output, [&](float value, int half, int) { return __fmul_rn(value, factors[half]); });
        }
    }
};

// The softmax of the segment under way. Each lane sums its own columns until the segment closes.
struct Softmax {
    RowState rows[2];

    template <int Tiles>
    SMF_DEVICE void centre(float (&scores)[Tiles][4], const Call &call) const {
        transform(scores, [&](float score, int half, int) { return rows[half].centred(call, score); });
    }

    template <int Tiles>
    SMF_DEVICE void weigh(float (&scores)[Tiles][4], const Call &call) const {
        transform(scores, [&](float score, int half, int) { return rows[half].weight(call, score); });
    }

    // Turns the scores of a whole block into weights.
    SMF_DEVICE Rescale step(Accumulators<kBlockKeys> &scores, const Call &call, const Tile &tile,
                            int first_row, int block) {
        prepare(scores, call, tile, first_row, block);
        const float largest[2] = {reduce_block<Larger>(scores, 0), reduce_block<Larger>(scores, 1)};
        const auto is_unusual = [&](int half) {
            return rows[half].lags(call, largest[half]) | rows[half].is_large(call);
        };
        Rescale rescale = {any_lane(is_unusual(0) | is_unusual(1))};
        if (rescale.needed) {
            rescale.factors[0] = rows[0].follow(call, max_over<kRowLanes>(largest[0]));
            rescale.factors[1] = rows[1].follow(call, max_over<kRowLanes>(largest[1]));
            if (any_lane(rows[0].is_large(call) | rows[1].is_large(call))) {
                centre(scores, call);
            }
        }
        weigh(scores, call);
        rows[0].add(reduce_block<Sum>(scores, 0));
        rows[1].add(reduce_block<Sum>(scores, 1));
        return rescale;
    }

    // The segment's state with whole rows summed.
    SMF_DEVICE Softmax closed() const {
        return {{{rows[0].reference, sum_over<kRowLanes>(rows[0].sum)},
                 {rows[1].reference, sum_over<kRowLanes>(rows[1].sum)}}};
    }
};

template <int Steps>
SMF_DEVICE void round_weights(u32 (&weights)[Steps][4], const float (&scores)[2 * Steps][4]) {
#pragma unroll
    for (int i = 0; i < Steps * 4; ++i) {
        weights[i / 4][i % 4] = pack<Element>(scores[i / 2][i % 2 * 2], scores[i / 2][i % 2 * 2 + 1]);
    }
}

} // namespace smf
