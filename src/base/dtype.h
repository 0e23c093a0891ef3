/* One value between float and the narrow types, rounding to nearest even. */
#ifndef SMF_BASE_DTYPE_H
#define SMF_BASE_DTYPE_H

#include <smforge/op.h>

uint16_t smf_f16_from_f32(float value);
uint16_t smf_bf16_from_f32(float value);
/* Saturates at +-448. */
uint8_t smf_e4m3_from_f32(float value);

float smf_f16_to_f32(uint16_t bits);
float smf_bf16_to_f32(uint16_t bits);
float smf_e4m3_to_f32(uint8_t bits);

static inline uint32_t smf_f32_bits(float value) {
    return (union {
               float value;
               uint32_t bits;
           }){.value = value}
        .bits;
}

static inline float smf_f32_from_bits(uint32_t bits) {
    return (union {
               uint32_t bits;
               float value;
           }){.bits = bits}
        .value;
}

#endif
