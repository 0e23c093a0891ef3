/* Turning an operation's candidates into the routes of its plan. */
#ifndef SMF_PLAN_ROUTES_H
#define SMF_PLAN_ROUTES_H

#include "plan/candidates.h"

/* Where an operation's routes and their kernels go. */
typedef struct smf_route_list {
    smf_arena *arena; /* the plan's, which outlives the problem's */
    smf_target_plan *target;
    smf_op_plan
        *op; /* its array of routes grows in the problem's arena, for the planner to copy at the end */
} smf_route_list;

smf_status smf_route_list_add(const smf_route_list *list, const smf_problem *problem,
                              const smf_candidate *candidate, int64_t min_rows, int64_t max_rows,
                              smf_error *error);
/* One route for each eligible variant, none ranked. */
smf_status smf_route_all(const smf_problem *problem, const smf_candidates *candidates,
                         const smf_route_list *list, smf_error *error);

/* Routes each regime to its cheapest candidate, by timings (which may be NULL) or else by the cost model. The
 * other candidates get a rejection. */
smf_status smf_route_best(const smf_problem *problem, smf_candidates *candidates, const smf_timings *timings,
                          const smf_route_list *list, smf_error *error);

#endif
