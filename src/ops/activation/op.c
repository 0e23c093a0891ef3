#include "ops/kind.h"

#include <inttypes.h>

#define ARG(member) SMF_MEMBER(smf_activation_args, member)

static const char *const functions[] = {[SMF_ACTIVATION_SILU] = "silu",
                                        [SMF_ACTIVATION_GELU] = "gelu",
                                        [SMF_ACTIVATION_GELU_TANH] = "gelu_tanh",
                                        [SMF_ACTIVATION_RELU] = "relu",
                                        [SMF_ACTIVATION_RELU2] = "relu2",
                                        [SMF_ACTIVATION_SIGMOID] = "sigmoid",
                                        [SMF_ACTIVATION_SWIGLU_OAI] = "swiglu_oai",
                                        NULL};

const char *smf_activation_function_name(smf_activation_function function) {
    return smf_choice_name(functions, function);
}

static const smf_field fields[] = {
    {SMF_DESC(width), 16, SMF_FIELD_INTEGER, 1, SMF_LIMIT_WIDTH, .is_required = true,
     .mistaken_names = "n dim size intermediate_size"},
    {SMF_DESC(function), 23, SMF_FIELD_CHOICE, .choices = functions, .is_required = true,
     .mistaken_names = "type kind hidden_act"},
    {SMF_DESC(gated), 24, SMF_FIELD_FLAG, .mistaken_names = "glu"},
    {SMF_DESC(limit), 40, SMF_FIELD_REAL, .mistaken_names = "swiglu_limit clamp",
     .meaning = "x is first cut off above this, and up beyond plus or minus this"},
    {SMF_DESC(interleaved), 22, SMF_FIELD_FLAG,
     .meaning = "The gate is a row's even values, and up its odd ones"},
    {.member.name = NULL},
};

static smf_status check(const smf_op_desc *op, smf_error *error) {
    if (op->gated || (!op->interleaved && op->function != SMF_ACTIVATION_SWIGLU_OAI))
        return SMF_OK;
    return SMF_BROKEN_RULE(error, "%s needs an up to multiply; set gated: true",
                           op->interleaved ? "interleaved" : "swiglu_oai");
}

static const smf_size sizes[] = {{ARG(tokens), SMF_SIZE_ROWS, SMF_IN_SHAPE(rows)}, {.member.name = NULL}};

static const smf_operand operands[] = {
    {ARG(x),
     SMF_READ,
     SMF_INPUT_TYPE,
     {"tokens", "width + width * (gated && !up)"},
     {ARG(x_stride)},
     .stated_dtype = ARG(input_dtype),
     .in_place_group = 1},
    {ARG(up),
     SMF_READ,
     SMF_INPUT_TYPE,
     {"tokens", "width"},
     {ARG(x_stride)},
     .presence = SMF_OPTIONAL,
     .only_if = "gated && !interleaved",
     .refusal = "it is not gated, or is interleaved; leave out up, or build it with gated: true alone",
     .in_place_group = 1,
     .is_positional = true},
    {ARG(y),
     SMF_WRITTEN,
     SMF_RESULT_TYPE,
     {"tokens", "width"},
     {ARG(y_stride)},
     .in_place_group = 1,
     .keyword = "out"},
    {.pointer.name = NULL},
};

/* Splits an x that holds both halves into x and up, so that y may replace either half. */
static smf_status prepare(const smf_op_desc *op, void *arguments, smf_error *error) {
    smf_activation_args *args = arguments;
    if (op->interleaved && args->x && args->x == args->y)
        return SMF_BROKEN_RULE(error, "the result cannot replace an interleaved x; give it its own memory");
    if (!op->gated || op->interleaved || args->up || !args->x)
        return SMF_OK;
    args->up = (const void *)((uintptr_t)args->x + (size_t)op->width * smf_dtype_size(op->input_dtype));
    args->x_stride = args->x_stride ? args->x_stride : 2 * op->width;
    if (args->x_stride >= 2 * op->width)
        return SMF_OK;
    return SMF_BROKEN_RULE(
        error, "x_stride is %" PRId64 ", and must be at least %" PRId64 " elements, or 0 for densely packed",
        args->x_stride, 2 * op->width);
}

const smf_kind smf_activation_kind = {
    .name = "activation",
    .summary = "Gives function(x). If gated, times up, which is by default the second half of x.",
    .mistaken_names = "silu gelu swiglu",
    .fields = fields,
    .check = check,
    SMF_ARGS(smf_activation_args),
    .sizes = sizes,
    .operands = operands,
    .out_dtype = ARG(out_dtype),
    .prepare = prepare,
};
