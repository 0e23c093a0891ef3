/* What checks run on: a simulated GPU, a real one, or the CPU. */
#ifndef SMF_VERIFY_MACHINE_H
#define SMF_VERIFY_MACHINE_H

#include "harness/gpu.h"
#include "internal/engines.h"
#include "sim/control.h"

typedef struct verify_machine {
    smf_device_properties device;
    smf_driver *driver; /* NULL on the CPU */
    harness_hold hold;
    bool simulated;
    smf_sim_control sim;

    /* These restore the simulator's earlier settings when the machine is closed. */
    void *sim_library;
    smf_sim_settings earlier_settings;
    char *earlier_devices;
} verify_machine;

/* Opens the CPU, or a device of the default driver, which may itself be the simulator. Close the machine
 * whether or not either of these two succeeds. */
smf_status verify_machine_open(verify_machine *machine, bool is_cpu, int ordinal, smf_error *error);
smf_status verify_machine_open_sim(verify_machine *machine, const char *library, const char *device,
                                   const smf_engine *engine, smf_error *error);
void verify_machine_close(verify_machine *machine);

/* Starts a fresh context after a kernel's fault. Every smf_context of the machine must be gone. */
smf_status verify_machine_recover(verify_machine *machine, smf_error *error);

/* On a simulator, sets the order of blocks and warps for the next launches, and how many blocks of each run
 * (0 for all), and clears the log. */
void verify_machine_schedule(const verify_machine *machine, uint64_t seed, uint64_t block_limit);

/* Returns the evidence that a simulated machine has for the rounding of a route's arithmetic, or
 * SMF_SIM_ROUNDING_NONE if the route uses no tensor core. */
smf_sim_rounding verify_machine_rounding(const verify_machine *machine, const smf_numerics *numerics,
                                         smf_dtype input);

/* Wraps the driver's entry points to count each kernel's launches. They carry no user data, so only one
 * driver at a time can be watched. */
smf_status verify_watch_start(smf_driver *driver, smf_error *error);
int64_t verify_watch_launches(const char *kernel);
void verify_watch_stop(void);

#endif
