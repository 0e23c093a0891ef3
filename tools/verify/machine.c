#include "verify/machine.h"

#include "sim/driver_for.h"

#include "internal/support.h"

#include <stdlib.h>

static smf_status open_device(verify_machine *machine, const char *library, int ordinal, smf_error *error) {
    SMF_TRY(smf_driver_open(library, &machine->driver, error));
    machine->simulated = smf_sim_control_load(machine->driver->library, &machine->sim);
    SMF_TRY(smf_device_probe(machine->driver, SMF_BACKEND_CUDA, ordinal, &machine->device, error));
    return harness_hold_context(&machine->hold, machine->driver, ordinal, error);
}

smf_status verify_machine_open(verify_machine *machine, bool is_cpu, int ordinal, smf_error *error) {
    *machine = (verify_machine){.device = smf_device_properties_default()};
    return is_cpu ? smf_device_probe(NULL, SMF_BACKEND_CPU, 0, &machine->device, error)
                  : open_device(machine, NULL, ordinal, error);
}

smf_status verify_machine_open_sim(verify_machine *machine, const char *library, const char *device,
                                   const smf_engine *engine, smf_error *error) {
    *machine = (verify_machine){.device = smf_device_properties_default()};
    machine->sim_library = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    if (!machine->sim_library)
        return SMF_FAIL(error, SMF_ERROR_DRIVER, "cannot load the simulator: %s", dlerror());
    if (!smf_sim_control_load(machine->sim_library, &machine->sim))
        return SMF_FAIL(error, SMF_ERROR_DRIVER,
                        "%s is not this release's simulator; build smforge-sim again", library);

    smf_sim_settings settings;
    machine->sim.get_settings(&settings);
    machine->earlier_settings = settings;
    machine->earlier_devices = strdup(settings.devices ? settings.devices : "");
    if (!machine->earlier_devices)
        return SMF_FAIL_MEMORY(error);
    settings.devices = device;
    settings.sm_count = 0;
    smf_sim_driver_for(smf_engine_plan(engine), &settings);
    settings.failures = machine->earlier_settings.failures = NULL;
    settings.quiet = true; /* faults and warnings go into the report */
    if (!machine->sim.configure(&settings))
        return SMF_FAIL(error, SMF_ERROR_INPUT, "cannot simulate %s: %s", device, machine->sim.last_error());
    return open_device(machine, library, 0, error);
}

void verify_machine_close(verify_machine *machine) {
    harness_drop_context(&machine->hold);
    smf_driver_close(machine->driver);
    if (machine->earlier_devices) {
        machine->earlier_settings.devices = machine->earlier_devices;
        machine->sim.configure(&machine->earlier_settings);
        free(machine->earlier_devices);
    }
    if (machine->sim_library)
        dlclose(machine->sim_library);
    *machine = (verify_machine){0};
}

smf_status verify_machine_recover(verify_machine *machine, smf_error *error) {
    if (!machine->driver)
        return SMF_OK;
    harness_drop_context(&machine->hold);
    return harness_hold_context(&machine->hold, machine->driver, machine->device.ordinal, error);
}

void verify_machine_schedule(const verify_machine *machine, uint64_t seed, uint64_t block_limit) {
    if (!machine->simulated)
        return;
    smf_sim_settings settings;
    machine->sim.get_settings(&settings);
    settings.seed = seed;
    machine->sim.configure(&settings);
    machine->sim.sample_blocks(block_limit);
    machine->sim.clear_log();
}

/* The switch has no default, so that a new kind of MMA cannot borrow another's evidence. */
static smf_sim_mma simulated_instruction(smf_mma_kind kind) {
    switch (kind) {
    case SMF_MMA_WARPGROUP: return SMF_SIM_WGMMA;
    case SMF_MMA_TCGEN05: return SMF_SIM_TCGEN05;
    case SMF_MMA_WARP_SCALED: return SMF_SIM_SCALED_MMA_SYNC;
    case SMF_MMA_NONE:
    case SMF_MMA_WARP: break;
    }
    return SMF_SIM_MMA_SYNC;
}

smf_sim_rounding verify_machine_rounding(const verify_machine *machine, const smf_numerics *numerics,
                                         smf_dtype input) {
    if (numerics->mma == SMF_MMA_NONE || numerics->mma_k == 0) /* nothing rounds integers */
        return SMF_SIM_ROUNDING_NONE;
    /* An x that is quantised first keeps its own type in the plan. Such an instruction takes 32 bytes of k.
     */
    int bits = numerics->mma_k >= SMF_FP8_MMA_K ? 32 * 8 / numerics->mma_k : 8 * (int)smf_dtype_size(input);
    smf_sim_rounding evidence = machine->sim.mma_evidence((int)smf_device_cc(&machine->device),
                                                          simulated_instruction(numerics->mma), bits);
    return evidence == SMF_SIM_ROUNDING_NONE ? SMF_SIM_ROUNDING_ASSUMED : evidence;
}
