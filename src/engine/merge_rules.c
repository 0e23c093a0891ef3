#include "engine/merge_rules.h"

#include "engine/cure.h"
#include "target/architecture.h"
#include "target/cuda_version.h"

#include <string.h>

static const char *build_id(const smf_target_plan *target) {
    return target->nvrtc_build_id ? target->nvrtc_build_id : "";
}

static smf_nvrtc_fit fit_of(const smf_target_plan *target, int nvrtc_version) {
    if (nvrtc_version < smf_target_oldest_nvrtc(target))
        return SMF_NVRTC_UNFIT;
    return smf_nvrtc_fit_for(target->cc, target->min_driver, smf_target_is_family_specific(target),
                             nvrtc_version);
}

/* Above 0 if the target's own NVRTC suits it better than the other's, and below 0 if worse. */
static int preference(const smf_target_plan *target, const smf_target_plan *other) {
    return (int)fit_of(target, target->nvrtc_version) - (int)fit_of(target, other->nvrtc_version);
}

/* With both installed, a target that likes them equally takes whichever is found first. So one build mixes
 * them only if one target needs its own, and the other does not mind. */
static bool one_build_could_give(const smf_target_plan *a, const smf_target_plan *b) {
    if (a->nvrtc_version == b->nvrtc_version)
        return strcmp(build_id(a), build_id(b)) == 0;
    int first = preference(a, b), second = preference(b, a);
    return first >= 0 && second >= 0 && first + second > 0;
}

static smf_status refuse_mix(const smf_target_plan *a, size_t a_part, const smf_target_plan *b, size_t b_part,
                             smf_error *error) {
    if (a->nvrtc_version == b->nvrtc_version)
        return SMF_FAIL(error, SMF_ERROR_INPUT,
                        "sm_%d in part %zu and sm_%d in part %zu come from two builds of NVRTC %s (%.12s and "
                        "%.12s); install the same one for every job",
                        (int)a->cc, a_part + 1, (int)b->cc, b_part + 1,
                        smf_cuda_version_text(a->nvrtc_version).text, build_id(a), build_id(b));
    return SMF_FAIL(
        error, SMF_ERROR_INPUT,
        "sm_%d in part %zu comes from NVRTC %s and sm_%d in part %zu from NVRTC %s, a mix that the "
        "profile does not ask for; install the same NVRTC for every job, or give the target that "
        "needs the older one a min_driver under overrides",
        (int)a->cc, a_part + 1, smf_cuda_version_text(a->nvrtc_version).text, (int)b->cc, b_part + 1,
        smf_cuda_version_text(b->nvrtc_version).text);
}

/* Two targets that one part holds together have passed already. */
static smf_status check_pair(smf_parts parts, size_t first, size_t second, smf_error *error) {
    const smf_plan *one = smf_engine_plan(parts.items[first]), *other = smf_engine_plan(parts.items[second]);
    for (size_t i = 0; i < one->target_count; i++) {
        for (size_t j = 0; j < other->target_count; j++) {
            const smf_target_plan *a = &one->targets[i], *b = &other->targets[j];
            if (!one_build_could_give(a, b) && !smf_engine_target(parts.items[first], b->cc) &&
                !smf_engine_target(parts.items[second], a->cc))
                return refuse_mix(a, first, b, second, error);
        }
    }
    return SMF_OK;
}

smf_status smf_check_one_toolchain(smf_parts parts, smf_error *error) {
    for (size_t second = 1; second < parts.count; second++)
        for (size_t first = 0; first < second; first++)
            SMF_TRY(check_pair(parts, first, second, error));
    return SMF_OK;
}

bool smf_parts_predate(smf_parts parts, smf_compute_capability cc) {
    bool has_nvrtc = false;
    for (size_t p = 0; p < parts.count; p++) {
        const smf_plan *part = smf_engine_plan(parts.items[p]);
        for (size_t t = 0; t < part->target_count; t++) {
            if (smf_nvrtc_fit_for(cc, 0, false, part->targets[t].nvrtc_version) != SMF_NVRTC_UNFIT)
                return false;
            has_nvrtc = true;
        }
    }
    return has_nvrtc;
}

static bool lists_as_absent(const smf_provenance *provenance, smf_compute_capability cc) {
    for (size_t i = 0; i < provenance->absent_target_count; i++)
        if (provenance->absent_targets[i].cc == cc)
            return true;
    return false;
}

static const smf_target_plan *find_target(smf_parts parts, smf_compute_capability cc) {
    const smf_target_plan *target = NULL;
    for (size_t i = 0; !target && i < parts.count; i++)
        target = smf_engine_target(parts.items[i], cc);
    return target;
}

static bool is_supplied(smf_parts parts, const smf_absent_target *wanted) {
    for (size_t i = 0; i < parts.count; i++) {
        const smf_target_plan *target = smf_engine_target(parts.items[i], wanted->cc);
        if (target && !lists_as_absent(&smf_engine_plan(parts.items[i])->provenance, wanted->cc) &&
            (!wanted->device_name ||
             (target->device_name && strcmp(target->device_name, wanted->device_name) == 0)))
            return true;
    }
    return false;
}

static smf_status add_absent(smf_provenance *merged, const smf_absent_target *target, smf_arena *arena,
                             smf_error *error) {
    smf_absent_target *absent =
        smf_arena_grow(arena, merged->absent_targets, merged->absent_target_count, sizeof *absent);
    if (!absent)
        return SMF_FAIL_MEMORY(error);
    size_t at = merged->absent_target_count++;
    for (; at > 0 && absent[at - 1].cc > target->cc; at--)
        absent[at] = absent[at - 1];
    absent[at] = *target;
    merged->absent_targets = absent;
    return SMF_OK;
}

static smf_status refuse_absent(smf_parts parts, const smf_provenance *merged, smf_error *error) {
    smf_error_set(error, SMF_ERROR_INPUT, "a part is missing: the profile also has");
    for (size_t i = 0; i < merged->absent_target_count; i++) {
        const smf_absent_target *absent = &merged->absent_targets[i];
        const smf_target_plan *other = find_target(parts, absent->cc);
        smf_error_append(error, "%s sm_%d", i ? "," : "", (int)absent->cc);
        if (absent->device_name)
            smf_error_append(error, " for %s", absent->device_name);
        if (other && other->device_name)
            smf_error_append(error, " (its part was planned for %s)", other->device_name);
    }
    smf_error_append(error,
                     "; build each with --target sm_%d and the like, or give merge the --target list "
                     "that is meant",
                     (int)merged->absent_targets[0].cc);
    return SMF_ERROR_INPUT;
}

smf_status smf_join_absent_targets(smf_parts parts, const smf_merge_options *options, smf_arena *arena,
                                   smf_provenance *merged, smf_error *error) {
    merged->absent_targets = NULL;
    merged->absent_target_count = 0;
    for (size_t p = 0; p < parts.count; p++) {
        const smf_provenance *part = &smf_engine_plan(parts.items[p])->provenance;
        for (size_t i = 0; i < part->absent_target_count; i++) {
            const smf_absent_target *target = &part->absent_targets[i];
            bool is_left_out =
                !options->targets && target->is_optional && smf_parts_predate(parts, target->cc);
            if (!is_left_out && !lists_as_absent(merged, target->cc) && !is_supplied(parts, target))
                SMF_TRY(add_absent(merged, target, arena, error));
        }
    }
    if (!options->targets)
        return merged->absent_target_count > 0 ? refuse_absent(parts, merged, error) : SMF_OK;
    for (size_t i = 0; i < options->target_count; i++)
        if (!find_target(parts, options->targets[i]))
            return SMF_FAIL(error, SMF_ERROR_INPUT,
                            "a part is missing: none holds sm_%d; build it, or drop it from the targets",
                            (int)options->targets[i]);
    return SMF_OK;
}

static smf_status refuse_values(smf_parts parts, size_t later, const smf_metadata_entry *entry,
                                smf_error *error) {
    size_t earlier = 0;
    while (!smf_engine_metadata(parts.items[earlier], entry->key))
        earlier++;
    return SMF_FAIL(
        error, SMF_ERROR_INPUT,
        "the metadata '%s' is '%.100s' in part %zu and '%.100s' in part %zu; build the parts with one "
        "value, or choose it with --metadata %s=VALUE",
        entry->key, smf_engine_metadata(parts.items[earlier], entry->key), earlier + 1, entry->value,
        later + 1, entry->key);
}

smf_status smf_join_metadata(smf_parts parts, const smf_merge_options *options, smf_arena *arena,
                             smf_metadata *merged, smf_error *error) {
    smf_metadata chosen = {0};
    for (size_t i = 0; i < options->metadata_count; i++)
        SMF_TRY(smf_metadata_assign(&chosen, arena, options->metadata[i], error));
    *merged = (smf_metadata){0};
    for (size_t p = 0; p < parts.count; p++) {
        const smf_metadata *part = &smf_engine_plan(parts.items[p])->provenance.metadata;
        for (size_t i = 0; i < part->count; i++) {
            const smf_metadata_entry *entry = &part->items[i];
            const char *earlier = smf_metadata_find(merged, entry->key);
            if (!earlier)
                SMF_TRY(smf_metadata_set(merged, arena, entry->key, entry->value, error));
            else if (strcmp(earlier, entry->value) != 0 && !smf_metadata_find(&chosen, entry->key))
                return refuse_values(parts, p, entry, error);
        }
    }
    return smf_metadata_set_all(merged, arena, &chosen, error);
}
