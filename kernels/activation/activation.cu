// The activation of an MLP, gated or not. ROWS_FUNCTION names one of the functions below. Each keeps its
// relative accuracy where the result is tiny, which 1 + tanh and 1 + erf would not.
#include "ptx/math.cuh"
#include "rows/team.cuh"

using namespace smf;

namespace {

constexpr double kLog2E = 1.4426950408889634;

// x / (1 + 2^exponent)
SMF_DEVICE float damp(float x, float exponent) {
    return __fmul_rn(x, reciprocal_approx(__fadd_rn(exp2_approx(exponent), 1.0f)));
}

[[maybe_unused]] SMF_DEVICE float silu(float x) {
    return damp(x, __fmul_rn(x, float(-kLog2E)));
}

[[maybe_unused]] SMF_DEVICE float gelu_tanh(float x) {
    const float factor =
        __fmaf_rn(__fmul_rn(x, x), float(-kLog2E * SMF_GELU_CUBIC), float(-kLog2E * SMF_GELU_LINEAR));
    return damp(x, __fmul_rn(x, factor));
}

[[maybe_unused]] SMF_DEVICE float gelu(float x) {
    constexpr float kPolynomial[] = SMF_NORMAL_TAIL_POLYNOMIAL;
    const float t = reciprocal_approx(__fmaf_rn(fabsf(x), SMF_NORMAL_TAIL_STEP, 1.0f));
    float sum = kPolynomial[0];
#pragma unroll
    for (int i = 1; i < int(sizeof kPolynomial / sizeof(float)); ++i) {
        sum = __fmaf_rn(sum, t, kPolynomial[i]);
    }
    const float tail =
        __fmul_rn(__fmul_rn(sum, t), exp2_approx(__fmul_rn(__fmul_rn(x, x), float(-kLog2E / 2))));
    return __fmul_rn(x, x < 0 ? tail : __fsub_rn(1.0f, tail));
}

[[maybe_unused]] SMF_DEVICE float relu(float x) {
    return x < 0 ? 0.0f : x;
}

[[maybe_unused]] SMF_DEVICE float relu2(float x) {
    return x < 0 ? 0.0f : __fmul_rn(x, x);
}

[[maybe_unused]] SMF_DEVICE float sigmoid(float x) {
    return damp(1.0f, __fmul_rn(x, float(-kLog2E)));
}

[[maybe_unused]] SMF_DEVICE float swiglu_oai(float x) {
    return damp(x, __fmul_rn(x, float(-kLog2E * SMF_SWIGLU_OAI_SLOPE)));
}

// The clamps let a NaN through, which fminf would not.
SMF_DEVICE float activate(float gate, float up, bool is_gated, float limit) {
    const float clamped = fabsf(up) > limit ? copysignf(limit, up) : up;
    const float factor = ROWS_UP_PLUS_ONE ? __fadd_rn(clamped, 1.0f) : is_gated ? clamped : 1.0f;
    return __fmul_rn(ROWS_FUNCTION(gate > limit ? limit : gate), factor);
}

} // namespace

// `up` is null unless the operation is gated by a second half. `limit` may be infinite.
ROWS_KERNEL SMF_ENTRY(u32 team_log2, u32 tokens, u32 row_chunks, const Element *x, const Element *up,
                      i64 x_stride, void *y, i64 y_stride, u32 y_f32, float limit) {
    const Team team(team_log2, tokens, row_chunks);
    team.share_chunks([&](u32 chunk) {
        const i64 from = team.row * x_stride + chunk * kChunk * (ROWS_INTERLEAVED ? 2 : 1);
        const Element *rest = ROWS_INTERLEAVED ? x + kChunk : up;
        const bool is_gated = ROWS_INTERLEAVED || up;
        const Chunk<Element> firsts = load_chunk(x + from);
        const Chunk<Element> seconds = is_gated ? load_chunk(rest + from) : Chunk<Element>{};
        const Values both[] = {widen(firsts), widen(seconds)};
        const auto input = [&](int i, int is_up) {
            const int place = ROWS_INTERLEAVED ? 2 * i + is_up : is_up * kChunk + i;
            return both[place / kChunk].at[place % kChunk];
        };
        store_result<Element>(y, y_f32, team.row * y_stride + chunk * kChunk, values_of([&](int i) {
                                  return activate(input(i, 0), input(i, 1), is_gated, limit);
                              }));
    });
}
