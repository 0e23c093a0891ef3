/* The user's kernels that verify --strict may leave unchecked. */
#ifndef SMF_CONFIG_CUSTOM_UNCHECKED_H
#define SMF_CONFIG_CUSTOM_UNCHECKED_H

#include "config/config.h"

/* Gives them once each, in the order of the kernels, and fails on a name that is no kernel's. */
smf_status smf_settle_unchecked_kernels(const smf_config *config, smf_arena *arena, smf_strings *names,
                                        smf_error *error);

#endif
