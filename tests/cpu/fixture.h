/* What the tests of the CPU backend share. Memory lives until the test ends. */
#ifndef SMF_TESTS_CPU_FIXTURE_H
#define SMF_TESTS_CPU_FIXTURE_H

#include "base/arithmetic.h"
#include "cpu/backend.h"
#include "support/support.h"

#include <smforge/memory.h>

typedef struct array {
    smf_dtype dtype;
    char *bytes;
    int64_t count;
} array;

/* Exactly as large as it says, so that AddressSanitizer sees any access past it, and full of NaN. */
array poisoned_array(smf_dtype dtype, int64_t count);
/* Sets count values from first on, to magnitudes that span 2 * spread octaves around 1. */
void randomize(array values, int64_t first, int64_t count, int spread);
double value_at(array values, int64_t index);
void *address_of(array values, int64_t index);
/* A backend with the index-th instruction set that this processor runs; NULL past the last. */
smf_cpu *backend_at(size_t index, int threads);
void release_fixtures(void);

#endif
