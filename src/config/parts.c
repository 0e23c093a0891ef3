/* Building for other targets than the profile lists, as each job of a CI matrix does. */
#include "config/settle.h"

#include <string.h>

static bool has_same_card(const smf_target *a, const smf_target *b) {
    return a->has_device && b->has_device && strcmp(a->device.name, b->device.name) == 0;
}

void smf_keep_profile_cards(smf_targets *chosen, const smf_targets *of_profile) {
    for (smf_target *target = chosen->items; target < chosen->items + chosen->count; target++) {
        const smf_target *listed = smf_targets_find(of_profile, target->cc);
        if (!listed)
            continue;
        /* An engine holds its warnings, so a part needs those about the profile's spelling too. */
        if (!target->absent_suffix)
            target->absent_suffix = listed->absent_suffix;
        if (!listed->has_device)
            continue;
        /* The profile's may be a saved probe of that card, which knows its driver, or stand for more cards.
         */
        if (!target->has_device || (has_same_card(target, listed) && !target->device.driver_version[0]))
            *target = *listed;
    }
}

/* GPU targets that are all outside the profile's list replace it, and are no part of it. */
static bool is_part(const smf_targets *chosen, const smf_targets *of_profile) {
    for (size_t i = 0; i < chosen->count; i++)
        if (smf_targets_find(of_profile, chosen->items[i].cc))
            return true;
    return chosen->count == 0;
}

smf_status smf_list_absent_targets(const smf_targets *chosen, const smf_targets *of_profile, smf_arena *arena,
                                   smf_provenance *provenance, smf_error *error) {
    smf_absent_target *absent = smf_arena_alloc(arena, of_profile->count, sizeof *absent);
    if (!absent)
        return SMF_FAIL_MEMORY(error);
    provenance->absent_targets = absent;
    for (size_t i = 0; is_part(chosen, of_profile) && i < of_profile->count; i++) {
        const smf_target *listed = &of_profile->items[i], *built = smf_targets_find(chosen, listed->cc);
        if (built && (!listed->has_device || has_same_card(built, listed)))
            continue;
        absent[provenance->absent_target_count++] = (smf_absent_target){
            .cc = listed->cc,
            .is_optional = listed->is_optional,
            .device_name = listed->has_device ? smf_arena_strdup(arena, listed->device.name) : NULL};
    }
    return SMF_OK;
}
