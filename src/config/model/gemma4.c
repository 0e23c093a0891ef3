/* Gemma 4, whose layers differ in their heads, may reuse earlier keys, and may have an input of their own. */
#include "config/model/families.h"
#include "target/spelling.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool same_heads(smf_model_heads a, smf_model_heads b) {
    return a.kv_heads == b.kv_heads && a.head_dim == b.head_dim;
}

static smf_model_heads read_override(smf_model_reader *in, const smf_node *entry, smf_model_heads usual) {
    smf_model_reader of_layer = *in;
    of_layer.config = entry;
    smf_model_heads heads = {
        .kv_heads = smf_model_integer(&of_layer, "num_key_value_heads", 1, SMF_LIMIT_HEADS, usual.kv_heads),
        .head_dim = smf_model_integer(&of_layer, "head_dim", 1, SMF_LIMIT_HEAD_DIM, usual.head_dim),
    };
    in->status = of_layer.status;
    for (size_t i = 0; entry->kind == SMF_NODE_MAP && i < entry->count; i++)
        if (!smf_lists_word("num_key_value_heads head_dim", entry->items[i].key))
            SMF_MODEL_FAIL(in, entry->items[i].key_at,
                           "a layer's own '%s' is not supported; describe the model under ops: in a profile",
                           smf_shown(entry->items[i].key).text);
    return heads;
}

/* transformers saves the full layers' heads there, by each layer's index. */
static smf_model_heads read_overrides(smf_model_reader *in, const smf_node *by_layer, smf_model_heads usual) {
    const smf_model *model = in->model;
    smf_model_heads full = usual;
    int64_t unlisted = 0;
    bool differ = false, has_full = false;
    for (int64_t layer = 0; layer < model->layer_count; layer++)
        unlisted += (model->layers[layer] & SMF_PART_FULL) != 0;
    for (size_t i = 0; by_layer->kind == SMF_NODE_MAP && i < by_layer->count; i++) {
        long long layer = strtoll(by_layer->items[i].key, NULL, 10);
        bool is_full = layer >= 0 && layer < model->layer_count && (model->layers[layer] & SMF_PART_FULL);
        smf_model_heads heads = read_override(in, &by_layer->items[i], usual);
        if (is_full && !has_full)
            full = heads;
        has_full |= is_full;
        unlisted -= is_full;
        differ |= !same_heads(heads, is_full ? full : usual);
    }
    if (differ || (unlisted > 0 && !same_heads(full, usual)))
        SMF_MODEL_FAIL(in, by_layer->at,
                       "per_layer_config is not supported where layers of one type have different heads; "
                       "describe the model under ops: in a profile");
    return full;
}

static void read_full_heads(smf_model_reader *in) {
    smf_model *model = in->model;
    smf_model_heads usual = {model->kv_heads, model->head_dim, false}, full = usual;
    bool values_are_keys = smf_model_bool(in, "attention_k_eq_v", false);
    const smf_node *by_layer = smf_model_find(in, in->config, "per_layer_config");
    if (by_layer) {
        full = read_overrides(in, by_layer, usual);
    } else {
        int64_t kv_heads = smf_model_integer(in, "num_global_key_value_heads", 1, SMF_LIMIT_HEADS, 0);
        full.kv_heads = values_are_keys && kv_heads > 0 ? kv_heads : usual.kv_heads;
        full.head_dim = smf_model_integer(in, "global_head_dim", 1, SMF_LIMIT_HEAD_DIM, 512);
    }
    if (full.head_dim == 0 || full.kv_heads == 0 || model->heads % full.kv_heads != 0)
        SMF_MODEL_FAIL(in, in->config->at,
                       "the full layers need a global_head_dim, and KV heads that divide the %" PRId64
                       " attention heads; correct those",
                       model->heads);
    full.values_are_keys = values_are_keys;
    model->full_heads = full;
}

static void read_shared_layers(smf_model_reader *in) {
    smf_model *model = in->model;
    int64_t shared = smf_model_integer(in, "num_kv_shared_layers", 0, model->layer_count - 1, 0);
    bool is_wide = smf_model_bool(in, "use_double_wide_mlp", false);
    for (int64_t layer = model->layer_count - shared; layer < model->layer_count; layer++) {
        model->layers[layer] |= SMF_PART_SHARED_KV;
        if (is_wide)
            model->layers[layer] ^= SMF_PART_MLP | SMF_PART_WIDE_MLP;
    }
}

void smf_adjust_gemma4(smf_model_reader *in) {
    smf_model *model = in->model;
    if (in->status != SMF_OK)
        return;
    /* transformers makes the last layer a full one, whatever the config lists. */
    model->layers[model->layer_count - 1] &= (uint8_t)~SMF_PART_LOCAL;
    model->layers[model->layer_count - 1] |= SMF_PART_FULL;
    model->scale = 1;
    model->layer_input_width = smf_model_integer(in, "hidden_size_per_layer_input", 0, SMF_LIMIT_WIDTH, 256);
    read_full_heads(in);
    read_shared_layers(in);
    if (strcmp(smf_model_text(in, "use_bidirectional_attention", ""), "all") == 0) {
        model->non_causal = true;
        model->window = model->window / 2 + 1;
    }
}
