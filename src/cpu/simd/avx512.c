#include "cpu/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#define WIDTH 16
#define PANEL_COLUMNS 12
#define TARGET __attribute__((target("avx512f")))
#include "cpu/simd/vector.h"

INLINE floats splat(float value) {
    return _mm512_set1_ps(value);
}

INLINE floats fused(floats a, floats b, floats c) {
    return _mm512_fmadd_ps(a, b, c);
}

INLINE float sum_by_halves(floats values) {
    values += _mm512_shuffle_f32x4(values, values, _MM_SHUFFLE(3, 2, 3, 2));
    __m128 four = _mm512_castps512_ps128(values) + _mm512_extractf32x4_ps(values, 1);
    __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}

INLINE floats zip_lower(floats a, floats b) {
    return _mm512_permutex2var_ps(
        a, _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23), b);
}

INLINE floats zip_upper(floats a, floats b) {
    return _mm512_permutex2var_ps(
        a, _mm512_setr_epi32(8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31), b);
}

INLINE floats load_f16(const void *from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

INLINE words load_u16(const void *from) {
    return (words)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from));
}

INLINE words load_u8(const void *from) {
    return (words)_mm512_cvtepu8_epi32(_mm_loadu_si128(from));
}

/* AVX-512F alone cannot shuffle bytes, so this takes each half apart. */
INLINE words e2m1_levels(words codes) {
    static const uint8_t levels[] = {SMF_E2M1_LEVELS, SMF_E2M1_LEVELS};
    __m256i table = _mm256_loadu_si256((const __m256i *)levels);
    __m256i lower = _mm256_shuffle_epi8(table, _mm512_castsi512_si256((__m512i)codes));
    __m256i upper = _mm256_shuffle_epi8(table, _mm512_extracti64x4_epi64((__m512i)codes, 1));
    return (words)_mm512_inserti64x4(_mm512_castsi256_si512(lower), upper, 1);
}

#include "cpu/simd/template.h"

static bool is_supported(void) {
    return __builtin_cpu_supports("avx512f");
}

const smf_cpu_kernels smf_cpu_avx512 = KERNEL_TABLE("avx512", is_supported);
#endif
