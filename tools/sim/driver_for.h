// For tools that simulate a card on behalf of an engine.
#ifndef SMF_TOOLS_SIM_DRIVER_FOR_H
#define SMF_TOOLS_SIM_DRIVER_FOR_H

#include "control.h"

#include "internal/engines.h"

#include <smforge/config.h>
#include <stdlib.h>

// The simulator runs only PTX, so its driver must be as new as the NVRTC that wrote it, and it must know
// the card. A version that the user chose stands.
static inline void smf_sim_driver_for(const smf_plan *plan, smf_sim_settings *settings) {
    const char *chosen = getenv("SMFORGE_SIM_DRIVER_VERSION");
    if (chosen && *chosen) {
        return;
    }
    int needed = 0;
    smf_device_properties card = smf_device_properties_default();
    if (smf_device_describe(settings->devices, &card, NULL) == SMF_OK &&
        smf_architecture_serving(smf_device_cc(&card))) {
        needed = smf_architecture_serving(smf_device_cc(&card))->min_driver;
    }
    for (size_t i = 0; i < plan->target_count; i++) {
        needed = plan->targets[i].nvrtc_version > needed ? plan->targets[i].nvrtc_version : needed;
    }
    if ((uint32_t)needed > settings->driver_version) {
        settings->driver_version = (uint32_t)needed;
    }
}

#endif
