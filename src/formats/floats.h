/* Conversions between f32 and the narrow floating-point formats. They round to nearest even. */
#ifndef SMF_FORMATS_FLOATS_H
#define SMF_FORMATS_FLOATS_H

#include <smforge/op.h>

uint16_t smf_f16_from_f32(float value);
uint16_t smf_bf16_from_f32(float value);
/* Saturates at +-448. */
uint8_t smf_e4m3_from_f32(float value);

float smf_f16_to_f32(uint16_t bits);
float smf_bf16_to_f32(uint16_t bits);
float smf_e4m3_to_f32(uint8_t bits);

void smf_f16_widen(float *to, const void *from, size_t count);
void smf_bf16_widen(float *to, const void *from, size_t count);
void smf_e4m3_widen(float *to, const void *from, size_t count);
void smf_e2m1_widen(float *to, const void *from, size_t count);

void smf_f16_narrow(void *to, const float *from, size_t count);
void smf_bf16_narrow(void *to, const float *from, size_t count);
void smf_e4m3_narrow(void *to, const float *from, size_t count);
/* Saturates at +-6. The format has no NaN, which becomes 6. */
void smf_e2m1_narrow(void *to, const float *from, size_t count);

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
