/* The list of a rank's operations, and those outside the layers. */
#include "base/arithmetic.h"
#include "config/model/ops/rank.h"
#include "target/spelling.h"

#include <float.h>
#include <inttypes.h>
#include <string.h>

void smf_rank_add(smf_rank *rank, const char *name, smf_op_kind kind, smf_op_desc desc) {
    desc.struct_size = sizeof desc;
    desc.name = name;
    desc.kind = kind;
    SMF_APPEND(rank->arena, rank->list->items, rank->list->count, desc);
}

smf_op_desc smf_rank_norm(const smf_rank *rank, int64_t heads, int64_t width) {
    const smf_model_rows *rows = &rank->model->rows;
    return (smf_op_desc){.heads = (int32_t)heads,
                         .width = width,
                         .norm = rows->norm,
                         .epsilon = rows->epsilon,
                         .weight_plus_one = rows->weight_plus_one};
}

void smf_rank_add_activation(smf_rank *rank, const char *name, int64_t width, bool is_gated) {
    const smf_model_rows *rows = &rank->model->rows;
    if (rows->has_function)
        smf_rank_add(rank, name, SMF_OP_ACTIVATION,
                     (smf_op_desc){.width = width,
                                   .function = rows->function,
                                   .gated = is_gated,
                                   .limit = rows->limit,
                                   .interleaved = rows->function == SMF_ACTIVATION_SWIGLU_OAI});
}

static int64_t share(smf_rank *rank, int64_t size, const char *what, const char *more) {
    if (size % rank->ranks != 0 && rank->status == SMF_OK)
        rank->status = SMF_FAIL(rank->error, SMF_ERROR_INPUT,
                                "tensor_parallel: %" PRId64 " does not divide the model's %" PRId64
                                " %s%s; choose a number that does",
                                rank->ranks, size, what, more);
    return size / rank->ranks;
}

int64_t smf_rank_share(smf_rank *rank, int64_t size, const char *what) {
    return share(rank, size, what, "");
}

int64_t smf_rank_share_or_one(smf_rank *rank, int64_t heads, const char *what) {
    return rank->ranks % heads == 0 ? 1 : share(rank, heads, what, ", nor is it a multiple of them");
}

/* An embedding of unit length is an RMS norm's result, over the square root of its width. */
static void add_retrieval_head(smf_rank *rank) {
    int64_t width = rank->model->retrieval_width;
    smf_rank_add_gemm(rank, SMF_GEMM_RETRIEVAL,
                      (smf_gemm_shape){"project_out", width, .k = rank->model->hidden});
    smf_rank_add(rank, "embedding_norm", SMF_OP_NORM,
                 (smf_op_desc){.input_dtype = SMF_DTYPE_F32, .heads = 1, .width = width, .epsilon = FLT_MIN});
}

static void add_head(smf_rank *rank, int64_t vocab_multiple) {
    const smf_model *model = rank->model;
    int64_t share = smf_ceil_div(smf_round_up(model->vocabulary, vocab_multiple), rank->ranks);
    if (model->vocabulary > 0) /* padding depends on the ranks, so it does not count towards whole_n */
        smf_rank_add_gemm(
            rank, SMF_GEMM_LM_HEAD,
            (smf_gemm_shape){"lm_head", share, model->embedding_width, .whole_n = model->vocabulary});
    if (model->embedding_width == model->hidden)
        return;
    smf_rank_add_gemm(rank, SMF_GEMM_PROJECT_IN,
                      (smf_gemm_shape){"project_in", model->hidden, .k = model->embedding_width});
    smf_rank_add_gemm(rank, SMF_GEMM_PROJECT_OUT,
                      (smf_gemm_shape){"project_out", model->embedding_width, .k = model->hidden});
}

static void add_layer_inputs(smf_rank *rank) {
    int64_t width = rank->model->layer_input_width, hidden = rank->model->hidden;
    int64_t layers = rank->model->layer_count;
    smf_rank_add_gemm(rank, SMF_GEMM_LAYER_INPUT_PROJECT,
                      (smf_gemm_shape){"layer_input_project", layers * width, .k = hidden});
    smf_rank_add(rank, "layer_input_norm", SMF_OP_NORM, smf_rank_norm(rank, layers, width));
    smf_rank_add_gemm(rank, SMF_GEMM_LAYER_INPUT_GATE,
                      (smf_gemm_shape){"layer_input_gate", width, .k = hidden});
    smf_rank_add_activation(rank, "layer_input_activation", width, true);
    smf_rank_add_gemm(rank, SMF_GEMM_LAYER_INPUT_OUT,
                      (smf_gemm_shape){"layer_input_out", hidden, .k = width});
}

/* Reports then show first what takes the time. */
static void put_products_first(smf_op_list *ops) {
    size_t products = 0;
    for (size_t i = 0; i < ops->count; i++) {
        smf_op_desc op = ops->items[i];
        if (op.n == 0 && op.kind != SMF_OP_ATTENTION && op.kind != SMF_OP_LATENT_ATTENTION &&
            op.kind != SMF_OP_INDEXER && op.kind != SMF_OP_RECURRENCE)
            continue;
        memmove(&ops->items[products + 1], &ops->items[products], (i - products) * sizeof op);
        ops->items[products++] = op;
    }
}

smf_status smf_model_ops(const smf_model *model, int64_t ranks, int64_t vocab_multiple, smf_arena *arena,
                         smf_op_list *ops, smf_error *error) {
    smf_rank rank = {model, ranks, arena, ops, SMF_OK, error};
    smf_rank_add(&rank, "norm", SMF_OP_NORM, smf_rank_norm(&rank, 1, model->hidden));
    if (model->latent.rank > 0)
        smf_rank_add_latent_attention(&rank);
    else
        smf_rank_add_attention(&rank);
    if (smf_model_has(model, SMF_PART_RECURRENT, 0))
        smf_rank_add_recurrent(&rank);
    smf_rank_add_mlps(&rank);
    if (model->layer_input_width > 0)
        add_layer_inputs(&rank);
    if (model->retrieval_width > 0)
        add_retrieval_head(&rank);
    else
        add_head(&rank, vocab_multiple);
    put_products_first(ops);
    return rank.status == SMF_OK ? smf_arena_status(arena, error) : rank.status;
}

int32_t smf_model_rows_per_token(const smf_model *model, const char *name) {
    return smf_lists_word("expert_activation quantize_expert_down", name) ? model->experts.routing.top_k : 1;
}

bool smf_model_op_gives_way(const char *name) {
    static const char quantizer[] = "quantize_";
    if (strncmp(name, quantizer, strlen(quantizer)) == 0)
        name += strlen(quantizer);
    return smf_lists_word("project_in project_out routing grouped_up grouped_down combine shared_expert_gate",
                          name);
}
