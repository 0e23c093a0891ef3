#include "ops/kind.h"

#define ARG(member) SMF_MEMBER(smf_norm_args, member)

static const char *const types[] = {[SMF_NORM_RMS] = "rms", [SMF_NORM_LAYER] = "layer", NULL};
static const char *const gates[] = {
    [SMF_GATE_NONE] = "none", [SMF_GATE_AFTER] = "after", [SMF_GATE_BEFORE] = "before", NULL};

const char *smf_norm_type_name(smf_norm_type type) {
    return smf_choice_name(types, type);
}

static double one_head(const smf_op_desc *op) {
    (void)op;
    return 1;
}

static double usual_epsilon(const smf_op_desc *op) {
    (void)op;
    return 1e-5;
}

static const smf_field fields[] = {
    {SMF_DESC(width), 16, SMF_FIELD_INTEGER, 1, SMF_LIMIT_WIDTH, .is_required = true,
     .mistaken_names = "n dim size hidden_size normalized_shape head_dim"},
    {SMF_DESC(heads), 9, SMF_FIELD_INTEGER, 1, SMF_LIMIT_HEADS, .default_of = one_head, .default_text = "1",
     .mistaken_names = "num_heads", .meaning = "The runs of that width in a token, each normalised alone"},
    {SMF_DESC(norm), 17, SMF_FIELD_CHOICE, .choices = types, .key = "type", .mistaken_names = "kind norm"},
    {SMF_DESC(epsilon), 18, SMF_FIELD_REAL, .default_of = usual_epsilon, .default_text = "1e-5",
     .mistaken_names = "eps rms_norm_eps layer_norm_eps"},
    {SMF_DESC(weight_plus_one), 19, SMF_FIELD_FLAG, .mistaken_names = "zero_centered add_unit_offset",
     .meaning = "Scales by 1 + weight, as Gemma does"},
    {SMF_DESC(weight_per_head), 20, SMF_FIELD_FLAG, .mistaken_names = "per_head",
     .meaning = "The weight and the bias are [heads, width], not [width]"},
    {SMF_DESC(gate), 44, SMF_FIELD_CHOICE, .choices = gates, .mistaken_names = "gated norm_before_gate",
     .meaning =
         "Multiplies by silu(z) after normalising, as a gated delta net does, or before, as Mamba 2 does"},
    {.member.name = NULL},
};

static const smf_size sizes[] = {{ARG(tokens), SMF_SIZE_ROWS, SMF_IN_SHAPE(rows)}, {.member.name = NULL}};

static const smf_operand operands[] = {
    {ARG(x),
     SMF_READ,
     SMF_INPUT_TYPE,
     {"tokens", "heads", "width"},
     {ARG(x_token_stride), ARG(x_head_stride)},
     .stated_dtype = ARG(input_dtype),
     .in_place_group = 1,
     .may_drop_heads = true},
    {ARG(weight),
     SMF_READ,
     SMF_WEIGHT_TYPE,
     {"max(weight_per_head * heads, 1)", "width"},
     .stated_dtype = ARG(weight_dtype),
     .presence = SMF_OPTIONAL,
     .is_positional = true,
     .may_drop_heads = true},
    {ARG(bias),
     SMF_READ,
     SMF_WEIGHT_TYPE,
     {"max(weight_per_head * heads, 1)", "width"},
     .presence = SMF_OPTIONAL,
     .may_drop_heads = true},
    {ARG(z),
     SMF_READ,
     SMF_INPUT_TYPE,
     {"tokens", "heads", "width"},
     {ARG(z_token_stride), ARG(z_head_stride)},
     .only_if = "gate",
     .refusal = "it has no gate; leave out z, or build it with gate: after or gate: before",
     .may_drop_heads = true},
    {ARG(residual),
     SMF_UPDATED,
     SMF_INPUT_TYPE,
     {"tokens", "heads", "width"},
     {ARG(residual_token_stride), ARG(residual_head_stride)},
     .presence = SMF_OPTIONAL,
     .in_place_group = 1,
     .may_drop_heads = true},
    {ARG(y),
     SMF_WRITTEN,
     SMF_RESULT_TYPE,
     {"tokens", "heads", "width"},
     {ARG(y_token_stride), ARG(y_head_stride)},
     .in_place_group = 1,
     .keyword = "out",
     .may_drop_heads = true},
    {.pointer.name = NULL},
};

const smf_kind smf_norm_kind = {
    .name = "norm",
    .summary =
        "RMSNorm or LayerNorm of x. With a residual, first adds x to that in place, and normalises the sum.",
    .mistaken_names = "rms_norm layer_norm",
    .fields = fields,
    SMF_ARGS(smf_norm_args),
    .sizes = sizes,
    .operands = operands,
    .out_dtype = ARG(out_dtype),
};
