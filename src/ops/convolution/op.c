#include "ops/states.h"
#include "recurrent/layout.h"

#define ARG(member) SMF_MEMBER(smf_convolution_args, member)

static const smf_field fields[] = {
    {SMF_DESC(width), 16, SMF_FIELD_INTEGER, 1, SMF_LIMIT_WIDTH, .is_required = true,
     .mistaken_names = "channels dim conv_dim"},
    {SMF_DESC(taps), 41, SMF_FIELD_INTEGER, 2, SMF_CONVOLUTION_MAX_TAPS, .is_required = true,
     .mistaken_names = "kernel_size conv_kernel d_conv",
     .meaning = "The tokens that one output sees, its own included"},
    {.member.name = NULL},
};

static const smf_size sizes[] = {SMF_STATE_SIZES, {.member.name = NULL}};

static const smf_operand operands[] = {
    {ARG(x),
     SMF_READ,
     SMF_INPUT_TYPE,
     {"tokens", "width"},
     {ARG(x_stride)},
     .stated_dtype = ARG(input_dtype)},
    {ARG(weight), SMF_READ, SMF_INPUT_TYPE, .shape = {"width", "taps"}},
    {ARG(bias), SMF_READ, SMF_INPUT_TYPE, {"width"}, .presence = SMF_OPTIONAL},
    SMF_STATE_TABLES,
    {ARG(state),
     SMF_UPDATED,
     SMF_INPUT_TYPE,
     {"slots", "taps - 1", "width"},
     .strides = {ARG(state_slot_stride), ARG(state_token_stride)}},
    {ARG(y),
     SMF_WRITTEN,
     SMF_RESULT_TYPE,
     {"tokens", "width"},
     {ARG(y_stride)},
     .skips_padding = true,
     .keyword = "out"},
    {.pointer.name = NULL},
};

const smf_kind smf_convolution_kind = {
    .name = "convolution",
    .summary = "A short causal convolution of each channel, and SiLU, for a ragged batch with saved states.",
    .mistaken_names = "conv conv1d causal_conv1d",
    .fields = fields,
    SMF_ARGS(smf_convolution_args),
    .sizes = sizes,
    .operands = operands,
    .out_dtype = ARG(out_dtype),
};
