/* What the builder and the runtime share about an engine. */
#ifndef SMF_ENGINE_ENGINE_H
#define SMF_ENGINE_ENGINE_H

#include "internal/engines.h"

/* Adds a reference to the engine. smf_engine_close drops one. */
smf_engine *smf_engine_retain(const smf_engine *engine);
/* A cubin needs a driver of the major version of the NVRTC that made it, and PTX of the minor version too. */
int smf_driver_needed(const smf_target_plan *target, smf_code_form via);

/* Compares two plans by the bytes that they are stored as. */
smf_status smf_plans_compare(const smf_plan *a, const smf_plan *b, bool *equal, smf_error *error);
/* Clears *is_known if the file holds something, from a later release, that its plan leaves out. */
smf_status smf_engine_is_fully_known(const smf_engine *engine, bool *is_known, smf_error *error);
/* Compares two engines, ignoring provenance. One that this release cannot fully read counts as different. */
smf_status smf_engines_compare_without_provenance(const smf_engine *a, const smf_engine *b, bool *equal,
                                                  smf_error *error);

#endif
