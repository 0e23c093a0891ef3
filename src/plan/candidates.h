/* The first two steps of planning an operation: which variants are eligible, and which keep the bits. */
#ifndef SMF_PLAN_CANDIDATES_H
#define SMF_PLAN_CANDIDATES_H

#include "plan/variant.h"

typedef struct smf_candidate {
    const smf_variant *variant;
    const char *name;
    const char *rejection; /* NULL while it is in the running */
    bool is_too_large;     /* for an SM of the device */
    bool is_excluded;      /* by the profile, and for no other reason */
    smf_draft draft;
} smf_candidate;

typedef struct smf_candidates {
    smf_candidate *items; /* in the table's order */
    size_t count;
} smf_candidates;

smf_status smf_candidates_find(const smf_problem *problem, smf_candidates *candidates, smf_error *error);
/* The error for candidates of which none is left that takes every call. */
smf_status smf_explain_no_route(const smf_problem *problem, const smf_candidates *candidates,
                                smf_error *error);

#endif
