#include "ops/kind.h"
#include "routing/layout.h"

#define ARG(member) SMF_MEMBER(smf_combine_args, member)

static const smf_field fields[] = {
    {SMF_DESC(width), 16, SMF_FIELD_INTEGER, 1, SMF_LIMIT_WIDTH, .is_required = true,
     .mistaken_names = "n dim size hidden_size"},
    {SMF_DESC(top_k), 34, SMF_FIELD_INTEGER, 1, SMF_ROUTING_MAX_EXPERTS, .is_required = true,
     .mistaken_names = "k topk num_experts_per_tok", .meaning = "The experts that each token takes"},
    {.member.name = NULL},
};

static const smf_size sizes[] = {{ARG(tokens), SMF_SIZE_ROWS, SMF_IN_SHAPE(rows)}, {.member.name = NULL}};

static const smf_operand operands[] = {
    {ARG(x),
     SMF_READ,
     SMF_INPUT_TYPE,
     {"tokens", "top_k", "width"},
     {ARG(x_token_stride), ARG(x_choice_stride)},
     .stated_dtype = ARG(input_dtype)},
    {ARG(weights),
     SMF_READ,
     SMF_DTYPE_F32,
     {"tokens", "top_k"},
     .alignment = SMF_ELEMENT_ALIGNED,
     .presence = SMF_OPTIONAL,
     .is_positional = true},
    {ARG(expert_ids),
     SMF_READ,
     SMF_FORMAT_INT32,
     {"tokens", "top_k"},
     .alignment = SMF_ELEMENT_ALIGNED,
     .presence = SMF_OPTIONAL},
    {ARG(shared),
     SMF_READ,
     SMF_INPUT_TYPE,
     {"tokens", "width"},
     {ARG(shared_stride)},
     .presence = SMF_OPTIONAL,
     .in_place_group = 1},
    {ARG(shared_gate),
     SMF_READ,
     SMF_INPUT_TYPE,
     {"tokens"},
     .alignment = SMF_ELEMENT_ALIGNED,
     .presence = SMF_OPTIONAL},
    {ARG(y),
     SMF_WRITTEN,
     SMF_RESULT_TYPE,
     {"tokens", "width"},
     {ARG(y_stride)},
     .in_place_group = 1,
     .keyword = "out"},
    {.pointer.name = NULL},
};

const smf_kind smf_combine_kind = {
    .name = "combine",
    .summary = "Sums each token's experts by their weights, and adds shared times sigmoid(shared_gate).",
    .mistaken_names = "moe_sum unpermute",
    .fields = fields,
    SMF_ARGS(smf_combine_args),
    .sizes = sizes,
    .operands = operands,
    .out_dtype = ARG(out_dtype),
};
