#include "cpu/fixture.h"

#include <math.h>
#include <stdlib.h>

static void *blocks[4096];
static smf_cpu *backends[256];
static size_t block_count, backend_count;

array poisoned_array(smf_dtype dtype, int64_t count) {
    size_t bytes = (size_t)count * smf_dtype_size(dtype);
    cr_assert(block_count < SMF_COUNT_OF(blocks));
    char *memory = blocks[block_count++] = malloc(bytes);
    if (!memory)
        abort();
    memset(memory, 0xFF, bytes);
    return (array){dtype, memory, count};
}

void *address_of(array values, int64_t index) {
    return values.bytes + index * (int64_t)smf_dtype_size(values.dtype);
}

void randomize(array values, int64_t first, int64_t count, int spread) {
    static unsigned short state[3] = {1, 2, 3};
    for (int64_t i = first; i < first + count; i++) {
        float value = (float)((2 * erand48(state) - 1) * exp2(spread * (2 * erand48(state) - 1)));
        smf_convert_from_f32(values.dtype, address_of(values, i), &value, 1);
    }
}

double value_at(array values, int64_t index) {
    float value = 0;
    smf_convert_to_f32(values.dtype, &value, address_of(values, index), 1);
    return value;
}

smf_cpu *backend_at(size_t index, int threads) {
    if (!smf_cpu_kernels_at(index))
        return NULL;
    smf_error error;
    cr_assert(backend_count < SMF_COUNT_OF(backends));
    ASSERT_OK(smf_cpu_create(threads, &backends[backend_count], &error));
    backends[backend_count]->kernels = smf_cpu_kernels_at(index);
    return backends[backend_count++];
}

void release_fixtures(void) {
    while (block_count)
        free(blocks[--block_count]);
    while (backend_count)
        smf_cpu_destroy(backends[--backend_count]);
}
