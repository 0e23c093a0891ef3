/* The settings of AWQ and GPTQ, which quantise only the language model's layers. */
#include "config/model/quantisation/scheme.h"

#include <string.h>

enum {
    USUAL_GROUP = 128
};

static void ignore_substring(smf_scheme *scheme, const char *key, smf_pattern entry) {
    entry.match = SMF_MATCH_SUBSTRING;
    smf_patterns_add(&scheme->matcher, &scheme->ignored, key, entry);
}

static void use(smf_scheme *scheme, smf_module_format format) {
    smf_scheme_use(scheme, format);
    scheme->closed_roles = SMF_ROLE_BIT(SMF_ROLE_OUTSIDE);
    if (smf_setting_bool(scheme, scheme->settings, "lm_head", false))
        scheme->usual[SMF_ROLE_HEAD] = format;
    else
        scheme->closed_roles |= SMF_ROLE_BIT(SMF_ROLE_HEAD);
    smf_setting_each(scheme, smf_setting(scheme, scheme->settings, "modules_to_not_convert"),
                     (smf_module_format){0}, ignore_substring);
}

void smf_scheme_read_awq(smf_scheme *scheme) {
    const smf_node *settings = scheme->settings;
    if (smf_setting_integer(scheme, settings, "bits w_bit", 4) != 4)
        smf_scheme_refuse_value(scheme, smf_setting(scheme, settings, "bits w_bit"), "4");
    smf_setting_choice(scheme, settings, "version", "gemm", 0);
    smf_setting_choice(scheme, settings, "format", "gemm", 0);
    if (strcmp(smf_setting_text(scheme, settings, "backend", ""), "llm-awq") == 0)
        smf_scheme_refuse_value(scheme, smf_setting(scheme, settings, "backend"), "autoawq");
    use(scheme, (smf_module_format){
                    .weights = SMF_WEIGHTS_INT4,
                    .group_size = smf_setting_group(scheme, settings, "group_size q_group_size", USUAL_GROUP),
                    .zero_points = smf_setting_bool(scheme, settings, "zero_point", true),
                });
}

/* The settings of the whole model, or a rule's changes to them. */
static smf_module_format read_gptq_format(smf_scheme *scheme, const smf_node *map, smf_module_format format) {
    int64_t bits = smf_setting_integer(scheme, map, "bits", format.weights == SMF_WEIGHTS_INT8 ? 8 : 4);
    if (bits != 4 && bits != 8)
        smf_scheme_refuse_value(scheme, smf_setting(scheme, map, "bits"), "4 or 8");
    format.weights = bits == 8 ? SMF_WEIGHTS_INT8 : SMF_WEIGHTS_INT4;
    format.group_size = smf_setting_group(scheme, map, "group_size", format.group_size);
    format.zero_points = !smf_setting_bool(scheme, map, "sym", !format.zero_points);
    format.act_order = smf_setting_bool(scheme, map, "desc_act", format.act_order);
    /* Static groups are fixed before the columns are sorted, so they stay in order. */
    format.act_order &= !smf_setting_bool(scheme, map, "static_groups", false);
    smf_setting_choice(scheme, map, "pack_dtype", "int32", 0);
    static const char *const additions[] = {"adapter", "rotation", "is_marlin_format"};
    for (size_t i = 0; i < sizeof additions / sizeof *additions; i++)
        if (smf_is_set(smf_setting(scheme, map, additions[i])))
            smf_scheme_refuse_value(scheme, smf_setting(scheme, map, additions[i]), "weights without it");
    return format;
}

/* With one group for all of k, the order of its columns changes nothing. */
static smf_module_format without_idle_order(smf_module_format format) {
    format.act_order &= format.group_size > 0;
    return format;
}

static void read_dynamic(smf_scheme *scheme, smf_module_format usual) {
    const smf_node *rules = smf_setting_map(scheme, scheme->settings, "dynamic");
    for (size_t i = 0; rules && i < rules->count; i++) {
        const smf_node *rule = &rules->items[i];
        bool skips = strncmp(rule->key, "-:", 2) == 0, is_marked = skips || strncmp(rule->key, "+:", 2) == 0;
        smf_pattern entry = {
            .text = rule->key + (is_marked ? 2 : 0), .match = SMF_MATCH_REGEX, .at = rule->key_at};
        if (!skips && smf_setting_is_map(scheme, rule))
            entry.format = without_idle_order(read_gptq_format(scheme, rule, usual));
        smf_patterns_add(&scheme->matcher, &scheme->named, "dynamic", entry);
    }
}

static void allow_suffix(smf_scheme *scheme, const char *key, smf_pattern entry) {
    entry.match = SMF_MATCH_SUFFIX;
    smf_patterns_add(&scheme->matcher, &scheme->only, key, entry);
}

void smf_scheme_read_gptq(smf_scheme *scheme) {
    const smf_node *settings = scheme->settings;
    if (!smf_setting(scheme, settings, "bits"))
        smf_scheme_refuse(scheme, "no bits, so their width is unknown");
    bool is_v2 = smf_setting_choice(scheme, settings, "checkpoint_format format", "gptq, gptq_v2", 0) == 1;
    scheme->checkpoint_format = is_v2 ? "gptq_v2" : "gptq";
    smf_module_format format =
        read_gptq_format(scheme, settings, (smf_module_format){.group_size = USUAL_GROUP});
    use(scheme, without_idle_order(format));
    read_dynamic(scheme, format);
    const smf_node *steps = smf_setting(scheme, settings, "modules_in_block_to_quantize");
    for (size_t i = 0; steps && i < smf_node_length(steps); i++) {
        smf_node step = smf_node_item(steps, i);
        smf_setting_each(scheme, &step, format, allow_suffix);
    }
}
