#include "plan/card_groups.h"

#include "base/arithmetic.h"
#include "base/text.h"
#include "engine/cure.h"
#include "engine/engine.h"
#include "target/cuda_version.h"
#include "target/derive.h"

#include <smforge/config.h>

#include <string.h>

/* A user's kernel may require what depends on the machine, and the catalogue describes lone server GPUs. */
#define EVERY_GPU .unified_addressing = true, .cooperative_launch = true, .cluster_launch = true
static const struct {
    const char *name;
    smf_gpu_traits traits;
} setups[] = {
    {"beside a peer GPU", {EVERY_GPU, .managed_memory = true, .has_peer = true, .has_siblings = true}},
    {"beside a GPU that is no peer", {EVERY_GPU, .managed_memory = true, .has_siblings = true}},
    {"when it drives a display", {EVERY_GPU, .managed_memory = true, .has_watchdog = true}},
    {"without managed memory", {EVERY_GPU}},
};
#undef EVERY_GPU

typedef struct survey {
    const smf_engine *engines[2];
    int *drivers; /* ascending: every version at which a binding can change */
    size_t driver_count;
    bool has_requirements;
    smf_driver_span *spans, *setup_spans; /* scratch, with room for one span for each driver */
    smf_arena *arena;
    smf_card_groups *groups;
} survey;

smf_loaded_code smf_code_loaded_by(const smf_engine *engine, const smf_device_properties *device) {
    smf_binding binding = {.struct_size = sizeof binding};
    if (smf_engine_check(engine, device, NULL, &binding, NULL) != SMF_OK)
        return (smf_loaded_code){0};
    return (smf_loaded_code){binding.target, binding.via};
}

static void add_driver(survey *in, int version) {
    size_t at = 0;
    while (at < in->driver_count && in->drivers[at] < version)
        at++;
    if (version < SMF_OLDEST_DRIVER || (at < in->driver_count && in->drivers[at] == version))
        return;
    memmove(&in->drivers[at + 1], &in->drivers[at], (in->driver_count++ - at) * sizeof *in->drivers);
    in->drivers[at] = version;
}

/* The versions come from the engines and not from the table of drivers, which may be older than they are. */
static smf_status start_survey(survey *in, smf_error *error) {
    const smf_plan *plans[] = {smf_engine_plan(in->engines[0]), smf_engine_plan(in->engines[1])};
    size_t most = 1 + SMF_MAX_ARCHITECTURES + 2 * (plans[0]->target_count + plans[1]->target_count);
    in->drivers = smf_arena_alloc(in->arena, most, sizeof *in->drivers);
    in->spans = smf_arena_alloc(in->arena, most, sizeof *in->spans);
    in->setup_spans = smf_arena_alloc(in->arena, most, sizeof *in->spans);
    if (!in->drivers || !in->spans || !in->setup_spans)
        return SMF_FAIL_MEMORY(error);
    add_driver(in, SMF_OLDEST_DRIVER);
    for (size_t i = 0; smf_compute_capability_at(i) != SMF_CC_NONE; i++)
        add_driver(in, smf_architecture_find(smf_compute_capability_at(i))->min_driver);
    for (size_t p = 0; p < SMF_COUNT_OF(plans); p++) {
        for (size_t t = 0; t < plans[p]->target_count; t++) {
            const smf_target_plan *target = &plans[p]->targets[t];
            add_driver(in, smf_driver_needed(target, SMF_CODE_CUBIN));
            add_driver(in, smf_driver_needed(target, SMF_CODE_PTX));
            for (size_t k = 0; k < target->kernel_count; k++)
                in->has_requirements |= target->kernels[k].custom.require != NULL;
        }
    }
    return SMF_OK;
}

static smf_driver_span bind_both(const survey *in, const smf_device_properties *card) {
    return (smf_driver_span){.before = smf_code_loaded_by(in->engines[0], card),
                             .after = smf_code_loaded_by(in->engines[1], card)};
}

/* Gives how many spans cover the drivers that know the card. */
static size_t find_spans(const survey *in, smf_device_properties card, smf_driver_span *spans) {
    size_t count = 0;
    for (size_t i = 0; i < in->driver_count; i++) {
        if (in->drivers[i] < smf_oldest_driver_for(smf_device_cc(&card)))
            continue;
        smf_format(card.driver_version, sizeof card.driver_version, "%s",
                   smf_cuda_version_text(in->drivers[i]).text);
        smf_driver_span span = bind_both(in, &card);
        if (count > 0) {
            smf_driver_span *last = &spans[count - 1];
            span.first_driver = last->first_driver;
            if (memcmp(&span, last, sizeof span) == 0)
                continue;
            span.first_driver = last->end_driver = in->drivers[i];
        }
        spans[count++] = span;
    }
    return count;
}

static smf_card_group *group_of(survey *in, smf_compute_capability cc, const smf_driver_span *span,
                                const char *setup) {
    smf_card_groups *groups = in->groups;
    size_t at = 0;
    for (; at < groups->count && groups->items[at].cc <= cc; at++) {
        smf_card_group *group = &groups->items[at];
        if (group->cc == cc && group->setup == setup && memcmp(&group->span, span, sizeof *span) == 0)
            return group;
    }
    smf_card_group *items = smf_arena_grow(in->arena, groups->items, groups->count, sizeof *items);
    if (!items)
        return NULL;
    memmove(&items[at + 1], &items[at], (groups->count++ - at) * sizeof *items);
    items[at] = (smf_card_group){.cc = cc, .span = *span, .setup = setup};
    groups->items = items;
    return &items[at];
}

static bool is_served(const smf_driver_span *span) {
    return span->before.via != SMF_CODE_NONE || span->after.via != SMF_CODE_NONE;
}

static void add_spans(survey *in, const char *name, const smf_device_properties *card, const char *setup,
                      const smf_driver_span *spans, size_t count) {
    smf_compute_capability cc = smf_device_cc(card);
    bool is_typical = strcmp(name, smf_architecture_serving(cc)->typical_device) == 0;
    for (const smf_driver_span *span = spans; span < spans + count; span++) {
        smf_driver_span shown = *span;
        if (span > spans && !is_served(span - 1))
            shown.first_driver = 0;
        smf_card_group *group = is_served(span) ? group_of(in, cc, &shown, setup) : NULL;
        if (!group)
            continue;
        smf_strings_add(&group->cards, in->arena, "%s", name);
        if (group->example && !is_typical)
            continue;
        int driver = (int)smf_max(span->first_driver, smf_oldest_driver_for(cc));
        group->example = span->end_driver
                             ? smf_arena_printf(in->arena, "%s@%s", name, smf_cuda_version_text(driver).text)
                             : name;
    }
}

static smf_status add_card(survey *in, const char *name, smf_error *error) {
    smf_device_properties card = smf_device_properties_default();
    SMF_TRY(smf_device_describe(name, &card, error));
    if (!smf_architecture_serving(smf_device_cc(&card)))
        return SMF_OK;
    size_t count = find_spans(in, card, in->spans);
    add_spans(in, name, &card, NULL, in->spans, count);
    for (size_t i = 0; in->has_requirements && i < SMF_COUNT_OF(setups); i++) {
        smf_gpu_derive(&card, &setups[i].traits);
        size_t setup_count = find_spans(in, card, in->setup_spans);
        if (setup_count != count || memcmp(in->spans, in->setup_spans, count * sizeof *in->spans) != 0)
            add_spans(in, name, &card, setups[i].name, in->setup_spans, setup_count);
    }
    return SMF_OK;
}

/* Such a card is taken to have a recent driver, and the limits of the architecture that serves it. */
static smf_status add_unknown_card(survey *in, smf_compute_capability cc, smf_error *error) {
    const smf_architecture *serving = smf_architecture_serving(cc);
    if (!serving || serving->cc == cc)
        return SMF_OK;
    smf_device_properties card = smf_device_properties_default();
    SMF_TRY(smf_device_describe(serving->typical_device, &card, error));
    card.compute_capability_major = (int)cc / 10;
    card.compute_capability_minor = (int)cc % 10;
    smf_gpu_derive(&card, &setups[0].traits);
    smf_driver_span span = bind_both(in, &card);
    if (is_served(&span))
        group_of(in, cc, &span, NULL);
    return SMF_OK;
}

/* A later release may have built for targets that this one lacks, and PTX serves cards that are yet to come.
 */
static smf_status add_unknown_cards(survey *in, smf_error *error) {
    int newest = 0;
    for (size_t i = 0; smf_compute_capability_at(i) != SMF_CC_NONE; i++)
        newest = (int)smf_compute_capability_at(i);
    for (size_t e = 0; e < SMF_COUNT_OF(in->engines); e++) {
        smf_compute_capability cc = SMF_CC_NONE;
        for (size_t i = 0; (cc = smf_engine_target_at(in->engines[e], i)) != SMF_CC_NONE; i++) {
            SMF_TRY(add_unknown_card(in, cc, error));
            newest = (int)smf_max(newest, cc);
        }
    }
    return add_unknown_card(in, (smf_compute_capability)((newest / 10 + 1) * 10), error);
}

smf_status smf_card_groups_find(const smf_engine *before, const smf_engine *after, smf_arena *arena,
                                smf_card_groups *groups, smf_error *error) {
    *groups = (smf_card_groups){0};
    survey in = {.engines = {before, after}, .arena = arena, .groups = groups};
    SMF_TRY(start_survey(&in, error));
    for (size_t i = 0; smf_catalogue_name(i); i++)
        SMF_TRY(add_card(&in, smf_catalogue_name(i), error));
    SMF_TRY(add_unknown_cards(&in, error));
    return smf_arena_status(arena, error);
}
