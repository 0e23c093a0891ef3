/* The last step of planning an operation: ranking its candidates into routes. */
#ifndef SMF_PLAN_RANKING_H
#define SMF_PLAN_RANKING_H

#include "plan/candidates.h"

/* Both fill op->routes and add the kernels that those need to target, all in the arena kept. */

/* The cheapest for each regime, by timings (which may be NULL) or else the cost model. The others get a
 * rejection. */
smf_status smf_route_best(const smf_problem *problem, smf_candidates *candidates, const smf_timings *timings,
                          smf_arena *kept, smf_target_plan *target, smf_op_plan *op, smf_error *error);
smf_status smf_route_all(const smf_problem *problem, const smf_candidates *candidates, smf_arena *kept,
                         smf_target_plan *target, smf_op_plan *op, smf_error *error);

#endif
