/* Comparing two engines: choosing which of their plans to compare with each other. */
#include "base/sized.h"
#include "config/fleet.h"
#include "engine/engine.h"
#include "plan/card_groups.h"
#include "plan/changes.h"
#include "plan/documents.h"
#include "target/cuda_version.h"
#include "target/spelling.h"

#include <string.h>

typedef struct comparison {
    const smf_engine *before, *after;
    smf_changes changes;
    smf_json groups;
} comparison;

static const char *name_of(smf_arena *arena, smf_compute_capability cc) {
    return smf_arena_strdup(arena, smf_target_name(cc).text);
}

static const char *code_text(smf_arena *arena, smf_loaded_code code) {
    if (code.via == SMF_CODE_NONE)
        return "";
    return smf_arena_printf(arena, "%s %s", smf_target_name(code.target).text, smf_code_form_name(code.via));
}

static void compare_bindings(smf_changes *changes, smf_loaded_code before, smf_loaded_code after) {
    if (before.target != after.target || before.via != after.via || after.via == SMF_CODE_NONE)
        smf_add_change(changes,
                       (smf_change){.what = "binding",
                                    .before = code_text(changes->arena, before),
                                    .after = code_text(changes->arena, after),
                                    .breaks = before.via != SMF_CODE_NONE && after.via == SMF_CODE_NONE});
}

static void compare_code(comparison *pair, smf_loaded_code before, smf_loaded_code after,
                         smf_compute_capability runs_on) {
    if (before.via != SMF_CODE_NONE && after.via != SMF_CODE_NONE)
        smf_compare_plans(&pair->changes, smf_engine_target(pair->before, before.target),
                          smf_engine_target(pair->after, after.target), runs_on);
}

static void compare_on_device(comparison *pair, const smf_device_properties *device, const char *label) {
    smf_loaded_code before = smf_code_loaded_by(pair->before, device),
                    after = smf_code_loaded_by(pair->after, device);
    smf_compute_capability cc = device->backend == SMF_BACKEND_CPU ? SMF_CC_NONE : smf_device_cc(device);
    pair->changes.target = name_of(pair->changes.arena, cc);
    pair->changes.device = label;
    compare_bindings(&pair->changes, before, after);
    compare_code(pair, before, after, cc);
}

static void compare_target(comparison *pair, smf_compute_capability cc) {
    const smf_target_plan *before = smf_engine_target(pair->before, cc),
                          *after = smf_engine_target(pair->after, cc);
    smf_changes *changes = &pair->changes;
    changes->target = name_of(changes->arena, cc);
    if (before && after)
        smf_compare_plans(changes, before, after, cc);
    else
        smf_add_change(changes, (smf_change){.what = "target",
                                             .before = before ? changes->target : NULL,
                                             .after = after ? changes->target : NULL});
}

static void write_group(smf_json out, const smf_card_group *group) {
    int first = group->span.first_driver, end = group->span.end_driver;
    smf_json_strings(out, "devices", &group->cards);
    smf_json_string(out, "from_driver", first ? smf_cuda_version_text(first).text : "");
    smf_json_string(out, "before_driver", end ? smf_cuda_version_text(end).text : "");
    smf_json_string(out, "setup", group->setup);
}

/* Routes and kernels are listed under their target. A group of cards adds only what differs beyond that: it
 * loads other code, or its own rounding tells the two plans apart. */
static void compare_on_group(comparison *pair, const smf_card_group *group) {
    smf_changes *changes = &pair->changes;
    smf_loaded_code before = group->span.before, after = group->span.after;
    size_t count = changes->count;
    changes->target = name_of(changes->arena, group->cc);
    changes->device = group->example;
    changes->scope = (smf_change_scope){.is_group = true, .group = changes->group_count};
    compare_bindings(changes, before, after);

    changes->scope.outcomes_only = true;
    if (before.target == after.target)
        changes->scope.listed_under = name_of(changes->arena, after.target);
    if (before.target != after.target || after.target != group->cc)
        compare_code(pair, before, after, group->cc);
    changes->scope = (smf_change_scope){0};
    if (changes->count > count) {
        write_group(smf_json_object(pair->groups, NULL), group);
        changes->group_count++;
    }
}

static void compare_exemptions(smf_changes *changes, const smf_strings *before, const smf_strings *after) {
    for (size_t i = 0; i < before->count; i++)
        if (!smf_strings_contain(after, before->items[i]))
            smf_add_change(changes, (smf_change){.what = "unchecked_kernels", .before = before->items[i]});
    for (size_t i = 0; i < after->count; i++)
        if (!smf_strings_contain(before, after->items[i]))
            smf_add_change(changes, (smf_change){.what = "unchecked_kernels", .after = after->items[i]});
}

static smf_status compare_everywhere(comparison *pair, smf_error *error) {
    const smf_plan *before = smf_engine_plan(pair->before), *after = smf_engine_plan(pair->after);
    smf_changes *changes = &pair->changes;
    for (size_t i = 0; i < after->target_count; i++)
        compare_target(pair, after->targets[i].cc);
    for (size_t i = 0; i < before->target_count; i++)
        if (!smf_engine_target(pair->after, before->targets[i].cc))
            compare_target(pair, before->targets[i].cc);
    compare_target(pair, SMF_CC_NONE);

    smf_card_groups groups;
    SMF_TRY(smf_card_groups_find(pair->before, pair->after, changes->arena, &groups, error));
    for (size_t i = 0; i < groups.count; i++)
        compare_on_group(pair, &groups.items[i]);

    changes->target = changes->device = NULL;
    if (strcmp(before->name, after->name) != 0)
        smf_add_change(changes, (smf_change){.what = "name", .before = before->name, .after = after->name});
    compare_exemptions(changes, &before->unchecked_kernels, &after->unchecked_kernels);
    bool is_alike = true;
    if (changes->count == 0)
        SMF_TRY(smf_engines_compare_without_provenance(pair->before, pair->after, &is_alike, error));
    if (!is_alike)
        smf_add_change(changes, (smf_change){.what = "other"});
    return SMF_OK;
}

static void add_provenance_change(smf_json list, const char *what, const char *key, const char *before,
                                  const char *after) {
    if (before && after && strcmp(before, after) == 0)
        return;
    smf_json out = smf_json_object(list, NULL);
    smf_json_string(out, "what", what);
    smf_json_string(out, "key", key);
    smf_json_string(out, "before", before);
    smf_json_string(out, "after", after);
}

/* Provenance is listed apart from other changes, since it may differ between any two builds in CI. */
static void compare_provenance(smf_json list, const smf_engine *before, const smf_engine *after) {
    add_provenance_change(list, "profile_digest", NULL, smf_engine_profile_digest(before),
                          smf_engine_profile_digest(after));
    const char *key = NULL;
    for (size_t i = 0; (key = smf_engine_metadata_key(before, i)); i++)
        add_provenance_change(list, "metadata", key, smf_engine_metadata(before, key),
                              smf_engine_metadata(after, key));
    for (size_t i = 0; (key = smf_engine_metadata_key(after, i)); i++)
        if (!smf_engine_metadata(before, key))
            add_provenance_change(list, "metadata", key, NULL, smf_engine_metadata(after, key));
}

static smf_status compare(comparison *pair, const smf_fleet *fleet, smf_error *error) {
    for (size_t i = 0; i < smf_fleet_count(fleet); i++)
        compare_on_device(pair, smf_fleet_at(fleet, i), smf_fleet_label(fleet, i));
    if (smf_fleet_count(fleet) == 0 && !smf_engine_equal(pair->before, pair->after))
        SMF_TRY(compare_everywhere(pair, error));
    return *pair->changes.list.failed ? SMF_FAIL_MEMORY(error) : smf_arena_status(pair->changes.arena, error);
}

smf_status smf_diff_document(const smf_engine *before, const smf_engine *after, const smf_fleet *fleet,
                             smf_diff_summary *summary, json_object **document, smf_error *error) {
    smf_arena arena = {0};
    bool failed = false;
    smf_json root = smf_json_report(&failed);
    comparison pair = {.before = before,
                       .after = after,
                       .changes = {.arena = &arena, .list = smf_json_array(root, "changes")}};
    pair.groups = smf_json_array(root, "groups");
    compare_provenance(smf_json_array(root, "provenance"), before, after);
    smf_status status = compare(&pair, fleet, error);
    smf_changes_release(&pair.changes);
    smf_arena_release(&arena);

    smf_diff_summary found = {.change_count = pair.changes.count,
                              .identical = smf_engine_equal(before, after),
                              .numerics_changed = pair.changes.numerics_changed,
                              .breaking = pair.changes.breaking};
    smf_json_bool(root, "identical", found.identical);
    smf_json_bool(root, "numerics_changed", found.numerics_changed);
    smf_json_bool(root, "breaking", found.breaking);
    if (status == SMF_OK && summary)
        status = smf_sized_write(summary, &found, sizeof found, "smf_diff_summary", error);
    return smf_json_hand_over(root, status, document, error);
}

smf_status smf_engine_diff(const smf_engine *before, const smf_engine *after, const smf_fleet *fleet,
                           smf_diff_summary *summary, char **json, smf_error *error) {
    if (json)
        *json = NULL;
    if (!before || !after)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "smf_engine_diff needs two engines, not NULL");
    json_object *document = NULL;
    SMF_TRY(smf_diff_document(before, after, fleet, summary, &document, error));
    if (json)
        return smf_json_to_text(document, json, error);
    json_object_put(document);
    return SMF_OK;
}
