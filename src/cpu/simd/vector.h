/* Vectors for the kernel template. An instruction set's file defines
 *   WIDTH          floats in a vector: 4, 8 or 16
 *   PANEL_COLUMNS  as many as its registers hold, at two vectors each
 *   TARGET         its function attribute
 * then includes this header, defines the functions declared here, and includes template.h. */
#ifndef SMF_CPU_SIMD_VECTOR_H
#define SMF_CPU_SIMD_VECTOR_H

#include "cpu/kernels.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline)) TARGET

typedef float floats __attribute__((vector_size(WIDTH * sizeof(float))));
typedef int32_t integers __attribute__((vector_size(WIDTH * sizeof(float))));
typedef uint32_t words __attribute__((vector_size(WIDTH * sizeof(float))));

INLINE floats splat(float value);
/* a * b + c, rounded once. */
INLINE floats fused(floats a, floats b, floats c);
/* Adds the upper half to the lower until one value is left. */
INLINE float sum_by_halves(floats values);
/* Interleaves the lower halves of a and b, or the upper ones: a0 b0 a1 b1 and so on. */
INLINE floats zip_lower(floats a, floats b);
INLINE floats zip_upper(floats a, floats b);
INLINE floats load_f16(const void *from);
INLINE words load_u16(const void *from);
INLINE words load_u8(const void *from);
/* Replaces the E2M1 code in each byte by its level: twice its value, plus 12. */
INLINE words e2m1_levels(words codes);

#define SMF_E2M1_LEVEL_OF_ZERO 12
#define SMF_E2M1_LEVELS 12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0

#endif
