/* The operations of latent attention, in its absorbed form. Every rank has the whole latent and indexer. */
#include "config/model/ops/rank.h"

/* transformers gives the norms inside these layers its default, whatever the config's is. */
#define INNER_EPSILON 1e-6

static void add_norm(smf_rank *rank, const char *name, int64_t width, smf_norm_type type) {
    smf_rank_add(rank, name, SMF_OP_NORM,
                 (smf_op_desc){.heads = 1, .width = width, .norm = type, .epsilon = INNER_EPSILON});
}

static void add_rotary(smf_rank *rank, const char *name, int64_t heads, int64_t head_dim, bool interleaved) {
    smf_rank_add(rank, name, SMF_OP_ROTARY,
                 (smf_op_desc){.heads = (int32_t)heads,
                               .kv_heads = 1,
                               .head_dim = (int32_t)head_dim,
                               .rotary_dim = (int32_t)rank->model->latent.rope,
                               .interleaved = interleaved});
}

static void add_cache_write(smf_rank *rank, const char *name, int64_t width) {
    smf_rank_add(rank, name, SMF_OP_CACHE_WRITE, (smf_op_desc){.kv_heads = 1, .head_dim = (int32_t)width});
}

/* Each half of kv_b_proj is held dense, since the keys' half multiplies along its other axis. */
static void add_absorption(smf_rank *rank, const char *name, int32_t heads, int64_t n, int64_t k) {
    smf_rank_add(
        rank, name, SMF_OP_GROUPED_GEMM,
        (smf_op_desc){.n = n, .k = k, .experts = heads, .top_k = heads, .grouping = SMF_GROUPING_BY_HEAD});
}

static void add_indexer(smf_rank *rank) {
    const smf_model_indexer *indexer = &rank->model->indexer;
    int64_t hidden = rank->model->hidden;
    smf_rank_add_gemm(
        rank, SMF_GEMM_INDEXER_Q,
        (smf_gemm_shape){"indexer_q", indexer->heads * indexer->head_dim, .k = rank->model->latent.q_rank});
    smf_rank_add_gemm(rank, SMF_GEMM_INDEXER_K,
                      (smf_gemm_shape){"indexer_k", indexer->head_dim, .k = hidden});
    smf_rank_add_gemm(rank, SMF_GEMM_INDEXER_WEIGHTS,
                      (smf_gemm_shape){"indexer_weights", indexer->heads, .k = hidden});
    add_norm(rank, "indexer_norm", indexer->head_dim, SMF_NORM_LAYER);
    add_rotary(rank, "indexer_rotary", indexer->heads, indexer->head_dim, indexer->interleaved);
    add_cache_write(rank, "indexer_cache_write", indexer->head_dim);
    smf_rank_add(rank, "indexer", SMF_OP_INDEXER,
                 (smf_op_desc){.heads = (int32_t)indexer->heads,
                               .head_dim = (int32_t)indexer->head_dim,
                               .top_k = (int32_t)indexer->top_k});
}

static void add_input_gemms(smf_rank *rank, int64_t heads) {
    const smf_model *model = rank->model;
    int64_t q_rank = model->latent.q_rank, cached = model->latent.rank + model->latent.rope;
    smf_rank_add_gemm(
        rank, SMF_GEMM_QKV_A,
        (smf_gemm_shape){"qkv_a", q_rank + cached, model->hidden, .parts = {{"q", q_rank}, {"kv", cached}}});
    if (q_rank > 0)
        add_norm(rank, "q_a_norm", q_rank, SMF_NORM_RMS);
    add_norm(rank, "kv_a_norm", model->latent.rank, SMF_NORM_RMS);
    smf_rank_add_gemm(rank, SMF_GEMM_Q_B,
                      (smf_gemm_shape){"q_b", heads * model->head_dim, q_rank > 0 ? q_rank : model->hidden,
                                       .whole_n = model->heads * model->head_dim});
}

void smf_rank_add_latent_attention(smf_rank *rank) {
    const smf_model *model = rank->model;
    const smf_model_latent *latent = &model->latent;
    int32_t heads = (int32_t)smf_rank_share(rank, model->heads, "attention heads");
    add_input_gemms(rank, heads);
    add_rotary(rank, "rotary", heads, latent->rope, model->rows.interleaved);
    add_cache_write(rank, "cache_write", latent->rank + latent->rope);
    if (model->indexer.heads > 0)
        add_indexer(rank);
    add_absorption(rank, "absorb_q", heads, latent->rank, latent->nope);
    smf_rank_add(rank, "attention", SMF_OP_LATENT_ATTENTION,
                 (smf_op_desc){.heads = heads,
                               .head_dim = (int32_t)(latent->rank + latent->rope),
                               .latent_dim = (int32_t)latent->rank,
                               .scale = model->scale,
                               .top_k = (int32_t)model->indexer.top_k});
    add_absorption(rank, "absorb_v", heads, latent->value_dim, latent->rank);
    smf_rank_add_gemm(
        rank, SMF_GEMM_ATTN_OUT,
        (smf_gemm_shape){"attn_out", model->hidden, heads * latent->value_dim, .k_shares = rank->ranks});
}
