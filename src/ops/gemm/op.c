#include "ops/gemm/op.h"

#include "target/architecture.h"

#include <inttypes.h>

#define ARG(member) SMF_MEMBER(smf_gemm_args, member)

double smf_gemm_own_columns(const smf_op_desc *op) {
    return (double)op->n;
}

double smf_gemm_own_group_size(const smf_op_desc *op) {
    return smf_weight_traits_of(op->weight_format)->group_size;
}

const char *const smf_scale_layout_names[] = {"none", "token_channel", NULL};
const char *const smf_packing_names[] = {"none", "fragments-r1", "rows-r1", "columns-r1", "tiles-r1", NULL};

static const smf_field fields[] = {SMF_GEMM_FIELDS, {.member.name = NULL}};

static smf_status check_groups(const smf_op_desc *op, const smf_weight_traits *traits, smf_error *error) {
    const char *name = smf_weight_format_names[op->weight_format];
    if (traits->group_size && op->group_size != traits->group_size)
        return SMF_BROKEN_RULE(error, "%s has a group_size of %d, not %d; leave it out", name,
                               traits->group_size, op->group_size);
    if (op->group_size % SMF_PACKED_LEAST_GROUP != 0)
        return SMF_BROKEN_RULE(error, "group_size is %d; give a multiple of %d, or 0 for one scale a channel",
                               op->group_size, SMF_PACKED_LEAST_GROUP);
    if ((op->zero_points || op->act_order || op->gptq_v2) && !smf_codes_are_integers(traits->codes))
        return SMF_BROKEN_RULE(
            error, "%s has no zero_points, act_order or gptq_v2; those are for int4 and int8", name);
    if (op->act_order && op->group_size == 0)
        return SMF_BROKEN_RULE(error, "act_order scatters groups, so give their group_size");
    return SMF_OK;
}

smf_status smf_gemm_check(const smf_op_desc *op, smf_error *error) {
    const smf_weight_traits *traits = smf_weight_traits_of(op->weight_format);
    if (!op->weight_format)
        return op->group_size || op->zero_points || op->act_order || op->gptq_v2 || op->activation_scales ||
                       op->packing
                   ? SMF_BROKEN_RULE(
                         error, "group_size, zero_points, act_order, gptq_v2 and activation_scales describe "
                                "quantised weights; give a weight_format, and a 16-bit or f32 dtype")
                   : SMF_OK;
    const char *name = smf_weight_format_names[op->weight_format];
    if (op->activation_scales && !(traits->activation_scales >> op->activation_scales & 1))
        return SMF_BROKEN_RULE(
            error,
            "%s takes no activation_scales: %s; static and token are for fp8 and int8, "
            "block and block_ue8m0 for fp8_block, and nvfp4, mxfp4 and mxfp8 for weights of that name",
            name, smf_activation_scales_names[op->activation_scales]);
    bool is_settled = op->packing != SMF_PACKING_NONE;
    if (is_settled && (op->input_dtype == SMF_DTYPE_FP8_E4M3 || op->weight_dtype != op->input_dtype))
        return SMF_BROKEN_RULE(error,
                               "with %s weights, x is f16, bf16 or f32; set dtype to one of those, and "
                               "leave out weight_dtype",
                               name);
    if (smf_quantises_input(op) && op->packing != smf_native_packing(op))
        return SMF_BROKEN_RULE(error,
                               "tensor cores cannot multiply these weights as they are; leave packing 0");
    return check_groups(op, traits, error);
}

/* Any one of these lets a target multiply the weights as they are. */
static unsigned native_features(const smf_op_desc *op) {
    if (smf_native_packing(op) == SMF_PACKING_TILES)
        return SMF_FEATURE_TCGEN05 | SMF_FEATURE_SCALED_MMA;
    return op->weight_format == SMF_WEIGHTS_INT8 ? SMF_FEATURE_TENSOR_CORES : SMF_FEATURE_FP8_MMA;
}

void smf_gemm_derive(smf_op_desc *op, unsigned features) {
    smf_packing native = features & native_features(op) ? smf_native_packing(op) : SMF_PACKING_NONE;
    if (op->weight_format && features == 0)
        op->packing = SMF_PACKING_COLUMNS;
    else if (op->weight_format)
        op->packing = native ? native : SMF_PACKING_FRAGMENTS;
}

#define OF_LAYOUT(member)                                                                                    \
    int64_t smf_gemm_packed_##member(const smf_op_desc *op) {                                                \
        return smf_packed_layout_of(op).member;                                                              \
    }
SMF_GEMM_PACKED_MEMBERS(OF_LAYOUT)

static const smf_constant constants[] = {SMF_GEMM_CONSTANTS{NULL, NULL}};

smf_status smf_gemm_check_layout(const smf_op_desc *op, const void *packed, uint64_t layout,
                                 smf_error *error) {
    if (!op->weight_format || (!packed && !layout) || layout == smf_packed_layout_id(op))
        return SMF_OK;
    return SMF_BROKEN_RULE(
        error,
        "the weights were packed for another shape, format, type or target (layout %" PRIx64
        ", and this operation's is %" PRIx64 "); pack them again with this operation",
        layout, smf_packed_layout_id(op));
}

static smf_status prepare(const smf_op_desc *op, void *arguments, smf_error *error) {
    const smf_gemm_args *args = arguments;
    return smf_gemm_check_layout(op, args->packed, args->packed_layout, error);
}

static const smf_size sizes[] = {{ARG(m), SMF_SIZE_ROWS, SMF_IN_SHAPE(rows)}, {.member.name = NULL}};

static const smf_operand operands[] = {
    {ARG(x), SMF_READ, SMF_INPUT_TYPE, {"m", "k"}, {ARG(x_stride)}, .stated_dtype = ARG(input_dtype)},
    {ARG(w),
     SMF_READ,
     SMF_WEIGHT_TYPE,
     {"n", "k"},
     {ARG(w_stride)},
     .stated_dtype = ARG(weight_dtype),
     .only_if = "weight_format == 0",
     .refusal = SMF_GEMM_NOT_DENSE},
    {ARG(packed),
     SMF_READ,
     SMF_FORMAT_PACKED,
     {"packed_bytes"},
     .alignment = SMF_ALIGNED_TO_16,
     .only_if = "weight_format",
     .refusal = SMF_GEMM_NOT_PACKED,
     .keyword = "w"},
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
     .refusal = SMF_GEMM_UNSCALED},
    {ARG(w_scale),
     SMF_READ,
     SMF_DTYPE_F32,
     {"n"},
     .alignment = SMF_ELEMENT_ALIGNED,
     .only_if = "scales",
     .refusal = SMF_GEMM_UNSCALED},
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
    .check = smf_gemm_check,
    .derive = smf_gemm_derive,
    .constants = constants,
    .has_free_types = true,
    .takes_scales = true,
    SMF_ARGS(smf_gemm_args),
    .sizes = sizes,
    .operands = operands,
    .out_dtype = ARG(out_dtype),
    .workspace = ARG(workspace),
    .workspace_bytes = ARG(workspace_bytes),
    .packed_layout = ARG(packed_layout),
    .f32_variable = "y_f32",
    .prepare = prepare,
};
