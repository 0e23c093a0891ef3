/* The activation functions, as a part of cpu/simd/template.h. Each keeps its relative accuracy where the
 * result is tiny. */
#ifndef SMF_OPS_ACTIVATION_SIMD_H
#define SMF_OPS_ACTIVATION_SIMD_H

#include "cpu/simd/functions.h"
#include "rows/layout.h"

INLINE floats magnitude_of(floats x) {
    return (floats)((words)x & 0x7FFFFFFFU);
}

INLINE floats sigmoid(floats x) {
    floats decay = exponential(-magnitude_of(x));
    return choose(x < 0.F, decay, splat(1)) / (1.F + decay);
}

INLINE floats normal_distribution(floats x) {
    static const float coefficients[] = SMF_NORMAL_TAIL_POLYNOMIAL;
    floats t = 1.F / (1.F + magnitude_of(x) * SMF_NORMAL_TAIL_STEP);
    floats tail = polynomial(t, coefficients, SMF_COUNT_OF(coefficients)) * t * exponential(x * x * -0.5F);
    return choose(x < 0.F, tail, 1.F - tail);
}

INLINE floats activated(smf_activation_function function, floats x) {
    switch (function) {
    case SMF_ACTIVATION_GELU: return x * normal_distribution(x);
    case SMF_ACTIVATION_GELU_TANH:
        return x * sigmoid(x * fused(x * x, splat((float)SMF_GELU_CUBIC), splat((float)SMF_GELU_LINEAR)));
    case SMF_ACTIVATION_RELU: return choose(x < 0.F, splat(0), x);
    case SMF_ACTIVATION_RELU2: return choose(x < 0.F, splat(0), x * x);
    case SMF_ACTIVATION_SIGMOID: return sigmoid(x);
    case SMF_ACTIVATION_SWIGLU_OAI: return x * sigmoid(x * (float)SMF_SWIGLU_OAI_SLOPE);
    default: return x * sigmoid(x);
    }
}

static TARGET void activate(smf_activation_function function, float *values, int64_t count) {
    for (int64_t i = 0; i < count; i += WIDTH)
        store(values + i, activated(function, load(values + i)));
}

#endif
