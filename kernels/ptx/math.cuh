// Floating-point functions with one spelling each, so that every kernel rounds alike. Sums and products are
// written __fadd_rn, __fmul_rn and __fmaf_rn, which ptxas never contracts.
#pragma once

#include "ptx/types.cuh"

namespace smf {

constexpr float kLargestFloat = 0x1.fffffep127f;
constexpr float kLn2 = 0.693147180559945309f;

SMF_DEVICE float minus_infinity() {
    return __uint_as_float(0xFF800000u);
}

SMF_DEVICE float not_a_number() {
    return __uint_as_float(0x7FFFFFFFu);
}

// Exactly 1 at 0, and exactly 0 below -126.
SMF_DEVICE float exp2_approx(float x) {
    float result;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
    return result;
}

SMF_DEVICE float log2_approx(float x) {
    float result;
    asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
    return result;
}

SMF_DEVICE float reciprocal_approx(float x) {
    float result;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
    return result;
}

SMF_DEVICE float reciprocal_root_approx(float x) {
    float result;
    asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
    return result;
}

SMF_DEVICE float exp_approx(float x) {
    return exp2_approx(__fmul_rn(x, 1.4426950408889634f));
}

// 1 / (1 + e^-x)
SMF_DEVICE float logistic(float x) {
    return reciprocal_approx(__fadd_rn(exp_approx(-x), 1.0f));
}

// tanh(x) for y = 2x log2(e), within 2^-21. The tanh instruction is a thousand times less accurate.
SMF_DEVICE float tanh_from_exponent(float y) {
    return __fmaf_rn(reciprocal_approx(__fadd_rn(exp2_approx(y), 1.0f)), -2.0f, 1.0f);
}

constexpr float kSmallTanhArgument = 0.25f;

// tanh(x) / x by its series, within 2^-23 for |x| below kSmallTanhArgument.
SMF_DEVICE float small_tanh_ratio(float x) {
    const float square = __fmul_rn(x, x);
    const float tail = __fmaf_rn(__fmaf_rn(square, 62.0f / 2835, -17.0f / 315), square, 2.0f / 15);
    return __fmaf_rn(__fmaf_rn(tail, square, -1.0f / 3), square, 1.0f);
}

} // namespace smf
