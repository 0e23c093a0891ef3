/* The call checker on an operand of sub-byte values: quantize, but with a result in fp4. */
#include "runtime/call.h"
#include "support/support.h"

enum {
    WIDTH = 64,
    TOKENS = 4,
    Y = 1, /* the index of y among the operands */
};

static smf_error error;
static _Alignas(256) char memory[4096];

static smf_status check(smf_quantize_args args, int32_t alignment) {
    static const smf_context context;
    const smf_op_plan plan = {.desc = {.name = "pack",
                                       .kind = SMF_OP_QUANTIZE,
                                       .input_dtype = SMF_DTYPE_F16,
                                       .output_dtype = SMF_DTYPE_FP8_E4M3,
                                       .width = WIDTH},
                              .max_tokens = TOKENS,
                              .alignment = alignment};
    smf_operand operands[4];
    memcpy(operands, smf_quantize_kind.operands, sizeof operands);
    operands[Y].format = SMF_FORMAT_E2M1;
    smf_kind kind = smf_quantize_kind;
    kind.operands = operands;

    smf_op op = {.context = &context, .plan = &plan, .kind = &kind};
    smf_arena arena = {0};
    smf_scope scope = smf_scope_of(&plan.desc, 0);
    ASSERT_OK(smf_op_bind_operands(&op, &scope, &arena, &error));
    smf_frame frame = {0};
    args.tokens = TOKENS;
    args.scale = (float *)memory;
    args.x = args.x ? args.x : memory + 2048;
    memcpy(smf_frame_args(&frame), &args, sizeof args);
    bool is_empty = false;
    ASSERT_OK(smf_check_sizes(&op, &frame, &is_empty, &error));
    smf_status status = smf_check_operands(&op, &frame, &error);
    smf_arena_release(&arena);
    return status;
}

Test(narrow_operands, take_half_a_byte_for_each_value) {
    char *y = memory + 256, *end = y + TOKENS * WIDTH / 2;
    ASSERT_OK(check((smf_quantize_args){.y = y, .x = end}, 2));
    ASSERT_FAILS(check((smf_quantize_args){.y = y + 1, .x = end}, 2), SMF_ERROR_ARGUMENT, "y overlaps x");
}

Test(narrow_operands, may_interleave_with_another_tensor) {
    smf_quantize_args args = {
        .x = memory + 256, .x_stride = 80, .y = memory + 256 + 2 * WIDTH, .y_stride = 320};
    ASSERT_OK(check(args, 2));
    args.y = (char *)args.y + 1;
    ASSERT_FAILS(check(args, 2), SMF_ERROR_ARGUMENT, "y overlaps x");
}

Test(narrow_operands, rows_start_at_whole_bytes_or_vectors) {
    ASSERT_OK(check((smf_quantize_args){.y = memory + 257, .y_stride = WIDTH + 2}, 2));
    ASSERT_FAILS(check((smf_quantize_args){.y = memory + 256, .y_stride = WIDTH + 1}, 2), SMF_ERROR_ARGUMENT,
                 "a multiple of 2 elements");
    ASSERT_OK(check((smf_quantize_args){.y = memory + 260, .y_stride = WIDTH + 8}, 16));
    ASSERT_FAILS(check((smf_quantize_args){.y = memory + 258}, 16), SMF_ERROR_ARGUMENT, "aligned to 4 bytes");
}
