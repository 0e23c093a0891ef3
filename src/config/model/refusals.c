/* What a config may ask for and smforge does not plan: unknown families, and extensions of known ones. */
#include "base/arithmetic.h"
#include "base/text.h"
#include "config/model/families.h"
#include "target/spelling.h"

#include <string.h>

static void check_positions(smf_model_reader *in) {
    const char *type = smf_model_text(in, "position_embedding_type", "");
    const smf_model_rows *rows = &in->model->rows;
    const char *own_names = rows->interleaved ? "rope rotary rope_gptj" : "rope rotary rope_gpt_neox";
    bool is_own_rotary = rows->rotary_dim > 0 && smf_lists_word(own_names, type);
    bool is_own_absence = (in->family->traits & SMF_FAMILY_ROTARY_SWITCH) && strcmp(type, "nope") == 0;
    if (strcmp(type, "alibi") == 0)
        smf_model_needs_alibi(in);
    else if (strstr(type, "relative"))
        smf_model_lacks(in, "relative position scores (position_embedding_type)");
    else if (*type && strcmp(type, "absolute") != 0 && !is_own_rotary && !is_own_absence)
        smf_strings_add(&in->model->unsupported, in->arena,
                        "the model's position_embedding_type, '%s', is not one that smforge knows for its "
                        "family; list the operations under ops: instead of naming the model",
                        smf_shown(type).text);
}

void smf_model_check_extensions(smf_model_reader *in) {
    check_positions(in);
    if (smf_model_integer(in, "draft_vocab_size", 0, INT32_MAX, 0) > 0)
        smf_strings_add(
            &in->model->unsupported, in->arena,
            "the model is a draft model for speculative decoding (draft_vocab_size), whose shapes "
            "are not its family's; list the operations under ops: instead of naming the model");
    if (in->model->non_causal && (in->model->latent.rank > 0 || in->model->taps > 0 || in->model->is_chunked))
        smf_model_lacks(in, "latent, chunked or recurrent layers that also see later tokens (is_causal)");
    const smf_node *by_layer = smf_model_find(in, in->config, "per_layer_config");
    if (by_layer && by_layer->count > 0 && !(in->family->traits & SMF_FAMILY_HEADS_BY_LAYER))
        smf_strings_add(&in->model->unsupported, in->arena,
                        "the model's layers differ from each other (per_layer_config), and only the common "
                        "shapes are planned; list the operations under ops: instead of naming the model");
}

/* Designs outside the scheme, known by their model_type or by a key that gives them away. */
static const struct {
    const char *types, *keys, *design;
} other_designs[] = {
    {"deepseek_v4", "compress_ratios", "attends to compressed keys that an indexer picks"},
    {"kimi_linear", "linear_attn_config", "has a delta rule with a gate for each channel"},
    {"minimax minimax_m1 minimax_text_01", "attn_type_list", "has lightning attention layers"},
    {"jamba bamba zamba zamba2 falcon_h1", "mamba_d_state",
     "lays out its state-space (Mamba) and attention layers in a way of its own"},
    {"mamba mamba2 falcon_mamba", "ssm_cfg", "has state-space (Mamba) layers in place of attention"},
    {"t5 mt5 bart whisper", "", "is an encoder with a decoder"},
    {"chatglm qwen phi3small phi3_v baichuan internlm2 RefinedWeb RefinedWebModel phi-msft", "auto_map",
     "takes its layers from remote code"},
};

static const char *other_design(smf_model_reader *in, const char *type) {
    for (size_t i = 0; i < SMF_COUNT_OF(other_designs); i++)
        if (smf_lists_word(other_designs[i].types, type) ||
            smf_model_find(in, in->config, other_designs[i].keys))
            return other_designs[i].design;
    return NULL;
}

/* Suggests only what differs in case or spacing, since a digit more or less makes another model. */
static void append_known_families(const char *type, smf_error *error) {
    char known[1024];
    smf_text list = smf_text_over(known, sizeof known);
    for (size_t i = 0; smf_family_at(i); i++) {
        const char *types = smf_family_at(i)->types;
        for (char word[32]; smf_next_word(&types, word, sizeof word);) {
            if (smf_same_name(word, type)) {
                smf_error_append(error, ". Did you mean '%s'?", word);
                return;
            }
            smf_text_append_item(&list, ", ", word);
        }
    }
    smf_error_append(error, ". The known types are %s", known);
}

void smf_family_refuse(smf_model_reader *in, const char *type, smf_location at) {
    static const char cure[] = "describe its GEMMs and attention under ops: in a profile";
    const char *design = other_design(in, type);
    if (design && *type) {
        SMF_MODEL_FAIL(in, at, "model_type '%s' is not supported: it %s; %s", smf_shown(type).text, design,
                       cure);
    } else if (design) {
        SMF_MODEL_FAIL(in, at, "this model has no model_type and is not supported: it %s; %s", design, cure);
    } else if (!*type) {
        SMF_MODEL_FAIL(in, at,
                       "there is no model_type, and smforge does not guess a family; check that this is the "
                       "model's config.json, or %s",
                       cure);
    } else if (in->status == SMF_OK) {
        SMF_MODEL_FAIL(in, at,
                       "model_type '%s' is not supported: the family is unknown, and smforge does not guess "
                       "shapes; %s",
                       smf_shown(type).text, cure);
        append_known_families(type, in->error);
    }
}
