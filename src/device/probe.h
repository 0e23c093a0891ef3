/* Probes that other parts of the library share. */
#ifndef SMF_DEVICE_PROBE_H
#define SMF_DEVICE_PROBE_H

#include <smforge/device.h>

smf_device_properties smf_probe_cpu(void);
/* The device that SMF_CC_CURRENT stands for. A NULL driver means the default one. */
smf_status smf_probe_current(smf_driver *driver, smf_device_properties *device, smf_error *error);

#endif
