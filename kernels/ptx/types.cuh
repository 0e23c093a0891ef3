// Scalar types and conversions. Kernels include no toolkit header, so the small floats are plain bits.
#pragma once

#define SMF_DEVICE __device__ __forceinline__

namespace smf {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i8 = signed char;
using i32 = int;
using i64 = long long;
using f32 = float;

struct f16 {
    u16 bits;
};
struct bf16 {
    u16 bits;
};
struct e4m3 {
    u8 bits;
};
struct e2m1x2 { // two values, the first in the low nibble
    u8 bits;
};

template <class A, class B>
constexpr bool is_same = false;
template <class A>
constexpr bool is_same<A, A> = true;

constexpr int kWarpSize = 32;

__host__ __device__ constexpr int ceil_div(int a, int b) {
    return (a + b - 1) / b;
}

SMF_DEVICE float to_float(float value) {
    return value;
}

SMF_DEVICE float to_float(f16 value) {
    float result;
    asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value.bits));
    return result;
}

SMF_DEVICE float to_float(bf16 value) {
    return __uint_as_float(u32(value.bits) << 16);
}

// In software, because only sm_89 and later convert fp8. The magnitude bits, read as an f16, are the value
// over 256, subnormals included.
SMF_DEVICE float to_float(e4m3 value) {
    const u32 magnitude = value.bits & 0x7Fu;
    const u32 half = magnitude == 0x7Fu ? 0x7FFFu : (value.bits & 0x80u) << 8 | magnitude << 7;
    return __fmul_rn(to_float(f16{u16(half)}), 256.0f);
}

// Rounds to nearest even.
template <class T>
SMF_DEVICE T from_float(float value) {
    T result;
    if constexpr (is_same<T, float>) {
        result = value;
    } else if constexpr (is_same<T, f16>) {
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
    } else {
        static_assert(is_same<T, bf16>, "no conversion to this type");
#if __CUDA_ARCH__ >= 800
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
#else
        const u32 bits = __float_as_uint(value);
        const bool is_nan = (bits & 0x7FFFFFFFu) > 0x7F800000u;
        result.bits = is_nan ? u16(0x7FFF) : u16((bits + 0x7FFFu + (bits >> 16 & 1u)) >> 16);
#endif
    }
    return result;
}

// Two values rounded to the 16-bit type T in one register, `low` at the lower address.
template <class T>
SMF_DEVICE u32 pack(float low, float high) {
#if __CUDA_ARCH__ >= 800
    u32 result;
    if constexpr (is_same<T, f16>) {
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(result) : "f"(high), "f"(low));
    } else {
        static_assert(is_same<T, bf16>, "only 16-bit types pack in pairs");
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(result) : "f"(high), "f"(low));
    }
    return result;
#else
    return u32(from_float<T>(low).bits) | u32(from_float<T>(high).bits) << 16;
#endif
}

} // namespace smf
