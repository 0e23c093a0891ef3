/* What differs between the plans that two engines have for one device. */
#ifndef SMF_CLI_PLAN_CHANGES_H
#define SMF_CLI_PLAN_CHANGES_H

#include "config/json_writer.h"
#include "engine/plan.h"

typedef struct cli_changes {
    smf_arena *arena;
    smf_json list;
    size_t count;
    bool numerics_changed;
    const char *target, *device; /* what the next changes are about */
} cli_changes;

typedef struct cli_change {
    const char *op; /* or NULL */
    const char *what;
    const char *before, *after; /* empty where there was or is none */
    bool changes_numerics;
} cli_change;

void cli_add_change(cli_changes *changes, cli_change change);
void cli_compare_plans(cli_changes *changes, const smf_target_plan *before, const smf_target_plan *after,
                       smf_compute_capability runs_on);

#endif
