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

INLINE integers load_s8(const void *from) {
    return (integers)_mm256_cvtepi8_epi32(_mm_loadu_si64(from));
}

/* Its bits, moved to those of an f16, are that much smaller. */
INLINE floats load_small_e4m3(const void *from) {
    return _mm256_cvtph_ps(_mm_slli_epi16(_mm_cvtepi8_epi16(_mm_loadu_si64(from)), 7) &
                           _mm_set1_epi16(~0x4000));
}

INLINE void load_levels(const void *chunk, bool is_e2m1, floats levels[4]) {
    words both = (words)_mm256_broadcastsi128_si256(_mm_loadu_si128(chunk));
    __m256i bytes = (__m256i)(both >> (words){0, 0, 0, 0, 4, 4, 4, 4} & 0x0F0F0F0F);
    if (is_e2m1)
        bytes = _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_setr_epi8(SMF_E2M1_LEVELS)), bytes);
    /* Each byte comes down in one instruction. */
    const words firsts = (words){0, 4, 8, 12, 0, 4, 8, 12} | 0x80808000;
    levels[0] = _mm256_cvtepi32_ps((__m256i)((words)bytes & 0xFF));
    levels[1] = _mm256_cvtepi32_ps(_mm256_shuffle_epi8(bytes, (__m256i)(firsts + 2)));
    levels[2] = _mm256_cvtepi32_ps(_mm256_shuffle_epi8(bytes, (__m256i)(firsts + 1)));
    levels[3] = _mm256_cvtepi32_ps((__m256i)((words)bytes >> 24));
}

#include "cpu/simd/template.h"

/* Every processor with these two has F16C. */
static bool is_supported(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

const smf_cpu_kernels smf_cpu_avx2 = KERNEL_TABLE("avx2", is_supported);
#endif
