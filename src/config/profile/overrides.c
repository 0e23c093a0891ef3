/* Other settings for some targets, from a profile or a call. */
#include "config/profile/reader.h"

#include <string.h>

/* override = targets ":" {settings} */
static smf_status read_override(const smf_profile_reader *outer, const smf_node *member, smf_targets *targets,
                                smf_settings *settings) {
    smf_profile_reader in = *outer;
    in.settings = settings;
    SMF_TRY(
        smf_locate(member->key_at, smf_targets_parse(targets, member->key, in.folder, in.error), in.error));
    if (targets->is_current)
        return SMF_FAIL_AT(
            in.error, member->key_at,
            "an override names a target, such as sm_75; it applies whenever 'current' is that one");
    if (targets->has_cpu)
        return SMF_FAIL_AT(in.error, member->key_at,
                           "the plan for the CPU takes the base settings; change those, and override them "
                           "for the GPU targets");
    return smf_read_keys(&in, member, smf_setting_keys, NULL);
}

static void put(smf_overrides *overrides, const smf_override *entry) {
    const smf_override *earlier = smf_overrides_find(overrides, entry->cc);
    overrides->items[earlier ? (size_t)(earlier - overrides->items) : overrides->count++] = *entry;
}

static smf_status add_override(const smf_profile_reader *in, const smf_node *member) {
    smf_overrides *overrides = &in->config->overrides_from_profile;
    smf_targets targets = {0};
    smf_override entry = {.at = member->key_at};
    SMF_TRY(read_override(in, member, &targets, &entry.settings));
    for (size_t i = 0; i < targets.count; i++) {
        const smf_target *target = &targets.items[i];
        entry.cc = target->cc;
        entry.device_name =
            target->has_device ? smf_arena_strdup(&in->config->arena, target->device.name) : NULL;
        const smf_override *earlier = smf_overrides_find(overrides, entry.cc);
        if (earlier)
            return SMF_FAIL_AT(in->error, member->key_at,
                               "sm_%d already has an override on line %d; join the two", (int)entry.cc,
                               earlier->at.line);
        put(overrides, &entry);
    }
    return SMF_OK;
}

smf_status smf_read_overrides(const smf_profile_reader *in, const smf_node *map) {
    if (map->kind != SMF_NODE_NULL)
        SMF_TRY(smf_node_expect_map(map, in->error));
    for (size_t i = 0; i < map->count; i++)
        SMF_TRY(add_override(in, &map->items[i]));
    return SMF_OK;
}

void smf_warn_about_idle_overrides(smf_config *config) {
    const smf_override *first = config->overrides_from_profile.items,
                       *end = first + config->overrides_from_profile.count;
    for (const smf_override *entry = first; config->targets.count > 0 && entry < end; entry++) {
        bool is_used = false;
        /* One key, such as Ampere, may have given several. */
        for (const smf_override *other = first; other < end; other++)
            if (other->at.line == entry->at.line && other->at.column == entry->at.column)
                is_used |= smf_targets_find(&config->targets, other->cc) != NULL;
        if (!is_used)
            smf_strings_add(&config->target_warnings, &config->arena,
                            "the override for sm_%d has no effect on the profile's targets; add it there or "
                            "remove the override",
                            (int)entry->cc);
    }
}

smf_status smf_config_set_override(smf_config *config, const char *targets, const char *settings,
                                   smf_error *error) {
    SMF_REQUIRE_ARGUMENTS(config && targets && settings);
    smf_profile_reader in = {.config = config, .folder = "", .error = error};
    smf_targets list = {0};
    smf_override entry = {0};
    smf_node member = {0};
    smf_status status = smf_yaml_read((smf_source){"override", settings, strlen(settings)}, "override",
                                      &config->arena, &member, error);
    member.key = targets;
    SMF_SCOPED_WATCH(&config->inputs, &config->arena);
    if (status == SMF_OK)
        status = read_override(&in, &member, &list, &entry.settings);
    SMF_TRY(smf_config_take_memory_status(config, error));
    SMF_TRY(status);
    for (size_t i = 0; i < list.count; i++) {
        entry.cc = list.items[i].cc;
        put(&config->overrides_from_calls, &entry);
    }
    return SMF_OK;
}
