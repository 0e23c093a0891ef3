// Bit casts, masks and seeded numbers.
#ifndef SMF_SIM_SUPPORT_BITS_H
#define SMF_SIM_SUPPORT_BITS_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define SIM_INLINE static inline __attribute__((always_inline))

// Compiles a function for AVX2 as well, and picks at load time. Sanitizer builds take the plain form, which
// gets it tested; ThreadSanitizer could not run the picker anyway.
#if defined(__x86_64__) && __GNUC__ >= 12 && !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
#define SIM_VECTORISED __attribute__((target_clones("arch=x86-64-v3", "default")))
#pragma GCC diagnostic ignored "-Wdangling-pointer" // GCC 12 takes such a function for a local variable
#else
#define SIM_VECTORISED
#endif

SIM_INLINE float sim_float(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

SIM_INLINE uint32_t sim_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

SIM_INLINE double sim_double(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

SIM_INLINE uint64_t sim_double_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

SIM_INLINE uint64_t sim_low_bits(unsigned count) {
    return count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

// The low `bits` of a value, extended to 64.
SIM_INLINE uint64_t sim_extend(uint64_t value, unsigned bits, bool is_signed) {
    if (bits == 32) {
        return is_signed ? (uint64_t)(int32_t)value : (uint32_t)value;
    }
    unsigned spare = (64 - bits) & 63;
    return is_signed ? (uint64_t)((int64_t)(value << spare) >> spare) : value & sim_low_bits(bits);
}

SIM_INLINE uint64_t sim_min(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

SIM_INLINE uint64_t sim_max(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

SIM_INLINE uint64_t sim_round_up(uint64_t value, uint64_t step) {
    return (value + step - 1) / step * step;
}

// A well-mixed number that depends on both arguments (SplitMix64's finaliser).
SIM_INLINE uint64_t sim_mix(uint64_t seed, uint64_t value) {
    uint64_t x = seed + (value + 1) * UINT64_C(0x9E3779B97F4A7C15);
    x = (x ^ x >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    x = (x ^ x >> 27) * UINT64_C(0x94D049BB133111EB);
    return x ^ x >> 31;
}

#endif
