/* The card that each target is planned for. */
#ifndef SMF_CONFIG_SETTLE_DEVICE_H
#define SMF_CONFIG_SETTLE_DEVICE_H

#include "config/config.h"
#include "config/spec.h"

/* Replaces the list by the current GPU's target. */
smf_status smf_resolve_current(smf_driver *driver, smf_targets *targets, smf_error *error);
/* Sets the target's device, with all that the cost model needs, and says what is assumed about it. */
smf_status smf_settle_device(const smf_config *config, const smf_target *listed, smf_arena *arena,
                             smf_target_spec *target, smf_error *error);
/* What the target `current` needs besides: the installed driver, and a look at the machine's other GPUs. */
smf_status smf_settle_current(smf_driver *driver, smf_arena *arena, smf_target_spec *target,
                              smf_error *error);

#endif
