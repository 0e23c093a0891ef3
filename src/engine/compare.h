/* Comparing plans and engines by the bytes that they are stored as. */
#ifndef SMF_ENGINE_COMPARE_H
#define SMF_ENGINE_COMPARE_H

#include "engine/plan.h"

smf_status smf_plans_compare(const smf_plan *a, const smf_plan *b, bool *equal, smf_error *error);
/* False if the file holds something, from a later release, that its plan leaves out. */
smf_status smf_engine_is_fully_known(const smf_engine *engine, bool *is_known, smf_error *error);
/* Engines that hold what this release cannot read count as different. */
smf_status smf_engines_compare_without_provenance(const smf_engine *a, const smf_engine *b, bool *equal,
                                                  smf_error *error);

#endif
