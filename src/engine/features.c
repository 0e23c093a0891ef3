#include "engine/features.h"

#include <string.h>

const smf_engine_feature smf_engine_features[] = {
    {"index-reports", smf_target_reports_indices},
    {0},
};

bool smf_plan_uses(const smf_plan *plan, const smf_engine_feature *feature) {
    for (size_t i = 0; i < plan->target_count; i++)
        if (feature->is_used(&plan->targets[i]))
            return true;
    return feature->is_used(&plan->cpu);
}

bool smf_route_reports_indices(const smf_route *route) {
    for (size_t i = 0; i < route->launch_count; i++)
        for (size_t j = 0; j < route->launches[i].argument_count; j++) {
            smf_expression value = route->launches[i].arguments[j].value;
            if (value && strcmp(value, "index_report") == 0)
                return true;
        }
    return false;
}

bool smf_target_reports_indices(const smf_target_plan *target) {
    for (size_t i = 0; i < target->op_count; i++)
        for (size_t j = 0; j < target->ops[i].route_count; j++)
            if (smf_route_reports_indices(&target->ops[i].routes[j]))
                return true;
    return false;
}
