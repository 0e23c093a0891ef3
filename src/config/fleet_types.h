/* Operand types that differ between the devices of a fleet. A caller that passes one set of types to them all
 * is wrong on some. */
#ifndef SMF_CONFIG_FLEET_TYPES_H
#define SMF_CONFIG_FLEET_TYPES_H

#include "engine/plan.h"

/* Names each operand whose type in one plan is not that in the other, with both types; NULL if none is. */
const char *smf_differing_types(const smf_target_plan *plan, const smf_target_plan *other, smf_arena *arena);

#endif
