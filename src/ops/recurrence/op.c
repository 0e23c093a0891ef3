#include "ops/states.h"
#include "recurrent/layout.h"

#define ARG(member) SMF_MEMBER(smf_recurrence_args, member)

enum {
    SIZE_MULTIPLE = 8 /* values, which keep every head aligned to 16 bytes */
};

static const char *const rules[] = {
    [SMF_RULE_GATED_DELTA] = "gated_delta", [SMF_RULE_MAMBA2] = "mamba2", NULL};

static double value_heads(const smf_op_desc *op) {
    return op->heads;
}

static const smf_field fields[] = {
    {SMF_DESC(rule), 42, SMF_FIELD_CHOICE, .choices = rules, .is_required = true,
     .mistaken_names = "type kind"},
    {SMF_DESC(heads), 9, SMF_FIELD_INTEGER, 1, SMF_LIMIT_HEADS, .is_required = true,
     .mistaken_names = "num_heads num_value_heads value_heads",
     .meaning = "The heads of v, each with a state"},
    {SMF_DESC(kv_heads), 10, SMF_FIELD_INTEGER, 1, SMF_LIMIT_HEADS, .default_of = value_heads,
     .default_text = "heads", .mistaken_names = "num_key_heads key_heads n_groups groups",
     .meaning = "The heads of q and k, which are Mamba's groups"},
    {SMF_DESC(head_dim), 11, SMF_FIELD_INTEGER, SIZE_MULTIPLE, SMF_RECURRENCE_MAX_HEAD_DIM,
     .is_required = true, .mistaken_names = "key_head_dim key_dim state_size d_state",
     .meaning = "The values in a head of q or k, which is Mamba's state size; a multiple of 8"},
    {SMF_DESC(value_dim), 43, SMF_FIELD_INTEGER, SIZE_MULTIPLE, SMF_LIMIT_HEAD_DIM, .is_required = true,
     .mistaken_names = "value_head_dim d_head",
     .meaning = "The values in a head of v, which is Mamba's head size; a multiple of 8"},
    {SMF_DESC(step_min), 45, SMF_FIELD_REAL, .mistaken_names = "time_step_limit dt_limit",
     .meaning = "Mamba 2 raises its time step to this; 0 for no bound"},
    {SMF_DESC(step_max), 46, SMF_FIELD_REAL,
     .meaning = "Mamba 2 lowers its time step to this; 0 for no bound"},
    {.member.name = NULL},
};

static smf_status check(const smf_op_desc *op, smf_error *error) {
    if (op->heads % op->kv_heads != 0)
        return SMF_BROKEN_RULE(error, "heads (%d) must be a multiple of kv_heads (%d)", op->heads,
                               op->kv_heads);
    if (op->head_dim % SIZE_MULTIPLE != 0 || op->value_dim % SIZE_MULTIPLE != 0)
        return SMF_BROKEN_RULE(error, "head_dim is %d and value_dim %d; both must be multiples of %d",
                               op->head_dim, op->value_dim, SIZE_MULTIPLE);
    if (op->rule == SMF_RULE_GATED_DELTA && (op->step_min != 0 || op->step_max != 0))
        return SMF_BROKEN_RULE(error, "gated_delta does not clamp its step; leave out step_min and step_max");
    if (op->step_max != 0 && op->step_min > op->step_max)
        return SMF_BROKEN_RULE(error, "step_min is above step_max; swap them, or give 0 for no bound");
    return SMF_OK;
}

static int64_t is_gated_delta(const smf_op_desc *op) {
    return op->rule == SMF_RULE_GATED_DELTA;
}

static const smf_constant constants[] = {{"gated_delta", is_gated_delta}, {NULL, NULL}};

static const smf_size sizes[] = {
    SMF_STATE_SIZES,
    {ARG(max_query_len), SMF_SIZE_ROWS_BOUND, SMF_IN_SHAPE(max_query_len)},
    {.member.name = NULL},
};

static const smf_operand operands[] = {
    {ARG(q),
     SMF_READ,
     SMF_INPUT_TYPE,
     {"tokens", "kv_heads", "head_dim"},
     {ARG(q_token_stride), ARG(q_head_stride)},
     .stated_dtype = ARG(input_dtype)},
    {ARG(k),
     SMF_READ,
     SMF_INPUT_TYPE,
     {"tokens", "kv_heads", "head_dim"},
     .strides = {ARG(k_token_stride), ARG(k_head_stride)}},
    {ARG(v),
     SMF_READ,
     SMF_INPUT_TYPE,
     {"tokens", "heads", "value_dim"},
     .strides = {ARG(v_token_stride), ARG(v_head_stride)}},
    {ARG(a),
     SMF_READ,
     SMF_INPUT_TYPE,
     {"tokens", "heads"},
     {ARG(a_stride)},
     .alignment = SMF_ELEMENT_ALIGNED},
    {ARG(b),
     SMF_READ,
     SMF_INPUT_TYPE,
     {"tokens", "heads"},
     {ARG(b_stride)},
     .alignment = SMF_ELEMENT_ALIGNED,
     .only_if = "gated_delta",
     .refusal = "mamba2 has no b; give Mamba's B as k, or build it with rule: gated_delta"},
    {ARG(a_log), SMF_READ, SMF_DTYPE_F32, {"heads"}, .alignment = SMF_ELEMENT_ALIGNED},
    {ARG(dt_bias), SMF_READ, SMF_DTYPE_F32, {"heads"}, .alignment = SMF_ELEMENT_ALIGNED},
    {ARG(d),
     SMF_READ,
     SMF_DTYPE_F32,
     {"heads"},
     .alignment = SMF_ELEMENT_ALIGNED,
     .presence = SMF_OPTIONAL,
     .only_if = "!gated_delta",
     .refusal = "gated_delta has no skip connection; leave out d, or build it with rule: mamba2"},
    SMF_STATE_TABLES,
    {ARG(state),
     SMF_UPDATED,
     SMF_DTYPE_F32,
     {"slots", "heads", "value_dim", "head_dim"},
     .strides = {ARG(state_slot_stride), ARG(state_head_stride), ARG(state_row_stride)}},
    {ARG(y),
     SMF_WRITTEN,
     SMF_RESULT_TYPE,
     {"tokens", "heads", "value_dim"},
     {ARG(y_token_stride), ARG(y_head_stride)},
     .skips_padding = true,
     .keyword = "out"},
    {.pointer.name = NULL},
};

static const char *reported_name(const smf_op_desc *op) {
    return smf_choice_name(rules, op->rule);
}

const smf_kind smf_recurrence_kind = {
    .name = "recurrence",
    .summary = "The gated delta rule or Mamba 2, token by token, for a ragged batch with saved states.",
    .mistaken_names = "gated_delta mamba2 mamba ssm linear_attention",
    .reported_name = reported_name,
    .fields = fields,
    .check = check,
    .constants = constants,
    SMF_ARGS(smf_recurrence_args),
    .sizes = sizes,
    .operands = operands,
    .out_dtype = ARG(out_dtype),
};
