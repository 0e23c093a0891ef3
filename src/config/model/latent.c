/* A model's latent attention, and the indexer that picks its keys. */
#include "base/arithmetic.h"
#include "config/model/families.h"
#include "target/spelling.h"

#include <math.h>
#include <string.h>

#define ROPE_KEY(name) "rope_scaling." name " rope_parameters." name

static double yarn_gain(double factor, double mscale) {
    return factor > 1 ? pow(0.1 * mscale * log(factor) + 1, 2) : 1;
}

/* YaRN's tables scale only the rotary part of a head, so these models scale the whole score as well. */
static double read_scale(smf_model_reader *in) {
    const char *type = smf_model_text(in, ROPE_KEY("rope_type") " " ROPE_KEY("type"), "");
    double mscale = smf_model_real(in, ROPE_KEY("mscale_all_dim"), 0);
    bool is_scaled = *type && strcmp(type, "default") != 0 && mscale > 0;
    double gain = is_scaled ? yarn_gain(smf_model_positive(in, ROPE_KEY("factor"), 1), mscale) : 1;
    return gain / sqrt((double)in->model->head_dim);
}

void smf_adjust_mistral4(smf_model_reader *in) {
    const smf_node *given = smf_model_find(in, in->config, "rope_scaling rope_parameters");
    if (!given || given->kind == SMF_NODE_NULL) /* its class then assumes YaRN */
        in->model->scale *= yarn_gain(128, 1);
}

static bool is_listed_indexer(smf_model_reader *in, const smf_node *types, size_t layer) {
    if (types->kind == SMF_NODE_SCALAR) /* one letter a layer */
        return strnlen(types->text, layer + 1) <= layer || types->text[layer] != 'S';
    if (layer >= smf_node_length(types))
        return true;
    smf_node type = smf_node_item(types, layer);
    return strcmp(smf_model_item_text(in, &type), "shared") != 0;
}

static void choose_indexed_layers(smf_model_reader *in) {
    bool shares = in->family->traits & SMF_FAMILY_SHARES_INDICES;
    const smf_node *types = smf_model_find(in, in->config, "indexer_types index_topk_pattern");
    int64_t period = smf_max(1, smf_model_integer(in, "index_topk_freq", 0, INT32_MAX, 1));
    int64_t offset = smf_model_integer(in, "index_skip_topk_offset", 0, INT32_MAX, 2);
    for (int64_t layer = 0; layer < in->model->layer_count; layer++)
        if (!shares || (types && types->kind != SMF_NODE_NULL ? is_listed_indexer(in, types, (size_t)layer)
                                                              : smf_max(layer - offset + 1, 0) % period == 0))
            in->model->layers[layer] |= SMF_PART_INDEXER;
}

static void read_indexer(smf_model_reader *in) {
    in->model->indexer = (smf_model_indexer){
        .heads = smf_model_main_dimension(in, SMF_DIM_INDEX_HEADS),
        .head_dim = smf_model_main_dimension(in, SMF_DIM_INDEX_HEAD_DIM),
        .top_k = smf_model_main_dimension(in, SMF_DIM_INDEX_TOP_K),
        .interleaved = smf_model_bool(in, "indexer_rope_interleave",
                                      in->family->traits & SMF_FAMILY_INTERLEAVED_INDEXER),
    };
    if (in->model->latent.q_rank == 0)
        SMF_MODEL_FAIL(in, smf_model_place_of(in, SMF_DIM_Q_RANK),
                       "the indexer takes its queries from q's latent, so give q_lora_rank");
    choose_indexed_layers(in);
}

void smf_model_read_latent(smf_model_reader *in) {
    smf_model *model = in->model;
    model->latent = (smf_model_latent){
        .q_rank = smf_model_dimension(in, SMF_DIM_Q_RANK),
        .rank = smf_model_main_dimension(in, SMF_DIM_KV_RANK),
        .nope = smf_model_main_dimension(in, SMF_DIM_NOPE),
        .rope = smf_model_main_dimension(in, SMF_DIM_ROPE),
        .value_dim = smf_model_main_dimension(in, SMF_DIM_LATENT_VALUE),
    };
    model->head_dim = model->latent.nope + model->latent.rope;
    model->scale = read_scale(in);
    model->rows.rotary_dim = model->latent.rope;
    model->rows.interleaved = smf_model_bool(in, "rope_interleave", true);
    if (in->family->keys[SMF_DIM_INDEX_HEADS])
        read_indexer(in);
}
