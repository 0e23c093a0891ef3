/* Calls that must be refused. They are made on the simulator, where a launch on these addresses would fault.
 */
#include "rows/bound.h"

TestSuite(arguments, .fini = release_op);

/* Spoils the good arguments in scope, and expects a refusal. */
#define REFUSED(call, edit, message)                                                                         \
    do {                                                                                                     \
        args = good;                                                                                         \
        (edit);                                                                                              \
        ASSERT_FAILS(call(op, &args, &error), SMF_ERROR_ARGUMENT, message);                                  \
    } while (0)

static _Alignas(16) char a[1024], b[1024], c[1024], d[1024];

Test(arguments, norm) {
    const smf_op *op = bind_op("sm_75", "dtype: f16, norm: {width: 16, heads: 2}");
    smf_norm_args good = {.struct_size = sizeof good, .tokens = 3, .x = a, .y = b}, args;
    REFUSED(smf_norm, args.input_dtype = SMF_DTYPE_FP8_E4M3, "input_dtype is fp8");
    REFUSED(smf_norm, args.weight_dtype = SMF_DTYPE_FP8_E4M3, "weight_dtype is fp8");
    REFUSED(smf_norm, args.tokens = 65, "op: tokens is 65, past the engine's limit of 64");
    REFUSED(smf_norm, args.tokens = -1, "may not be negative");
    REFUSED(smf_norm, args.struct_size = 0, "sizeof(smf_norm_args)");
    REFUSED(smf_norm, args.out_dtype = SMF_DTYPE_BF16, "out_dtype is bf16");
    REFUSED(smf_norm, args.y = a + 64, "y overlaps x");
    REFUSED(smf_norm, (args.y = a, args.weight = a), "y overlaps weight");
    REFUSED(smf_norm, args.x = NULL, "x is NULL");
    REFUSED(smf_norm, args.y = b + 8, "aligned to 16 bytes");
    REFUSED(smf_norm, args.weight = c + 2, "weight is at");
    REFUSED(smf_norm, args.bias = c + 2, "bias is at");
    REFUSED(smf_norm, args.residual = c + 2, "residual is at");
    REFUSED(smf_norm, args.x_head_stride = 8, "x_head_stride is 8, and must be at least 16");
    REFUSED(smf_norm, args.x_token_stride = 36, "a multiple of 8");
    REFUSED(smf_norm, args.x_token_stride = INT64_C(1) << 60, "could overflow");
    REFUSED(smf_norm, args.y_token_stride = 24, "rows of y overlap");
    REFUSED(smf_norm, (args.residual = c, args.residual_token_stride = 16), "rows of residual overlap");
    REFUSED(smf_norm, (args.y = a, args.x_token_stride = 64), "y_token_stride must equal x_token_stride");
    REFUSED(smf_norm, (args.y = a, args.out_dtype = SMF_DTYPE_F32), "f32 cannot replace x");
    REFUSED(smf_norm, (args.residual = b, args.out_dtype = SMF_DTYPE_F32), "f32 cannot replace residual");
    ASSERT_FAILS(smf_norm(op, NULL, &error), SMF_ERROR_ARGUMENT, "the arguments are NULL");
    ASSERT_FAILS(smf_norm(NULL, &good, &error), SMF_ERROR_ARGUMENT, "the operation is NULL");
    ASSERT_FAILS(smf_quantize(op, &(smf_quantize_args){0}, &error), SMF_ERROR_ARGUMENT, "call smf_norm");
    ASSERT_OK(smf_norm(op, &(smf_norm_args){.struct_size = sizeof args}, &error));
}

Test(arguments, rotary) {
    const smf_op *op = bind_op("sm_75", "dtype: f16, rotary: {heads: 2, head_dim: 16}");
    const float *table = (const void *)c;
    smf_rotary_args good = {.struct_size = sizeof good,
                            .tokens = 3,
                            .q = a,
                            .k = b,
                            .positions = (const void *)d,
                            .cos = table,
                            .sin = table,
                            .table_rows = 5},
                    args;
    REFUSED(smf_rotary, args.input_dtype = SMF_DTYPE_FP8_E4M3, "input_dtype is fp8");
    REFUSED(smf_rotary, args.k = NULL, "k is NULL");
    REFUSED(smf_rotary, args.k = a, "q and k are the same memory");
    REFUSED(smf_rotary, args.positions = NULL, "positions is NULL");
    REFUSED(smf_rotary, args.sin = table + 1, "sin is at");
    REFUSED(smf_rotary, args.table_rows = 0, "table_rows is 0");
    REFUSED(smf_rotary, args.table_stride = 4, "table_stride is 4, and must be at least 8");
    REFUSED(smf_rotary, args.table_stride = 10, "a multiple of 4");
    REFUSED(smf_rotary, args.q_out = d, "both q_out and k_out");
    REFUSED(smf_rotary, args.out_dtype = SMF_DTYPE_F32, "give q_out its own memory");
    REFUSED(smf_rotary, args.k_token_stride = 16, "rows of k_out overlap");
}

Test(arguments, activation) {
    const smf_op *op = bind_op("sm_75", "activation: {width: 8, function: silu, gated: true}");
    smf_activation_args good = {.struct_size = sizeof good, .tokens = 3, .x = a, .y = b}, args;
    REFUSED(smf_activation, args.input_dtype = SMF_DTYPE_FP8_E4M3, "input_dtype is fp8");
    REFUSED(smf_activation, args.x_stride = 8, "x_stride is 8, and must be at least 16");
    REFUSED(smf_activation, args.up = c + 4, "up is at");
    REFUSED(smf_activation, args.y = a, "y_stride must equal x_stride");
    op = bind_op("sm_75", "activation: {width: 8, function: silu}");
    REFUSED(smf_activation, args.up = c, "it is not gated");
}

Test(arguments, cache_write) {
    const smf_op *op = bind_op("sm_75", "cache_write: {kv_heads: 2, head_dim: 4}");
    smf_cache_write_args good = {.struct_size = sizeof good,
                                 .tokens = 3,
                                 .k = a,
                                 .v = b,
                                 .slots = (const void *)a,
                                 .k_cache = c,
                                 .v_cache = d,
                                 .pages = 4,
                                 .page_size = 2},
                         args;
    REFUSED(smf_cache_write, args.input_dtype = SMF_DTYPE_FP8_E4M3, "input_dtype is fp8");
    REFUSED(smf_cache_write, args.weight_dtype = SMF_DTYPE_FP8_E4M3, "weight_dtype is fp8");
    REFUSED(smf_cache_write, args.v_scale = (const void *)b, "its cache is not fp8");
    REFUSED(smf_cache_write, args.slots = NULL, "slots is NULL");
    REFUSED(smf_cache_write, args.pages = 0, "pages is 0");
    REFUSED(smf_cache_write, args.page_size = -1, "page_size is -1");
    REFUSED(smf_cache_write, args.pages = INT32_MAX, "pages * page_size is");
    REFUSED(smf_cache_write, args.v_cache = c, "the same memory");
    REFUSED(smf_cache_write, args.v_cache = c + 32, "k_cache overlaps v_cache");
    REFUSED(smf_cache_write, args.k_cache = b, "k_cache overlaps v,");
    REFUSED(smf_cache_write, args.v_cache_page_stride = 12, "rows of v_cache overlap");
    REFUSED(smf_cache_write, (args.k_cache_head_stride = 4, args.k_cache_token_stride = 4),
            "rows of k_cache overlap");
}

Test(arguments, quantize) {
    const smf_op *op = bind_op("sm_75", "dtype: bf16, quantize: {width: 24}");
    smf_quantize_args good = {.struct_size = sizeof good, .tokens = 3, .x = a, .y = b, .scale = (void *)c},
                      args;
    REFUSED(smf_quantize, args.input_dtype = SMF_DTYPE_FP8_E4M3, "input_dtype is fp8");
    REFUSED(smf_quantize, args.scale = NULL, "scale is NULL");
    REFUSED(smf_quantize, args.y = b + 4, "aligned to 8 bytes");
    REFUSED(smf_quantize, args.y = a, "fp8 cannot replace x");
    REFUSED(smf_quantize, args.out_dtype = SMF_DTYPE_BF16, "output type, fp8, or f32");
}

Test(arguments, the_shape_alone_sets_the_alignment_and_no_workspace_is_needed) {
    static const struct {
        const char *op, *variant;
        size_t alignment;
    } cases[] = {{"dtype: f16, norm: {width: 16}", "norm_vector_f16", 16},
                 {"dtype: f16, norm: {width: 12}", "norm_scalar_f16", 2}};
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        const smf_op *op = bind_op("sm_75", cases[i].op);
        smf_op_details details = {.struct_size = sizeof details};
        size_t bytes = 1;
        ASSERT_OK(smf_op_info(op, &(smf_call_shape){.struct_size = sizeof(smf_call_shape), .rows = 5},
                              &details, &error));
        ASSERT_OK(smf_op_workspace_bytes(op, NULL, &bytes, &error));
        cr_assert_str_eq(details.variant, cases[i].variant);
        cr_assert(details.alignment_bytes == cases[i].alignment && !details.tensor_cores && bytes == 0);
    }
}
