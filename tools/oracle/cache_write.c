/* Each value of a cache must be the new token's, or what the cache held before. */
#include "oracle/oracle.h"

#include "internal/support.h"

#include <math.h>

static int64_t last_slot(const harness_call *call) {
    return *harness_size(call, "pages") * *harness_size(call, "page_size") - 1;
}

/* Tokens take every second slot from the last one down, so that each has neighbours that must not change. */
static int64_t choose_index(const harness_call *call, const harness_tensor *tensor, int64_t row,
                            int64_t column, int64_t token) {
    (void)tensor, (void)column, (void)token;
    return last_slot(call) - 2 * row;
}

static void choose_sizes(harness_call *call, int64_t tokens) {
    (void)tokens;
    *harness_size(call, "pages") = smf_ceil_div(2 * call->shape.rows - 1, *harness_size(call, "page_size"));
}

/* E4M3 has four significant bits, steps of at least 2^-9, and nothing above 448. */
static double nearest_fp8(double value) {
    int exponent = 0;
    frexp(value, &exponent);
    double step = fmax(ldexp(1, exponent - 4), 0x1p-9);
    return fabs(value) > 448 ? copysign(448, value) : nearbyint(value / step) * step;
}

static smf_status expect(oracle_call *call, const harness_tensor *output, oracle_run run,
                         oracle_value *expected, smf_error *error) {
    (void)error;
    int64_t heads = call->call->desc.kv_heads;
    int64_t slot = run.row * *harness_size(call->call, "page_size") + run.part / heads;
    oracle_run token = {(last_slot(call->call) - slot) / 2, run.part % heads, run.first, run.count};
    bool is_written = token.row < call->call->shape.rows && oracle_index(call, "slots", token.row, 0) == slot;
    float buffer[ORACLE_RUN];
    bool is_key = output == harness_tensor_of(call->call, "k_cache");
    bool is_rounded = is_written && smf_has_fp8_cache(&call->call->desc);
    const float *values = is_written ? oracle_read(call, is_key ? "k" : "v", token, buffer)
                                     : call->read(call->source, output, run, buffer);
    float scale = oracle_cache_scale(call, is_key ? "k_scale" : "v_scale", token.part);
    for (int64_t i = 0; i < run.count; i++)
        expected[i] = (oracle_value){is_rounded ? nearest_fp8(values[i] / scale) : values[i], 0};
    return SMF_OK;
}

const oracle oracle_cache_write = {expect, choose_sizes, .choose_index = choose_index};
