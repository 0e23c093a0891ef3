// log(1 + e^x), for a recurrence's time steps and a router's scores.
#pragma once

#include "ptx/math.cuh"
#include "recurrent/layout.h"

namespace smf {

// A series keeps the relative accuracy of a tiny result, as lg2.approx would not.
SMF_DEVICE float softplus(float x) {
    constexpr float kPolynomial[] = SMF_LOG1P_POLYNOMIAL;
    const float tail = exp_approx(-fabsf(x));
    const float z = __fmul_rn(tail, reciprocal_approx(__fadd_rn(tail, 2.0f))), square = __fmul_rn(z, z);
    float sum = kPolynomial[0];
#pragma unroll
    for (int i = 1; i < int(sizeof kPolynomial / sizeof(float)); ++i) {
        sum = __fmaf_rn(sum, square, kPolynomial[i]);
    }
    return __fmaf_rn(sum, z, fmaxf(x, 0.0f));
}

} // namespace smf
