#include "ops/kind.h"

#define ARG(member) SMF_MEMBER(smf_log_softmax_args, member)

static const smf_field fields[] = {
    {SMF_DESC(width), 16, SMF_FIELD_INTEGER, 1, SMF_LIMIT_WIDTH, .is_required = true,
     .mistaken_names = "n dim size vocab vocab_size", .meaning = "The logits of one token"},
    {.member.name = NULL},
};

static const smf_size sizes[] = {{ARG(tokens), SMF_SIZE_ROWS, SMF_IN_SHAPE(rows)}, {.member.name = NULL}};

static const smf_operand operands[] = {
    {ARG(x),
     SMF_READ,
     SMF_INPUT_TYPE,
     {"tokens", "width"},
     {ARG(x_stride)},
     .stated_dtype = ARG(input_dtype),
     .in_place_group = 1},
    {ARG(y),
     SMF_WRITTEN,
     SMF_OUTPUT_TYPE,
     {"tokens", "width"},
     {ARG(y_stride)},
     .in_place_group = 1,
     .keyword = "out"},
    {.pointer.name = NULL},
};

const smf_kind smf_log_softmax_kind = {
    .name = "log_softmax",
    .summary = "Gives the log-probabilities of each token's logits, in f32. A logit may be -inf.",
    .mistaken_names = "logprobs log_probs",
    .fields = fields,
    .output_dtype = SMF_DTYPE_F32,
    SMF_ARGS(smf_log_softmax_args),
    .sizes = sizes,
    .operands = operands,
};
