/* The settings of NVIDIA's ModelOpt. */
#include "base/arithmetic.h"
#include "config/model/quantisation/scheme.h"
#include "target/spelling.h"

#include <string.h>

static const struct {
    const char *name;
    smf_weight_format weights;
    smf_activation_scales activations;
} algorithms[] = {
    {"FP8", SMF_WEIGHTS_FP8, SMF_ACTIVATIONS_STATIC},
    {"FP8_PER_CHANNEL_PER_TOKEN", SMF_WEIGHTS_FP8, SMF_ACTIVATIONS_TOKEN},
    {"W8A16_FP8", SMF_WEIGHTS_FP8, SMF_ACTIVATIONS_NONE},
    {"FP8_PB_WO", SMF_WEIGHTS_FP8_BLOCK, SMF_ACTIVATIONS_BLOCK}, /* vLLM quantises x, despite the name */
    {"FP8_BLOCK_SCALES", SMF_WEIGHTS_FP8_BLOCK, SMF_ACTIVATIONS_BLOCK},
    {"NVFP4", SMF_WEIGHTS_NVFP4, SMF_ACTIVATIONS_NVFP4},
    {"W4A16_NVFP4", SMF_WEIGHTS_NVFP4, SMF_ACTIVATIONS_NONE},
    {"MXFP8", SMF_WEIGHTS_MXFP8, SMF_ACTIVATIONS_MXFP8},
    {"INT8_PB_WO", SMF_WEIGHTS_INT8, SMF_ACTIVATIONS_NONE},
};

/* The settings of the whole model, or of one of its quantized_layers. */
static smf_module_format read_algorithm(smf_scheme *scheme, const smf_node *map) {
    const char *name = smf_setting_text(scheme, map, "quant_algo", NULL);
    smf_module_format format = {0};
    for (size_t i = 0; name && i < SMF_COUNT_OF(algorithms); i++)
        if (smf_same_name(name, algorithms[i].name))
            format = smf_format_for(algorithms[i].weights, algorithms[i].activations);
    if (!name)
        smf_scheme_refuse(scheme, "no quant_algo on line %d, so their format is unknown", map->at.line);
    else if (!format.weights)
        smf_scheme_refuse_value(scheme, smf_setting(scheme, map, "quant_algo"),
                                "the kinds of FP8, NVFP4, MXFP8 and INT8_PB_WO");

    int32_t group = smf_setting_group(scheme, map, "group_size", format.group_size);
    if (format.weights == SMF_WEIGHTS_INT8 && !(format.group_size = group))
        smf_scheme_refuse(scheme, "INT8_PB_WO on line %d, but no group_size", map->at.line);
    if (format.group_size && group != format.group_size)
        smf_scheme_refuse_value(scheme, smf_setting(scheme, map, "group_size"), "the format's own size");
    if (smf_setting_bool(scheme, map, "pre_quant_scale", false))
        smf_scheme_refuse_value(scheme, smf_setting(scheme, map, "pre_quant_scale"), "weights without it");
    return format;
}

static void exclude(smf_scheme *scheme, const char *key, smf_pattern entry) {
    entry.match = strpbrk(entry.text, "*?[") ? SMF_MATCH_GLOB : SMF_MATCH_WORDS;
    smf_patterns_add(&scheme->matcher, &scheme->ignored, key, entry);
}

static void read_layers(smf_scheme *scheme) {
    const smf_node *layers = smf_setting_map(scheme, scheme->settings, "quantized_layers");
    if (!smf_is_set(layers))
        smf_scheme_refuse(scheme, "MIXED_PRECISION, but no quantized_layers");
    for (size_t i = 0; layers && i < layers->count && smf_setting_is_map(scheme, &layers->items[i]); i++) {
        const smf_node *layer = &layers->items[i];
        smf_patterns_add(&scheme->matcher, &scheme->named, "quantized_layers",
                         (smf_pattern){.text = layer->key,
                                       .match = strpbrk(layer->key, "*?[") ? SMF_MATCH_GLOB : SMF_MATCH_WHOLE,
                                       .format = read_algorithm(scheme, layer),
                                       .at = layer->key_at});
    }
}

void smf_scheme_read_modelopt(smf_scheme *scheme) {
    const smf_model_reader *in = scheme->matcher.in;
    const smf_node *excluded = smf_setting(scheme, scheme->settings, "exclude_modules ignore");
    smf_setting_each(scheme, excluded, (smf_module_format){0}, exclude);
    if (smf_same_name(smf_setting_text(scheme, scheme->settings, "quant_algo", ""), "MIXED_PRECISION")) {
        read_layers(scheme);
        return;
    }
    smf_module_format format = read_algorithm(scheme, scheme->settings);
    smf_scheme_use(scheme, format);
    scheme->usual[SMF_ROLE_OUTSIDE] = format;
    /* A list names every linear layer that was left alone. Releases that wrote none left the head alone.
     * transformers leaves tie_word_embeddings out of a config only where it is true. */
    bool is_tied = smf_setting_bool(scheme, in->config, "tie_word_embeddings",
                                    smf_setting_bool(scheme, in->root, "tie_word_embeddings", true));
    if (smf_is_set(excluded) && !is_tied)
        scheme->usual[SMF_ROLE_HEAD] = format;
}
