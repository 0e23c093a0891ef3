/* The operations of a model's attention layers. */
#include "config/model/ops/rank.h"

/* The layers that have one shape of heads. */
typedef struct layer_group {
    unsigned parts;
    smf_model_heads heads;
    const char *suffix; /* of their operations' names */
    smf_model_gemm qkv, query, out;
} layer_group;

static const char *name_in(smf_rank *rank, const layer_group *group, const char *name) {
    return smf_arena_printf(rank->arena, "%s%s", name, group->suffix);
}

static void add_input_gemms(smf_rank *rank, const layer_group *group, int64_t heads, int64_t kv_heads) {
    const smf_model *model = rank->model;
    int64_t head_dim = group->heads.head_dim, query_dim = model->has_output_gate ? 2 * head_dim : head_dim;
    int64_t queries = heads * query_dim, keys = kv_heads * head_dim;
    int64_t projections = group->heads.values_are_keys ? 1 : 2;
    /* Where the values are the keys, vLLM stacks that weight twice, so it counts twice here as well. */
    int64_t whole_n = model->heads * query_dim + 2 * group->heads.kv_heads * head_dim;
    unsigned other_parts = (SMF_PART_FULL | SMF_PART_LOCAL) & ~group->parts;
    if (smf_model_has(model, group->parts, SMF_PART_SHARED_KV))
        smf_rank_add_gemm(rank, group->qkv,
                          (smf_gemm_shape){name_in(rank, group, "qkv"), queries + projections * keys,
                                           model->hidden, whole_n,
                                           .parts = {{"q", queries}, {"k", keys}, {"v", keys}}});
    if (smf_model_has(model, SMF_PART_SHARED_KV, other_parts))
        smf_rank_add_gemm(rank, group->query,
                          (smf_gemm_shape){name_in(rank, group, "query"), queries, model->hidden,
                                           .whole_n = model->heads * query_dim});
}

static void add_core(smf_rank *rank, unsigned part, smf_op_desc shape) {
    const smf_model *model = rank->model;
    if (!smf_model_has(model, part, 0))
        return;
    const char *name = "attention";
    if (part == SMF_PART_LOCAL && smf_model_has(model, SMF_PART_FULL, 0))
        name = model->is_chunked ? "attention_chunked" : "attention_sliding";
    if (part == SMF_PART_LOCAL && model->is_chunked)
        shape.chunk = (int32_t)model->window;
    else if (part == SMF_PART_LOCAL) /* a config's two-sided window leaves out the token itself */
        shape.window = (int32_t)(model->window + (model->non_causal && model->window < INT32_MAX));
    shape.scale = model->scale;
    shape.softcap = model->softcap;
    shape.non_causal = model->non_causal;
    shape.sinks = model->has_sinks;
    shape.spans = model->span_parts & part;
    smf_rank_add(rank, name, SMF_OP_ATTENTION, shape);
    if (shape.spans)
        smf_strings_add(&rank->list->notes, rank->arena, "%s is causal, unless a call gives the spans of %s",
                        name,
                        model->spans_are_images ? "its images" : "its prompts, as this model always needs");
}

/* A norm over all heads cannot be split: each rank gathers them first. */
static void add_qk_norm(smf_rank *rank, const char *name, int64_t all_heads, int64_t heads,
                        int64_t head_dim) {
    smf_qk_norm type = rank->model->rows.qk_norm;
    smf_op_desc norm = type == SMF_QK_NORM_WHOLE ? smf_rank_norm(rank, 1, all_heads * head_dim)
                                                 : smf_rank_norm(rank, heads, head_dim);
    norm.weight_per_head = type == SMF_QK_NORM_OWN_WEIGHTS;
    if (type != SMF_QK_NORM_NONE)
        smf_rank_add(rank, name, SMF_OP_NORM, norm);
}

static void add_rows(smf_rank *rank, const layer_group *group, smf_op_desc shape) {
    const smf_model *model = rank->model;
    add_qk_norm(rank, name_in(rank, group, "q_norm"), model->heads, shape.heads, shape.head_dim);
    add_qk_norm(rank, name_in(rank, group, "k_norm"), group->heads.kv_heads, shape.kv_heads, shape.head_dim);
    smf_op_desc rotary = shape;
    bool turns_whole_head = model->rows.rotary_dim == model->head_dim;
    rotary.rotary_dim = turns_whole_head ? shape.head_dim : (int32_t)model->rows.rotary_dim;
    rotary.interleaved = model->rows.interleaved;
    if (rotary.rotary_dim > 0)
        smf_rank_add(rank, name_in(rank, group, "rotary"), SMF_OP_ROTARY, rotary);
    smf_rank_add(rank, name_in(rank, group, "cache_write"), SMF_OP_CACHE_WRITE,
                 (smf_op_desc){.kv_heads = shape.kv_heads, .head_dim = shape.head_dim});
    if (model->has_output_gate)
        smf_rank_add(rank, name_in(rank, group, "attention_gate"), SMF_OP_ACTIVATION,
                     (smf_op_desc){.width = (int64_t)shape.heads * shape.head_dim,
                                   .function = SMF_ACTIVATION_SIGMOID,
                                   .gated = true});
}

static void add_group(smf_rank *rank, layer_group group) {
    const smf_model *model = rank->model;
    if (!smf_model_has(model, group.parts, 0))
        return;
    int64_t heads = smf_rank_share(rank, model->heads, "attention heads");
    int64_t kv_heads = smf_rank_share_or_one(rank, group.heads.kv_heads, "KV heads");
    smf_op_desc shape = {
        .heads = (int32_t)heads, .kv_heads = (int32_t)kv_heads, .head_dim = (int32_t)group.heads.head_dim};
    add_input_gemms(rank, &group, heads, kv_heads);
    add_core(rank, group.parts & SMF_PART_FULL, shape);
    add_core(rank, group.parts & SMF_PART_LOCAL, shape);
    smf_rank_add_gemm(rank, group.out,
                      (smf_gemm_shape){name_in(rank, &group, "attn_out"), model->hidden,
                                       heads * shape.head_dim, .k_shares = rank->ranks});
    add_rows(rank, &group, shape);
}

void smf_rank_add_attention(smf_rank *rank) {
    const smf_model *model = rank->model;
    smf_model_heads usual = {model->kv_heads, model->head_dim, false};
    if (model->full_heads.head_dim == 0) {
        add_group(rank, (layer_group){SMF_PART_FULL | SMF_PART_LOCAL, usual, "", SMF_GEMM_QKV, SMF_GEMM_QUERY,
                                      SMF_GEMM_ATTN_OUT});
        return;
    }
    add_group(rank, (layer_group){SMF_PART_FULL, model->full_heads, "", SMF_GEMM_QKV, SMF_GEMM_QUERY,
                                  SMF_GEMM_ATTN_OUT});
    add_group(rank, (layer_group){SMF_PART_LOCAL, usual, "_sliding", SMF_GEMM_LOCAL_QKV, SMF_GEMM_LOCAL_QUERY,
                                  SMF_GEMM_LOCAL_ATTN_OUT});
}
