/* Scores and caps far from the usual, against the CPU backend. */
#include "attention/rig.h"

#include "base/arithmetic.h"

#include <math.h>

enum {
    SM_COUNT = 3,
    KEYS = 1100,
    CHUNK = 40,
    HEAD_DIM = 64,
};

static const batch chunk_then_decode = {.sequences = {{CHUNK, KEYS}, {1, KEYS}, {1, 1}}, .count = 3};
static float magnitude;

/* Few distinct scores, each exact and far from the next, so that rounding cannot choose another winner. Ties
 * fall in several blocks and segments. */
static void make_scores_large(inputs *in) {
    for (size_t i = 0; i < in->q_count; i++)
        in->q[i] = i % HEAD_DIM < 4 ? copysignf(magnitude, in->q[i]) : 0;
    for (size_t i = 0; i < in->cache_count; i++)
        in->k[i] = i % HEAD_DIM < 4 ? copysignf(magnitude, in->k[i]) : in->k[i];
}

static void check_large_scores(const char *device, const char *keys, const char *dtype,
                               const float *magnitudes) {
    rig on = rig_open(device, SM_COUNT, test_text("heads: 2, kv_heads: 1, head_dim: 64%s", keys),
                      test_text("dtype: %s", dtype), SMF_PLAN_BEST);
    batch work = chunk_then_decode;
    work.edit = make_scores_large;
    for (; (magnitude = *magnitudes) != 0; magnitudes++) {
        result got = run_batch(&on, &work);
        assert_matches_cpu(&on, &work, &got, 2e-3);
        const size_t width = (size_t)2 * HEAD_DIM;
        cr_assert_arr_eq(got.out + (CHUNK - 1) * width, got.out + CHUNK * width, width * sizeof(float));
    }
    rig_close(&on);
}

Test(extremes, large_scores_on_mma) {
    check_large_scores("t4", "", "f16", (const float[]){75, 7000, 60000, 0});
}

Test(extremes, large_scores_without_tensor_cores) {
    check_large_scores("t4", "", "f32", (const float[]){7000, 0x1.8p61F, 0});
}

Test(slow_extremes, large_scores_on_hopper_and_ampere) {
    check_large_scores("h100", "", "f16", (const float[]){75, 7000, 60000, 0});
    check_large_scores("rtx-3090", ", window: 600", "bf16", (const float[]){7000, 0x1.8p61F, 0});
}

Test(slow_extremes, large_scores_on_tcgen05) {
    check_large_scores("b200", "", "bf16", (const float[]){75, 7000, 0x1.8p61F, 0});
}

/* The scaled score is finite, but not once it is in powers of two. */
Test(slow_extremes, scores_next_to_the_largest_float) {
    check_large_scores("h100", ", scale: 1", "bf16", (const float[]){0x1.ep62F, 0});
}

static void make_products_overflow(inputs *in) {
    for (size_t i = 0; i < in->q_count; i++)
        in->q[i] = 3e18F;
    for (size_t i = 0; i < in->cache_count; i++)
        in->k[i] = -3e18F;
}

Test(extremes, a_product_past_the_range_of_fp32_gives_no_plausible_value) {
    rig on = rig_open("l4", SM_COUNT, "heads: 2, kv_heads: 1, head_dim: 64", "dtype: bf16", SMF_PLAN_BEST);
    batch work = chunk_then_decode;
    work.edit = make_products_overflow;
    result got = run_batch(&on, &work);
    for (size_t row = 0; row < got.rows; row++)
        cr_assert(isnan(got.out[row * HEAD_DIM]), "row %zu", row);
    rig_close(&on);
}

static void check_cap(const char *device, const char *dtype, const char *cap, double tolerance) {
    rig on = rig_open(device, SM_COUNT, test_text("heads: 2, kv_heads: 1, head_dim: 64, %s", cap),
                      test_text("dtype: %s", dtype), SMF_PLAN_BEST);
    result got = run_batch(&on, &chunk_then_decode);
    assert_matches_cpu(&on, &chunk_then_decode, &got, tolerance);
    rig_close(&on);
}

Test(extremes, any_cap_is_accurate) {
    static const char *const caps[] = {"softcap: 1e-30", "softcap: 3", "softcap: 1e7", "softcap: 8e37"};
    for (size_t i = 0; i < SMF_COUNT_OF(caps); i++)
        check_cap("t4", "f32", caps[i], 2e-5);
    check_cap("t4", "f16", "softcap: 1e7", 1e-3);
}

Test(slow_extremes, large_caps_on_hopper) {
    check_cap("h100", "f16", "softcap: 1e6", 1e-3);
    check_cap("h100", "f16", "softcap: 257, scale: 1", 2e-3);
}
