/* Joining engines that one profile gave for different targets. */
#include "base/sized.h"
#include "engine/engine.h"
#include "engine/merge_rules.h"

#include <string.h>

static smf_status check_same_profile(smf_plan first, smf_plan other, size_t index, smf_error *error) {
    first.target_count = other.target_count = 0;
    first.provenance = (smf_provenance){.merge_key = first.provenance.merge_key};
    other.provenance = (smf_provenance){.merge_key = other.provenance.merge_key};
    bool equal = false;
    SMF_TRY(smf_plans_compare(&first, &other, &equal, error));
    if (equal)
        return SMF_OK;
    return SMF_FAIL(error, SMF_ERROR_INPUT,
                    "parts 1 ('%s') and %zu ('%s') come from different profiles; build every part with "
                    "the same profile, model, timings, options and smforge, and vary only --target",
                    first.name, index + 1, other.name);
}

/* Writing the plan again would drop what a later release added to the file. */
static smf_status check_fully_known(const smf_engine *part, size_t index, smf_error *error) {
    bool is_known = false;
    SMF_TRY(smf_engine_is_fully_known(part, &is_known, error));
    return is_known ? SMF_OK
                    : SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                               "part %zu holds data that smforge %s does not know; merge with the release "
                               "that built it",
                               index + 1, SMF_VERSION);
}

static smf_status add_target(smf_plan *merged, const smf_target_plan *target, size_t index,
                             smf_error *error) {
    size_t at = 0;
    while (at < merged->target_count && merged->targets[at].cc < target->cc)
        at++;
    smf_target_plan *place = &merged->targets[at];
    if (at == merged->target_count || place->cc != target->cc) {
        memmove(place + 1, place, (merged->target_count++ - at) * sizeof *place);
        *place = *target;
        return SMF_OK;
    }
    smf_target_plan repeated = *target;
    bool equal = false;
    SMF_TRY(smf_plans_compare(&(smf_plan){.targets = place, .target_count = 1},
                              &(smf_plan){.targets = &repeated, .target_count = 1}, &equal, error));
    return equal ? SMF_OK
                 : SMF_FAIL(error, SMF_ERROR_INPUT,
                            "part %zu and an earlier one have different code for sm_%d, and an engine "
                            "holds one plan for each target; drop one of them",
                            index + 1, (int)target->cc);
}

static smf_status join_targets(smf_parts parts, smf_arena *arena, smf_plan *merged, smf_error *error) {
    size_t capacity = 0;
    for (size_t i = 0; i < parts.count; i++)
        capacity += smf_engine_plan(parts.items[i])->target_count;
    merged->target_count = 0;
    merged->targets = smf_arena_alloc(arena, capacity, sizeof *merged->targets);
    if (!merged->targets)
        return SMF_FAIL_MEMORY(error);
    for (size_t i = 0; i < parts.count; i++) {
        const smf_plan *part = smf_engine_plan(parts.items[i]);
        SMF_TRY(check_fully_known(parts.items[i], i, error));
        SMF_TRY(check_same_profile(*merged, *part, i, error));
        for (size_t t = 0; t < part->target_count; t++)
            SMF_TRY(add_target(merged, &part->targets[t], i, error));
    }
    return SMF_OK;
}

smf_status smf_check_parts_agree(const smf_engine *first, const smf_engine *second, smf_error *error) {
    SMF_SCOPED_ARENA(arena);
    smf_plan merged = *smf_engine_plan(first);
    return join_targets((smf_parts){(const smf_engine *[]){first, second}, 2}, &arena, &merged, error);
}

smf_status smf_engine_merge_with_options(const smf_engine *const *parts, size_t count,
                                         const smf_merge_options *given, smf_engine **engine,
                                         smf_error *error) {
    if (!parts || count == 0 || !engine)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "smf_engine_merge needs at least one part and a place for the engine");
    *engine = NULL;
    for (size_t i = 0; i < count; i++)
        if (!parts[i])
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "part %zu is NULL", i + 1);
    smf_merge_options options;
    SMF_TRY(smf_sized_read(&options, sizeof options, given, "smf_merge_options", error));
    bool has_null =
        (options.target_count > 0 && !options.targets) || (options.metadata_count > 0 && !options.metadata);
    for (size_t i = 0; !has_null && i < options.metadata_count; i++)
        has_null = !options.metadata[i];
    if (has_null)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "smf_merge_options counts targets or metadata that are NULL");
    SMF_SCOPED_ARENA(arena);
    smf_parts all = {parts, count};
    smf_plan merged = *smf_engine_plan(parts[0]);
    SMF_TRY(join_targets(all, &arena, &merged, error));
    SMF_TRY(smf_check_one_toolchain(all, error));
    SMF_TRY(smf_join_absent_targets(all, &options, &arena, &merged.provenance, error));
    SMF_TRY(smf_join_metadata(all, &options, &arena, &merged.provenance.metadata, error));
    return smf_engine_from_plan(&merged, engine, error);
}

smf_status smf_engine_merge(const smf_engine *const *parts, size_t count, smf_engine **engine,
                            smf_error *error) {
    return smf_engine_merge_with_options(parts, count, NULL, engine, error);
}
