// The binary floating-point formats up to 32 bits, and correct rounding to them.
#ifndef SMF_SIM_SUPPORT_FORMAT_H
#define SMF_SIM_SUPPORT_FORMAT_H

#include <stdbool.h>
#include <stdint.h>

#define SIM_F32_NAN 0x7FFFFFFFU // the only NaN that arithmetic on a GPU returns

typedef struct sim_format {
    uint8_t exponent_bits;
    uint8_t fraction_bits;
    bool has_infinity; // without one, only the magnitude of all ones is NaN
    bool all_finite;   // not even that: fp6 and fp4
} sim_format;

#define SIM_F16_FIELDS 5, 10, true, false
#define SIM_BF16_FIELDS 8, 7, true, false
#define SIM_E2M1_FIELDS 2, 1, false, true
extern const sim_format sim_f32, sim_f16, sim_bf16, sim_e4m3, sim_e5m2, sim_e3m2, sim_e2m3, sim_e2m1;

typedef enum sim_rounding {
    SIM_TO_NEAREST,
    SIM_TO_ZERO,
    SIM_DOWNWARD,
    SIM_UPWARD
} sim_rounding;

static inline int sim_format_min_exponent(const sim_format *format) {
    return 2 - (1 << (format->exponent_bits - 1));
}

static inline unsigned sim_format_bits(const sim_format *format) {
    return 1U + format->exponent_bits + format->fraction_bits;
}

double sim_format_decode(const sim_format *format, uint32_t bits);

// With `finite`, what is too large becomes the largest finite value.
uint32_t sim_format_encode(const sim_format *format, double value, sim_rounding rounding, bool finite);

// A magnitude rounded to an integer, for a number of the given sign.
double sim_round_magnitude(double magnitude, bool negative, sim_rounding rounding);

#endif
