/* What to change so that an engine runs on a GPU that refuses it. */
#ifndef SMF_ENGINE_CURE_H
#define SMF_ENGINE_CURE_H

#include "base/text.h"
#include "engine/plan.h"

typedef struct smf_refusal {
    const smf_engine *engine;
    const smf_device_properties *device;
    int driver; /* 0 if unknown */
    const smf_bind_options *options;
    int driver_needed; /* the oldest that loads some code which only the driver's age holds back, or 0 */
    bool has_cubins;   /* among such code */
    bool is_forbidden; /* the bind options alone rule out some code */
} smf_refusal;

/* Each alternative is complete: after following one, the engine runs there. */
void smf_append_cure(smf_text *text, const smf_plan *plan, const smf_refusal *refusal);
/* The oldest driver that knows the card and that smforge can use. */
int smf_oldest_driver_for(smf_compute_capability cc);
/* The oldest NVRTC that compiles a target's plan. */
int smf_target_oldest_nvrtc(const smf_target_plan *target);

#endif
