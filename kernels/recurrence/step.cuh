// The arithmetic of one token, which every kernel of the recurrence shares so that all give the same bits.
//
// The rows of a head's state, one for each column of v, never meet. A thread keeps its slice of two of them
// in registers, so each value of q or k that it fetches serves twice. A row's slices are summed in a balanced
// tree.
#pragma once

#include "ptx/math.cuh"
#include "ptx/warp.cuh"
#include "recurrent/layout.h"
#include "recurrent/softplus.cuh"
#include "rows/chunk.cuh"

namespace smf {

constexpr bool kIsGatedDelta = RECURRENCE_GATED_DELTA;
constexpr int kHeadDim = RECURRENCE_HEAD_DIM;
constexpr int kLanes = SMF_RECURRENCE_LANES, kRun = SMF_RECURRENCE_RUN;
constexpr int kRuns = ceil_div(kHeadDim, kLanes *kRun); // in a slice
constexpr int kRows = SMF_RECURRENCE_ROWS, kThreadRows = 2;
static_assert(kChunk == kRun && kRows * kLanes == SMF_RECURRENT_THREADS * kThreadRows);

// Calls visit(run, column) for each of a lane's runs that the head has. The others hold zeros.
template <class F>
SMF_DEVICE void for_runs(int lane, F visit) {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
        const int column = (run * kLanes + lane) * kRun;
        if (kHeadDim % (kLanes * kRun) == 0 || column < kHeadDim) {
            visit(run, column);
        }
    }
}

// One lane's share of q, of k, or of a row of the state.
struct Slice {
    Values runs[kRuns];

    // Value i of each run becomes value_at(run, i).
    template <class F>
    SMF_DEVICE void assign(F value_at) {
#pragma unroll
        for (int run = 0; run < kRuns; ++run) {
            runs[run] = values_of([&](int i) { return value_at(run, i); });
        }
    }

    // In two chains, since the next token waits for it.
    SMF_DEVICE float dot(const Slice &other) const {
        float sums[2] = {};
#pragma unroll
        for (int i = 0; i < kRuns * kRun; ++i) {
            sums[i % 2] =
                __fmaf_rn(runs[i / kRun].at[i % kRun], other.runs[i / kRun].at[i % kRun], sums[i % 2]);
        }
        return __fadd_rn(sums[0], sums[1]);
    }
};

// As memory holds it. Nothing waits for the loads until it is widened.
template <class T>
struct StoredSlice {
    Chunk<T> runs[kRuns] = {};

    SMF_DEVICE void load(const T *row, int lane) {
        for_runs(lane, [&](int run, int column) { runs[run] = load_chunk(row + column); });
    }

    SMF_DEVICE Slice widened() const {
        Slice slice;
#pragma unroll
        for (int run = 0; run < kRuns; ++run) {
            slice.runs[run] = widen(runs[run]);
        }
        return slice;
    }
};

// The slices of a row lie in threads `Spacing` apart.
template <int Spacing>
SMF_DEVICE float sum_of_slices(float value) {
#pragma unroll
    for (int bit = Spacing; bit < Spacing * kLanes; bit *= 2) {
        value = __fadd_rn(value, from_partner(value, bit));
    }
    return value;
}

// q or k as the rule takes it, from slices in neighbouring threads. The gated delta rule gives it this
// length.
SMF_DEVICE Slice prepared(const StoredSlice<Element> &stored, float length) {
    Slice slice = stored.widened();
    if constexpr (kIsGatedDelta) {
        const float squares = __fadd_rn(sum_of_slices<1>(slice.dot(slice)), SMF_L2_NORM_EPSILON);
        const float factor = __fmul_rn(reciprocal_root_approx(squares), length);
        slice.assign([&](int run, int i) { return __fmul_rn(slice.runs[run].at[i], factor); });
    }
    return slice;
}

struct alignas(8) Gates {
    float decay;
    float strength; // of the token's write to the state
};

// What a head's gates follow from.
struct Rates {
    float a_log, dt_bias;
    float step_min, step_max;

    SMF_DEVICE Gates gates(Element a, Element b) const {
        float step = softplus(__fadd_rn(to_float(a), dt_bias));
        if constexpr (!kIsGatedDelta) { // comparisons, unlike fminf, keep a NaN
            step = step < step_min ? step_min : step > step_max ? step_max : step;
        }
        return {exp_approx(-__fmul_rn(exp_approx(a_log), step)),
                kIsGatedDelta ? logistic(to_float(b)) : step};
    }
};

// A thread's part of the state.
struct Rows {
    Slice rows[kThreadRows];

    template <int Spacing>
    SMF_DEVICE void take_in(const Slice &k, const float (&v)[kThreadRows], Gates gates) {
        float writes[kThreadRows];
#pragma unroll
        for (int row = 0; row < kThreadRows; ++row) {
            // The decay multiplies the sum, so that decaying the row can wait for the shuffles' shadow.
            const float news = kIsGatedDelta
                                   ? __fmaf_rn(sum_of_slices<Spacing>(rows[row].dot(k)), -gates.decay, v[row])
                                   : v[row];
            writes[row] = __fmul_rn(news, gates.strength);
        }
#pragma unroll
        for (int row = 0; row < kThreadRows; ++row) {
            rows[row].assign([&](int run, int i) {
                return __fmaf_rn(writes[row], k.runs[run].at[i],
                                 __fmul_rn(rows[row].runs[run].at[i], gates.decay));
            });
        }
    }
};

// y from the sum over a row, with Mamba's skip connection.
SMF_DEVICE float result_of(float sum, float v, float d) {
    return kIsGatedDelta ? sum : __fmaf_rn(d, v, sum);
}

} // namespace smf
