#include "ops/kind.h"

#define ARG(member) SMF_MEMBER(smf_quantize_args, member)

static const smf_field fields[] = {
    {SMF_DESC(width), 16, SMF_FIELD_INTEGER, 1, SMF_LIMIT_WIDTH, .is_required = true,
     .mistaken_names = "k dim size"},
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
     SMF_RESULT_TYPE,
     {"tokens", "width"},
     {ARG(y_stride)},
     .alignment = SMF_ALIGNED_LIKE_INPUT,
     .in_place_group = 1,
     .keyword = "out"},
    {ARG(scale), SMF_WRITTEN, SMF_DTYPE_F32, {"tokens"}, .alignment = SMF_ELEMENT_ALIGNED},
    {.pointer.name = NULL},
};

const smf_kind smf_quantize_kind = {
    .name = "quantize",
    .summary = "Quantises each token to fp8, and gives the x and the x_scale of an fp8 GEMM.",
    .mistaken_names = "quantise quant",
    .fields = fields,
    .output_dtype = SMF_DTYPE_FP8_E4M3,
    SMF_ARGS(smf_quantize_args),
    .sizes = sizes,
    .operands = operands,
    .out_dtype = ARG(out_dtype),
};
