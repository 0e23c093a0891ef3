/* Loading and widening vectors, as a part of template.h. */
#ifndef SMF_CPU_SIMD_LOADS_H
#define SMF_CPU_SIMD_LOADS_H

#include "cpu/simd/vector.h"

enum {
    PARTS = SMF_CPU_LANES / WIDTH /* the vectors that hold the lanes */
};

/* Calls function(dtype, size, ...) with constants, so that each type gets its own loop. The switches here
 * have no default, so that the compiler names a type that they lack. */
#define FOR_DTYPE(dtype, function, ...)                                                                      \
    do {                                                                                                     \
        switch (dtype) {                                                                                     \
        case SMF_DTYPE_F16: function(SMF_DTYPE_F16, 2, __VA_ARGS__); break;                                  \
        case SMF_DTYPE_BF16: function(SMF_DTYPE_BF16, 2, __VA_ARGS__); break;                                \
        case SMF_DTYPE_FP8_E4M3: function(SMF_DTYPE_FP8_E4M3, 1, __VA_ARGS__); break;                        \
        case SMF_DTYPE_DEFAULT:                                                                              \
        case SMF_DTYPE_F32: function(SMF_DTYPE_F32, 4, __VA_ARGS__); break;                                  \
        }                                                                                                    \
    } while (0)

typedef float unaligned_floats __attribute__((vector_size(sizeof(floats)), aligned(4), may_alias));

INLINE floats load(const void *from) {
    return *(const unaligned_floats *)from;
}

INLINE void store(float *to, floats values) {
    *(unaligned_floats *)to = values;
}

INLINE floats choose(integers mask, floats where_set, floats elsewhere) {
    return (floats)((mask & (integers)where_set) | (~mask & (integers)elsewhere));
}

INLINE floats load_e4m3(const void *from) {
    words bits = load_u8(from);
    integers magnitude = (integers)(bits & 0x7F);
    floats subnormal = __builtin_convertvector(magnitude, floats) * 0x1p-9F;
    floats value = choose(magnitude < 8, subnormal, (floats)((magnitude << 20) + (120 << 23)));
    return (floats)((words)value | (words)(magnitude == 0x7F) | (bits >> 7 << 31));
}

INLINE floats load_as(smf_dtype dtype, const void *from) {
    switch (dtype) {
    case SMF_DTYPE_F16: return load_f16(from);
    case SMF_DTYPE_BF16: return (floats)(load_u16(from) << 16);
    case SMF_DTYPE_FP8_E4M3: return load_e4m3(from);
    case SMF_DTYPE_DEFAULT:
    case SMF_DTYPE_F32: break;
    }
    return load(from);
}

/* For fewer than SMF_CPU_LANES values. */
INLINE void widen_tail(smf_dtype dtype, int size, float *to, const char *from, int64_t count) {
    _Alignas(float) char padded[SMF_CPU_LANES * sizeof(float)] = {0};
    memcpy(padded, from, (size_t)(count * size));
    for (int i = 0; i < SMF_CPU_LANES; i += WIDTH)
        store(to + i, load_as(dtype, padded + i * size));
}

INLINE void widen_as(smf_dtype dtype, int size, float *to, const char *from, int64_t count) {
    int64_t whole = count - count % SMF_CPU_LANES;
#pragma GCC unroll 4
    for (int64_t i = 0; i < whole; i += WIDTH)
        store(to + i, load_as(dtype, from + i * size));
    if (whole < count)
        widen_tail(dtype, size, to + whole, from + whole * size, count - whole);
}

static TARGET void widen(smf_dtype dtype, float *to, const void *from, int64_t count) {
    FOR_DTYPE(dtype, widen_as, to, from, count);
}

#endif
