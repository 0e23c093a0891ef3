/* What the builder, the runtime and the tools share about an engine. */
#ifndef SMF_ENGINE_ENGINE_H
#define SMF_ENGINE_ENGINE_H

#include "engine/plan.h"

/* An engine with a deep copy of the plan and its images, checked as one read from a file is. Tools edit a
 * shallow copy of smf_engine_plan (narrower shapes, other PTX) and pass it here. */
smf_status smf_engine_from_plan(const smf_plan *plan, smf_engine **engine, smf_error *error);

/* Another reference; smf_engine_close drops it. */
smf_engine *smf_engine_retain(const smf_engine *engine);
/* The plan of one target, or the CPU's for SMF_CC_NONE. NULL if the engine lacks it. */
const smf_target_plan *smf_engine_target(const smf_engine *engine, smf_compute_capability cc);
/* A cubin needs a driver of the major version of the NVRTC that made it, and PTX of the minor version too. */
int smf_driver_needed(const smf_target_plan *target, smf_code_form via);

smf_status smf_blob_pack(smf_arena *arena, const void *bytes, size_t size, smf_blob *blob, smf_error *error);
/* The bytes with a NUL after them; the caller frees them. */
smf_status smf_blob_unpack(const smf_blob *blob, char **bytes, smf_error *error);

#endif
