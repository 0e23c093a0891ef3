/* The steps of smf_config_settle that have files of their own. */
#ifndef SMF_CONFIG_SETTLE_H
#define SMF_CONFIG_SETTLE_H

#include "config/config.h"
#include "config/spec.h"

/* The type of what cannot be fp8, where that is the profile's dtype. */
smf_dtype smf_sixteen_bit_type(const smf_config *config, smf_dtype dtype);
/* Lists the model's operations for one target. Those that take the profile's dtype have none yet. */
smf_status smf_settle_model_ops(const smf_config *config, const smf_settings *settings, smf_arena *arena,
                                smf_op_list *ops, smf_error *error);

/* Replaces the list by the current GPU's target. */
smf_status smf_resolve_current(smf_driver *driver, smf_targets *targets, smf_error *error);
/* Sets the target's device, with all that the cost model needs, and says what is assumed about it. */
smf_status smf_settle_device(const smf_config *config, const smf_target *listed, smf_arena *arena,
                             smf_target_spec *target, smf_error *error);
/* Completes the target `current` with the installed driver, and looks at the machine's other GPUs. */
smf_status smf_settle_current(smf_driver *driver, smf_arena *arena, smf_target_spec *target,
                              smf_error *error);

/* Gives each chosen target the card that the profile names for it, unless the caller named another. */
void smf_keep_profile_cards(smf_targets *chosen, const smf_targets *of_profile);
/* Records the profile's targets that this build omits or changes, so that merge can ask for them. */
smf_status smf_list_absent_targets(const smf_targets *chosen, const smf_targets *of_profile, smf_arena *arena,
                                   smf_provenance *provenance, smf_error *error);

/* Lists the user's kernels that verify --strict may leave unchecked, once each and in the order of the
 * kernels. Fails on a name that is no kernel's. */
smf_status smf_settle_unchecked_kernels(const smf_config *config, smf_arena *arena, smf_strings *names,
                                        smf_error *error);

#endif
