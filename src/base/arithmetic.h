/* Integer arithmetic that sizes need. */
#ifndef SMF_BASE_ARITHMETIC_H
#define SMF_BASE_ARITHMETIC_H

#include <stdbool.h>
#include <stdint.h>

#define SMF_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline int64_t smf_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t smf_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* For a >= 0 and b > 0. */
static inline int64_t smf_ceil_div(int64_t a, int64_t b) {
    return a / b + (a % b != 0);
}

static inline int64_t smf_round_up(int64_t a, int64_t multiple) {
    return smf_ceil_div(a, multiple) * multiple;
}

/* False if the result overflows. */
static inline bool smf_checked_add(int64_t a, int64_t b, int64_t *sum) {
    return !__builtin_add_overflow(a, b, sum);
}

static inline bool smf_checked_mul(int64_t a, int64_t b, int64_t *product) {
    return !__builtin_mul_overflow(a, b, product);
}

#endif
