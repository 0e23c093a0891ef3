/* The settings of compressed-tensors. */
#include "config/model/quantisation/scheme.h"
#include "formats/weights.h"
#include "target/spelling.h"

#include <string.h>

/* Each enum has the order of the words beside it. */
static const char strategies[] = "tensor, channel, group, tensor_group, block";
enum {
    BY_TENSOR,
    BY_CHANNEL,
    BY_GROUP,
    BY_TENSOR_GROUP,
    BY_BLOCK
};

static const char storages[] = "mixed-precision, pack-quantized, mxfp8-quantized, mxfp4-pack-quantized, "
                               "nvfp4-pack-quantized, float-quantized, int-quantized, naive-quantized";
enum {
    STORED_UNSAID,
    STORED_IN_WORDS,
    STORED_AS_MXFP8
};

static const char orders[] = "false, weight, static, group, dynamic, true";
enum {
    ORDER_NONE,
    ORDER_BY_WEIGHT,
    ORDER_STATIC,
    ORDER_BY_GROUP /* from here on, the checkpoint has a weight_g_idx */
};

static void add_entry(smf_scheme *scheme, const char *key, smf_pattern entry, smf_patterns *names,
                      smf_patterns *classes) {
    bool is_regex = strncmp(entry.text, "re:", 3) == 0;
    entry.text += is_regex ? 3 : 0;
    entry.match = is_regex ? SMF_MATCH_REGEX : SMF_MATCH_WHOLE;
    smf_patterns_add(&scheme->matcher, names, key, entry);
    if (!is_regex && !strchr(entry.text, '.'))
        smf_patterns_add(&scheme->matcher, classes, key, entry);
}

static void ignore(smf_scheme *scheme, const char *key, smf_pattern entry) {
    add_entry(scheme, key, entry, &scheme->ignored, &scheme->ignored_classes);
}

static void target(smf_scheme *scheme, const char *key, smf_pattern entry) {
    add_entry(scheme, key, entry, &scheme->named, &scheme->classes);
}

static bool is_float(smf_scheme *scheme, const smf_node *values) {
    return smf_setting_choice(scheme, values, "type", "int, float", 0) == 1;
}

static smf_weight_format four_bit_floats(smf_scheme *scheme, const smf_node *weights, int32_t group) {
    if (group != 16 && group != 32)
        smf_scheme_refuse(scheme, "4-bit floats on line %d, whose group_size is not NVFP4's 16 or MXFP4's 32",
                          weights->at.line);
    return group == 16 ? SMF_WEIGHTS_NVFP4 : SMF_WEIGHTS_MXFP4;
}

static smf_weight_format eight_bit_floats(smf_scheme *scheme, const smf_node *weights, int strategy,
                                          int32_t group, int storage) {
    if (strategy == BY_BLOCK) {
        const smf_node *block = smf_setting(scheme, weights, "block_structure");
        if (block)
            smf_setting_expect_block(scheme, block, 128, 128);
        else
            smf_scheme_refuse(scheme, "blocks on line %d, but no block_structure", weights->at.line);
        return SMF_WEIGHTS_FP8_BLOCK;
    }
    bool has_byte_scales = strstr(smf_setting_text(scheme, weights, "scale_dtype", ""), "uint8");
    if (storage != STORED_AS_MXFP8 && !has_byte_scales)
        return SMF_WEIGHTS_FP8;
    if (group != 32)
        smf_scheme_refuse(scheme, "MXFP8 on line %d, whose group_size is not 32", weights->at.line);
    return SMF_WEIGHTS_MXFP8;
}

static smf_module_format read_weights(smf_scheme *scheme, const smf_node *weights, int storage) {
    int64_t bits = smf_setting_integer(scheme, weights, "num_bits", 8);
    if (bits != 4 && bits != 8)
        smf_scheme_refuse_value(scheme, smf_setting(scheme, weights, "num_bits"), "4 or 8");
    int32_t group = smf_setting_group(scheme, weights, "group_size", 0);
    int strategy = smf_setting_choice(scheme, weights, "strategy", strategies, group ? BY_GROUP : BY_TENSOR);
    if (strategy != BY_GROUP && strategy != BY_TENSOR_GROUP)
        group = 0;
    else if (!smf_setting(scheme, weights, "group_size"))
        smf_scheme_refuse(scheme, "groups on line %d, but no group_size", weights->at.line);
    bool is_symmetric = smf_setting_bool(scheme, weights, "symmetric", true);
    bool is_scattered = smf_setting_choice(scheme, weights, "actorder", orders, ORDER_NONE) >= ORDER_BY_GROUP;

    smf_module_format format = {.weights = bits == 4 ? SMF_WEIGHTS_INT4 : SMF_WEIGHTS_INT8};
    if (is_float(scheme, weights)) {
        format = smf_format_for(bits == 4 ? four_bit_floats(scheme, weights, group)
                                          : eight_bit_floats(scheme, weights, strategy, group, storage),
                                SMF_ACTIVATIONS_NONE);
        if (!is_symmetric || is_scattered)
            smf_scheme_refuse(scheme, "floats on line %d that have an actorder or are not symmetric",
                              weights->at.line);
    } else if (strategy == BY_BLOCK) {
        smf_scheme_refuse_value(scheme, smf_setting(scheme, weights, "strategy"), "blocks of fp8 only");
    } else if (bits == 4 && storage != STORED_UNSAID && storage != STORED_IN_WORDS) {
        smf_scheme_refuse(scheme, "4-bit integers on line %d, whose format is not pack-quantized",
                          weights->at.line);
    }
    if (strategy == BY_TENSOR_GROUP && format.weights != SMF_WEIGHTS_NVFP4)
        smf_scheme_refuse_value(scheme, smf_setting(scheme, weights, "strategy"), "that for NVFP4 only");
    format.group_size = format.group_size ? format.group_size : group;
    format.zero_points = !is_symmetric;
    format.act_order = is_scattered && group > 0;
    return format;
}

/* x must have the weights' own format. Only NVFP4 has a stored scale, and so scales that are "local". */
static smf_activation_scales microscaled_activations(smf_weight_format weights, bool is_local) {
    if (weights == SMF_WEIGHTS_NVFP4)
        return is_local ? SMF_ACTIVATIONS_NVFP4 : SMF_ACTIVATIONS_NONE;
    if (is_local)
        return SMF_ACTIVATIONS_NONE;
    return weights == SMF_WEIGHTS_MXFP4 ? SMF_ACTIVATIONS_MXFP4 : SMF_ACTIVATIONS_MXFP8;
}

/* Where no kernel quantises x in that way, x keeps its 16 bits. */
static smf_activation_scales read_activations(smf_scheme *scheme, const smf_node *inputs,
                                              smf_module_format format) {
    if (!inputs)
        return SMF_ACTIVATIONS_NONE;
    const char *strategy = smf_setting_text(scheme, inputs, "strategy", "tensor");
    bool is_local = strcmp(smf_setting_text(scheme, inputs, "dynamic", ""), "local") == 0;
    bool is_dynamic = is_local || smf_setting_bool(scheme, inputs, "dynamic", false);
    int64_t group = smf_setting_integer(scheme, inputs, "group_size", 0);
    if (smf_setting_integer(scheme, inputs, "num_bits", 8) != smf_weight_traits_of(format.weights)->bits ||
        !smf_setting_bool(scheme, inputs, "symmetric", true) ||
        is_float(scheme, inputs) == (format.weights == SMF_WEIGHTS_INT8))
        return SMF_ACTIVATIONS_NONE;
    if (smf_weight_traits_of(format.weights)->group_size) {
        if (!is_dynamic || group != format.group_size)
            return SMF_ACTIVATIONS_NONE;
        return format.weights == SMF_WEIGHTS_FP8_BLOCK ? SMF_ACTIVATIONS_BLOCK
                                                       : microscaled_activations(format.weights, is_local);
    }
    bool is_eight_bit = format.weights == SMF_WEIGHTS_FP8 || format.weights == SMF_WEIGHTS_INT8;
    if (!is_eight_bit || format.group_size > 0 || group > 0 || !smf_lists_word("tensor token", strategy))
        return SMF_ACTIVATIONS_NONE;
    /* A dynamic scale for the whole of x would tie a token's bits to its batch, so each row gets its own. */
    if (is_dynamic)
        return SMF_ACTIVATIONS_TOKEN;
    return strcmp(strategy, "tensor") == 0 ? SMF_ACTIVATIONS_STATIC : SMF_ACTIVATIONS_NONE;
}

static void read_group(smf_scheme *scheme, const smf_node *group) {
    if (group->kind == SMF_NODE_LIST) {
        smf_scheme_refuse(scheme, "the preset '%s' in config_groups, in place of its weights and targets",
                          smf_shown(group->key).text);
        return;
    }
    if (!smf_setting_is_map(scheme, group))
        return;
    smf_module_format format = {0};
    const smf_node *weights = smf_setting_map(scheme, group, "weights");
    if (weights) {
        const smf_node *owner = smf_setting(scheme, group, "format") ? group : scheme->settings;
        format = read_weights(scheme, weights,
                              smf_setting_choice(scheme, owner, "format", storages, STORED_UNSAID));
        format.activations =
            read_activations(scheme, smf_setting_map(scheme, group, "input_activations"), format);
    }
    const smf_node *targets = smf_setting(scheme, group, "targets");
    if (!targets)
        SMF_MODEL_FAIL(scheme->matcher.in, group->at, "%s has no targets; add them, such as [\"Linear\"]",
                       smf_shown(group->key).text);
    smf_setting_each(scheme, targets, format, target);
}

/* A transform of the weights alone is already in the checkpoint. Any other must run with the model. */
static void check_transforms(smf_scheme *scheme) {
    const smf_node *config = smf_setting_map(scheme, scheme->settings, "transform_config");
    const smf_node *groups = smf_setting_map(scheme, config, "config_groups");
    bool runs = !groups && smf_is_set(config);
    for (size_t i = 0; groups && i < groups->count; i++) {
        const smf_node *uses = smf_setting(scheme, &groups->items[i], "apply");
        for (size_t j = 0; uses && j < uses->count; j++)
            runs |= !smf_lists_word("weight_input weight_output",
                                    smf_setting_text(scheme, &uses->items[j], "location", ""));
    }
    if (runs)
        smf_scheme_refuse(scheme, "a transform_config that changes the activations, which no kernel does");
}

void smf_scheme_read_compressed(smf_scheme *scheme) {
    const smf_node *settings = scheme->settings, *groups = smf_setting_map(scheme, settings, "config_groups");
    const smf_node *sparsity = smf_setting_map(scheme, settings, "sparsity_config");
    const char *sparse_format = smf_setting_text(scheme, sparsity, "format", "dense");
    if (strcmp(sparse_format, "dense") != 0)
        smf_scheme_refuse(scheme, "a sparsity_config of format '%s', which no kernel reads",
                          smf_shown(sparse_format).text);
    check_transforms(scheme);
    if (!smf_is_set(groups) && !smf_is_set(sparsity) && !smf_setting(scheme, settings, "kv_cache_scheme") &&
        !smf_is_set(smf_setting(scheme, settings, "transform_config")))
        smf_scheme_refuse(scheme, "no config_groups, so their format is unknown");
    scheme->named.prefers_specific = scheme->classes.prefers_specific = true;
    for (size_t i = 0; groups && i < groups->count; i++)
        read_group(scheme, &groups->items[i]);
    smf_setting_each(scheme, smf_setting(scheme, settings, "ignore"), (smf_module_format){0}, ignore);
}
