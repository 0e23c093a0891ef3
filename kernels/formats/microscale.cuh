// Quantises to the formats whose scales tensor cores apply themselves: NVFP4, MXFP4 and MXFP8.
#pragma once

#include "ptx/fp8.cuh"

namespace smf {

// Rounds to nearest even, and saturates at 6. In software, so that the kernel needs no special target.
SMF_DEVICE u32 e2m1_from(float value) {
    const float magnitude = fminf(fabsf(value), 6.0f);
    const u32 wide = __float_as_uint(magnitude);
    const u32 normal = (wide - (126u << 23) + 0x1FFFFFu + (wide >> 22 & 1u)) >> 22;
    // Floats from 2^22 step by a half, as E2M1 does below 1, so the addition rounds.
    const u32 subnormal = __float_as_uint(__fadd_rn(magnitude, 0x1p22f)) & 3u;
    return (__float_as_uint(value) >> 28 & 8u) | (magnitude < 1.0f ? subnormal : normal);
}

// Each of these is one group's scale, made from the bits of the group's largest magnitude. A NaN gives the
// scale's NaN, and a group of zeros the byte 0.

struct Nvfp4Scale {
    using Code = e2m1x2;
    static constexpr int kGroup = 16;

    u32 byte;
    float divisor;

    SMF_DEVICE Nvfp4Scale(u32 largest, const float *global_scale)
        : byte(pack_e4m3(__fdiv_rn(__fdiv_rn(__uint_as_float(largest), 6.0f), *global_scale), 0.0f)),
          divisor(__fmul_rn(to_float(e4m3{u8(byte)}), *global_scale)) {}

    SMF_DEVICE float divide(float value) const {
        return divisor > 0.0f ? __fdiv_rn(value, divisor) : 0.0f;
    }
};

// A power of two. It takes the largest magnitude to the codes' top binade, 2^TopExponent, or to the one below
// if adding Carry to its bits raises its exponent. An infinity counts as a NaN.
template <class Codes, int TopExponent, u32 Carry>
struct MxScale {
    using Code = Codes;
    static constexpr int kGroup = 32;

    u32 byte;

    SMF_DEVICE MxScale(u32 largest, const float *)
        : byte(largest >= 0x7F800000u ? 0xFF : max(int((largest + Carry) >> 23) - TopExponent, 0)) {}

    SMF_DEVICE float divide(float value) const {
        return __fmul_rn(value, __uint_as_float((254 - byte) << 23));
    }
};

using Mxfp4Scale = MxScale<e2m1x2, 2, 0x200000u>; // magnitudes from 6 to 7 saturate
using Mxfp8Scale = MxScale<e4m3, 8, 0x1FFFFFu>;   // none exceeds 448

} // namespace smf
