#include "support/format.h"

#include "support/bits.h"

#include <math.h>

const sim_format sim_f32 = {8, 23, true, false};
const sim_format sim_f16 = {SIM_F16_FIELDS};
const sim_format sim_bf16 = {SIM_BF16_FIELDS};
const sim_format sim_e4m3 = {4, 3, false, false};
const sim_format sim_e5m2 = {5, 2, true, false};
const sim_format sim_e3m2 = {3, 2, false, true};
const sim_format sim_e2m3 = {2, 3, false, true};
const sim_format sim_e2m1 = {SIM_E2M1_FIELDS};

static double power_of_two(int exponent) {
    return sim_double((uint64_t)(exponent + 1023) << 52);
}

static uint32_t all_ones(const sim_format *format) {
    return (uint32_t)sim_low_bits(format->exponent_bits + format->fraction_bits);
}

static uint32_t largest_finite(const sim_format *format) {
    return all_ones(format) - (format->has_infinity ? 1U << format->fraction_bits : !format->all_finite);
}

double sim_format_decode(const sim_format *format, uint32_t bits) {
    uint32_t magnitude = bits & all_ones(format);
    double sign = bits & (all_ones(format) + 1) ? -1.0 : 1.0;
    if (magnitude > largest_finite(format)) {
        return format->has_infinity && magnitude == largest_finite(format) + 1 ? sign * INFINITY : NAN;
    }
    uint32_t field = magnitude >> format->fraction_bits;
    uint32_t binade = field ? field - 1 : 0;
    uint32_t significand = magnitude - (binade << format->fraction_bits);
    return sign * significand *
           power_of_two((int)binade + sim_format_min_exponent(format) - format->fraction_bits);
}

static bool rounds_outward(bool negative, sim_rounding rounding) {
    return rounding == (negative ? SIM_DOWNWARD : SIM_UPWARD);
}

double sim_round_magnitude(double magnitude, bool negative, sim_rounding rounding) {
    if (rounding == SIM_TO_NEAREST) {
        return rint(magnitude);
    }
    return rounds_outward(negative, rounding) ? ceil(magnitude) : floor(magnitude);
}

uint32_t sim_format_encode(const sim_format *format, double value, sim_rounding rounding, bool finite) {
    if (isnan(value)) {
        return all_ones(format);
    }
    bool negative = signbit(value) != 0;
    uint32_t sign = negative ? all_ones(format) + 1 : 0;
    uint32_t largest = largest_finite(format);
    if (isinf(value)) {
        return sign | (finite ? largest : largest + 1);
    }
    int lowest = sim_format_min_exponent(format);
    int exponent = (int)(sim_double_bits(value) >> 52 & 0x7FF) - 1023;
    exponent = exponent < lowest ? lowest : exponent;
    double units = fabs(value) * power_of_two(format->fraction_bits - exponent);
    // A significand that rounds up to the next binade carries into the exponent field by itself.
    uint64_t magnitude = ((uint64_t)(exponent - lowest) << format->fraction_bits) +
                         (uint64_t)sim_round_magnitude(units, negative, rounding);
    if (magnitude > largest) {
        bool to_infinity = !finite && (rounding == SIM_TO_NEAREST || rounds_outward(negative, rounding));
        magnitude = to_infinity ? largest + 1 : largest;
    }
    return sign | (uint32_t)magnitude;
}
