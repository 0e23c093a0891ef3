/* Logarithms by the series of atanh, because the last bit of the C library's differs between systems. */
#ifndef SMF_CPU_LOGARITHM_H
#define SMF_CPU_LOGARITHM_H

#include <math.h>

/* Computes log((1 + ratio) / (1 - ratio)), up to an odd power of the ratio. */
static inline double smf_cpu_log_series(double ratio, int last_power) {
    double series = 0;
    for (int power = last_power; power > 0; power -= 2)
        series = series * ratio * ratio + 1.0 / power;
    return 2 * ratio * series;
}

/* Computes log(1 + x), for x from 0 to 1, or NaN. */
static inline double smf_cpu_log1p(double x) {
    return smf_cpu_log_series(x / (2 + x), 31);
}

/* For a finite value of at least 1, or NaN. It is exactly 0 at 1. */
static inline double smf_cpu_log(double value) {
    int exponent = 0;
    double fraction = frexp(value, &exponent);
    return smf_cpu_log1p(2 * fraction - 1) + (exponent - 1) * M_LN2;
}

#endif
