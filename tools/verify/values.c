#include "verify/values.h"

#include "internal/engines.h"

#include <smforge/memory.h>

enum {
    WINDOWS = 262139, /* a prime, so that steps of any length visit every window */
    WINDOW_STEP = 162011,
    LOWEST_EXPONENT = -10,
    BINADES = 13,
    SPECIAL_ONE_IN = 64,
};

static float wide_value(uint64_t random) {
    uint32_t sign_and_fraction = (uint32_t)random & 0x807FFFFFU;
    int exponent = LOWEST_EXPONENT + (int)((random >> 40) % BINADES);
    switch ((random >> 32) % SPECIAL_ONE_IN) {
    case 0: return smf_f32_from_bits(sign_and_fraction & 0x80000000U);
    case 1: exponent = -17; break; /* subnormal in f16 */
    default: break;
    }
    return smf_f32_from_bits(sign_and_fraction | (uint32_t)(127 + exponent) << 23);
}

smf_status verify_pool_get(verify_pools *pools, smf_dtype dtype, verify_values values,
                           const verify_pool **pool, smf_error *error) {
    verify_pool *made = &pools->made[values][dtype];
    *pool = made;
    if (made->values && made->bytes)
        return SMF_OK;

    size_t count = WINDOWS + (size_t)pools->longest_row;
    made->dtype = dtype;
    made->values = smf_arena_alloc(pools->arena, count, sizeof(float));
    made->bytes = smf_arena_alloc(pools->arena, count, smf_dtype_size(dtype));
    if (!made->values || !made->bytes)
        return SMF_FAIL_MEMORY(error);
    uint64_t stream = harness_hash(pools->seed, values);
    for (size_t i = 0; i < count; i++) {
        uint64_t random = harness_hash(stream, i);
        made->values[i] = values == VERIFY_WIDE ? wide_value(random) : (float)((int)(random % 7) - 3);
    }
    smf_convert_from_f32(dtype, made->bytes, made->values, count);
    smf_convert_to_f32(dtype, made->values, made->bytes, count);
    return SMF_OK;
}

verify_window verify_pool_row(const verify_pool *pool, uint64_t stream, int64_t index) {
    size_t start = (harness_hash(stream, 0) % WINDOWS + (uint64_t)index * WINDOW_STEP) % WINDOWS;
    return (verify_window){pool->values + start, pool->bytes + start * smf_dtype_size(pool->dtype)};
}

verify_window verify_buffer_round(verify_buffer *buffer, const smf_number_format *format, int64_t count) {
    format->from_f32(buffer->bytes, buffer->values, (size_t)count);
    format->to_f32(buffer->values, buffer->bytes, (size_t)count);
    return (verify_window){buffer->values, buffer->bytes};
}
