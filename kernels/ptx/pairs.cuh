// Arithmetic on two 16-bit values in one register, and the bit operations that put them there.
#pragma once

#include "ptx/types.cuh"

namespace smf {

__host__ __device__ constexpr u32 twice(u32 half) {
    return half * 0x10001u;
}

// 2^exponent in both halves.
template <class T>
__host__ __device__ constexpr u32 pair_of_powers(int exponent) {
    return twice(is_same<T, f16> ? (15 + exponent) << 10 : (127 + exponent) << 7);
}

constexpr u32 kPairSigns = twice(0x8000);

// Before sm_90, this is the only arithmetic on pairs of bf16. It keeps subnormals.
template <class T>
SMF_DEVICE u32 fma_pair(u32 a, u32 b, u32 c) {
    u32 result;
    if constexpr (is_same<T, f16>) {
        asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
    } else {
        asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
    }
    return result;
}

template <class T>
SMF_DEVICE u32 add_pair(u32 a, u32 b) {
    return fma_pair<T>(a, pair_of_powers<T>(0), b);
}

template <class T>
SMF_DEVICE u32 multiply_pair(u32 a, u32 b) {
    return fma_pair<T>(a, b, kPairSigns);
}

// a & mask | b as one instruction, which the compiler does not make of two constants.
SMF_DEVICE u32 mask_and_merge(u32 a, u32 mask, u32 b) {
    u32 result;
    asm("lop3.b32 %0, %1, %2, %3, 0xEA;" : "=r"(result) : "r"(a), "r"(mask), "r"(b));
    return result;
}

// Nibble i of the selector picks byte i of the result from a's four bytes and then b's. With its top bit set,
// it picks eight copies of that byte's sign.
SMF_DEVICE u32 pick_bytes(u32 a, u32 b, u32 selector) {
    u32 result;
    asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(selector));
    return result;
}

} // namespace smf
