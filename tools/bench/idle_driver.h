/* Binding a plan without a GPU or NVRTC, to watch or to count what the runtime itself does. */
#ifndef SMF_BENCH_IDLE_DRIVER_H
#define SMF_BENCH_IDLE_DRIVER_H

#include "internal/calls.h"

/* A driver whose calls succeed and do nothing; replace those of interest. A function's handle is its name.
 * Entry points carry no user data, so all such drivers answer for the device that was given last. */
smf_driver bench_idle_driver(const smf_device_properties *device);
/* Gives the plan's kernels a stand-in for their code, which is enough for that driver. */
smf_status bench_engine_without_code(smf_plan *plan, smf_engine **engine, smf_error *error);

#endif
