#include "fixture.h"

static bound_toy toy;
static smf_gemm_args gemm;
static smf_attention_args attention;

static void set_up(void) {
    start_simulator("a100");
    toy = bind_toy(TOY_PLAN(SMF_CC_SM80), 0);
}

static void tear_down(void) {
    unbind_toy(&toy);
}

TestSuite(arguments, .init = set_up, .fini = tear_down);

/* Spoils good arguments of that kind, and expects a refusal with nothing launched. */
#define REFUSED(kind, edit, message)                                                                         \
    do {                                                                                                     \
        (kind) = toy.kind##_args;                                                                            \
        (edit);                                                                                              \
        ASSERT_FAILS(smf_##kind(toy.kind, &(kind), &error), SMF_ERROR_ARGUMENT, message);                    \
        cr_assert_eq(smf_##kind(toy.kind, &(kind), NULL), SMF_ERROR_ARGUMENT);                               \
        cr_assert_eq(launch_count(), 0);                                                                     \
    } while (0)

Test(arguments, gemm_sizes_and_types) {
    REFUSED(gemm, gemm.m = TOY_MAX_TOKENS + 1, "project: m is 65, past the engine's limit of 64");
    ASSERT_CONTAINS(error.message, "raise tokens.max");
    REFUSED(gemm, gemm.m = -1, "may not be negative");
    REFUSED(gemm, gemm.struct_size = 0, "set it to sizeof(smf_gemm_args)");
    REFUSED(gemm, gemm.out_dtype = SMF_DTYPE_BF16,
            "out_dtype is bf16; give the operation's output type, f16, or f32");
    REFUSED(gemm, gemm.w_scale = (float *)toy.memory, "takes no scales");
}

Test(arguments, stated_types_must_be_the_operation_s) {
    REFUSED(gemm, gemm.input_dtype = SMF_DTYPE_BF16, "project: input_dtype is bf16, but on NVIDIA A100");
    ASSERT_CONTAINS(error.message, "this engine takes f16");
    REFUSED(gemm, gemm.weight_dtype = SMF_DTYPE_F32, "weight_dtype is f32");
    REFUSED(gemm, (gemm.out_dtype = gemm.bias_dtype = SMF_DTYPE_F32), "bias_dtype is f32");
    REFUSED(attention, attention.input_dtype = SMF_DTYPE_BF16, "input_dtype is bf16");
    REFUSED(attention, attention.weight_dtype = (smf_dtype)99, "weight_dtype is");
    gemm = toy.gemm_args;
    gemm.input_dtype = gemm.weight_dtype = gemm.bias_dtype = SMF_DTYPE_F16;
    ASSERT_OK(smf_gemm(toy.gemm, &gemm, &error));
}

Test(arguments, gemm_pointers_and_strides) {
    REFUSED(gemm, gemm.x = NULL, "x is NULL");
    REFUSED(gemm, gemm.w = NULL, "w is NULL");
    REFUSED(gemm, gemm.y = NULL, "y is NULL");
    REFUSED(gemm, gemm.x = toy.memory + 8, "must be aligned to 16 bytes");
    REFUSED(gemm, gemm.w = toy.memory + 2, "w is at");
    REFUSED(gemm, gemm.bias = toy.memory + 1, "aligned to 2 bytes");
    REFUSED(gemm, (gemm.y = toy.memory + 2, gemm.out_dtype = SMF_DTYPE_F32), "aligned to 4 bytes");
    REFUSED(gemm, gemm.x_stride = 8, "x_stride is 8, and must be at least 16");
    REFUSED(gemm, gemm.w_stride = 20, "w_stride is 20, and must be a multiple of 8");
    REFUSED(gemm, gemm.y_stride = -8, "y_stride is -8");
    REFUSED(gemm, gemm.w_stride = INT64_C(1) << 62, "offsets could overflow");
}

Test(arguments, fp8_needs_both_scales) {
    smf_plan *plan = TOY_PLAN(SMF_CC_SM80);
    plan->targets->ops[TOY_GEMM].desc.scales = SMF_SCALES_TOKEN_CHANNEL;
    unbind_toy(&toy);
    toy = bind_toy(plan, 0);
    REFUSED(gemm, gemm.w_scale = (float *)toy.memory, "x_scale is NULL");
    REFUSED(gemm, gemm.x_scale = (float *)toy.memory, "w_scale is NULL");
}

Test(arguments, attention_sizes) {
    REFUSED(attention, attention.tokens = TOY_MAX_TOKENS + 1, "raise tokens.max");
    REFUSED(attention, attention.sequences = TOY_MAX_TOKENS + 1, "sequences is 65");
    REFUSED(attention, attention.max_kv_len = TOY_MAX_CONTEXT + 1, "raise context");
    REFUSED(attention, attention.max_query_len = -1, "max_query_len is -1");
    REFUSED(attention, attention.pages = 0, "pages is 0");
    REFUSED(attention, attention.page_size = INT64_MAX, "page_size is");
    REFUSED(attention, attention.table_stride = 0, "table_stride is 0");
    REFUSED(attention, attention.out_dtype = SMF_DTYPE_FP8_E4M3, "out_dtype is fp8");
}

Test(arguments, attention_pointers_and_strides) {
    REFUSED(attention, attention.q = NULL, "q is NULL");
    REFUSED(attention, attention.k = toy.memory + 4, "k is at");
    REFUSED(attention, attention.v = NULL, "v is NULL");
    REFUSED(attention, attention.out = toy.memory + 8, "aligned to 16 bytes");
    REFUSED(attention, attention.block_table = NULL, "block_table is NULL");
    REFUSED(attention, attention.query_starts = NULL, "query_starts is NULL");
    REFUSED(attention, attention.kv_lengths = NULL, "kv_lengths is NULL");
    REFUSED(attention, attention.q_head_stride = 8, "q_head_stride is 8, and must be at least 16");
    REFUSED(attention, attention.v_token_stride = 36, "a multiple of 8");
    REFUSED(attention, attention.out_token_stride = 48, "rows of out overlap");
    REFUSED(attention, attention.pages = attention.page_size = INT32_MAX, "k_page_stride is");
}

Test(arguments, the_operation_must_be_of_the_kind_called) {
    ASSERT_FAILS(smf_gemm(toy.attention, &toy.gemm_args, &error), SMF_ERROR_ARGUMENT, "call smf_attention");
    ASSERT_FAILS(smf_attention(toy.gemm, &toy.attention_args, &error), SMF_ERROR_ARGUMENT, "call smf_gemm");
    ASSERT_FAILS(smf_gemm(NULL, &toy.gemm_args, &error), SMF_ERROR_ARGUMENT, "the operation is NULL");
    ASSERT_FAILS(smf_gemm(toy.gemm, NULL, &error), SMF_ERROR_ARGUMENT, "the arguments are NULL");
}

Test(arguments, an_empty_call_does_nothing) {
    gemm = (smf_gemm_args){.struct_size = sizeof gemm};
    attention = (smf_attention_args){.struct_size = sizeof attention};
    ASSERT_OK(smf_gemm(toy.gemm, &gemm, &error));
    ASSERT_OK(smf_attention(toy.attention, &attention, &error));
    cr_assert_eq(launch_count(), 0);
}

Test(arguments, structs_of_other_releases) {
    struct {
        smf_gemm_args args;
        int64_t added_later;
    } newer = {toy.gemm_args, 0};
    newer.args.struct_size = sizeof newer;
    ASSERT_OK(smf_gemm(toy.gemm, &newer.args, &error));
    newer.added_later = 1;
    ASSERT_FAILS(smf_gemm(toy.gemm, &newer.args, &error), SMF_ERROR_UNSUPPORTED, "upgrade the library");

    gemm = toy.gemm_args;
    gemm.struct_size = offsetof(smf_gemm_args, x_stride);
    gemm.x_stride = -1;
    ASSERT_OK(smf_gemm(toy.gemm, &gemm, &error));
}
