// The arithmetic of one row's softmax. Every kernel computes through these functions, which is why a token's
// bits do not depend on the kernel that served it. Keys that are masked, and whole blocks and segments of
// them, change nothing here but the sign of a zero, which normalised() removes.
#pragma once

#include "attention/call.cuh"
#include "ptx/math.cuh"

namespace smf {

// A row's reference follows its largest score only once that is ahead by this many powers of two. Weights
// then reach 256 instead of 1, and most blocks need no rescaling.
constexpr float kReferenceSlack = 8.0f;

struct RowState {
    float reference = -kLargestFloat; // weights are 2^(score - reference); finite, so never inf - inf
    float sum = 0.0f;

    SMF_DEVICE bool lags(const Call &call, float largest_score) const {
        return __fmul_rn(largest_score, call.score_scale) > __fadd_rn(reference, kReferenceSlack);
    }

    // Returns the factor for the row's output so far: exactly 1 unless the reference lagged.
    SMF_DEVICE float follow(const Call &call, float largest_score) {
        const float next = lags(call, largest_score) ? __fmul_rn(largest_score, call.score_scale) : reference;
        const float factor = exp2_approx(__fsub_rn(reference, next));
        reference = next;
        sum = __fmul_rn(sum, factor);
        return factor;
    }

    SMF_DEVICE float weight(const Call &call, float score) const {
        return exp2_approx(__fmaf_rn(score, call.score_scale, -reference));
    }

    SMF_DEVICE void add(float weights) {
        sum = __fadd_rn(sum, weights);
    }

    // A row that saw no key gets an output of 0 and a log-sum-exp of minus infinity.
    SMF_DEVICE float inverse_sum() const {
        return sum == 0.0f ? 0.0f : reciprocal_approx(sum);
    }

    SMF_DEVICE float log_sum_exp() const {
        return __fmul_rn(__fadd_rn(reference, log2_approx(sum)), kLn2);
    }
};

SMF_DEVICE float soft_capped(const Call &call, float score) {
    return tanh_from_exponent(__fmul_rn(score, call.cap_scale));
}

// Joins the next segment to the total of those before it. Joining to an empty total is exact.
struct Fold {
    float total_factor;
    float segment_factor;

    SMF_DEVICE Fold(RowState &total, const RowState &segment) {
        const float reference = fmaxf(total.reference, segment.reference);
        total_factor = exp2_approx(__fsub_rn(total.reference, reference));
        segment_factor = exp2_approx(__fsub_rn(segment.reference, reference));
        total = {reference, (*this)(total.sum, segment.sum)};
    }

    SMF_DEVICE float operator()(float total, float segment) const {
        return __fmaf_rn(segment, segment_factor, __fmul_rn(total, total_factor));
    }
};

SMF_DEVICE float normalised(float output, float inverse_sum) {
    return __fmaf_rn(output, inverse_sum, 0.0f);
}

SMF_DEVICE void store_statistics(float *partial, const RowState &state) {
    store_global_8(partial + kPartialStatistics, state.reference, state.sum);
}

SMF_DEVICE RowState load_statistics(const float *partial) {
    const float2 pair = *reinterpret_cast<const float2 *>(partial + kPartialStatistics);
    return {pair.x, pair.y};
}

} // namespace smf
