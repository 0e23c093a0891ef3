/* The keys that an engine records for its readers, and that pick no kernel; and the calls for them. */
#include "config/limits.h"
#include "config/profile/reader.h"

#include <string.h>

smf_status smf_config_set_metadata(smf_config *config, const char *key, const char *value, smf_error *error) {
    SMF_REQUIRE_ARGUMENTS(config && key);
    smf_status status = smf_metadata_set(&config->metadata, &config->arena, key, value, error);
    SMF_TRY(smf_config_take_memory_status(config, error));
    return status;
}

/* A value stays as it was written, so that a commit such as 0012e45 is not read as a number. */
smf_status smf_read_metadata(const smf_profile_reader *in, const smf_node *map) {
    if (map->kind != SMF_NODE_NULL)
        SMF_TRY(smf_node_expect_map(map, in->error));
    for (size_t i = 0; i < map->count; i++) {
        const smf_node *member = &map->items[i];
        const char *value = "";
        SMF_TRY(smf_node_text(member, &value, in->error));
        SMF_TRY(smf_locate(member->key_at, smf_config_set_metadata(in->config, member->key, value, in->error),
                           in->error));
    }
    return SMF_OK;
}

smf_status smf_config_set_unchecked_kernels(smf_config *config, const char *const *names, size_t count,
                                            smf_error *error) {
    SMF_REQUIRE_ARGUMENTS(config && (names || count == 0));
    if (count > SMF_LIMIT_ALTERNATIVES)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "unchecked_kernels has %zu names, more than the limit of %d; list each once", count,
                        SMF_LIMIT_ALTERNATIVES);
    smf_strings copy = {0};
    for (size_t i = 0; i < count; i++) {
        SMF_REQUIRE_ARGUMENTS(names[i]);
        smf_strings_add(&copy, &config->arena, "%s", names[i]);
    }
    SMF_TRY(smf_config_take_memory_status(config, error));
    config->unchecked_kernels = copy;
    config->unchecked_kernels_at = SMF_IN_A_CALL;
    return SMF_OK;
}

static smf_status read_unchecked_kernel(const smf_profile_reader *in, const smf_node *item) {
    const char *names = "";
    SMF_TRY(smf_read_short_text(in, item, &names));
    return smf_locate(item->at,
                      smf_strings_split(&in->config->unchecked_kernels, &in->config->arena, names, in->error),
                      in->error);
}

smf_status smf_read_unchecked_kernels(const smf_profile_reader *in, const smf_node *list) {
    in->config->unchecked_kernels_at = list->at;
    return smf_read_each(in, list, SMF_LIMIT_ALTERNATIVES, read_unchecked_kernel);
}
