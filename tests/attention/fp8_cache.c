/* How an fp8 cache's codes and scales are read. Each sequence has one key, so its output is that key's value.
 */
#include "attention/rig.h"

#include <math.h>

enum {
    HEAD_DIM = 16,
    KV_HEADS = 2,
    CODES = 256,
    SEQUENCES = CODES / (KV_HEADS * HEAD_DIM),
};

static rig open_rig(const char *device, const char *dtype) {
    return rig_open(device, 2, "heads: 2, head_dim: 16" FP8_CACHE, test_text("dtype: %s", dtype),
                    SMF_PLAN_BEST);
}

static batch single_keys(void (*edit)(inputs *in)) {
    batch work = {.count = SEQUENCES, .page_size = 1, .edit = edit};
    for (int i = 0; i < SEQUENCES; i++)
        work.sequences[i] = (sequence){1, 1};
    return work;
}

static float value_of(int code) {
    float value = 0;
    smf_convert_to_f32(SMF_DTYPE_FP8_E4M3, &value, &(uint8_t){(uint8_t)code}, 1);
    return value;
}

/* With q = 0 the one weight is exactly 1. */
static void store_every_code(inputs *in) {
    in->k_scale = in->v_scale = NULL;
    for (int code = 0; code < CODES; code++) {
        int width = KV_HEADS * HEAD_DIM;
        in->q[code] = 0;
        in->v[in->table[code / width] * width + code % width] = value_of(code);
    }
}

static void check_every_code(const char *device, const char *dtype) {
    rig on = open_rig(device, dtype);
    batch work = single_keys(store_every_code);
    result got = run_batch(&on, &work);
    cr_assert(launch_named(&on, "decode_mma"));
    for (int code = 0; code < CODES; code++)
        cr_expect(isnan(value_of(code)) ? isnan(got.out[code]) : got.out[code] == value_of(code),
                  "%s in %s reads 0x%02x as %g", device, dtype, code, got.out[code]);
    rig_close(&on);
}

Test(fp8_cache, every_code_is_widened_exactly_in_software) {
    check_every_code("a100", "bf16");
}

Test(slow_fp8_cache, every_code_is_widened_exactly_in_the_other_ways) {
    check_every_code("t4", "f16");
    check_every_code("l4", "f16");
    check_every_code("h100", "bf16");
}

static void negate_the_second_key_scale(inputs *in) {
    in->k_scale[1] = -1;
}

static void zero_the_second_value_scale(inputs *in) {
    in->v_scale[1] = 0;
}

Test(fp8_cache, a_bad_scale_makes_its_own_head_nan_on_a_gpu) {
    rig on = open_rig("a100", "bf16");
    const batch works[] = {single_keys(negate_the_second_key_scale),
                           single_keys(zero_the_second_value_scale)};
    for (int i = 0; i < 2; i++) {
        result got = run_batch(&on, &works[i]);
        for (int value = 0; value < CODES; value++)
            cr_expect_eq(!!isnan(got.out[value]), value / HEAD_DIM % KV_HEADS, "batch %d, value %d", i,
                         value);
    }
    rig_close(&on);
}
