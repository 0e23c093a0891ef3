/* What the parts of one profile must satisfy together, so that they give the engine of one build. */
#ifndef SMF_ENGINE_MERGE_RULES_H
#define SMF_ENGINE_MERGE_RULES_H

#include "internal/engines.h"

/* Fails on NVRTCs that no single build would have picked together. */
smf_status smf_check_one_toolchain(smf_parts parts, smf_error *error);
/* Fails if a target of the options, or without any of the profile, has no part. */
smf_status smf_join_absent_targets(smf_parts parts, const smf_merge_options *options, smf_arena *arena,
                                   smf_provenance *merged, smf_error *error);
/* Takes every key of every part. Fails on one with two values, unless the options set it. */
smf_status smf_join_metadata(smf_parts parts, const smf_merge_options *options, smf_arena *arena,
                             smf_metadata *merged, smf_error *error);

#endif
