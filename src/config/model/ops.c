/* A model's operations on one rank. As in Megatron, the first GEMM of a pair splits n and the second k. */
#include "base/arithmetic.h"
#include "config/model/model.h"
#include "target/spelling.h"

#include <inttypes.h>

typedef struct op_list {
    smf_op_desc *items;
    size_t count;
} op_list;

static void add(op_list *ops, const char *name, smf_op_kind kind, smf_op_desc desc) {
    desc.struct_size = sizeof desc;
    desc.name = name;
    desc.kind = kind;
    ops->items[ops->count++] = desc;
}

static void add_gemm(op_list *ops, const char *name, int64_t n, int64_t k) {
    add(ops, name, SMF_OP_GEMM, (smf_op_desc){.n = n, .k = k});
}

/* A rank's share of the columns, which keep the bits that they have in the whole GEMM. */
static void add_columns(op_list *ops, const char *name, int64_t n, int64_t whole_n, int64_t k) {
    add(ops, name, SMF_OP_GEMM, (smf_op_desc){.n = n, .whole_n = whole_n, .k = k});
}

static void add_mlp(op_list *ops, const smf_model *shard, int64_t ranks, const char *up, const char *down,
                    int64_t width) {
    if (width == 0)
        return;
    int64_t n = shard->is_gated ? 2 * width : width;
    add_columns(ops, up, n, n * ranks, shard->hidden);
    add_gemm(ops, down, shard->hidden, width);
}

static int64_t qkv_width(const smf_model *model) {
    return (model->heads + 2 * model->kv_heads) * model->head_dim;
}

static void add_attention(op_list *ops, const smf_model *shard, const char *name, int64_t window) {
    add(ops, name, SMF_OP_ATTENTION,
        (smf_op_desc){
            .heads = (int32_t)shard->heads,
            .kv_heads = (int32_t)shard->kv_heads,
            .head_dim = (int32_t)shard->head_dim,
            .window = (int32_t)window,
            .scale = shard->scale,
            .softcap = shard->softcap,
            .non_causal = shard->non_causal,
        });
}

static void add_norm(op_list *ops, const smf_model *model, const char *name, int64_t heads, int64_t width,
                     bool weight_per_head) {
    add(ops, name, SMF_OP_NORM,
        (smf_op_desc){.heads = (int32_t)heads,
                      .width = width,
                      .norm = model->rows.norm,
                      .epsilon = model->rows.epsilon,
                      .weight_plus_one = model->rows.weight_plus_one,
                      .weight_per_head = weight_per_head});
}

/* A norm over all heads cannot be split: each rank gathers them first. */
static void add_qk_norm(op_list *ops, const smf_model *model, const char *name, int64_t heads,
                        int64_t own_heads) {
    if (model->rows.qk_norm == SMF_QK_NORM_WHOLE)
        add_norm(ops, model, name, 1, heads * model->head_dim, false);
    else if (model->rows.qk_norm != SMF_QK_NORM_NONE)
        add_norm(ops, model, name, own_heads, model->head_dim,
                 model->rows.qk_norm == SMF_QK_NORM_OWN_WEIGHTS);
}

static void add_activation(op_list *ops, const smf_model *shard, const char *name, int64_t width) {
    if (width > 0 && shard->rows.has_function)
        add(ops, name, SMF_OP_ACTIVATION,
            (smf_op_desc){.width = width, .function = shard->rows.function, .gated = shard->is_gated});
}

static void add_row_ops(op_list *ops, const smf_model *model, const smf_model *shard) {
    add_norm(ops, model, "norm", 1, model->hidden, false);
    add_qk_norm(ops, model, "q_norm", model->heads, shard->heads);
    add_qk_norm(ops, model, "k_norm", model->kv_heads, shard->kv_heads);
    smf_op_desc keys = {.kv_heads = (int32_t)shard->kv_heads, .head_dim = (int32_t)shard->head_dim},
                turned = keys;
    turned.heads = (int32_t)shard->heads;
    turned.rotary_dim = (int32_t)model->rows.rotary_dim;
    turned.interleaved = model->rows.interleaved;
    if (turned.rotary_dim > 0)
        add(ops, "rotary", SMF_OP_ROTARY, turned);
    add(ops, "cache_write", SMF_OP_CACHE_WRITE, keys);
    add_activation(ops, shard, "activation", shard->mlp_width);
    add_activation(ops, shard, "expert_activation", shard->expert_width);
    add_activation(ops, shard, "shared_expert_activation", shard->shared_expert_width);
}

static smf_status divide(int64_t *size, int64_t ranks, const char *what, smf_error *error) {
    if (*size % ranks != 0)
        return SMF_FAIL(error, SMF_ERROR_INPUT,
                        "tensor_parallel: %" PRId64 " does not divide the model's %" PRId64
                        " %s; choose a number that does",
                        ranks, *size, what);
    *size /= ranks;
    return SMF_OK;
}

static smf_status split(smf_model *shard, int64_t ranks, smf_error *error) {
    SMF_TRY(divide(&shard->heads, ranks, "attention heads", error));
    /* With more ranks than KV heads, each head is repeated on several. */
    if (ranks % shard->kv_heads == 0)
        shard->kv_heads = 1;
    else
        SMF_TRY(divide(&shard->kv_heads, ranks, "KV heads, nor is it a multiple of them", error));
    SMF_TRY(divide(&shard->mlp_width, ranks, "MLP channels", error));
    SMF_TRY(divide(&shard->expert_width, ranks, "channels in an expert", error));
    SMF_TRY(divide(&shard->shared_expert_width, ranks, "channels in the shared expert", error));
    shard->vocabulary = smf_ceil_div(shard->vocabulary, ranks);
    return SMF_OK;
}

smf_status smf_model_ops(const smf_model *model, int64_t ranks, int64_t vocab_multiple,
                         smf_op_desc ops[SMF_MODEL_MAX_OPS], size_t *count, smf_error *error) {
    smf_model shard = *model;
    shard.vocabulary = smf_ceil_div(shard.vocabulary, vocab_multiple) * vocab_multiple;
    SMF_TRY(split(&shard, ranks, error));
    op_list list = {ops, 0};
    add_columns(&list, "qkv", qkv_width(&shard), qkv_width(model), shard.hidden);
    add_attention(&list, &shard, "attention", shard.has_full_attention ? 0 : shard.window);
    if (shard.has_full_attention && shard.window > 0)
        add_attention(&list, &shard, "attention_sliding", shard.window);
    add_gemm(&list, "attn_out", shard.hidden, shard.heads * shard.head_dim);
    add_mlp(&list, &shard, ranks, "mlp_up", "mlp_down", shard.mlp_width);
    if (shard.experts > 0)
        add_gemm(&list, "router", shard.experts, shard.hidden);
    add_mlp(&list, &shard, ranks, "expert_up", "expert_down", shard.expert_width);
    /* A shared expert is a dense MLP, and has its names where they are free. */
    if (shard.mlp_width == 0) {
        shard.mlp_width = shard.shared_expert_width;
        add_mlp(&list, &shard, ranks, "mlp_up", "mlp_down", shard.mlp_width);
    }
    if (shard.shared_expert_width == shard.mlp_width)
        shard.shared_expert_width = 0;
    add_mlp(&list, &shard, ranks, "shared_expert_up", "shared_expert_down", shard.shared_expert_width);
    /* Padding depends on the ranks, so it does not count towards whole_n. */
    if (shard.vocabulary > 0)
        add_columns(&list, "lm_head", shard.vocabulary, model->vocabulary, shard.embedding_width);
    if (shard.embedding_width != shard.hidden) {
        add_gemm(&list, "project_in", shard.hidden, shard.embedding_width);
        add_gemm(&list, "project_out", shard.embedding_width, shard.hidden);
    }
    add_row_ops(&list, model, &shard);
    *count = list.count;
    return SMF_OK;
}

bool smf_model_op_gives_way(const char *name) {
    return smf_lists_word("project_in project_out quantize_project_in quantize_project_out", name);
}
