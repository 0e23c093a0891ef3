/* What follows from a GPU's reported properties and the architecture table. */
#ifndef SMF_TARGET_DERIVE_H
#define SMF_TARGET_DERIVE_H

#include <smforge/device.h>

/* The driver's answers that feed capabilities and flags, but are no property themselves. */
typedef struct smf_gpu_traits {
    bool managed_memory;
    bool unified_addressing;
    bool cooperative_launch;
    bool cluster_launch;
    bool has_watchdog;
    bool is_prohibited; /* by its compute mode */
    bool has_peer;
    bool has_siblings;
    int driver_version; /* 0 if there is no driver to ask */
} smf_gpu_traits;

/* What a card is taken to have where no driver can be asked. */
extern const smf_gpu_traits smf_lone_server_gpu;

/* Sets the limits that follow from the compute capability alone. */
void smf_gpu_assume_limits(smf_device_properties *gpu);
/* Lowers each limit on a kernel's launch to the other device's. A limit of 0 is unknown, and yields. */
void smf_gpu_lower_limits(smf_device_properties *gpu, const smf_device_properties *other);
/* Fills in kind, supported types, capabilities, flags, unavailable_reason and, unless it is set, bandwidth.
 */
void smf_gpu_derive(smf_device_properties *device, const smf_gpu_traits *traits);

#endif
