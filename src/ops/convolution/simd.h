/* The convolution's inner loop, as a part of cpu/simd/template.h. */
#ifndef SMF_OPS_CONVOLUTION_SIMD_H
#define SMF_OPS_CONVOLUTION_SIMD_H

#include "cpu/simd/loads.h"

static TARGET void multiply_add(float *to, const float *a, const float *b, const float *c, int64_t count) {
    for (int64_t i = 0; i < count; i += WIDTH)
        store(to + i, fused(load(a + i), load(b + i), load(c + i)));
}

#endif
