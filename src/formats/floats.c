#include "formats/floats.h"

#include <math.h>

static uint32_t shift_right_to_even(uint32_t value, int shift) {
    return (value + (1U << (shift - 1)) - 1 + ((value >> shift) & 1)) >> shift;
}

/* Rounds |value| to a format with fewer exponent bits. The caller must handle overflow of the result. */
static uint32_t narrow_magnitude(float value, int fraction_bits, int bias) {
    uint32_t bits = smf_f32_bits(value) & 0x7FFFFFFF;
    int exponent = (int)(bits >> 23) - 127 + bias, shift = 23 - fraction_bits;
    if (exponent > 0)
        return shift_right_to_even(bits - ((uint32_t)(127 - bias) << 23), shift);
    shift += 1 - exponent;
    return shift > 24 ? 0 : shift_right_to_even((bits & 0x7FFFFF) | 0x800000, shift);
}

static float widen_magnitude(uint32_t bits, int fraction_bits, int bias) {
    if (bits >> fraction_bits)
        return smf_f32_from_bits((bits << (23 - fraction_bits)) + ((uint32_t)(127 - bias) << 23));
    return (float)bits / (float)(1 << (bias - 1 + fraction_bits));
}

uint16_t smf_f16_from_f32(float value) {
    if (isnan(value))
        return 0x7FFF;
    uint32_t magnitude = narrow_magnitude(value, 10, 15);
    return (uint16_t)((signbit(value) ? 0x8000 : 0) | (magnitude < 0x7C00 ? magnitude : 0x7C00));
}

uint16_t smf_bf16_from_f32(float value) {
    return isnan(value) ? 0x7FFF : (uint16_t)shift_right_to_even(smf_f32_bits(value), 16);
}

uint8_t smf_e4m3_from_f32(float value) {
    if (isnan(value))
        return 0x7F;
    uint32_t magnitude = narrow_magnitude(value, 3, 7);
    return (uint8_t)((signbit(value) ? 0x80 : 0) | (magnitude < 0x7E ? magnitude : 0x7E));
}

float smf_f16_to_f32(uint16_t bits) {
    uint32_t magnitude = bits & 0x7FFFU;
    float value = magnitude < 0x7C00    ? widen_magnitude(magnitude, 10, 15)
                  : magnitude == 0x7C00 ? INFINITY
                                        : NAN;
    return bits & 0x8000 ? -value : value;
}

float smf_bf16_to_f32(uint16_t bits) {
    return smf_f32_from_bits((uint32_t)bits << 16);
}

float smf_e4m3_to_f32(uint8_t bits) {
    uint32_t magnitude = bits & 0x7FU;
    float value = magnitude == 0x7F ? NAN : widen_magnitude(magnitude, 3, 7);
    return bits & 0x80 ? -value : value;
}

#define DEFINE_ARRAY_CONVERSIONS(name, type)                                                                 \
    void smf_##name##_widen(float *to, const void *from, size_t count) {                                     \
        for (size_t i = 0; i < count; i++)                                                                   \
            to[i] = smf_##name##_to_f32(((const type *)from)[i]);                                            \
    }                                                                                                        \
    void smf_##name##_narrow(void *to, const float *from, size_t count) {                                    \
        for (size_t i = 0; i < count; i++)                                                                   \
            ((type *)to)[i] = smf_##name##_from_f32(from[i]);                                                \
    }
DEFINE_ARRAY_CONVERSIONS(f16, uint16_t)
DEFINE_ARRAY_CONVERSIONS(bf16, uint16_t)
DEFINE_ARRAY_CONVERSIONS(e4m3, uint8_t)

void smf_e2m1_widen(float *to, const void *from, size_t count) {
    for (size_t i = 0; i < count; i++) {
        unsigned bits = ((const uint8_t *)from)[i / 2] >> i % 2 * 4;
        to[i] = copysignf(widen_magnitude(bits & 7, 1, 1), bits & 8 ? -1 : 1);
    }
}

void smf_e2m1_narrow(void *to, const float *from, size_t count) {
    uint8_t *bytes = to;
    for (size_t i = 0; i < count; i++) {
        uint32_t magnitude = narrow_magnitude(from[i], 1, 1);
        uint32_t bits = isnan(from[i]) ? 7 : (signbit(from[i]) ? 8 : 0) | (magnitude < 7 ? magnitude : 7);
        bytes[i / 2] = (uint8_t)(i % 2 ? bytes[i / 2] | bits << 4 : bits);
    }
}
