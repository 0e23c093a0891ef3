// Conversions between fp32 and the narrower formats for vector loops: no branches, no calls.
#ifndef SMF_SIM_SUPPORT_WIDEN_H
#define SMF_SIM_SUPPORT_WIDEN_H

#include "support/bits.h"
#include "support/format.h"

// By value, so that they fold into constants.
#define SIM_F16_FORMAT ((sim_format){SIM_F16_FIELDS})
#define SIM_BF16_FORMAT ((sim_format){SIM_BF16_FIELDS})
#define SIM_E2M1_FORMAT ((sim_format){SIM_E2M1_FIELDS})

SIM_INLINE uint32_t sim_select(bool condition, uint32_t if_true, uint32_t if_false) {
    uint32_t mask = 0U - condition;
    return (if_true & mask) | (if_false & ~mask);
}

// The fp32 bits of the value in the low bits of `bits`.
SIM_INLINE uint32_t sim_widen(sim_format format, uint32_t bits) {
    unsigned width = format.exponent_bits + format.fraction_bits;
    if (format.exponent_bits == 8) {
        return bits << (31 - width);
    }
    int32_t ones = (1 << width) - 1;
    int32_t magnitude = (int32_t)bits & ones;
    int32_t first_special =
        format.has_infinity ? ones >> format.fraction_bits << format.fraction_bits : ones + format.all_finite;
    uint32_t rebias = (uint32_t)(126 + sim_format_min_exponent(&format)) << 23;
    uint32_t normal = ((uint32_t)magnitude << (23 - format.fraction_bits)) + rebias;
    float subnormal = (float)magnitude * sim_float(rebias - ((format.fraction_bits - 1U) << 23));
    uint32_t wide = sim_select(magnitude < 1 << format.fraction_bits, sim_float_bits(subnormal), normal);
    wide = sim_select(magnitude >= first_special, 0x7F800000U, wide) | bits >> width << 31;
    return sim_select(magnitude >= first_special + format.has_infinity, SIM_F32_NAN, wide);
}

// fp32 bits to a 16-bit format, to nearest even.
SIM_INLINE uint32_t sim_narrow(sim_format format, uint32_t bits) {
    unsigned dropped = 23U - format.fraction_bits;
    uint32_t magnitude = bits & 0x7FFFFFFFU;
    uint32_t rebias = (uint32_t)(126 + sim_format_min_exponent(&format)) << 23;
    uint32_t narrow =
        (magnitude - rebias + (1U << (dropped - 1)) - 1 + (magnitude >> dropped & 1)) >> dropped;
    if (rebias) {
        // Adding a number whose last place is the subnormals' step rounds to that step.
        uint32_t step = rebias + ((dropped + 1) << 23);
        uint32_t subnormal = sim_float_bits(sim_float(magnitude) + sim_float(step)) - step;
        uint32_t infinity = 0x7FFFU >> format.fraction_bits << format.fraction_bits;
        narrow =
            sim_select(magnitude < rebias + (1U << 23), subnormal, narrow < infinity ? narrow : infinity);
    }
    return sim_select(magnitude > 0x7F800000U, 0x7FFF, narrow | (bits >> 16 & 0x8000));
}

#endif
