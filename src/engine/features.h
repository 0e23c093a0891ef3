/* What a plan needs of a runtime beyond format version 1. The file names each such feature, so that a runtime
 * without it refuses the engine by that name. */
#ifndef SMF_ENGINE_FEATURES_H
#define SMF_ENGINE_FEATURES_H

#include "engine/plan.h"

typedef struct smf_engine_feature {
    const char *name;
    bool (*is_used)(const smf_target_plan *target);
} smf_engine_feature;

/* Ends with one that has no name. */
extern const smf_engine_feature smf_engine_features[];

bool smf_plan_uses(const smf_plan *plan, const smf_engine_feature *feature);

/* Whether a launch passes the variable index_report. */
bool smf_route_reports_indices(const smf_route *route);
bool smf_target_reports_indices(const smf_target_plan *target);

#endif
