/* Plain C, which a compiler vectorises where the processor has a fused multiply-add. */
#include "formats/floats.h"

#include <math.h>

#define WIDTH 4
#define PANEL_COLUMNS 6
#define TARGET
#include "cpu/simd/vector.h"

INLINE floats splat(float value) {
    return (floats){value, value, value, value};
}

/* Where fmaf is a library call, inlining these would only bloat the unrolled loops. */
#ifdef FP_FAST_FMAF
INLINE
#else
static __attribute__((noinline))
#endif
floats fuse_each(floats a, floats b, floats c) {
    for (int i = 0; i < WIDTH; i++)
        c[i] = fmaf(a[i], b[i], c[i]);
    return c;
}

INLINE floats fused(floats a, floats b, floats c) {
    return fuse_each(a, b, c);
}

INLINE float sum_by_halves(floats values) {
    return (values[0] + values[2]) + (values[1] + values[3]);
}

INLINE floats zip_lower(floats a, floats b) {
    return (floats){a[0], b[0], a[1], b[1]};
}

INLINE floats zip_upper(floats a, floats b) {
    return (floats){a[2], b[2], a[3], b[3]};
}

INLINE words load_u16(const void *from) {
    const uint16_t *values = from;
    return (words){values[0], values[1], values[2], values[3]};
}

INLINE words load_u8(const void *from) {
    const uint8_t *values = from;
    return (words){values[0], values[1], values[2], values[3]};
}

INLINE floats load_f16(const void *from) {
    floats values = {0};
    for (int i = 0; i < WIDTH; i++)
        values[i] = smf_f16_to_f32(((const uint16_t *)from)[i]);
    return values;
}

INLINE integers load_s8(const void *from) {
    const int8_t *values = from;
    return (integers){values[0], values[1], values[2], values[3]};
}

INLINE floats load_small_e4m3(const void *from) {
    floats values = {0};
    for (int i = 0; i < WIDTH; i++)
        values[i] = smf_e4m3_to_f32(((const uint8_t *)from)[i]) / SMF_CPU_E4M3_UNIT;
    return values;
}

INLINE void load_levels(const void *chunk, bool is_e2m1, floats levels[8]) {
    static const float e2m1[] = {SMF_E2M1_LEVELS};
    words all;
    memcpy(&all, chunk, sizeof all);
    for (int i = 0; i < 8; i++) {
        words codes = all >> (i / 4 * 8 + i % 2 * 4 + i / 2 % 2 * 16) & 0xF;
        levels[i] = is_e2m1 ? (floats){e2m1[codes[0]], e2m1[codes[1]], e2m1[codes[2]], e2m1[codes[3]]}
                            : __builtin_convertvector((integers)codes, floats);
    }
}

#include "cpu/simd/template.h"

static bool is_supported(void) {
    return true;
}

const smf_cpu_kernels smf_cpu_portable = KERNEL_TABLE("portable", is_supported);
