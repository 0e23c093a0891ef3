/* What differs between the plans that two engines have for one device. */
#ifndef SMF_PLAN_CHANGES_H
#define SMF_PLAN_CHANGES_H

#include "config/json_writer.h"
#include "engine/plan.h"

/* Narrows what is reported for a group of cards. A zeroed one reports every change. */
typedef struct smf_change_scope {
    bool is_group;
    size_t group;             /* its index in the report */
    bool outcomes_only;       /* leave out what neither changes numerics nor breaks */
    const char *listed_under; /* NULL, or a target whose changes are not to be repeated */
} smf_change_scope;

typedef struct smf_changes {
    smf_arena *arena;
    smf_json list;
    size_t count, group_count;
    bool numerics_changed, breaking;
    const char *target, *device; /* what the next changes are about */
    smf_change_scope scope;
    void *outcomes; /* a search tree of the targets' changes that alter numerics or break */
} smf_changes;

typedef struct smf_change {
    const char *op, *kernel; /* or NULL */
    const char *what;
    int64_t first_row, last_row; /* 0 unless it holds for a range of rows */
    const char *before, *after;  /* empty where there was or is none */
    bool changes_numerics;
    bool breaks; /* a program or a device that the old engine served */
} smf_change;

void smf_add_change(smf_changes *changes, smf_change change);
void smf_changes_release(smf_changes *changes);
void smf_compare_plans(smf_changes *changes, const smf_target_plan *before, const smf_target_plan *after,
                       smf_compute_capability runs_on);

#endif
