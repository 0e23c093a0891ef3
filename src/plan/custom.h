/* Choosing among the alternatives of users' own kernels. */
#ifndef SMF_PLAN_CUSTOM_H
#define SMF_PLAN_CUSTOM_H

#include "config/spec.h"
#include "engine/plan.h"

/* Adds, to each target whose operations are planned, the first alternative of each kernel that suits it. */
smf_status smf_plan_custom_kernels(const smf_build_spec *spec, smf_plan *plan, smf_error *error);

#endif
