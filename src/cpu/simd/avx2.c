#include "cpu/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#define WIDTH 8
#define PANEL_COLUMNS 6
#define TARGET __attribute__((target("avx2,fma,f16c")))
#include "cpu/simd/vector.h"

INLINE floats splat(float value) {
    return _mm256_set1_ps(value);
}

INLINE floats fused(floats a, floats b, floats c) {
    return _mm256_fmadd_ps(a, b, c);
}

INLINE float sum_by_halves(floats values) {
    __m128 four = _mm256_castps256_ps128(values) + _mm256_extractf128_ps(values, 1);
    __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}

INLINE floats zip_lower(floats a, floats b) {
    return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x20);
}

INLINE floats zip_upper(floats a, floats b) {
    return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x31);
}

INLINE floats load_f16(const void *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128(from));
}

INLINE words load_u16(const void *from) {
    return (words)_mm256_cvtepu16_epi32(_mm_loadu_si128(from));
}

INLINE words load_u8(const void *from) {
    return (words)_mm256_cvtepu8_epi32(_mm_loadu_si64(from));
}

INLINE words e2m1_levels(words codes) {
    static const uint8_t levels[] = {SMF_E2M1_LEVELS, SMF_E2M1_LEVELS};
    return (words)_mm256_shuffle_epi8(_mm256_loadu_si256((const __m256i *)levels), (__m256i)codes);
}

#include "cpu/simd/template.h"

/* Every processor with these two has F16C. */
static bool is_supported(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

const smf_cpu_kernels smf_cpu_avx2 = KERNEL_TABLE("avx2", is_supported);
#endif
