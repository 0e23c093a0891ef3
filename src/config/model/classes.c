/* The Python classes that a config names, which may say more than its model_type. */
#include "base/text.h"
#include "config/model/families.h"
#include "target/spelling.h"

#include <string.h>

/* What follows the type in a class's name, as ForCausalLM in Qwen2VLForCausalLM; NULL for another type. */
static const char *role_in(const char *name, const char *type) {
    const char *suffix = strstr(type, "_text"), *end = suffix ? suffix : type + strlen(type);
    for (; type < end; type++) {
        if (*type == '_' || *type == '-')
            continue;
        name += *name == '_';
        if (!smf_equal_ignoring_case((char[]){*name, '\0'}, (char[]){*type, '\0'}))
            return NULL;
        name++;
    }
    return name + (*name == '_');
}

bool smf_is_class_of(const char *name, const char *type) {
    const char *role = *type ? role_in(name, type) : NULL;
    if (!role)
        return false;
    /* A class "For" a task adds only a head. Draft models for speculative decoding take such names too. */
    if (strncmp(role, "For", strlen("For")) == 0)
        return !strstr(role, "Eagle") && (!strstr(role, "CausalLM") || strcmp(role, "ForCausalLM") == 0);
    return smf_lists_word("Config TextConfig Model TextModel LMHeadModel DoubleHeadsModel", role);
}

bool smf_type_of_class(const char *name, const char *types, char type[SMF_TYPE_SIZE]) {
    while (smf_next_word(&types, type, SMF_TYPE_SIZE))
        if (smf_is_class_of(name, type))
            return true;
    return false;
}

const char *smf_model_class(smf_model_reader *in, const smf_node *config) {
    const smf_node *names = smf_model_find(in, config, "architectures");
    for (size_t i = 0; names && i < smf_node_length(names); i++) {
        smf_node name = smf_node_item(names, i);
        if (name.kind == SMF_NODE_SCALAR && *name.text)
            return name.text;
    }
    return "";
}

static const char *declared_type(smf_model_reader *in, const smf_node *config) {
    const smf_node *type = smf_model_find(in, config, "model_type");
    return type && type->text ? type->text : "";
}

static bool is_known_class(smf_model_reader *in, const smf_node *config, const char *name) {
    char type[SMF_TYPE_SIZE];
    return smf_is_class_of(name, declared_type(in, config)) || smf_family_of_class(name, type) ||
           smf_is_wrapper_class(name);
}

typedef struct remote_classes {
    const char *namesake; /* one with the name that transformers gives its own */
    const char *foreign;
} remote_classes;

static void find_remote_classes(smf_model_reader *in, const smf_node *config, remote_classes *found) {
    const smf_node *map = smf_model_find(in, config, "auto_map");
    for (size_t i = 0; map && map->kind == SMF_NODE_MAP && i < map->count; i++) {
        const smf_node *entry = &map->items[i];
        bool names_model = strcmp(entry->key, "AutoConfig") == 0 || strstr(entry->key, "AutoModel");
        if (!names_model || entry->kind != SMF_NODE_SCALAR)
            continue;
        const char *dot = strrchr(entry->text, '.');
        const char *name = dot ? dot + 1 : entry->text;
        char type[SMF_TYPE_SIZE];
        if (smf_is_class_of(name, declared_type(in, config)) || smf_is_class_of(name, in->model->type) ||
            smf_type_of_class(name, in->family->types, type))
            found->namesake = name;
        else if (!found->foreign)
            found->foreign = name;
    }
}

static void doubt_code(smf_model_reader *in, const char *key, const char *name, bool bars_build) {
    smf_model_doubt(in, SMF_ANSWER_TRUST_MODEL_TYPE, bars_build,
                    "the model's %s names code of its own, %s, which may differ from the %s of transformers "
                    "that is planned; compare the plan with that code, then set trust_model_type: true "
                    "(--trust-model-type) if they agree, or else list the operations under ops:",
                    key, smf_shown(name).text, in->model->type);
}

void smf_model_check_classes(smf_model_reader *in) {
    const smf_node *const levels[] = {in->config, in->root};
    remote_classes remote = {0};
    const char *unknown = NULL;
    for (size_t i = 0; i < (in->config == in->root ? 1 : 2); i++) {
        find_remote_classes(in, levels[i], &remote);
        const char *name = smf_model_class(in, levels[i]);
        if (*name && !is_known_class(in, levels[i], name))
            unknown = name;
    }
    if (remote.foreign)
        doubt_code(in, "auto_map", remote.foreign, true);
    else if (unknown)
        doubt_code(in, "architectures", unknown, true);
    else if (remote.namesake && !(in->family->traits & SMF_FAMILY_ADOPTED))
        doubt_code(in, "auto_map", remote.namesake, false);
}
