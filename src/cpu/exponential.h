#ifndef SMF_CPU_EXPONENTIAL_H
#define SMF_CPU_EXPONENTIAL_H

#include "formats/floats.h"

#include <math.h>

/* Computes e^x as 2^n * e^r, for x <= 0 or NaN. With no branch and no fused multiply-add, it vectorises and
 * gives the same bits on every processor. It is exactly 1 at 0, and 0 in place of a subnormal. */
static inline float smf_cpu_exponential(float x) {
    const float rounder = 0x1.8p23F + 127; /* leaves n, biased as an exponent, in the low bits */
    float rounded = x * (float)M_LOG2E + rounder, n = rounded - rounder;
    float r = x - n * 0x1.62e4p-1F - n * 0x1.7f7d1cp-20F;
    float tail = 1.F / 24 + r * (1.F / 120 + r * (1.F / 720 + r * (1.F / 5040)));
    float value = (1 + (r + r * r * (0.5F + r * (1.F / 6 + r * tail)))) *
                  smf_f32_from_bits(smf_f32_bits(rounded) << 23);
    return smf_f32_from_bits(smf_f32_bits(value) & ((uint32_t)(x < -87.F) - 1));
}

#endif
