/* Joining engines that one profile gave for different targets. */
#include "engine/engine.h"
#include "engine/format.h"

#include <stdlib.h>
#include <string.h>

/* Plans are equal just when their files are. */
static smf_status compare(const smf_plan *a, const smf_plan *b, bool *equal, smf_error *error) {
    uint8_t *first = NULL, *second = NULL;
    size_t first_size = 0, second_size = 0;
    smf_status status = smf_engine_encode(a, &first, &first_size, error);
    if (status == SMF_OK)
        status = smf_engine_encode(b, &second, &second_size, error);
    *equal = status == SMF_OK && first_size == second_size && memcmp(first, second, first_size) == 0;
    free(first);
    free(second);
    return status;
}

static smf_status check_same_profile(smf_plan first, smf_plan other, size_t index, smf_error *error) {
    first.target_count = other.target_count = 0;
    bool equal = false;
    SMF_TRY(compare(&first, &other, &equal, error));
    if (equal)
        return SMF_OK;
    return SMF_FAIL(error, SMF_ERROR_INPUT,
                    "parts 1 ('%s') and %zu ('%s') come from different profiles; build every part with "
                    "the same profile, model, options and smforge, and vary only --target",
                    first.name, index + 1, other.name);
}

/* Writing the plan again would drop what a later release added to the file. */
static smf_status check_fully_known(const smf_engine *part, size_t index, smf_error *error) {
    smf_engine *rewritten = NULL;
    SMF_TRY(smf_engine_from_plan(smf_engine_plan(part), &rewritten, error));
    bool is_whole = smf_engine_equal(part, rewritten);
    smf_engine_close(rewritten);
    return is_whole ? SMF_OK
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
    SMF_TRY(compare(&(smf_plan){.targets = place, .target_count = 1},
                    &(smf_plan){.targets = &repeated, .target_count = 1}, &equal, error));
    return equal ? SMF_OK
                 : SMF_FAIL(error, SMF_ERROR_INPUT,
                            "part %zu and an earlier one have different code for sm_%d, and an engine "
                            "holds one plan for each target; drop one of them",
                            index + 1, (int)target->cc);
}

static smf_status join(const smf_engine *const *parts, size_t count, smf_plan *merged, smf_error *error) {
    for (size_t i = 0; i < count; i++) {
        const smf_plan *part = smf_engine_plan(parts[i]);
        SMF_TRY(check_fully_known(parts[i], i, error));
        SMF_TRY(check_same_profile(*merged, *part, i, error));
        for (size_t t = 0; t < part->target_count; t++)
            SMF_TRY(add_target(merged, &part->targets[t], i, error));
    }
    return SMF_OK;
}

smf_status smf_engine_merge(const smf_engine *const *parts, size_t count, smf_engine **engine,
                            smf_error *error) {
    if (!parts || count == 0 || !engine)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "smf_engine_merge needs at least one part and a place for the engine");
    *engine = NULL;
    size_t capacity = 1;
    for (size_t i = 0; i < count; i++) {
        if (!parts[i])
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "part %zu is NULL", i + 1);
        capacity += smf_engine_plan(parts[i])->target_count;
    }
    smf_plan merged = *smf_engine_plan(parts[0]);
    merged.target_count = 0;
    merged.targets = calloc(capacity, sizeof *merged.targets);
    if (!merged.targets)
        return SMF_FAIL_MEMORY(error);
    smf_status status = join(parts, count, &merged, error);
    if (status == SMF_OK)
        status = smf_engine_from_plan(&merged, engine, error);
    free(merged.targets);
    return status;
}
