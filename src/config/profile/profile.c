/* The top level of a profile. */
#include "base/text.h"
#include "config/limits.h"
#include "config/profile/reader.h"

#include <limits.h>
#include <string.h>

enum {
    PROFILE_VERSION = 1
};

/* read_profile has checked it. */
static smf_status note_version(const smf_profile_reader *in, const smf_node *value) {
    (void)in;
    (void)value;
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
    if (status == SMF_ERROR_MEMORY || status == SMF_ERROR_SYSTEM)
        return SMF_FAIL(in->error, status, "%s", problem.message);
    /* A fault inside the model's file has its own place. */
    if (strncmp(problem.message, path, strlen(path)) != 0)
        smf_locate(value->at, status, &problem);
    in->config->model_error = problem;
    return SMF_OK;
}

static smf_status read_text_only(const smf_profile_reader *in, const smf_node *value) {
    return smf_node_bool(value, &in->config->text_only, in->error);
}

static smf_status read_trust_model_type(const smf_profile_reader *in, const smf_node *value) {
    return smf_node_bool(value, &in->config->trust_model_type, in->error);
}

static const smf_key profile_keys[] = {
    {"version", note_version, NULL},
    {"name", read_name, NULL},
    {"targets", read_targets, "arch archs architectures gpu gpus device devices compute_capabilities"},
    {"model", read_model, "model_dir model_path config"},
    {"text_only", read_text_only, "language_model_only"},
    {"trust_model_type", read_trust_model_type, "trust_remote_code"},
    {"ops", smf_read_ops, "operations operators"},
    {"kernels", smf_read_kernels, "custom_kernels plugins sources"},
    {"unchecked_kernels", smf_read_unchecked_kernels,
     "unchecked unverified unverified_kernels skip_verify exempt"},
    {"overrides", smf_read_overrides, NULL},
    {"metadata", smf_read_metadata, "meta labels annotations tags"},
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

/* folder is empty, or ends with a slash. */
static smf_status read_profile(smf_config *config, smf_source source, const char *folder, smf_error *error) {
    smf_node root;
    SMF_TRY(smf_yaml_read(source, "profile", &config->arena, &root, error));
    config->at = root.at;
    if (root.kind == SMF_NODE_NULL)
        return SMF_FAIL_AT(error, root.at,
                           "the profile is empty; it needs targets: and either model: or ops:");
    root.key = "the profile";
    SMF_TRY(smf_node_expect_map(&root, error));
    if (smf_node_find(&root, "model_type"))
        return SMF_FAIL_AT(error, root.at,
                           "this is a model's config, not a profile; name it with model: or --model");
    /* First, since a later version would explain any unknown key. */
    SMF_TRY(smf_node_check_version(&root, "version", "profile", PROFILE_VERSION, error));
    drop_extension_keys(&root);
    smf_profile_reader in = {
        .config = config, .folder = folder, .settings = &config->from_profile, .error = error};
    SMF_TRY(smf_read_keys(&in, &root, profile_keys, smf_setting_keys));
    config->profile_targets = config->targets;
    smf_warn_about_idle_overrides(config);
    return smf_arena_status(&config->arena, error);
}

static smf_status create_from(smf_source source, const char *folder, size_t folder_length,
                              smf_config **config, smf_error *error) {
    *config = NULL;
    char start[PATH_MAX];
    bool lacks_slash = folder_length > 0 && folder[folder_length - 1] != '/';
    if (folder_length + 1 >= sizeof start)
        return SMF_FAIL(error, SMF_ERROR_INPUT,
                        "the path of the profile's folder is longer than the limit of %d bytes; check it",
                        PATH_MAX - 2);
    smf_format(start, sizeof start, "%.*s%s", (int)folder_length, folder, lacks_slash ? "/" : "");
    SMF_TRY(smf_config_create(config, error));
    SMF_SCOPED_WATCH(&(*config)->inputs, &(*config)->arena);
    smf_status status = read_profile(*config, source, start, error);
    if (status != SMF_OK) {
        smf_config_destroy(*config);
        *config = NULL;
    }
    return status;
}

smf_status smf_config_load(const char *profile_path, smf_config **config, smf_error *error) {
    SMF_REQUIRE_ARGUMENTS(profile_path && config);
    const char *slash = strrchr(profile_path, '/');
    return create_from((smf_source){.name = profile_path}, profile_path,
                       slash ? (size_t)(slash + 1 - profile_path) : 0, config, error);
}

smf_status smf_config_parse(const char *text, size_t size, const char *name, const char *folder,
                            smf_config **config, smf_error *error) {
    SMF_REQUIRE_ARGUMENTS(text && config);
    folder = folder ? folder : "";
    return create_from((smf_source){name ? name : "profile", text, size}, folder, strlen(folder), config,
                       error);
}
