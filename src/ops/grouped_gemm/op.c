#include "ops/gemm/op.h"

#include "gemm/grouped/layout.h"

#define ARG(member) SMF_MEMBER(smf_grouped_gemm_args, member)

static double usual_choices(const smf_op_desc *op) {
    return op->grouping == SMF_GROUPING_BY_HEAD ? op->experts : 1;
}

static const char *const groupings[] = {"by_token", "by_choice", "by_head", NULL};

static const smf_field fields[] = {
    SMF_GEMM_FIELDS,
    {SMF_DESC(experts), 33, SMF_FIELD_INTEGER, 1, SMF_GROUPED_MOST_EXPERTS, .is_required = true,
     .is_timed = true, .mistaken_names = "num_experts num_local_experts n_routed_experts",
     .meaning = "The matrices in w"},
    {SMF_DESC(grouping), 39, SMF_FIELD_CHOICE, .choices = groupings, .is_timed = true,
     .meaning = "Whether x has a row for each token, for each of its choices, or for each matrix in turn"},
    {SMF_DESC(top_k), 34, SMF_FIELD_INTEGER, 1, 1 << SMF_GROUPED_CHOICE_BITS, .default_of = usual_choices,
     .default_text = "1, or with by_head experts", .is_timed = true,
     .mistaken_names = "topk num_experts_per_tok", .meaning = "The choices that each token makes"},
    {.member.name = NULL},
};

static smf_status check(const smf_op_desc *op, smf_error *error) {
    if (op->grouping == SMF_GROUPING_BY_HEAD && op->top_k != op->experts)
        return SMF_BROKEN_RULE(error, "by_head gives each token all %d matrices, not %d; leave out top_k",
                               op->experts, op->top_k);
    return smf_gemm_check(op, error);
}

static int64_t x_rows(const smf_op_desc *op) {
    return op->grouping == SMF_GROUPING_BY_TOKEN ? 1 : op->top_k;
}

static int64_t has_choices(const smf_op_desc *op) {
    return op->grouping != SMF_GROUPING_BY_HEAD;
}

static const smf_constant constants[] = {
    SMF_GEMM_CONSTANTS{"packed_stride", smf_packed_matrix_bytes},
    {"x_rows", x_rows},
    {"choices", has_choices},
    {NULL, NULL},
};

static smf_status prepare(const smf_op_desc *op, void *arguments, smf_error *error) {
    const smf_grouped_gemm_args *args = arguments;
    if (args->tokens > SMF_GROUPED_MOST_TOKENS)
        return SMF_BROKEN_RULE(error, "a call takes at most %d tokens; make several",
                               SMF_GROUPED_MOST_TOKENS);
    return smf_gemm_check_layout(op, args->packed, args->packed_layout, error);
}

static const smf_size sizes[] = {{ARG(tokens), SMF_SIZE_ROWS, SMF_IN_SHAPE(rows)}, {.member.name = NULL}};

static const smf_operand operands[] = {
    {ARG(x),
     SMF_READ,
     SMF_INPUT_TYPE,
     {"tokens", "x_rows", "k"},
     {ARG(x_token_stride), ARG(x_choice_stride)},
     .stated_dtype = ARG(input_dtype),
     .may_drop_heads = true},
    {ARG(w),
     SMF_READ,
     SMF_WEIGHT_TYPE,
     {"experts", "n", "k"},
     {ARG(w_expert_stride), ARG(w_stride)},
     .stated_dtype = ARG(weight_dtype),
     .only_if = "weight_format == 0",
     .refusal = SMF_GEMM_NOT_DENSE},
    {ARG(packed),
     SMF_READ,
     SMF_FORMAT_PACKED,
     {"experts * packed_stride"},
     .alignment = SMF_ALIGNED_TO_16,
     .only_if = "weight_format",
     .refusal = SMF_GEMM_NOT_PACKED,
     .keyword = "w"},
    {ARG(expert_ids),
     SMF_READ,
     SMF_FORMAT_INT32,
     {"tokens", "top_k"},
     .alignment = SMF_ELEMENT_ALIGNED,
     .only_if = "choices",
     .refusal = "by_head gives each token every matrix; leave out expert_ids",
     .is_positional = true},
    {ARG(bias),
     SMF_READ,
     SMF_OUTPUT_TYPE,
     {"experts", "n"},
     .alignment = SMF_ELEMENT_ALIGNED,
     .stated_dtype = ARG(bias_dtype),
     .presence = SMF_OPTIONAL},
    {ARG(input_weights),
     SMF_READ,
     SMF_DTYPE_F32,
     {"tokens", "top_k"},
     .alignment = SMF_ELEMENT_ALIGNED,
     .presence = SMF_OPTIONAL,
     .only_if = "choices && scales == 0",
     .refusal = "by_head and an x in fp8 take no input_weights; multiply x, or its x_scale, by them first"},
    {ARG(x_scale),
     SMF_READ,
     SMF_DTYPE_F32,
     {"tokens", "x_rows"},
     .alignment = SMF_ELEMENT_ALIGNED,
     .only_if = "scales",
     .refusal = SMF_GEMM_UNSCALED},
    {ARG(w_scale),
     SMF_READ,
     SMF_DTYPE_F32,
     {"experts", "n"},
     .alignment = SMF_ELEMENT_ALIGNED,
     .only_if = "scales",
     .refusal = SMF_GEMM_UNSCALED},
    {ARG(y),
     SMF_WRITTEN,
     SMF_RESULT_TYPE,
     {"tokens", "top_k", "n"},
     {ARG(y_token_stride), ARG(y_choice_stride)},
     .alignment = SMF_ELEMENT_ALIGNED,
     .keyword = "out"},
    {.pointer.name = NULL},
};

const smf_kind smf_grouped_gemm_kind = {
    .name = "grouped_gemm",
    .summary = "Gives x @ w[e].T + bias[e] for each expert e that a token chooses, with the bits of gemm.",
    .mistaken_names = "moe_gemm grouped_mm bmm",
    .fields = fields,
    .check = check,
    .derive = smf_gemm_derive,
    .constants = constants,
    .has_free_types = true,
    .takes_scales = true,
    SMF_ARGS(smf_grouped_gemm_args),
    .sizes = sizes,
    .operands = operands,
    .out_dtype = ARG(out_dtype),
    .workspace = ARG(workspace),
    .workspace_bytes = ARG(workspace_bytes),
    .packed_layout = ARG(packed_layout),
    .prepare = prepare,
};
