// Conversions of fp8 (e4m3). Rounding is to nearest even, saturating at 448, with NaN as 0x7F.
#pragma once

#include "ptx/pairs.cuh"

// sm_89 has the instructions from PTX 8.1, and is given them from NVRTC 12.4, as its fp8 mma is.
#define SMF_CONVERTS_FP8                                                                                     \
    (__CUDA_ARCH__ >= 900 ||                                                                                 \
     (__CUDA_ARCH__ == 890 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1204))

namespace smf {

SMF_DEVICE u32 e4m3_in_software(float value) {
    const u32 bits = __float_as_uint(value);
    const float magnitude = fminf(fabsf(value), 448.0f);
    const u32 wide = __float_as_uint(magnitude);
    const u32 normal = (wide - (120u << 23) + 0x7FFFFu + (wide >> 20 & 1u)) >> 20;
    // Floats from 2^14 step by 2^-9, as fp8's subnormals do, so the addition rounds.
    const u32 subnormal = __float_as_uint(__fadd_rn(magnitude, 0x1p14f)) & 0xFu;
    const bool is_nan = (bits & 0x7FFFFFFFu) > 0x7F800000u;
    return is_nan ? 0x7Fu : (bits >> 24 & 0x80u) | (magnitude < 0x1p-6f ? subnormal : normal);
}

// Two values in the low 16 bits, `low` at the lower address.
SMF_DEVICE u32 pack_e4m3(float low, float high) {
#if SMF_CONVERTS_FP8
    u16 result;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(result) : "f"(high), "f"(low));
    return result;
#else
    return e4m3_in_software(low) | e4m3_in_software(high) << 8;
#endif
}

#if SMF_CONVERTS_FP8

// For values that bf16 holds exactly.
SMF_DEVICE u32 f16_pair_to_bf16(u32 pair) {
    float low, high;
    asm("{ .reg .b16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b; }"
        : "=f"(low), "=f"(high)
        : "r"(pair));
    return pick_bytes(__float_as_uint(low), __float_as_uint(high), 0x7632);
}

#else

// Bytes `Low` and `High` of a word.
template <class T, u32 Low, u32 High>
SMF_DEVICE u32 widen_pair_in_software(u32 word) {
    // In T's lowest exponent bits and highest fraction bits, a code is its value times a power of two.
    constexpr int kFractionBits = is_same<T, f16> ? 10 : 7, kBias = is_same<T, f16> ? 15 : 127;
    const u32 sign_extended = pick_bytes(word, 0, 0x8080 | High * 0x1100 | Low * 0x11);
    const u32 small =
        sign_extended << (kFractionBits - 3) & (twice(0x7F << (kFractionBits - 3)) | kPairSigns);
    const u32 values = multiply_pair<T>(small, pair_of_powers<T>(kBias - 7));
    // NaN's code has become 480, the only value that this factor takes to infinity; and 0 * inf is NaN.
    constexpr u32 kOverflowing = pair_of_powers<T>(kBias - 8) | twice(1 << (kFractionBits - 3));
    return fma_pair<T>(multiply_pair<T>(values, kOverflowing), 0, values);
}

#endif

// A word's four values as two pairs of the 16-bit type T: exactly, and NaN stays NaN. The pairs are
// neighbours, or with `Interleaved` the even bytes and the odd ones.
template <class T, bool Interleaved = false>
SMF_DEVICE uint2 widen_e4m3(u32 word) {
#if SMF_CONVERTS_FP8
    uint2 pairs;
    asm("{ .reg .b16 a, b; mov.b32 {a, b}, %2; cvt.rn.f16x2.e4m3x2 %0, a; cvt.rn.f16x2.e4m3x2 %1, b; }"
        : "=r"(pairs.x), "=r"(pairs.y)
        : "r"(Interleaved ? pick_bytes(word, 0, 0x3120) : word));
    return is_same<T, f16> ? pairs : uint2{f16_pair_to_bf16(pairs.x), f16_pair_to_bf16(pairs.y)};
#else
    constexpr u32 second = Interleaved ? 2 : 1, third = Interleaved ? 1 : 2;
    return {widen_pair_in_software<T, 0, second>(word), widen_pair_in_software<T, third, 3>(word)};
#endif
}

} // namespace smf
