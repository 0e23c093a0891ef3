/* op = {name, gemm | attention}, with the type keys at either level. */
#include "config/limits.h"
#include "config/profile/reader.h"

static smf_status read_type(const smf_profile_reader *in, const smf_node *value, smf_dtype *dtype) {
    if (*dtype != SMF_DTYPE_DEFAULT)
        return SMF_FAIL_AT(in->error, value->key_at, "this operation's %s is given twice; keep one",
                           value->key);
    return smf_read_dtype(in, value, dtype);
}

static smf_status read_input_dtype(const smf_profile_reader *in, const smf_node *value) {
    return read_type(in, value, &in->op->input_dtype);
}

static smf_status read_weight_dtype(const smf_profile_reader *in, const smf_node *value) {
    return read_type(in, value, &in->op->weight_dtype);
}

static smf_status read_output_dtype(const smf_profile_reader *in, const smf_node *value) {
    return read_type(in, value, &in->op->output_dtype);
}

static const smf_key type_keys[] = {
    {"dtype", read_input_dtype, "input_dtype precision"},
    {"weight_dtype", read_weight_dtype, "cache_dtype kv_dtype kv_cache_dtype"},
    {"output_dtype", read_output_dtype, "out_dtype"},
    {0},
};

static smf_status read_n(const smf_profile_reader *in, const smf_node *value) {
    return smf_node_integer(value, 1, SMF_LIMIT_WIDTH, &in->op->n, in->error);
}

static smf_status read_k(const smf_profile_reader *in, const smf_node *value) {
    return smf_node_integer(value, 1, SMF_LIMIT_WIDTH, &in->op->k, in->error);
}

static smf_status read_int32(const smf_profile_reader *in, const smf_node *value, int32_t min, int32_t max,
                             int32_t *field) {
    int64_t number = 0;
    SMF_TRY(smf_node_integer(value, min, max, &number, in->error));
    *field = (int32_t)number;
    return SMF_OK;
}

static smf_status read_heads(const smf_profile_reader *in, const smf_node *value) {
    return read_int32(in, value, 1, SMF_LIMIT_HEADS, &in->op->heads);
}

static smf_status read_kv_heads(const smf_profile_reader *in, const smf_node *value) {
    return read_int32(in, value, 1, SMF_LIMIT_HEADS, &in->op->kv_heads);
}

static smf_status read_head_dim(const smf_profile_reader *in, const smf_node *value) {
    return read_int32(in, value, 1, SMF_LIMIT_HEAD_DIM, &in->op->head_dim);
}

static smf_status read_window(const smf_profile_reader *in, const smf_node *value) {
    return value->kind == SMF_NODE_NULL ? SMF_OK : read_int32(in, value, 0, INT32_MAX, &in->op->window);
}

static smf_status read_scale(const smf_profile_reader *in, const smf_node *value) {
    SMF_TRY(smf_node_real(value, &in->op->scale, in->error));
    if (in->op->scale <= 0)
        return SMF_FAIL_AT(in->error, value->at,
                           "scale must be above 0; leave it out for 1 / sqrt(head_dim)");
    return SMF_OK;
}

static smf_status read_softcap(const smf_profile_reader *in, const smf_node *value) {
    return value->kind == SMF_NODE_NULL ? SMF_OK : smf_node_real(value, &in->op->softcap, in->error);
}

static smf_status read_causal(const smf_profile_reader *in, const smf_node *value) {
    bool is_causal = true;
    SMF_TRY(smf_node_bool(value, &is_causal, in->error));
    in->op->non_causal = !is_causal;
    return SMF_OK;
}

/* The first two keys of each kind are required. */
static smf_status read_shape(const smf_profile_reader *in, const smf_node *value, smf_op_kind kind,
                             const smf_key *keys) {
    if (in->op->kind != 0)
        return SMF_FAIL_AT(in->error, value->key_at,
                           "an operation is either gemm or attention; start another one with '-'");
    in->op->kind = kind;
    SMF_TRY(smf_read_keys(in, value, keys, type_keys));
    for (const smf_key *key = keys; key < keys + 2; key++)
        if (!smf_node_find(value, key->name))
            return SMF_FAIL_AT(in->error, value->at, "%s needs '%s'; add it", value->key, key->name);
    return SMF_OK;
}

static smf_status read_gemm(const smf_profile_reader *in, const smf_node *value) {
    static const smf_key keys[] = {{"n", read_n, "out_features"}, {"k", read_k, "in_features"}, {0}};
    const smf_node *rows = smf_node_find(value, "m");
    if (rows)
        return SMF_FAIL_AT(
            in->error, rows->key_at,
            "unknown key 'm' in gemm: each call gives its own rows, up to tokens.max; remove it");
    return read_shape(in, value, SMF_OP_GEMM, keys);
}

static smf_status read_attention(const smf_profile_reader *in, const smf_node *value) {
    static const smf_key keys[] = {
        {"heads", read_heads, "num_heads num_attention_heads q_heads"},
        {"head_dim", read_head_dim, "head_size d"},
        {"kv_heads", read_kv_heads, "num_kv_heads num_key_value_heads"},
        {"window", read_window, "sliding_window window_size"},
        {"scale", read_scale, "softmax_scale sm_scale"},
        {"softcap", read_softcap, "attn_logit_softcapping logits_soft_cap"},
        {"causal", read_causal, "is_causal non_causal"},
        {0},
    };
    return read_shape(in, value, SMF_OP_ATTENTION, keys);
}

static smf_status read_name(const smf_profile_reader *in, const smf_node *value) {
    return smf_node_text(value, &in->op->name, in->error);
}

static smf_status read_op(const smf_profile_reader *outer, const smf_node *item) {
    static const smf_key keys[] = {
        {"name", read_name, "id"},
        {"gemm", read_gemm, "matmul linear"},
        {"attention", read_attention, "attn"},
        {0},
    };
    smf_op_desc op = {.struct_size = sizeof op};
    smf_profile_reader in = *outer;
    in.op = &op;
    smf_node named = *item;
    named.key = "an operation";
    SMF_TRY(smf_read_keys(&in, &named, keys, type_keys));
    if (op.kind == 0)
        return SMF_FAIL_AT(in.error, item->at,
                           "this operation needs gemm: {n, k} or attention: {heads, head_dim}; add one");
    return smf_locate(item->at, smf_config_add_op_at(in.config, &op, item->at, in.error), in.error);
}

smf_status smf_read_ops(const smf_profile_reader *in, const smf_node *list) {
    return smf_read_each(in, list, SMF_LIMIT_OPS, read_op);
}
