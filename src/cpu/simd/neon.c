#include "cpu/kernels.h"

#ifdef __aarch64__
#include <arm_neon.h>

#define WIDTH 4
#define PANEL_COLUMNS 12
#define TARGET
#include "cpu/simd/vector.h"

INLINE floats splat(float value) {
    return vdupq_n_f32(value);
}

INLINE floats fused(floats a, floats b, floats c) {
    return vfmaq_f32(c, a, b);
}

/* vaddvq_f32 adds neighbours first, which rounds otherwise. */
INLINE float sum_by_halves(floats values) {
    return vpadds_f32(vadd_f32(vget_low_f32(values), vget_high_f32(values)));
}

INLINE floats zip_lower(floats a, floats b) {
    return vzip1q_f32(a, b);
}

INLINE floats zip_upper(floats a, floats b) {
    return vzip2q_f32(a, b);
}

INLINE floats load_f16(const void *from) {
    return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(from)));
}

INLINE words load_u16(const void *from) {
    return vmovl_u16(vreinterpret_u16_u8(vld1_u8(from)));
}

INLINE words load_u8(const void *from) {
    uint32_t four;
    memcpy(&four, from, sizeof four);
    return vmovl_u16(vget_low_u16(vmovl_u8(vreinterpret_u8_u32(vdup_n_u32(four)))));
}

INLINE words e2m1_levels(words codes) {
    return vreinterpretq_u32_u8(vqtbl1q_u8((uint8x16_t){SMF_E2M1_LEVELS}, vreinterpretq_u8_u32(codes)));
}

#include "cpu/simd/template.h"

/* Linux's ABI for aarch64 requires NEON. */
static bool is_supported(void) {
    return true;
}

const smf_cpu_kernels smf_cpu_neon = KERNEL_TABLE("neon", is_supported);
#endif
