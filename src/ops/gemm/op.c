#include "ops/kind.h"

#define ARG(member) SMF_MEMBER(smf_gemm_args, member)

static double own_columns(const smf_op_desc *op) {
    return (double)op->n;
}

static const char *const scale_layouts[] = {"none", "token_channel", NULL};

static const smf_field fields[] = {
    {SMF_DESC(n), 7, SMF_FIELD_INTEGER, 1, SMF_LIMIT_WIDTH, .is_required = true, .is_timed = true,
     .mistaken_names = "out_features"},
    {SMF_DESC(k), 8, SMF_FIELD_INTEGER, 1, SMF_LIMIT_WIDTH, .is_required = true, .is_timed = true,
     .mistaken_names = "in_features"},
    {SMF_DESC(whole_n), 25, SMF_FIELD_INTEGER, 1, SMF_LIMIT_WIDTH, .default_of = own_columns,
     .default_text = "n", .is_advisory = true, .mistaken_names = "full_n total_n fused_n",
     .meaning = "The width of the fused, unsharded weight of which these n columns are a slice"},
    {SMF_DESC(scales), 6, SMF_FIELD_CHOICE, .choices = scale_layouts, .is_derived = true},
    {.member.name = NULL},
};

static const smf_size sizes[] = {{ARG(m), SMF_SIZE_ROWS, SMF_IN_SHAPE(rows)}, {.member.name = NULL}};

static const char unscaled[] = "it takes no scales; leave out x_scale and w_scale, or build it for fp8";

static const smf_operand operands[] = {
    {ARG(x), SMF_READ, SMF_INPUT_TYPE, {"m", "k"}, {ARG(x_stride)}, .stated_dtype = ARG(input_dtype)},
    {ARG(w), SMF_READ, SMF_WEIGHT_TYPE, {"n", "k"}, {ARG(w_stride)}, .stated_dtype = ARG(weight_dtype)},
    {ARG(bias),
     SMF_READ,
     SMF_OUTPUT_TYPE,
     {"n"},
     .alignment = SMF_ELEMENT_ALIGNED,
     .stated_dtype = ARG(bias_dtype),
     .presence = SMF_OPTIONAL},
    {ARG(x_scale),
     SMF_READ,
     SMF_DTYPE_F32,
     {"m"},
     .alignment = SMF_ELEMENT_ALIGNED,
     .only_if = "scales",
     .refusal = unscaled},
    {ARG(w_scale),
     SMF_READ,
     SMF_DTYPE_F32,
     {"n"},
     .alignment = SMF_ELEMENT_ALIGNED,
     .only_if = "scales",
     .refusal = unscaled},
    {ARG(y),
     SMF_WRITTEN,
     SMF_RESULT_TYPE,
     {"m", "n"},
     {ARG(y_stride)},
     .alignment = SMF_ELEMENT_ALIGNED,
     .keyword = "out"},
    {.pointer.name = NULL},
};

const smf_kind smf_gemm_kind = {
    .name = "gemm",
    .summary = "Gives x[m, k] @ w[n, k].T + bias[n], accumulated in fp32.",
    .mistaken_names = "matmul linear",
    .fields = fields,
    .has_free_types = true,
    .takes_scales = true,
    SMF_ARGS(smf_gemm_args),
    .sizes = sizes,
    .operands = operands,
    .out_dtype = ARG(out_dtype),
    .workspace = ARG(workspace),
    .workspace_bytes = ARG(workspace_bytes),
    .f32_variable = "y_f32",
};
