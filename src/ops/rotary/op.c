#include "ops/kind.h"

#define ARG(member) SMF_MEMBER(smf_rotary_args, member)

static double query_heads(const smf_op_desc *op) {
    return op->heads;
}

static double whole_head(const smf_op_desc *op) {
    return op->head_dim;
}

static const smf_field fields[] = {
    {SMF_DESC(heads), 9, SMF_FIELD_INTEGER, 1, SMF_LIMIT_HEADS, .is_required = true,
     .mistaken_names = "num_heads num_attention_heads q_heads"},
    {SMF_DESC(kv_heads), 10, SMF_FIELD_INTEGER, 1, SMF_LIMIT_HEADS, .default_of = query_heads,
     .default_text = "heads", .mistaken_names = "num_kv_heads num_key_value_heads"},
    {SMF_DESC(head_dim), 11, SMF_FIELD_INTEGER, 1, SMF_LIMIT_HEAD_DIM, .is_required = true,
     .mistaken_names = "head_size d"},
    {SMF_DESC(rotary_dim), 21, SMF_FIELD_INTEGER, 1, SMF_LIMIT_HEAD_DIM, .default_of = whole_head,
     .default_text = "head_dim", .mistaken_names = "rot_dim partial_rotary_factor",
     .meaning = "How many of a head's values are rotated, from its first; an even number"},
    {SMF_DESC(interleaved), 22, SMF_FIELD_FLAG, .mistaken_names = "is_neox_style",
     .meaning = "Pair i is values 2i and 2i + 1, not i and i + rotary_dim / 2"},
    {.member.name = NULL},
};

static smf_status check(const smf_op_desc *op, smf_error *error) {
    if (op->rotary_dim > op->head_dim)
        return SMF_BROKEN_RULE(error, "rotary_dim is %d; give one from 2 to head_dim, which is %d",
                               op->rotary_dim, op->head_dim);
    if (op->rotary_dim % 2 != 0)
        return SMF_BROKEN_RULE(error, "values turn in pairs, so %d of them cannot; give an even rotary_dim",
                               op->rotary_dim);
    return SMF_OK;
}

static const smf_size sizes[] = {
    {ARG(tokens), SMF_SIZE_ROWS, SMF_IN_SHAPE(rows)},
    {ARG(table_rows), .role = SMF_SIZE_COUNT},
    {.member.name = NULL},
};

static const smf_operand operands[] = {
    {ARG(q),
     SMF_READ,
     SMF_INPUT_TYPE,
     {"tokens", "heads", "head_dim"},
     {ARG(q_token_stride), ARG(q_head_stride)},
     .stated_dtype = ARG(input_dtype),
     .in_place_group = 1},
    {ARG(k),
     SMF_READ,
     SMF_INPUT_TYPE,
     {"tokens", "kv_heads", "head_dim"},
     {ARG(k_token_stride), ARG(k_head_stride)},
     .in_place_group = 2},
    {ARG(positions), SMF_READ, SMF_FORMAT_INT32, {"tokens"}, .alignment = SMF_ELEMENT_ALIGNED},
    {ARG(cos), SMF_READ, SMF_DTYPE_F32, {"table_rows", "rotary_dim / 2"}, .strides = {ARG(table_stride)}},
    {ARG(sin), SMF_READ, SMF_DTYPE_F32, {"table_rows", "rotary_dim / 2"}, .strides = {ARG(table_stride)}},
    {ARG(q_out),
     SMF_WRITTEN,
     SMF_RESULT_TYPE,
     {"tokens", "heads", "head_dim"},
     {ARG(q_out_token_stride), ARG(q_out_head_stride)},
     .presence = SMF_IN_PLACE_BY_DEFAULT,
     .in_place_group = 1,
     .skips_padding = true},
    {ARG(k_out),
     SMF_WRITTEN,
     SMF_RESULT_TYPE,
     {"tokens", "kv_heads", "head_dim"},
     {ARG(k_out_token_stride), ARG(k_out_head_stride)},
     .presence = SMF_IN_PLACE_BY_DEFAULT,
     .in_place_group = 2,
     .skips_padding = true},
    {.pointer.name = NULL},
};

static smf_status prepare(const smf_op_desc *op, void *arguments, smf_error *error) {
    (void)op;
    const smf_rotary_args *args = arguments;
    if (!args->q_out != !args->k_out)
        return SMF_BROKEN_RULE(error, "give both q_out and k_out, or neither to turn q and k in place");
    if (args->q && args->q == args->k)
        return SMF_BROKEN_RULE(
            error, "q and k are the same memory; inside a fused buffer, k starts after q's heads");
    return SMF_OK;
}

const smf_kind smf_rotary_kind = {
    .name = "rotary",
    .summary = "Applies the rotary embedding to q and k, and gives both: in place, unless there are outputs.",
    .mistaken_names = "rope",
    .fields = fields,
    .check = check,
    SMF_ARGS(smf_rotary_args),
    .sizes = sizes,
    .operands = operands,
    .out_dtype = ARG(out_dtype),
    .prepare = prepare,
};
