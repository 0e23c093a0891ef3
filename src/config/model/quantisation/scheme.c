/* The format that a scheme gives to one module. */
#include "config/model/quantisation/scheme.h"

#include "base/text.h"
#include "formats/weights.h"

#include <string.h>

enum {
    STEPS_PER_SPELLING = 32 /* so that the budget also bounds a model with absurdly many modules */
};

smf_module_format smf_format_for(smf_weight_format weights, smf_activation_scales activations) {
    return (smf_module_format){.weights = weights,
                               .group_size = smf_weight_traits_of(weights)->group_size,
                               .activations = activations};
}

void smf_scheme_use(smf_scheme *scheme, smf_module_format format) {
    scheme->usual[SMF_ROLE_LAYER] = scheme->usual[SMF_ROLE_EXPERT] = format;
}

static bool ends_with(const char *text, const char *ending) {
    return strlen(text) >= strlen(ending) && strcmp(text + strlen(text) - strlen(ending), ending) == 0;
}

/* A stack of experts counts as the linear layers that a checkpoint stores for it. */
static bool is_linear(const char *class_name) {
    return ends_with(class_name, "Linear") || ends_with(class_name, "Experts") ||
           ends_with(class_name, "LMHead");
}

static bool is_embedding(const char *class_name) {
    return ends_with(class_name, "Embedding") && !strstr(class_name, "Rotary");
}

static bool names_a_router(const char *entry) {
    return strstr(entry, "gate") || strstr(entry, "router") || strstr(entry, "weights_proj");
}

/* A class is also named by nn.Linear, if it derives from that. */
static const smf_pattern *find_class(smf_scheme *scheme, const smf_patterns *list, const char *class_name) {
    smf_spelling own = {0};
    static const smf_spelling linear = {.text = "Linear"};
    if (list->count == 0)
        return NULL;
    smf_format(own.text, sizeof own.text, "%s", class_name);
    const smf_pattern *found = smf_patterns_find(&scheme->matcher, list, &own, 1);
    return found || !is_linear(class_name) ? found : smf_patterns_find(&scheme->matcher, list, &linear, 1);
}

static const smf_pattern *find(smf_scheme *scheme, const smf_patterns *list, const smf_module_names *names) {
    return smf_patterns_find(&scheme->matcher, list, names->items, names->count);
}

smf_module_format smf_scheme_format_of(smf_scheme *scheme, const char *name, const char *class_name) {
    const smf_module_format dense = {0};
    smf_module_names names;
    smf_spell_module(name, scheme->shell, &names);
    bool is_absent = names.role == SMF_ROLE_HEAD && scheme->shell == SMF_SHELL_BARE;
    if (!smf_matcher_spend(&scheme->matcher, STEPS_PER_SPELLING * (int64_t)names.count) || is_absent ||
        (scheme->closed_roles & SMF_ROLE_BIT(names.role)) || find(scheme, &scheme->ignored, &names) ||
        find_class(scheme, &scheme->ignored_classes, class_name))
        return dense;
    if (scheme->only.count > 0 && names.role != SMF_ROLE_HEAD && !find(scheme, &scheme->only, &names))
        return dense;

    const smf_pattern *named = find(scheme, &scheme->named, &names);
    /* Lists leave out a router that is no nn.Linear, so only an entry that is meant for it counts. */
    if (names.role == SMF_ROLE_ROUTER)
        return named && names_a_router(named->text) ? named->format : dense;
    bool multiplies = is_linear(class_name) || (strcmp(class_name, "Conv1D") == 0 && !scheme->skips_conv1d);
    if (named && (multiplies || strcmp(class_name, "Conv1D") == 0 || is_embedding(class_name)))
        return named->format;
    const smf_pattern *by_class = find_class(scheme, &scheme->classes, class_name);
    if (by_class)
        return by_class->format;
    return multiplies ? scheme->usual[names.role] : dense;
}
