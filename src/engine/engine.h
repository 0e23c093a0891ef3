/* What the builder and the runtime share about an engine. */
#ifndef SMF_ENGINE_ENGINE_H
#define SMF_ENGINE_ENGINE_H

#include "internal/engines.h"

/* Another reference; smf_engine_close drops it. */
smf_engine *smf_engine_retain(const smf_engine *engine);
/* A cubin needs a driver of the major version of the NVRTC that made it, and PTX of the minor version too. */
int smf_driver_needed(const smf_target_plan *target, smf_code_form via);

#endif
