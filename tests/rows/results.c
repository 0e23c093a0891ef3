/* Results that can be worked out on paper, so that verify's references are not the only witness. */
#include "rows/bound.h"

#include "formats/floats.h"

#include <float.h>
#include <math.h>

#define F32 SMF_DTYPE_F32

TestSuite(results, .fini = release_op);

static void *normalised(const char *device, const char *keys, const float *x, size_t count) {
    const smf_op *op = bind_op(device, test_text("norm: {width: 4, %s}", keys));
    smf_norm_args args = {.struct_size = sizeof args,
                          .tokens = 1,
                          .weight = on_device(F32, FLOATS(1, 2, 3, 4)),
                          .bias = on_device(F32, FLOATS(0, 0, 0, 10))};
    args.x = args.y = on_device(F32, x, count);
    ASSERT_OK(smf_norm(op, &args, &error));
    return args.y;
}

Test(results, norms) {
    ON_EACH_BACKEND {
        assert_values(F32, normalised(device, "epsilon: 7", FLOATS(3, -3, 3, 3)), 0,
                      FLOATS(0.75F, -1.5F, 2.25F, 13));
        assert_values(F32, normalised(device, "epsilon: 7, weight_plus_one: yes", FLOATS(3, -3, 3, 3)), 0,
                      FLOATS(1.5F, -2.25F, 3, 13.75F));
        assert_values(F32, normalised(device, "epsilon: 3, type: layer", FLOATS(1001, 999, 1001, 999)), 0,
                      FLOATS(0.5F, -1, 1.5F, 8));
        assert_values(F32, normalised(device, "epsilon: 3, heads: 2", FLOATS(1, 1, 1, 1, 0, 0, 0, 0)), 0,
                      FLOATS(0.5F, 1, 1.5F, 12, 0, 0, 0, 10));
    }
}

/* Each row repeats four values. Rows that overflow stand between others, in one warp or one block. */
static void check_large_rows(const char *device, smf_dtype dtype, bool is_layer, size_t width) {
    static const struct {
        float x[4], rms[4], layer[4];
    } rows[] = {
        {{3e18F, -3e18F, 3e18F, -3e18F}, {1, -1, 1, -1}, {1, -1, 1, -1}},
        {{2, -2, 2, -2}, {1, -1, 1, -1}, {1, -1, 1, -1}},
        {{3e38F, 3e38F, 3e38F, -3e38F}, {1, 1, 1, -1}, {0.57735F, 0.57735F, 0.57735F, -1.73205F}},
        {{0x1p127F, 0x1p127F, 0x1p127F, 0x1p127F}, {1, 1, 1, 1}, {0, 0, 0, 0}},
        {{1.234567e20F, 1.234567e20F, 1.234567e20F, 1.234567e20F}, {1, 1, 1, 1}, {0, 0, 0, 0}},
        {{12345.678F, 12345.678F, 12345.678F, 12345.678F}, {1, 1, 1, 1}, {0, 0, 0, 0}},
        {{0, 0, 0, 0}, {0, 0, 0, 0}, {0, 0, 0, 0}},
        {{1e30F, 0, 0, 0}, {2, 0, 0, 0}, {1.73205F, -0.57735F, -0.57735F, -0.57735F}},
    };
    static float x[SMF_COUNT_OF(rows) * 9000], expected[SMF_COUNT_OF(x)];
    size_t count = SMF_COUNT_OF(rows) * width;
    for (size_t i = 0; i < count; i++) {
        x[i] = rows[i / width].x[i % 4];
        expected[i] = (is_layer ? rows[i / width].layer : rows[i / width].rms)[i % 4];
    }
    const smf_op *op = bind_op(device, test_text("dtype: %s, norm: {width: %zu, type: %s}",
                                                 smf_dtype_name(dtype), width, is_layer ? "layer" : "rms"));
    smf_norm_args args = {.struct_size = sizeof args,
                          .tokens = SMF_COUNT_OF(rows),
                          .x = on_device(dtype, x, count),
                          .y = device_memory(count * sizeof(float)),
                          .out_dtype = F32};
    ASSERT_OK(smf_norm(op, &args, &error));
    assert_values(F32, args.y, 1e-4, expected, count);
}

Test(results, a_norm_of_large_finite_values_does_not_overflow) {
    static const size_t widths[] = {12, 64, 768, 9000};
    ON_EACH_BACKEND {
        for (size_t i = 0; i < 2 * SMF_COUNT_OF(widths); i++) {
            check_large_rows(device, SMF_DTYPE_BF16, i % 2, widths[i / 2]);
            check_large_rows(device, F32, i % 2, widths[i / 2]);
        }
    }
}

Test(results, a_norm_reads_the_residual_as_it_was_rounded) {
    ON_EACH_BACKEND {
        const smf_op *op = bind_op(device, "dtype: bf16, norm: {width: 2, epsilon: 1e-30}");
        smf_norm_args args = {.struct_size = sizeof args,
                              .tokens = 1,
                              .x = on_device(SMF_DTYPE_BF16, FLOATS(1, -2)),
                              .residual = on_device(SMF_DTYPE_BF16, FLOATS(256, -254)),
                              .y = device_memory(8),
                              .out_dtype = F32};
        ASSERT_OK(smf_norm(op, &args, &error));
        assert_values(SMF_DTYPE_BF16, args.residual, 0, FLOATS(256, -256));
        assert_values(F32, args.y, 0, FLOATS(1, -1));
    }
}

/* Two tokens of q, k and v, each with one head of 6 values. Position 1 rotates its first pair by 90 degrees
 * and its second by 180. */
static smf_rotary_args fused_qkv(const int32_t *positions) {
    float *qkv = on_device(F32, FLOATS(1, 2, 3, 4, 5, 6, 11, 12, 13, 14, 15, 16, 7, 7, 7, 7, 7, 7, 1, 2, 3, 4,
                                       5, 6, 1, 2, 3, 4, 5, 6, 7, 7, 7, 7, 7, 7));
    const float *cos_then_sin = on_device(F32, FLOATS(1, 1, 0, 0, 0, -1, 1, 0));
    return (smf_rotary_args){.struct_size = sizeof(smf_rotary_args),
                             .tokens = 2,
                             .q = qkv,
                             .k = qkv + 6,
                             .q_token_stride = 18,
                             .k_token_stride = 18,
                             .positions = positions,
                             .cos = cos_then_sin,
                             .sin = cos_then_sin + 2,
                             .table_rows = 2,
                             .table_stride = 4};
}

#define PARTIAL_ROTARY "rotary: {heads: 1, head_dim: 6, rotary_dim: 4"

Test(results, rotary_turns_q_and_k_inside_a_fused_buffer_and_skips_padding) {
    ON_EACH_BACKEND {
        const smf_op *op = bind_op(device, PARTIAL_ROTARY "}");
        smf_rotary_args args = fused_qkv(INDICES(int32_t, 1, -1));
        ASSERT_OK(smf_rotary(op, &args, &error));
        ASSERT_OK(synchronize());
        assert_values(F32, args.q, 0,
                      FLOATS(-3, -2, 1, -4, 5, 6, -13, -12, 11, -14, 15, 16, 7, 7, 7, 7, 7, 7, 1, 2, 3, 4));

        op = bind_op(device, PARTIAL_ROTARY ", interleaved: true}");
        args = fused_qkv(INDICES(int32_t, 1, 1));
        ASSERT_OK(smf_rotary(op, &args, &error));
        assert_values(
            F32, args.q, 0,
            FLOATS(-2, 1, -3, -4, 5, 6, -12, 11, -13, -14, 15, 16, 7, 7, 7, 7, 7, 7, -2, 1, -3, -4));
    }
}

Test(results, a_position_past_the_table_never_gives_a_plausible_value) {
    const smf_op *op = bind_op("cpu", PARTIAL_ROTARY "}");
    smf_rotary_args args = fused_qkv(INDICES(int32_t, 1, 2));
    ASSERT_FAILS(smf_rotary(op, &args, &error), SMF_ERROR_ARGUMENT,
                 "positions[1] is 2, past the table's 2 rows");
    assert_values(F32, args.q, 0, FLOATS(1, 2, 3, 4));

    op = bind_op("sm_75", PARTIAL_ROTARY "}");
    args = fused_qkv(INDICES(int32_t, INT32_MAX, 0));
    ASSERT_OK(smf_rotary(op, &args, &error));
    assert_values(F32, args.q, 0, FLOATS(NAN, NAN, NAN, NAN, 5, 6));
    ASSERT_FAILS(synchronize(), SMF_ERROR_ARGUMENT, "positions[0] was 2147483647, past the table");
    ASSERT_OK(synchronize());
}

Test(results, activations_keep_their_relative_accuracy_in_the_tails) {
    /* The expected values were computed from the textbook formulas with 80 digits. */
    static const struct {
        const char *function;
        float expected[8];
    } cases[] = {
        {"silu", {-0.0011105512F, -0.14227762F, -0.18877033F, 0, 0.31122967F, 2.8577224F, FLT_MAX, NAN}},
        {"gelu", {-1.0157296e-18F, -0.0040496941F, -0.15426877F, 0, 0.34573123F, 2.9959503F, FLT_MAX, NAN}},
        {"gelu_tanh",
         {-1.3364596e-28F, -0.0036373921F, -0.15428599F, 0, 0.34571401F, 2.9963626F, FLT_MAX, NAN}},
        {"relu", {0, 0, 0, 0, 0.5F, 3, FLT_MAX, NAN}},
        {"relu2", {0, 0, 0, 0, 0.25F, 9, INFINITY, NAN}},
        {"sigmoid", {0.00012339458F, 0.047425873F, 0.37754067F, 0.5F, 0.62245933F, 0.95257413F, 1, NAN}},
    };
    ON_EACH_BACKEND {
        for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
            const smf_op *op =
                bind_op(device, test_text("activation: {width: 8, function: %s}", cases[i].function));
            smf_activation_args args = {.struct_size = sizeof args, .tokens = 1};
            args.x = args.y = on_device(F32, FLOATS(-9, -3, -0.5F, 0, 0.5F, 3, FLT_MAX, NAN));
            ASSERT_OK(smf_activation(op, &args, &error));
            assert_values(F32, args.y, 1e-5, cases[i].expected, 8);
        }
    }
}

Test(results, the_gate_comes_first_and_may_be_overwritten) {
    ON_EACH_BACKEND {
        const smf_op *op = bind_op(device, "activation: {width: 2, function: relu, gated: true}");
        smf_activation_args args = {.struct_size = sizeof args, .tokens = 2, .y_stride = 4};
        args.x = args.y = on_device(F32, FLOATS(2, -2, -3, 5, 1, 4, 6, 7));
        ASSERT_OK(smf_activation(op, &args, &error));
        assert_values(F32, args.y, 0, FLOATS(-6, 0, -3, 5, 6, 28, 6, 7));
    }
}

Test(results, interleaved_pairs_are_clamped_and_keep_a_nan) {
    ON_EACH_BACKEND {
        const smf_op *op = bind_op(
            device, "activation: {width: 5, function: swiglu_oai, gated: true, limit: 7, interleaved: true}");
        smf_activation_args args = {.struct_size = sizeof args, .tokens = 1};
        args.x = args.y = on_device(F32, FLOATS(100, 100, 1, -100, -9, 0, NAN, 1, 1, NAN));
        ASSERT_FAILS(smf_activation(op, &args, &error), SMF_ERROR_ARGUMENT, "an interleaved x");
        args.y = device_memory(5 * sizeof(float));
        ASSERT_OK(smf_activation(op, &args, &error));
        assert_values(F32, args.y, 1e-5, FLOATS(55.999625F, -5.0747746F, -2.003178e-6F, NAN, NAN));
    }
}

static smf_cache_write_args three_tokens(smf_dtype dtype, const int64_t *slots) {
    return (smf_cache_write_args){.struct_size = sizeof(smf_cache_write_args),
                                  .tokens = 3,
                                  .slots = slots,
                                  .pages = 2,
                                  .page_size = 2,
                                  .k = on_device(dtype, FLOATS(1, 2, 3)),
                                  .v = on_device(dtype, FLOATS(4, 5, 6)),
                                  .k_cache = on_device(dtype, FLOATS(9, 9, 9, 9)),
                                  .v_cache = on_device(dtype, FLOATS(9, 9, 9, 9))};
}

#define ONE_VALUE_A_SLOT "dtype: f16, cache_write: {kv_heads: 1, head_dim: 1}"

Test(results, slots_outside_the_cache_write_nothing) {
    const smf_op *op = bind_op("cpu", ONE_VALUE_A_SLOT);
    smf_cache_write_args args = three_tokens(SMF_DTYPE_F16, INDICES(int64_t, 2, -1, 4));
    ASSERT_FAILS(smf_cache_write(op, &args, &error), SMF_ERROR_ARGUMENT,
                 "slots[2] is 4, past the cache's 2 pages of 2");
    assert_values(SMF_DTYPE_F16, args.k_cache, 0, FLOATS(9, 9, 9, 9));

    op = bind_op("sm_75", ONE_VALUE_A_SLOT);
    args = three_tokens(SMF_DTYPE_F16, INDICES(int64_t, 2, -(INT64_C(1) << 32), INT64_C(1) << 32));
    ASSERT_OK(smf_cache_write(op, &args, &error));
    assert_values(SMF_DTYPE_F16, args.k_cache, 0, FLOATS(9, 9, 1, 9));
    assert_values(SMF_DTYPE_F16, args.v_cache, 0, FLOATS(9, 9, 4, 9));
    ASSERT_FAILS(synchronize(), SMF_ERROR_ARGUMENT, "slots[2] was 2147483647 or more, past the cache");

    args.slots = INDICES(int64_t, 3, 4, 5);
    ASSERT_OK(smf_cache_write(op, &args, &error));
    ASSERT_FAILS(synchronize(), SMF_ERROR_ARGUMENT, "slots[1] was 4, past the cache");
    args.slots = INDICES(int64_t, -1, 0, INT64_MIN);
    ASSERT_OK(smf_cache_write(op, &args, &error));
    ASSERT_OK(synchronize());
    assert_values(SMF_DTYPE_F16, args.k_cache, 0, FLOATS(2, 9, 1, 1));
}

Test(results, the_caches_may_be_two_views_of_one_pool) {
    ON_EACH_BACKEND {
        const smf_op *op = bind_op(device, ONE_VALUE_A_SLOT);
        smf_cache_write_args args = three_tokens(SMF_DTYPE_F16, INDICES(int64_t, 0, 5, -1));
        uint16_t *pool = on_device(SMF_DTYPE_F16, FLOATS(9, 9, 9, 9, 9, 9, 9, 9));
        args.pages = 3, args.k_cache = pool, args.v_cache = pool + 1;
        ASSERT_FAILS(smf_cache_write(op, &args, &error), SMF_ERROR_ARGUMENT, "k_cache overlaps v_cache");
        args.v_cache = pool + 2;
        ASSERT_OK(smf_cache_write(op, &args, &error));
        assert_values(SMF_DTYPE_F16, pool, 0, FLOATS(1, 9, 4, 9, 9, 2, 9, 5));
    }
}

Test(results, a_cache_may_span_more_than_2_to_the_31_elements) {
    const size_t page_stride = ((size_t)1 << 30) + 8;
    ON_EACH_BACKEND {
        const smf_op *op = bind_op(device, ONE_VALUE_A_SLOT);
        smf_cache_write_args args = three_tokens(SMF_DTYPE_F16, INDICES(int64_t, 5, -1, 0));
        args.pages = 3;
        args.k_cache_page_stride = args.v_cache_page_stride = (int64_t)page_stride;
        args.k_cache = device_memory((2 * page_stride + 4) * sizeof(uint16_t));
        args.v_cache = (uint16_t *)args.k_cache + 2;
        ASSERT_OK(smf_cache_write(op, &args, &error));
        cr_assert_eq(value_on_device(SMF_DTYPE_F16, args.k_cache, 2 * page_stride + 1), 1);
        cr_assert_eq(value_on_device(SMF_DTYPE_F16, args.v_cache, 2 * page_stride + 1), 4);
        cr_assert_eq(value_on_device(SMF_DTYPE_F16, args.k_cache, 0), 3);
    }
}

Test(results, each_token_gets_its_own_scale) {
    ON_EACH_BACKEND {
        const smf_op *op = bind_op(device, "quantize: {width: 2}");
        smf_quantize_args args = {.struct_size = sizeof args,
                                  .tokens = 3,
                                  .x = on_device(F32, FLOATS(1, -896, 0, 0, NAN, 7)),
                                  .y = device_memory(6),
                                  .scale = device_memory(12)};
        ASSERT_OK(smf_quantize(op, &args, &error));
        assert_values(F32, args.scale, 0, FLOATS(2, FLT_MIN, 0x1p-6F));
        assert_values(SMF_DTYPE_FP8_E4M3, args.y, 0, FLOATS(0.5F, -448, 0, 0, NAN, 448));
    }
}

/* sm_75 converts in software and sm_90 in hardware. The row holds 448, so its scale is 1. */
Test(results, every_f16_value_in_range_rounds_to_fp8_alike_everywhere) {
    enum {
        F16_448 = 0x5F00,
        COUNT = 2 * F16_448 + 8
    };
    static float values[COUNT], expected[COUNT];
    for (int i = 0; i < COUNT; i++) {
        values[i] = smf_f16_to_f32((uint16_t)(smf_min(i / 2, F16_448) | i % 2 << 15));
        expected[i] = smf_e4m3_to_f32(smf_e4m3_from_f32(values[i]));
    }
    static const char *const devices[] = {"cpu", "sm_75", "sm_90"};
    for (size_t i = 0; i < SMF_COUNT_OF(devices); i++) {
        const smf_op *op = bind_op(devices[i], test_text("dtype: f16, quantize: {width: %d}", COUNT));
        smf_quantize_args args = {.struct_size = sizeof args,
                                  .tokens = 1,
                                  .x = on_device(SMF_DTYPE_F16, values, COUNT),
                                  .y = device_memory(COUNT),
                                  .scale = device_memory(4)};
        ASSERT_OK(smf_quantize(op, &args, &error));
        assert_values(SMF_DTYPE_FP8_E4M3, args.y, 0, expected, COUNT);
    }
}
