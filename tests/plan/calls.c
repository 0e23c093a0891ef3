#include "plan/calls.h"

#include "base/op_kind.h"

#include <smforge/rows.h>

#include <inttypes.h>

typedef struct call {
    const smf_op *op;
    smf_op_details details;
    dice *random;
    int64_t rows;
    smf_dtype out_dtype;
    uintptr_t addresses; /* given out so far */
} call;

static void *address(call *made, size_t alignment) {
    return (void *)((++made->addresses << 56) + alignment * (size_t)roll(made->random, 0, 32));
}

/* No less aligned than an f32 result must be. */
static void *tensor(call *made) {
    return address(made, (size_t)smf_max((int64_t)made->details.alignment_bytes, sizeof(float)));
}

static void *maybe_tensor(call *made) {
    return one_in(made->random, 2) ? tensor(made) : NULL;
}

static int64_t stride(call *made, int64_t packed) {
    int64_t step = (int64_t)(made->details.alignment_bytes / smf_dtype_size(made->details.desc->input_dtype));
    return one_in(made->random, 2) ? packed : packed + step * roll_size(made->random, 64);
}

/* Of a [count, heads, width] tensor. */
static void set_strides(call *made, int64_t heads, int64_t width, int64_t *token, int64_t *head) {
    *head = stride(made, width);
    *token = stride(made, heads * *head);
}

static void set_cache_strides(call *made, int64_t page_size, int64_t *page, int64_t *token, int64_t *head) {
    const smf_op_desc *desc = made->details.desc;
    if (one_in(made->random, 2)) {
        set_strides(made, desc->kv_heads, desc->head_dim, token, head);
        *page = stride(made, page_size * *token);
    } else {
        set_strides(made, page_size, desc->head_dim, head, token);
        *page = stride(made, desc->kv_heads * *head);
    }
}

static void draw_pages(call *made, int64_t *pages, int64_t *page_size) {
    int64_t slot_values = (int64_t)made->details.desc->kv_heads * made->details.desc->head_dim;
    *page_size = roll_multiple(made->random, 8, 1 << 12);
    *pages = roll_size(made->random, smf_min(MAX_TENSOR_VALUES / slot_values, INT32_MAX) / *page_size);
}

/* For the call's own sizes or for larger ones, which must do as well. */
static smf_status reserve(call *made, smf_call_shape shape, void **workspace, size_t *bytes,
                          smf_error *error) {
    *workspace = address(made, 256);
    if (one_in(made->random, 2)) {
        shape.rows = roll(made->random, shape.rows, made->details.max_tokens);
        shape.sequences = roll(made->random, shape.sequences, shape.rows);
        shape.max_query_len = roll(made->random, shape.max_query_len, shape.rows);
        shape.max_kv_len = roll(made->random, shape.max_kv_len, made->details.max_context);
    }
    return smf_op_workspace_bytes(made->op, one_in(made->random, 8) ? NULL : &shape, bytes, error);
}

static smf_status call_gemm(call *made, smf_error *error) {
    const smf_op_desc *desc = made->details.desc;
    smf_gemm_args args = {.struct_size = sizeof args, .m = made->rows, .out_dtype = made->out_dtype};
    args.x = address(made, made->details.alignment_bytes);
    args.w = address(made, made->details.alignment_bytes);
    args.y = address(made, smf_dtype_size(made->out_dtype));
    args.bias = maybe_tensor(made);
    if (desc->scales != SMF_SCALES_NONE)
        args.x_scale = args.w_scale = address(made, sizeof(float));
    if (one_in(made->random, 2)) {
        args.x_stride = stride(made, desc->k);
        args.w_stride = stride(made, desc->k);
        args.y_stride = desc->n + roll(made->random, 0, 9);
    }
    smf_call_shape shape = {.struct_size = sizeof shape, .rows = args.m};
    SMF_TRY(reserve(made, shape, &args.workspace, &args.workspace_bytes, error));
    return smf_gemm(made->op, &args, error);
}

static smf_status call_attention(call *made, smf_error *error) {
    const smf_op_desc *desc = made->details.desc;
    smf_attention_args args = {
        .struct_size = sizeof args, .tokens = made->rows, .out_dtype = made->out_dtype};
    args.sequences = roll_size(made->random, args.tokens);
    args.max_query_len = roll_size(made->random, args.tokens);
    args.max_kv_len = roll_size(made->random, made->details.max_context);
    draw_pages(made, &args.pages, &args.page_size);
    args.table_stride = smf_ceil_div(args.max_kv_len, args.page_size) + roll(made->random, 0, 2);
    args.q = tensor(made), args.k = tensor(made), args.v = tensor(made), args.out = tensor(made);
    args.lse = maybe_tensor(made);
    args.block_table = args.query_starts = args.kv_lengths = address(made, sizeof(int32_t));
    set_strides(made, desc->heads, desc->head_dim, &args.q_token_stride, &args.q_head_stride);
    set_strides(made, desc->heads, desc->head_dim, &args.out_token_stride, &args.out_head_stride);
    set_cache_strides(made, args.page_size, &args.k_page_stride, &args.k_token_stride, &args.k_head_stride);
    set_cache_strides(made, args.page_size, &args.v_page_stride, &args.v_token_stride, &args.v_head_stride);
    smf_call_shape shape = {.struct_size = sizeof shape,
                            .rows = args.tokens,
                            .sequences = args.sequences,
                            .max_query_len = args.max_query_len,
                            .max_kv_len = args.max_kv_len,
                            .page_size = args.page_size};
    SMF_TRY(reserve(made, shape, &args.workspace, &args.workspace_bytes, error));
    return smf_attention(made->op, &args, error);
}

static smf_status call_norm(call *made, smf_error *error) {
    const smf_op_desc *desc = made->details.desc;
    smf_norm_args args = {.struct_size = sizeof args, .tokens = made->rows, .out_dtype = made->out_dtype};
    args.x = tensor(made), args.y = tensor(made);
    args.residual = maybe_tensor(made), args.weight = maybe_tensor(made), args.bias = maybe_tensor(made);
    set_strides(made, desc->heads, desc->width, &args.x_token_stride, &args.x_head_stride);
    set_strides(made, desc->heads, desc->width, &args.y_token_stride, &args.y_head_stride);
    return smf_norm(made->op, &args, error);
}

static smf_status call_rotary(call *made, smf_error *error) {
    const smf_op_desc *desc = made->details.desc;
    smf_rotary_args args = {.struct_size = sizeof args, .tokens = made->rows};
    args.q = tensor(made), args.k = tensor(made), args.cos = tensor(made), args.sin = tensor(made);
    args.positions = address(made, sizeof(int32_t));
    args.table_rows = roll_size(made->random, made->details.max_context);
    set_strides(made, desc->heads, desc->head_dim, &args.q_token_stride, &args.q_head_stride);
    set_strides(made, desc->kv_heads, desc->head_dim, &args.k_token_stride, &args.k_head_stride);
    if (one_in(made->random, 2))
        args.q_out = tensor(made), args.k_out = tensor(made), args.out_dtype = made->out_dtype;
    return smf_rotary(made->op, &args, error);
}

static smf_status call_activation(call *made, smf_error *error) {
    const smf_op_desc *desc = made->details.desc;
    smf_activation_args args = {
        .struct_size = sizeof args, .tokens = made->rows, .out_dtype = made->out_dtype};
    args.x = tensor(made), args.y = tensor(made);
    args.up = desc->gated ? maybe_tensor(made) : NULL;
    args.x_stride = stride(made, desc->gated ? 2 * desc->width : desc->width);
    args.y_stride = stride(made, desc->width);
    return smf_activation(made->op, &args, error);
}

static smf_status call_cache_write(call *made, smf_error *error) {
    const smf_op_desc *desc = made->details.desc;
    smf_cache_write_args args = {.struct_size = sizeof args, .tokens = made->rows};
    args.k = tensor(made), args.v = tensor(made), args.k_cache = tensor(made), args.v_cache = tensor(made);
    args.slots = address(made, sizeof(int64_t));
    draw_pages(made, &args.pages, &args.page_size);
    set_strides(made, desc->kv_heads, desc->head_dim, &args.k_token_stride, &args.k_head_stride);
    set_cache_strides(made, args.page_size, &args.v_cache_page_stride, &args.v_cache_token_stride,
                      &args.v_cache_head_stride);
    return smf_cache_write(made->op, &args, error);
}

static smf_status call_quantize(call *made, smf_error *error) {
    smf_quantize_args args = {.struct_size = sizeof args, .tokens = made->rows, .out_dtype = made->out_dtype};
    args.x = tensor(made), args.y = tensor(made), args.scale = address(made, sizeof(float));
    args.x_stride = stride(made, made->details.desc->width);
    args.y_stride = stride(made, made->details.desc->width);
    return smf_quantize(made->op, &args, error);
}

smf_status make_random_call(const smf_op *op, int64_t rows, dice *random, smf_error *error) {
    static smf_status (*const callers[SMF_OP_KIND_END])(call *, smf_error *) = {
        [SMF_OP_GEMM] = call_gemm,
        [SMF_OP_ATTENTION] = call_attention,
        [SMF_OP_NORM] = call_norm,
        [SMF_OP_ROTARY] = call_rotary,
        [SMF_OP_ACTIVATION] = call_activation,
        [SMF_OP_CACHE_WRITE] = call_cache_write,
        [SMF_OP_QUANTIZE] = call_quantize,
    };
    call made = {.op = op, .details.struct_size = sizeof made.details, .random = random};
    SMF_TRY(smf_op_info(op, NULL, &made.details, error));
    const smf_op_desc *desc = made.details.desc;
    int64_t row_values = smf_max(smf_max(desc->n, desc->k),
                                 smf_max(desc->heads + desc->kv_heads, 1) * (desc->width + desc->head_dim));
    made.rows = smf_min(rows, MAX_TENSOR_VALUES / row_values);
    made.out_dtype = one_in(random, 3) ? SMF_DTYPE_F32 : desc->output_dtype;
    smf_status status = callers[desc->kind](&made, error);
    if (status != SMF_OK)
        smf_error_prefix(error, "a call of %" PRId64 " rows: ", made.rows);
    return status;
}
