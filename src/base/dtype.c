#include "base/dtype.h"

#include <smforge/memory.h>

#include <math.h>
#include <string.h>

const char *smf_dtype_name(smf_dtype dtype) {
    switch (dtype) {
#define NAME(name, value, text, bytes)                                                                       \
    case name: return text;
        SMF_DTYPES(NAME)
#undef NAME
    case SMF_DTYPE_DEFAULT: return "default";
    }
    return "unknown";
}

size_t smf_dtype_size(smf_dtype dtype) {
#define SIZE(name, value, text, bytes) [name] = (bytes),
    static const size_t sizes[] = {SMF_DTYPES(SIZE)};
#undef SIZE
    return (size_t)dtype < sizeof sizes / sizeof sizes[0] ? sizes[dtype] : 0;
}

static uint32_t shift_right_to_even(uint32_t value, int shift) {
    return (value + (1U << (shift - 1)) - 1 + ((value >> shift) & 1)) >> shift;
}

/* The bits of |value| in a format with fewer exponent bits; past its range they keep counting up. */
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

void smf_convert_from_f32(smf_dtype dtype, void *to, const float *from, size_t count) {
    for (size_t i = 0; i < count; i++) {
        switch (dtype) {
        case SMF_DTYPE_F32: ((float *)to)[i] = from[i]; break;
        case SMF_DTYPE_F16: ((uint16_t *)to)[i] = smf_f16_from_f32(from[i]); break;
        case SMF_DTYPE_BF16: ((uint16_t *)to)[i] = smf_bf16_from_f32(from[i]); break;
        case SMF_DTYPE_FP8_E4M3: ((uint8_t *)to)[i] = smf_e4m3_from_f32(from[i]); break;
        case SMF_DTYPE_DEFAULT: return;
        }
    }
}

void smf_convert_to_f32(smf_dtype dtype, float *to, const void *from, size_t count) {
    for (size_t i = 0; i < count; i++) {
        switch (dtype) {
        case SMF_DTYPE_F32: to[i] = ((const float *)from)[i]; break;
        case SMF_DTYPE_F16: to[i] = smf_f16_to_f32(((const uint16_t *)from)[i]); break;
        case SMF_DTYPE_BF16: to[i] = smf_bf16_to_f32(((const uint16_t *)from)[i]); break;
        case SMF_DTYPE_FP8_E4M3: to[i] = smf_e4m3_to_f32(((const uint8_t *)from)[i]); break;
        case SMF_DTYPE_DEFAULT: return;
        }
    }
}
