/* The planner's steps besides routing: users' own kernels, the plan's provenance, and its warnings. */
#ifndef SMF_PLAN_STEPS_H
#define SMF_PLAN_STEPS_H

#include "config/spec.h"
#include "config/timings.h"
#include "engine/plan.h"
#include "plan/planner.h"

/* Adds, to each target whose operations are planned, the first alternative of each kernel that suits it. */
smf_status smf_plan_custom_kernels(const smf_build_spec *spec, smf_plan *plan, smf_error *error);

/* Records the plan's provenance. It reads timings through timing_file, which keeps the last one read. */
smf_status smf_plan_provenance(const smf_build_spec *spec, smf_plan_mode mode, smf_timing_file *timing_file,
                               smf_plan *plan, smf_error *error);

/* Adds to the warnings of a target whose operations are planned. timings may be NULL. */
void smf_warn_about_target(const smf_target_spec *spec, const smf_timings *timings, smf_arena *arena,
                           smf_target_plan *target);

#endif
