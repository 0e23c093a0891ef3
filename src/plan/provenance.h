/* What a plan records about its profile. */
#ifndef SMF_PLAN_PROVENANCE_H
#define SMF_PLAN_PROVENANCE_H

#include "config/timings.h"
#include "plan/planner.h"

/* Reads the profile's timing files through timing_file, so that the planner need not read the last again. */
smf_status smf_plan_provenance(const smf_build_spec *spec, smf_plan_mode mode, smf_timing_file *timing_file,
                               smf_plan *plan, smf_error *error);

#endif
