/* What each of a model's layers mixes its tokens with: full or local attention, or a recurrence. */
#include "base/arithmetic.h"
#include "config/model/families.h"
#include "target/spelling.h"

#include <string.h>

enum {
    FULL = SMF_PART_FULL | SMF_PART_MLP,
    LOCAL = SMF_PART_LOCAL | SMF_PART_MLP,
    RECURRENT = SMF_PART_RECURRENT | SMF_PART_MLP,
};

/* 0 if the family has no layer of that name. */
static unsigned parts_named(const smf_family *family, const char *name) {
    bool is_hybrid = family->keys[SMF_DIM_STATE_HEADS], is_lone = family->layers == SMF_ONE_PART_EACH;
    const char *local = family->layers == SMF_CHUNKS_WITH_ROTARY ? "chunked_attention" : "sliding_attention";
    const struct {
        const char *names;
        bool is_known;
        unsigned parts;
    } types[] = {
        {"full_attention attention", true, is_lone ? SMF_PART_FULL : FULL},
        {local, !is_hybrid && !family->keys[SMF_DIM_KV_RANK], LOCAL},
        {"indexed_attention deepseek_sparse_attention", family->keys[SMF_DIM_INDEX_HEADS], FULL},
        {"linear_attention mamba", is_hybrid, is_lone ? SMF_PART_RECURRENT : RECURRENT},
        {"mlp", is_lone, SMF_PART_MLP},
        {"moe", is_lone, SMF_PART_EXPERTS},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(types); i++)
        if (types[i].is_known && smf_lists_word(types[i].names, name))
            return types[i].parts;
    return 0;
}

static unsigned listed_parts(smf_model_reader *in, const smf_node *types, size_t layer) {
    smf_node type = smf_node_item(types, layer % smf_node_length(types));
    const char *name = smf_model_item_text(in, &type);
    unsigned parts = parts_named(in->family, name);
    if (!parts)
        SMF_MODEL_FAIL(in, type.at,
                       "layers of type '%s' are not supported; describe the other layers under ops: in a "
                       "profile",
                       smf_shown(name).text);
    return parts;
}

static bool has_rotary(smf_model_reader *in, const smf_node *flags, int64_t layer, int64_t interval) {
    bool flag = (layer + 1) % interval != 0;
    if (flags && smf_node_length(flags) > 0 && in->status == SMF_OK) {
        smf_node item = smf_node_item(flags, (size_t)layer % smf_node_length(flags));
        in->status = smf_node_bool(&item, &flag, in->error);
    }
    return flag;
}

static void follow_rule(smf_model_reader *in) {
    int64_t n = smf_model_dimension(in, SMF_DIM_RULE_LAYERS), period = smf_max(1, n);
    const smf_node *flags = smf_model_find(in, in->config, "no_rope_layers");
    for (int64_t i = 0; i < in->model->layer_count; i++) {
        bool is_nth = (i + 1) % period == 0;
        unsigned parts = FULL;
        switch (in->family->layers) {
        case SMF_SLIDING_ALL: parts = LOCAL; break;
        case SMF_SLIDING_FROM_N: parts = i >= n ? LOCAL : FULL; break;
        case SMF_SLIDING_BUT_NTH: parts = is_nth ? FULL : LOCAL; break;
        case SMF_SLIDING_BETWEEN_NTH: parts = i % period == 0 ? FULL : LOCAL; break;
        case SMF_SLIDING_EVEN_BELOW_N: parts = i < n && i % 2 == 0 ? LOCAL : FULL; break;
        case SMF_SLIDING_NO_ROTARY: parts = has_rotary(in, flags, i, period) ? FULL : LOCAL; break;
        case SMF_CHUNKS_WITH_ROTARY: parts = has_rotary(in, flags, i, period) ? LOCAL : FULL; break;
        case SMF_RECURRENT_BUT_NTH: parts = is_nth ? FULL : RECURRENT; break;
        case SMF_RECURRENT_ALL: parts = RECURRENT; break;
        case SMF_NO_SLIDING:
        case SMF_ONE_PART_EACH: break;
        }
        in->model->layers[i] = (uint8_t)parts;
    }
}

static bool make_layers(smf_model_reader *in, int64_t count) {
    if (count > SMF_LIMIT_LAYERS)
        SMF_MODEL_FAIL(in, in->config->at, "the model lists more than the limit of %d layers",
                       SMF_LIMIT_LAYERS);
    if (in->status == SMF_OK && !(in->model->layers = smf_arena_alloc(in->arena, (size_t)count, 1)))
        in->status = SMF_FAIL_MEMORY(in->error);
    in->model->layer_count = in->status == SMF_OK ? count : 0;
    return in->status == SMF_OK;
}

/* Nemotron's older configs spell their layers with one character each. */
static void read_pattern(smf_model_reader *in) {
    static const char key[] = "hybrid_override_pattern", characters[] = "M*-E";
    static const uint8_t parts[] = {SMF_PART_RECURRENT, SMF_PART_FULL, SMF_PART_MLP, SMF_PART_EXPERTS};
    const char *pattern = smf_model_text(in, key, "ME*-");
    if (!*pattern || pattern[strspn(pattern, characters)])
        SMF_MODEL_FAIL(in, smf_model_find(in, in->config, key)->at,
                       "%s must give each layer as M, *, - or E, not as '%s'", key, smf_shown(pattern).text);
    make_layers(in, (int64_t)strlen(pattern));
    for (int64_t i = 0; i < in->model->layer_count; i++)
        in->model->layers[i] = parts[strchr(characters, pattern[i]) - characters];
}

static void read_window(smf_model_reader *in, const smf_node *types) {
    smf_model *model = in->model;
    bool is_on =
        !(in->family->traits & SMF_FAMILY_WINDOW_SWITCH) || smf_model_bool(in, "use_sliding_window", false);
    if (!smf_model_has(model, SMF_PART_LOCAL, 0))
        return;
    /* transformers then fails, or slides in some of its attention back ends and not in others. */
    if (!is_on && types)
        SMF_MODEL_FAIL(
            in, types->at,
            "layer_types lists sliding layers, but use_sliding_window is not true; make it true, or "
            "make them full_attention");
    model->window = is_on ? smf_model_dimension(in, SMF_DIM_WINDOW) : 0;
    model->is_chunked = in->family->layers == SMF_CHUNKS_WITH_ROTARY;
    for (int64_t i = 0; model->window == 0 && i < model->layer_count; i++)
        model->layers[i] = FULL;
}

void smf_model_read_layer_parts(smf_model_reader *in) {
    const smf_family *family = in->family;
    const smf_node *types = smf_model_find(
        in, in->config, family->traits & SMF_FAMILY_MAMBA ? "layer_types layers_block_type" : "layer_types");
    int64_t listed = types ? (int64_t)smf_node_length(types) : 0;
    /* Read for every family, since a type that we lack must not pass unseen. */
    for (int64_t i = 0; i < listed; i++)
        listed_parts(in, types, (size_t)i);
    if (family->layers <= SMF_SLIDING_ALL)
        listed = 0;
    if (listed > 0) {
        bool is_counted = smf_model_find(in, in->config, family->keys[SMF_DIM_LAYERS]) &&
                          family->layers != SMF_ONE_PART_EACH;
        make_layers(in, smf_max(listed, is_counted ? smf_model_dimension(in, SMF_DIM_LAYERS) : 0));
        for (int64_t i = 0; i < in->model->layer_count; i++)
            in->model->layers[i] = (uint8_t)listed_parts(in, types, (size_t)i);
    } else if (family->layers == SMF_ONE_PART_EACH) {
        read_pattern(in);
    } else if (make_layers(in, smf_max(1, smf_model_dimension(in, SMF_DIM_LAYERS)))) {
        follow_rule(in);
    }
    read_window(in, listed > 0 ? types : NULL);
}
