/* The top level of a profile. */
#include "config/limits.h"
#include "config/profile/reader.h"

#include <string.h>

enum {
    PROFILE_VERSION = 1
};

static smf_status read_version(const smf_profile_reader *in, const smf_node *value) {
    int64_t version = 0;
    SMF_TRY(smf_node_integer(value, 1, INT32_MAX, &version, in->error));
    if (version > PROFILE_VERSION)
        return SMF_FAIL_AT(in->error, value->at,
                           "this profile has version %d, and smforge %s reads version %d; upgrade smforge",
                           (int)version, SMF_VERSION, PROFILE_VERSION);
    return SMF_OK;
}

static smf_status read_name(const smf_profile_reader *in, const smf_node *value) {
    const char *name = "";
    SMF_TRY(smf_node_text(value, &name, in->error));
    return smf_locate(value->at, smf_config_set_name(in->config, name, in->error), in->error);
}

static smf_status read_target(const smf_profile_reader *in, const smf_node *item) {
    const char *list = "";
    SMF_TRY(smf_node_text(item, &list, in->error));
    return smf_locate(item->at, smf_targets_parse(&in->config->targets, list, in->folder, in->error),
                      in->error);
}

static smf_status read_targets(const smf_profile_reader *in, const smf_node *value) {
    return smf_read_each(in, value, SMF_LIMIT_LIST_ITEMS, read_target);
}

static smf_status read_model(const smf_profile_reader *in, const smf_node *value) {
    const char *path = "";
    SMF_TRY(smf_read_path(in, value, &path));
    smf_error problem = {0};
    smf_status status = smf_config_set_model(in->config, path, &problem);
    if (status == SMF_ERROR_MEMORY)
        return SMF_FAIL_MEMORY(in->error);
    /* A fault inside the model's file has its own place. */
    if (strncmp(problem.message, path, strlen(path)) != 0)
        smf_locate(value->at, status, &problem);
    in->config->model_error = problem;
    return SMF_OK;
}

/* override = targets ":" {settings} */
static smf_status read_override(const smf_profile_reader *outer, const smf_node *member) {
    smf_config *config = outer->config;
    smf_targets targets = {0};
    SMF_TRY(smf_locate(member->key_at, smf_targets_parse(&targets, member->key, outer->folder, outer->error),
                       outer->error));
    if (targets.is_current)
        return SMF_FAIL_AT(
            outer->error, member->key_at,
            "an override names a target, such as sm_75; it applies whenever 'current' is that one");
    smf_override entry = {.at = member->key_at};
    smf_profile_reader in = *outer;
    in.settings = &entry.settings;
    SMF_TRY(smf_read_keys(&in, member, smf_setting_keys, NULL));
    for (size_t i = 0; i < targets.count; i++) {
        entry.cc = targets.items[i].cc;
        const smf_override *earlier = smf_config_override(config, entry.cc);
        if (earlier)
            return SMF_FAIL_AT(in.error, member->key_at,
                               "sm_%d already has an override on line %d; join the two", (int)entry.cc,
                               earlier->at.line);
        config->overrides[config->override_count++] = entry;
    }
    return SMF_OK;
}

static smf_status read_overrides(const smf_profile_reader *in, const smf_node *value) {
    if (value->kind != SMF_NODE_NULL)
        SMF_TRY(smf_node_expect_map(value, in->error));
    for (size_t i = 0; i < value->count; i++)
        SMF_TRY(read_override(in, &value->items[i]));
    return SMF_OK;
}

static const smf_key profile_keys[] = {
    {"version", read_version, NULL},
    {"name", read_name, NULL},
    {"targets", read_targets, "arch archs architectures gpu gpus device devices compute_capabilities"},
    {"model", read_model, "model_dir model_path config"},
    {"ops", smf_read_ops, "operations operators"},
    {"kernels", smf_read_kernels, "custom_kernels plugins sources"},
    {"overrides", read_overrides, NULL},
    {0},
};

/* Keys that start with x- only hold anchors. */
static void drop_extension_keys(smf_node *root) {
    size_t kept = 0;
    for (size_t i = 0; i < root->count; i++)
        if (strncmp(root->items[i].key, "x-", 2) != 0)
            root->items[kept++] = root->items[i];
    root->count = kept;
}

static void warn_about_idle_overrides(smf_config *config) {
    for (size_t i = 0; config->targets.count > 0 && i < config->override_count; i++) {
        const smf_override *entry = &config->overrides[i];
        bool is_used = false;
        /* One key, such as Ampere, may have given several. */
        for (size_t j = 0; j < config->override_count; j++)
            if (memcmp(&config->overrides[j].at, &entry->at, sizeof entry->at) == 0)
                is_used |= smf_targets_find(&config->targets, config->overrides[j].cc) != NULL;
        if (!is_used)
            smf_strings_add(&config->target_warnings, &config->arena,
                            "the override for sm_%d has no effect on the profile's targets; add it there or "
                            "remove the override",
                            (int)entry->cc);
    }
}

static smf_status read_profile(smf_config *config, const char *path, smf_error *error) {
    smf_node root;
    SMF_TRY(smf_yaml_load(path, "profile", &config->arena, &root, error));
    config->at = root.at;
    if (root.kind == SMF_NODE_NULL)
        return SMF_FAIL_AT(error, root.at,
                           "the profile is empty; it needs targets: and either model: or ops:");
    root.key = "the profile";
    SMF_TRY(smf_node_expect_map(&root, error));
    if (smf_node_find(&root, "model_type"))
        return SMF_FAIL_AT(error, root.at,
                           "this is a model's config, not a profile; name it with model: or --model");

    const char *slash = strrchr(path, '/');
    smf_profile_reader in = {
        .config = config,
        .folder = smf_arena_printf(&config->arena, "%.*s", slash ? (int)(slash + 1 - path) : 0, path),
        .settings = &config->from_profile,
        .error = error,
    };
    SMF_TRY(smf_arena_status(&config->arena, error));
    /* First, since a later version would explain any unknown key. */
    const smf_node *version = smf_node_find(&root, "version");
    if (version)
        SMF_TRY(read_version(&in, version));
    drop_extension_keys(&root);
    SMF_TRY(smf_read_keys(&in, &root, profile_keys, smf_setting_keys));
    warn_about_idle_overrides(config);
    return smf_arena_status(&config->arena, error);
}

smf_status smf_config_load(const char *profile_path, smf_config **config, smf_error *error) {
    if (!profile_path || !config)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "smf_config_load needs a path and a place for the result");
    SMF_TRY(smf_config_create(config, error));
    smf_status status = read_profile(*config, profile_path, error);
    if (status != SMF_OK) {
        smf_config_destroy(*config);
        *config = NULL;
    }
    return status;
}
