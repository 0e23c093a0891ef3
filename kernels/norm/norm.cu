// RMSNorm and LayerNorm, with a gate if NORM_GATE_BEFORE says where. A row is one head of one token.
#include "ptx/math.cuh"
#include "rows/team.cuh"

using namespace smf;

namespace {

// Adds x to the residual, which then takes its place. The rounded sum is what gets normalised, so the result
// is that of a separate addition.
SMF_DEVICE void absorb(const Team &team, HeldRow &x, const HeldRow &residual, Element *updated) {
    team.for_places([&](Place place) {
        const Values a = x[place], b = residual[place];
        const auto sum = narrow<Element>(values_of([&](int i) { return __fadd_rn(a.at[i], b.at[i]); }));
        store_chunk(updated + place.offset, sum);
        if (place.slot < kHeld) {
            x.held[place.slot] = sum;
        }
    });
    x.start = updated;
}

#ifdef NORM_GATE_BEFORE
#define GATE_PARAMETERS , const Element *z, i64 z_token_stride, i64 z_head_stride
constexpr bool kGatesBefore = NORM_GATE_BEFORE, kGatesAfter = !NORM_GATE_BEFORE;
#else
#define GATE_PARAMETERS
constexpr bool kGatesBefore = false, kGatesAfter = false;
constexpr const Element *z = nullptr;
constexpr i64 z_token_stride = 0, z_head_stride = 0;
#endif
constexpr bool kHasGate = kGatesBefore || kGatesAfter;

SMF_DEVICE Values gated(const Values &values, const Values &gates) {
    return values_of(
        [&](int i) { return __fmul_rn(values.at[i], __fmul_rn(gates.at[i], logistic(gates.at[i]))); });
}

// The values to normalise.
struct Row {
    const HeldRow &x, &z;

    SMF_DEVICE Values operator[](Place place) const {
        return kGatesBefore ? gated(x[place], z[place]) : x[place];
    }
};

template <class F>
SMF_DEVICE float mean_of(const Team &team, const Row &row, float width, float (&exchange)[kWarps],
                         F add_term) {
    float sum = 0;
    team.for_places([&](Place place) { fold_values(sum, row[place], add_term); });
    return __fdiv_rn(team.reduce(sum, exchange, [](float a, float b) { return __fadd_rn(a, b); }), width);
}

// A row whose sums overflow is summed again, times this. The squares of 2^24 of the largest floats then fit.
constexpr float kShrink = 0x1p-80f;
constexpr bool kMayOverflow = !is_same<Element, f16>;

// Of the row's values times `factor`. A factor of 1 changes no bit.
struct Moments {
    float factor;
    float mean;
    float variance; // with epsilon

    SMF_DEVICE float deviation(float value) const {
        return __fmaf_rn(value, factor, -mean);
    }
};

SMF_DEVICE Moments moments_of(const Team &team, const Row &row, float width, bool subtracts_mean,
                              float factor, float epsilon) {
    __shared__ float exchanges[3][kWarps];
    Moments moments = {factor};
    if (subtracts_mean) {
        moments.mean = mean_of(team, row, width, exchanges[0],
                               [&](float sum, float value) { return __fmaf_rn(value, factor, sum); });
        // Where the spread is far below the mean, the first sum's rounding would pass for deviations.
        const float error = mean_of(team, row, width, exchanges[2], [&](float sum, float value) {
            return __fadd_rn(sum, moments.deviation(value));
        });
        moments.mean = __fadd_rn(moments.mean, error);
    }
    const float variance = mean_of(team, row, width, exchanges[1], [&](float sum, float value) {
        return __fmaf_rn(moments.deviation(value), moments.deviation(value), sum);
    });
    moments.variance = __fadd_rn(variance, epsilon);
    return moments;
}

} // namespace

ROWS_KERNEL SMF_ENTRY(u32 team_log2, u32 rows, u32 row_chunks, const Element *x, i64 x_token_stride,
                      i64 x_head_stride, Element *residual, i64 residual_token_stride,
                      i64 residual_head_stride, const Element *weight, const Element *bias, void *y,
                      i64 y_token_stride, i64 y_head_stride, u32 y_f32, u32 heads, u32 weight_head_stride,
                      u32 subtracts_mean, u32 weight_plus_one, float epsilon GATE_PARAMETERS) {
    const Team team(team_log2, rows, row_chunks);
    const i64 token = team.row / heads, head = team.row % heads;
    const i64 residual_offset = token * residual_token_stride + head * residual_head_stride;
    HeldRow inputs(team, x, token * x_token_stride + head * x_head_stride);
    const HeldRow weights(team, weight, head * weight_head_stride);
    if (residual) {
        absorb(team, inputs, HeldRow(team, residual, residual_offset), residual + residual_offset);
    }
    // A gate takes the registers of the bias, which few gated norms have.
    const HeldRow biases(team, kHasGate ? nullptr : bias, head * weight_head_stride);
    const HeldRow gates(team, z, token * z_token_stride + head * z_head_stride);
    const Row row = {inputs, gates};

    const float width = float(row_chunks * kChunk);
    Moments moments = moments_of(team, row, width, subtracts_mean, 1.0f, epsilon);
    const bool overflowed = !(moments.variance <= kLargestFloat);
    if (kMayOverflow && team.any_peer(overflowed)) {
        // The floor keeps a constant row from dividing 0 by 0.
        const float shrunk_epsilon = fmaxf(__fmul_rn(__fmul_rn(epsilon, kShrink), kShrink), 0x1p-126f);
        moments = moments_of(team, row, width, subtracts_mean, overflowed ? kShrink : 1.0f,
                             overflowed ? shrunk_epsilon : epsilon);
    }
    const float scale = __frcp_rn(__fsqrt_rn(moments.variance));

    const float weight_offset = weight_plus_one ? 1.0f : -0.0f; // adding -0 changes no value
    team.for_places([&](Place place) {
        const Values in = row[place];
        Values out = values_of([&](int i) { return __fmul_rn(moments.deviation(in.at[i]), scale); });
        if (weight) {
            const Values w = weights[place];
            out = values_of([&](int i) { return __fmul_rn(out.at[i], __fadd_rn(w.at[i], weight_offset)); });
        }
        if (bias) {
            const Values b =
                kHasGate ? widen(load_chunk(bias + head * weight_head_stride + place.offset)) : biases[place];
            out = values_of([&](int i) { return __fadd_rn(out.at[i], b.at[i]); });
        }
        if constexpr (kGatesAfter) {
            out = gated(out, gates[place]);
        }
        store_result<Element>(y, y_f32, token * y_token_stride + head * y_head_stride + place.offset, out);
    });
}
