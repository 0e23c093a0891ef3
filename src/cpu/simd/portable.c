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

INLINE words e2m1_levels(words codes) {
    static const uint8_t levels[] = {SMF_E2M1_LEVELS};
    uint8_t bytes[sizeof codes];
    memcpy(bytes, &codes, sizeof bytes);
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = levels[bytes[i]];
    memcpy(&codes, bytes, sizeof bytes);
    return codes;
}

#include "cpu/simd/template.h"

static bool is_supported(void) {
    return true;
}

const smf_cpu_kernels smf_cpu_portable = KERNEL_TABLE("portable", is_supported);
