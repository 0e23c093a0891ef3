/* op = {name, gemm | attention | norm | ...}, with the type keys at either level. */
#include "base/op_kind.h"
#include "base/text.h"
#include "config/limits.h"
#include "config/profile/reader.h"
#include "target/spelling.h"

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

static smf_status read_whole_n(const smf_profile_reader *in, const smf_node *value) {
    return smf_node_integer(value, 1, SMF_LIMIT_WIDTH, &in->op->whole_n, in->error);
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

static smf_status read_width(const smf_profile_reader *in, const smf_node *value) {
    return smf_node_integer(value, 1, SMF_LIMIT_WIDTH, &in->op->width, in->error);
}

/* names ends with NULL. */
static smf_status read_choice(const smf_profile_reader *in, const smf_node *value, const char *const *names,
                              int *choice) {
    const char *text = "";
    SMF_TRY(smf_node_text(value, &text, in->error));
    char buffer[128];
    smf_text list = smf_text_over(buffer, sizeof buffer);
    for (*choice = 0; names[*choice]; ++*choice) {
        if (smf_same_name(text, names[*choice]))
            return SMF_OK;
        smf_text_append_item(&list, ", ", names[*choice]);
    }
    return SMF_FAIL_AT(in->error, value->at, "unknown %s '%s'; use one of %s", value->key,
                       smf_shown(text).text, buffer);
}

static smf_status read_norm_type(const smf_profile_reader *in, const smf_node *value) {
    int choice = 0;
    SMF_TRY(read_choice(in, value, smf_norm_type_names, &choice));
    in->op->norm = (smf_norm_type)choice;
    return SMF_OK;
}

static smf_status read_function(const smf_profile_reader *in, const smf_node *value) {
    int choice = 0;
    SMF_TRY(read_choice(in, value, smf_activation_function_names, &choice));
    in->op->function = (smf_activation_function)choice;
    return SMF_OK;
}

static smf_status read_epsilon(const smf_profile_reader *in, const smf_node *value) {
    SMF_TRY(smf_node_real(value, &in->op->epsilon, in->error));
    if (in->op->epsilon <= 0)
        return SMF_FAIL_AT(in->error, value->at, "epsilon must be above 0; leave it out for 1e-5");
    return SMF_OK;
}

static smf_status read_rotary_dim(const smf_profile_reader *in, const smf_node *value) {
    return read_int32(in, value, 2, SMF_LIMIT_HEAD_DIM, &in->op->rotary_dim);
}

#define DEFINE_FLAG_READER(flag)                                                                             \
    static smf_status read_##flag(const smf_profile_reader *in, const smf_node *value) {                     \
        return smf_node_bool(value, &in->op->flag, in->error);                                               \
    }
DEFINE_FLAG_READER(weight_plus_one)
DEFINE_FLAG_READER(weight_per_head)
DEFINE_FLAG_READER(interleaved)
DEFINE_FLAG_READER(gated)

/* The required keys come first. */
static smf_status read_shape(const smf_profile_reader *in, const smf_node *value, smf_op_kind kind,
                             const smf_key *keys, int required) {
    if (in->op->kind != 0)
        return SMF_FAIL_AT(in->error, value->key_at,
                           "an operation is either %s or %s; start another one with '-'",
                           smf_op_kind_name(in->op->kind), smf_op_kind_name(kind));
    in->op->kind = kind;
    SMF_TRY(smf_read_keys(in, value, keys, type_keys));
    for (const smf_key *key = keys; key < keys + required; key++)
        if (!smf_node_find(value, key->name))
            return SMF_FAIL_AT(in->error, value->at, "%s needs '%s'; add it", value->key, key->name);
    return SMF_OK;
}

static smf_status read_gemm(const smf_profile_reader *in, const smf_node *value) {
    static const smf_key keys[] = {
        {"n", read_n, "out_features"},
        {"k", read_k, "in_features"},
        {"whole_n", read_whole_n, "full_n total_n fused_n"},
        {0},
    };
    const smf_node *rows = smf_node_find(value, "m");
    if (rows)
        return SMF_FAIL_AT(
            in->error, rows->key_at,
            "unknown key 'm' in gemm: each call gives its own rows, up to tokens.max; remove it");
    return read_shape(in, value, SMF_OP_GEMM, keys, 2);
}

#define HEADS_KEY                                                                                            \
    { "heads", read_heads, "num_heads num_attention_heads q_heads" }
#define HEAD_DIM_KEY                                                                                         \
    { "head_dim", read_head_dim, "head_size d" }
#define KV_HEADS_KEY                                                                                         \
    { "kv_heads", read_kv_heads, "num_kv_heads num_key_value_heads" }

static smf_status read_attention(const smf_profile_reader *in, const smf_node *value) {
    static const smf_key keys[] = {
        HEADS_KEY,
        HEAD_DIM_KEY,
        KV_HEADS_KEY,
        {"window", read_window, "sliding_window window_size"},
        {"scale", read_scale, "softmax_scale sm_scale"},
        {"softcap", read_softcap, "attn_logit_softcapping logits_soft_cap"},
        {"causal", read_causal, "is_causal non_causal"},
        {0},
    };
    return read_shape(in, value, SMF_OP_ATTENTION, keys, 2);
}

static smf_status read_norm(const smf_profile_reader *in, const smf_node *value) {
    static const smf_key keys[] = {
        {"width", read_width, "n dim size hidden_size normalized_shape head_dim"},
        {"heads", read_heads, "num_heads"},
        {"type", read_norm_type, "kind norm"},
        {"epsilon", read_epsilon, "eps rms_norm_eps layer_norm_eps"},
        {"weight_plus_one", read_weight_plus_one, "zero_centered add_unit_offset"},
        {"weight_per_head", read_weight_per_head, "per_head"},
        {0},
    };
    return read_shape(in, value, SMF_OP_NORM, keys, 1);
}

static smf_status read_rotary(const smf_profile_reader *in, const smf_node *value) {
    static const smf_key keys[] = {
        HEADS_KEY,
        HEAD_DIM_KEY,
        KV_HEADS_KEY,
        {"rotary_dim", read_rotary_dim, "rot_dim partial_rotary_factor"},
        {"interleaved", read_interleaved, "is_neox_style"},
        {0},
    };
    return read_shape(in, value, SMF_OP_ROTARY, keys, 2);
}

static smf_status read_activation(const smf_profile_reader *in, const smf_node *value) {
    static const smf_key keys[] = {
        {"width", read_width, "n dim size intermediate_size"},
        {"function", read_function, "type kind hidden_act"},
        {"gated", read_gated, "glu"},
        {0},
    };
    return read_shape(in, value, SMF_OP_ACTIVATION, keys, 2);
}

static smf_status read_cache_write(const smf_profile_reader *in, const smf_node *value) {
    static const smf_key keys[] = {KV_HEADS_KEY, HEAD_DIM_KEY, {0}};
    return read_shape(in, value, SMF_OP_CACHE_WRITE, keys, 2);
}

static smf_status read_quantize(const smf_profile_reader *in, const smf_node *value) {
    static const smf_key keys[] = {{"width", read_width, "k dim size"}, {0}};
    return read_shape(in, value, SMF_OP_QUANTIZE, keys, 1);
}

static smf_status read_name(const smf_profile_reader *in, const smf_node *value) {
    return smf_node_text(value, &in->op->name, in->error);
}

static smf_status read_op(const smf_profile_reader *outer, const smf_node *item) {
    static const smf_key keys[] = {
        {"name", read_name, "id"},
        {"gemm", read_gemm, "matmul linear"},
        {"attention", read_attention, "attn"},
        {"norm", read_norm, "rms_norm layer_norm"},
        {"rotary", read_rotary, "rope"},
        {"activation", read_activation, "silu gelu swiglu"},
        {"cache_write", read_cache_write, "kv_write reshape_and_cache"},
        {"quantize", read_quantize, "quantise quant"},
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
                           "this operation needs gemm: {n, k} or attention: {heads, head_dim}; add one, or "
                           "one of norm, rotary, activation, cache_write and quantize");
    return smf_locate(item->at, smf_config_add_op_at(in.config, &op, item->at, in.error), in.error);
}

smf_status smf_read_ops(const smf_profile_reader *in, const smf_node *list) {
    return smf_read_each(in, list, SMF_LIMIT_OPS, read_op);
}
