// A group of products for eight outputs at a time. Products of 16-bit values are exact in fp32, and
// converting a scaled product to an integer is the truncation that the hardware does.
#include "tensor/model.h"

#include "support/bits.h"

enum {
    EVERY_ROW = 0xFF
};

#ifdef __x86_64__
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))

// Between these no scale or product leaves the normal range of fp32, unless it truncates to 0 anyway.
enum {
    LOWEST_EXPONENT = -100,
    HIGHEST_EXPONENT = 120
};
enum {
    ALL_ZERO_BELOW = SIM_ZERO_EXPONENT / 2,
    NAN_ABOVE = 2 * SIM_INFINITE_EXPONENT
};

AVX2 SIM_INLINE __m256i splat(int value) {
    return _mm256_set1_epi32(value);
}

// Looks as a float's exponent does to the others, except that infinity is merely too high.
AVX2 SIM_INLINE __m256i accumulator_exponents(__m256i accumulators) {
    __m256i magnitudes = _mm256_and_si256(accumulators, splat(0x7FFFFFFF));
    __m256i exponents = _mm256_sub_epi32(_mm256_srli_epi32(magnitudes, 23), splat(127));
    __m256i if_zero = _mm256_and_si256(_mm256_cmpeq_epi32(magnitudes, splat(0)), splat(SIM_ZERO_EXPONENT));
    __m256i if_nan =
        _mm256_and_si256(_mm256_cmpgt_epi32(magnitudes, splat(0x7F800000)), splat(SIM_NAN_EXPONENT));
    return _mm256_add_epi32(exponents, _mm256_or_si256(if_zero, if_nan));
}

AVX2 SIM_INLINE __m256i product_exponents(const sim_slab *a, const sim_slab *b, unsigned slabs, size_t row) {
    __m256i largest = _mm256_set1_epi16(INT16_MIN);
#pragma GCC unroll 16
    for (size_t i = 0; i < (size_t)4 * slabs; i++) {
        int pair;
        memcpy(&pair, a[i / 4].exponents[4 * row + i % 4], sizeof pair);
        __m256i columns = _mm256_load_si256((const void *)b[i / 4].exponents[8 * (i % 4)]);
        largest = _mm256_max_epi16(largest, _mm256_add_epi16(splat(pair), columns));
    }
    return _mm256_srai_epi32(_mm256_max_epi16(largest, _mm256_slli_epi32(largest, 16)), 16);
}

AVX2 SIM_INLINE __m256i truncated_product(const float *a, const float *b, __m256 scale) {
    return _mm256_cvttps_epi32(
        _mm256_mul_ps(_mm256_mul_ps(_mm256_broadcast_ss(a), _mm256_load_ps(b)), scale));
}

// At most 16 products, each below 2^27, so the sum fits.
AVX2 SIM_INLINE __m256i sum_products(const sim_slab *a, const sim_slab *b, unsigned slabs, size_t row,
                                     __m256 scale) {
    __m256i sum = splat(0);
#pragma GCC unroll 8
    for (size_t i = 0; i < (size_t)4 * slabs; i++) {
        __m256i first =
            truncated_product(&a[i / 4].first[4 * row + i % 4], &b[i / 4].first[8 * (i % 4)], scale);
        __m256i second =
            truncated_product(&a[i / 4].second[4 * row + i % 4], &b[i / 4].second[8 * (i % 4)], scale);
        sum = _mm256_add_epi32(sum, _mm256_add_epi32(first, second));
    }
    return sum;
}

// Sets the top bit of `trouble` where the sum overflows.
AVX2 SIM_INLINE __m256i add_checked(__m256i a, __m256i b, __m256i *trouble) {
    __m256i sum = _mm256_add_epi32(a, b);
    *trouble =
        _mm256_or_si256(*trouble, _mm256_and_si256(_mm256_xor_si256(sum, a), _mm256_xor_si256(sum, b)));
    return sum;
}

// Clearing every bit 24 places below a set one leaves the conversion nothing to round up.
AVX2 SIM_INLINE __m256 convert_toward_zero(__m256i integers) {
    __m256i magnitudes = _mm256_abs_epi32(integers);
    magnitudes = _mm256_andnot_si256(_mm256_srli_epi32(magnitudes, 24), magnitudes);
    return _mm256_cvtepi32_ps(_mm256_sign_epi32(magnitudes, integers));
}

AVX2 SIM_INLINE __m256 power_of_two(__m256i biased_exponents) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(biased_exponents, 23));
}

// Two loops, so that the processor overlaps rows instead of waiting for each one's scale.
AVX2 SIM_INLINE unsigned multiply_rows(const sim_slab *a, const sim_slab *b, unsigned slabs,
                                       int fraction_bits, sim_tile tile) {
    __m256i accumulators[8];
    __m256i largest[8];
    for (size_t row = 0; row < 8; row++) {
        accumulators[row] =
            _mm256_loadu2_m128i((const void *)&tile.odd[4 * row], (const void *)&tile.even[4 * row]);
        largest[row] =
            _mm256_max_epi32(product_exponents(a, b, slabs, row), accumulator_exponents(accumulators[row]));
    }
    const __m256i kept_bits = splat(fraction_bits < 23 ? -(1 << (23 - fraction_bits)) : -1);
    unsigned left = 0;
    for (size_t row = 0; row < 8; row++) {
        __m256i is_nan = _mm256_cmpgt_epi32(largest[row], splat(NAN_ABOVE));
        __m256i exponents =
            _mm256_min_epi32(_mm256_max_epi32(largest[row], splat(LOWEST_EXPONENT)), splat(HIGHEST_EXPONENT));
        __m256i trouble = _mm256_andnot_si256(_mm256_cmpeq_epi32(exponents, largest[row]),
                                              _mm256_cmpgt_epi32(largest[row], splat(ALL_ZERO_BELOW)));
        __m256 scale = power_of_two(_mm256_sub_epi32(splat(127 + fraction_bits), exponents));
        __m256i sum = _mm256_cvttps_epi32(_mm256_mul_ps(_mm256_castsi256_ps(accumulators[row]), scale));
        sum = add_checked(sum, sum_products(a, b, slabs < 2 ? slabs : 2, row, scale), &trouble);
        if (slabs == 4) {
            sum = add_checked(sum, sum_products(a + 2, b + 2, 2, row, scale), &trouble);
        }
        __m256 unit = power_of_two(_mm256_add_epi32(exponents, splat(127 - fraction_bits)));
        __m256i results =
            _mm256_and_si256(_mm256_castps_si256(_mm256_mul_ps(convert_toward_zero(sum), unit)), kept_bits);
        results = _mm256_blendv_epi8(results, splat((int)SIM_F32_NAN), is_nan);
        if (_mm256_movemask_ps(_mm256_castsi256_ps(_mm256_andnot_si256(is_nan, trouble)))) {
            left |= 1U << row;
        } else {
            _mm256_storeu2_m128i((void *)&tile.odd[4 * row], (void *)&tile.even[4 * row], results);
        }
    }
    return left;
}

AVX2 static unsigned multiply(const sim_tensor_model *model, const sim_slab *a, const sim_slab *b,
                              sim_tile tile) {
    switch (model->group) {
    case 8: return multiply_rows(a, b, 1, model->fraction_bits, tile);
    case 16: return multiply_rows(a, b, 2, model->fraction_bits, tile);
    default: return multiply_rows(a, b, 4, model->fraction_bits, tile);
    }
}

unsigned sim_tensor_group_fast(const sim_tensor_model *model, const sim_slab *a, const sim_slab *b,
                               sim_tile tile) {
    return __builtin_cpu_supports("avx2") ? multiply(model, a, b, tile) : EVERY_ROW;
}

#else

unsigned sim_tensor_group_fast(const sim_tensor_model *model, const sim_slab *a, const sim_slab *b,
                               sim_tile tile) {
    (void)model, (void)a, (void)b, (void)tile;
    return EVERY_ROW;
}

#endif
