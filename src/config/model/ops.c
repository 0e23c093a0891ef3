/* A model's operations on one rank. As in Megatron, the first GEMM of a pair splits n and the second k. */
#include "base/arithmetic.h"
#include "config/model/gemms.h"
#include "target/spelling.h"

#include <inttypes.h>

/* It keeps the first failure, so that one check follows all additions. */
typedef struct op_list {
    const smf_model *model;
    int64_t ranks;
    smf_arena *arena;
    smf_op_list *list;
    smf_status status;
    smf_error *error;
} op_list;

static void add(op_list *ops, const char *name, smf_op_kind kind, smf_op_desc desc) {
    desc.struct_size = sizeof desc;
    desc.name = name;
    desc.kind = kind;
    SMF_APPEND(ops->arena, ops->list->items, ops->list->count, desc);
}

static void add_gemms(op_list *ops, smf_gemm_shape shape, smf_format_uses uses, smf_format_uses more) {
    if (ops->status == SMF_OK)
        ops->status = smf_model_add_gemms(ops->model, &shape, uses, more, ops->arena, ops->list, ops->error);
}

static void add_gemm(op_list *ops, smf_model_gemm which, smf_gemm_shape shape) {
    add_gemms(ops, shape, ops->model->formats[which], (smf_format_uses){0});
}

/* formats and more each point to the first GEMM's, which the second's follow. A rank's share of the columns
 * keeps the bits that they have in the whole GEMM. */
static void add_mlp(op_list *ops, const char *up, const char *down, int64_t width,
                    const smf_format_uses *formats, const smf_format_uses *more) {
    if (width == 0)
        return;
    int64_t n = ops->model->is_gated ? 2 * width : width, hidden = ops->model->hidden;
    add_gemms(
        ops,
        (smf_gemm_shape){up, n, hidden, .whole_n = n * ops->ranks, .parts = {{"gate", width}, {"up", width}}},
        formats[0], more[0]);
    add_gemms(ops, (smf_gemm_shape){down, hidden, width, .k_shares = ops->ranks}, formats[1], more[1]);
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

/* A shared expert is a dense MLP, and has its names where they are free or mean the same shapes. */
static void add_mlps(op_list *ops, smf_model *shard) {
    static const smf_format_uses none[2];
    const smf_format_uses *formats = shard->formats, *shared = &formats[SMF_GEMM_SHARED_UP];
    add_mlp(ops, "mlp_up", "mlp_down", shard->mlp_width, &formats[SMF_GEMM_MLP_UP],
            shard->shared_expert_width == shard->mlp_width ? shared : none);
    if (shard->experts > 0)
        add_gemm(ops, SMF_GEMM_ROUTER, (smf_gemm_shape){"router", shard->experts, .k = shard->hidden});
    add_mlp(ops, "expert_up", "expert_down", shard->expert_width, &formats[SMF_GEMM_EXPERT_UP], none);
    if (shard->mlp_width == 0) {
        shard->mlp_width = shard->shared_expert_width;
        add_mlp(ops, "mlp_up", "mlp_down", shard->mlp_width, shared, none);
    }
    if (shard->shared_expert_width == shard->mlp_width)
        shard->shared_expert_width = 0;
    add_mlp(ops, "shared_expert_up", "shared_expert_down", shard->shared_expert_width, shared, none);
}

smf_status smf_model_ops(const smf_model *model, int64_t ranks, int64_t vocab_multiple, smf_arena *arena,
                         smf_op_list *ops, smf_error *error) {
    smf_model shard = *model;
    shard.vocabulary = smf_ceil_div(shard.vocabulary, vocab_multiple) * vocab_multiple;
    SMF_TRY(split(&shard, ranks, error));
    op_list list = {model, ranks, arena, ops, SMF_OK, error};
    int64_t queries = shard.heads * shard.head_dim, keys = shard.kv_heads * shard.head_dim;
    add_gemm(&list, SMF_GEMM_QKV,
             (smf_gemm_shape){"qkv", qkv_width(&shard), shard.hidden, .whole_n = qkv_width(model),
                              .parts = {{"q", queries}, {"k", keys}, {"v", keys}}});
    add_attention(&list, &shard, "attention", shard.has_full_attention ? 0 : shard.window);
    if (shard.has_full_attention && shard.window > 0)
        add_attention(&list, &shard, "attention_sliding", shard.window);
    add_gemm(&list, SMF_GEMM_ATTN_OUT,
             (smf_gemm_shape){"attn_out", shard.hidden, queries, .k_shares = ranks});
    add_mlps(&list, &shard);
    /* Padding depends on the ranks, so it does not count towards whole_n. */
    if (shard.vocabulary > 0)
        add_gemm(&list, SMF_GEMM_LM_HEAD,
                 (smf_gemm_shape){"lm_head", shard.vocabulary, shard.embedding_width,
                                  .whole_n = model->vocabulary});
    if (shard.embedding_width != shard.hidden) {
        add_gemm(&list, SMF_GEMM_PROJECT_IN,
                 (smf_gemm_shape){"project_in", shard.hidden, .k = shard.embedding_width});
        add_gemm(&list, SMF_GEMM_PROJECT_OUT,
                 (smf_gemm_shape){"project_out", shard.embedding_width, .k = shard.hidden});
    }
    add_row_ops(&list, model, &shard);
    return list.status == SMF_OK ? smf_arena_status(arena, error) : list.status;
}

bool smf_model_op_gives_way(const char *name) {
    return smf_lists_word("project_in project_out quantize_project_in quantize_project_out", name);
}
