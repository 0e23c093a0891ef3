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

// A weight's exponent is one fma, score * scale - reference * scale, which takes the second product rounded.
// From this magnitude on that rounding would show, and at last overflow the weights, so the reference is
// subtracted from the scores first.
constexpr float kLargeExponent = 4096.0f;

// 2^((from - to) * scale), which takes weights from one reference to another. Exactly 1 if they are equal.
SMF_DEVICE float rebasing_factor(const Call &call, float from, float to) {
    return exp2_approx(__fmul_rn(__fsub_rn(from, to), call.score_scale));
}

struct RowState {
    float reference = -kLargestFloat; // a score, unscaled; finite, so never inf - inf
    float sum = 0.0f;

    SMF_DEVICE bool lags(const Call &call, float largest_score) const {
        return __fmul_rn(__fsub_rn(largest_score, reference), call.score_scale) > kReferenceSlack;
    }

    // Returns the factor for the row's output so far: exactly 1 unless the reference lagged.
    SMF_DEVICE float follow(const Call &call, float largest_score) {
        const float next = lags(call, largest_score) ? largest_score : reference;
        const float factor = rebasing_factor(call, reference, next);
        reference = next;
        sum = __fmul_rn(sum, factor);
        return factor;
    }

    SMF_DEVICE bool is_large(const Call &call) const {
        return fabsf(__fmul_rn(reference, call.score_scale)) >= kLargeExponent;
    }

    // Changes nothing unless the reference is large.
    SMF_DEVICE float centred(const Call &call, float score) const {
        return __fsub_rn(score, is_large(call) ? reference : 0.0f);
    }

    // 2^((score - reference) * scale), for a score that has been centred.
    SMF_DEVICE float weight(const Call &call, float centred_score) const {
        const float offset = is_large(call) ? 0.0f : __fmul_rn(reference, call.score_scale);
        return exp2_approx(__fmaf_rn(centred_score, call.score_scale, -offset));
    }

    SMF_DEVICE void add(float weights) {
        sum = __fadd_rn(sum, weights);
    }

    // Every row sees a key, so a sum of 0 means that its scores overflowed. The output is then NaN.
    SMF_DEVICE float inverse_sum() const {
        return reciprocal_approx(sum);
    }

    SMF_DEVICE float log_sum_exp(const Call &call) const {
        return __fmaf_rn(reference, __fmul_rn(call.score_scale, kLn2), __fmul_rn(log2_approx(sum), kLn2));
    }
};

// A plain cap gives the tanh itself, and a precise one a score in the units that it came in.
template <int Cap>
SMF_DEVICE float soft_capped(const Call &call, float score) {
    if constexpr (Cap == SMF_ATTENTION_NO_CAP) {
        return score;
    } else if constexpr (Cap == SMF_ATTENTION_PLAIN_CAP) {
        return tanh_from_exponent(__fmul_rn(call.score_to_cap(score), call.cap_scale));
    } else {
        score = call.score_to_cap(score);
        const float exponent = __fmul_rn(score, call.cap_scale), x = __fmul_rn(exponent, kLn2 / 2);
        const float near_zero = __fmul_rn(score, small_tanh_ratio(x));
        const float elsewhere = __fmul_rn(tanh_from_exponent(exponent), call.cap_limit);
        return fabsf(x) < kSmallTanhArgument ? near_zero : elsewhere;
    }
}

// Joins the next segment to the total of those before it. Joining to an empty total is exact.
struct Fold {
    float total_factor;
    float segment_factor;

    SMF_DEVICE Fold(const Call &call, RowState &total, const RowState &segment) {
        const float reference = fmaxf(total.reference, segment.reference);
        total_factor = rebasing_factor(call, total.reference, reference);
        segment_factor = rebasing_factor(call, segment.reference, reference);
        total = {reference, (*this)(total.sum, segment.sum)};
    }

    SMF_DEVICE float operator()(float total, float segment) const {
        return __fmaf_rn(segment, segment_factor, __fmul_rn(total, total_factor));
    }
};

// What divides a row's output, once its last segment is folded. A sink joins here and nowhere else, as one
// more key whose value is zero.
struct Normaliser {
    const Call &call;
    const RowState &total;
    int head;

#ifdef SINKS
    SMF_DEVICE float inverse_sum() const {
        const float inverse = reciprocal_approx(sum());
        return lead() > 0.0f ? __fmul_rn(inverse, ratio()) : inverse;
    }

    SMF_DEVICE float log_sum_exp() const {
        return lead() > 0.0f ? __fmaf_rn(log2_approx(sum()), kLn2, call.sink_logits[head])
                             : RowState{total.reference, sum()}.log_sum_exp(call);
    }

    // The powers of two by which the sink is ahead of the row's reference.
    SMF_DEVICE float lead() const {
        return __fmaf_rn(-total.reference, call.score_scale, __fmul_rn(call.sink_logits[head], 1 / kLn2));
    }

    SMF_DEVICE float ratio() const {
        return exp2_approx(-fabsf(lead()));
    }

    // Relative to the larger of the two, so that it cannot overflow.
    SMF_DEVICE float sum() const {
        return lead() > 0.0f ? __fmaf_rn(total.sum, ratio(), 1.0f) : __fadd_rn(total.sum, ratio());
    }
#else
    SMF_DEVICE float inverse_sum() const {
        return total.inverse_sum();
    }

    SMF_DEVICE float log_sum_exp() const {
        return total.log_sum_exp(call);
    }
#endif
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
