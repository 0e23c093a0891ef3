// One unpacking step for each kind of code. A step turns pair `index` of a packed word into two values of the
// 16-bit type T, exactly: each is (code - zero) / 2^kShift<T>. to_float is the same for one value, unshifted.
#pragma once

#include "formats/layout.h"
#include "ptx/pairs.cuh"

namespace smf {

// The power of two at which the last place of T is 1, so that a small integer can be written into its
// fraction.
template <class T>
constexpr u32 kIntegerBase = pair_of_powers<T>(is_same<T, f16> ? 10 : 7);

struct int4_codes {
    static constexpr int kBits = 4;
    static constexpr u32 kSymmetricZero = SMF_INT4_MIDPOINT;
    template <class T>
    static constexpr int kShift = 0;

    // From the zero point in both halves to what unpack takes.
    template <class T>
    static SMF_DEVICE u32 prepare_zero(u32 zeros) {
        return zeros | kIntegerBase<T> | kPairSigns;
    }

    template <class T, bool HasZeros>
    static SMF_DEVICE u32 unpack(u32 word, int index, u32 zero) {
        return add_pair<T>(mask_and_merge(word >> 4 * index, twice(0xF), kIntegerBase<T>),
                           HasZeros ? zero : prepare_zero<T>(twice(kSymmetricZero)));
    }

    static SMF_DEVICE float to_float(u32 code) {
        return float(code);
    }
};

struct int8_codes {
    static constexpr int kBits = 8;
    static constexpr u32 kSymmetricZero = 0;
    template <class T>
    static constexpr int kShift = 0;

    // bf16 has room for only seven bits, so the sign bit's -128 is added apart.
    template <class T>
    static SMF_DEVICE u32 widen(u32 bytes) {
        return add_pair<T>(mask_and_merge(bytes, twice(0x7F), kIntegerBase<T>),
                           mask_and_merge(bytes, twice(0x80), kIntegerBase<T> | kPairSigns));
    }

    template <class T>
    static SMF_DEVICE u32 prepare_zero(u32 zeros) {
        return widen<T>(zeros) ^ kPairSigns;
    }

    template <class T, bool HasZeros>
    static SMF_DEVICE u32 unpack(u32 word, int index, u32 zero) {
        const u32 values = widen<T>(word >> 8 * index);
        return HasZeros ? add_pair<T>(values, zero) : values;
    }

    static SMF_DEVICE float to_float(u32 code) {
        return float(i32(code << 24) >> 24);
    }
};

// A small float's exponent and fraction, moved into T's lowest exponent bits and highest fraction bits, are
// its value times a power of two, subnormals included.
template <int Bits, int FractionBits, int Bias>
struct float_codes {
    static constexpr int kBits = Bits;
    static constexpr u32 kSymmetricZero = 0;
    template <class T>
    static constexpr int kShift = (is_same<T, f16> ? 15 : 127) - Bias;
    template <class T>
    static constexpr int kLowestBit = (is_same<T, f16> ? 10 : 7) - FractionBits;
    template <class T>
    static constexpr u32 kMagnitudes = twice(((1u << (Bits - 1)) - 1) << kLowestBit<T>);

    template <class T>
    static SMF_DEVICE u32 prepare_zero(u32) {
        return 0;
    }

    static SMF_DEVICE float to_float(u32 code) {
        const u32 half = code >> (Bits - 1) << 15 | (code << kLowestBit<f16> & kMagnitudes<f16>);
        return __fmul_rn(smf::to_float(f16{u16(half)}), float(1 << kShift<f16>));
    }
};

// The packer refuses NaN.
struct e4m3_codes : float_codes<8, 3, 7> {
    template <class T, bool HasZeros>
    static SMF_DEVICE u32 unpack(u32 word, int index, u32) {
        const u32 sign_extended = pick_bytes(word, 0, index ? 0xB391 : 0xA280);
        return sign_extended << kLowestBit<T> & (kMagnitudes<T> | kPairSigns);
    }
};

struct e2m1_codes : float_codes<4, 1, 1> {
    template <class T, bool HasZeros>
    static SMF_DEVICE u32 unpack(u32 word, int index, u32) {
        const int up = kLowestBit<T> - 4 * index;
        return mask_and_merge(up < 0 ? word >> -up : word << up, kMagnitudes<T>,
                              word << (12 - 4 * index) & kPairSigns);
    }
};

} // namespace smf
