/* The faults of kernels that earlier releases stored in engines. Such an engine keeps its code, and so its
 * bits and its faults, until it is built again. */
#ifndef SMF_ENGINE_KNOWN_FAULTS_H
#define SMF_ENGINE_KNOWN_FAULTS_H

#include "internal/engines.h"

/* Returns one message for each fault in the target's code, with the affected operations and the cure. */
smf_strings smf_known_faults(const smf_target_plan *target, smf_arena *arena);

#endif
