/* Every known card on every driver, grouped by the code that two engines give it. */
#ifndef SMF_PLAN_CARD_GROUPS_H
#define SMF_PLAN_CARD_GROUPS_H

#include "engine/plan.h"

/* The code that a device loads; via is SMF_CODE_NONE if the engine does not run there. */
typedef struct smf_loaded_code {
    smf_compute_capability target;
    smf_code_form via;
} smf_loaded_code;

/* Consecutive drivers on which a card binds alike. Versions are CUDA's. 0 leaves an end open: neither
 * engine serves the card on an older driver, or there is no newer one that differs. */
typedef struct smf_driver_span {
    int first_driver, end_driver; /* the end is excluded */
    smf_loaded_code before, after;
} smf_driver_span;

typedef struct smf_card_group {
    smf_compute_capability cc;
    smf_driver_span span;
    const char *setup;   /* NULL, or what sets the machine apart from a server with one GPU */
    smf_strings cards;   /* catalogue names; none for an architecture that this release does not know */
    const char *example; /* one of them as --device takes it, with a driver if needed; NULL if none */
} smf_card_group;

typedef struct smf_card_groups {
    smf_card_group *items; /* by ascending compute capability */
    size_t count;
} smf_card_groups;

smf_loaded_code smf_code_loaded_by(const smf_engine *engine, const smf_device_properties *device);
/* Leaves out the cards that neither engine serves. The result lives in the arena. */
smf_status smf_card_groups_find(const smf_engine *before, const smf_engine *after, smf_arena *arena,
                                smf_card_groups *groups, smf_error *error);

#endif
