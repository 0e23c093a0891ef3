/* Checking an engine's kernels through the runtime: on the simulator, on a GPU or on the CPU. */
#ifndef SMF_VERIFY_VERIFY_H
#define SMF_VERIFY_VERIFY_H

#include "internal/support.h"

#include <smforge/engine.h>

#include <json.h>

typedef enum verify_place {
    VERIFY_ON_SIM,
    VERIFY_ON_GPU,
    VERIFY_ON_CPU,
} verify_place;

/* "sim", "gpu" or "cpu". */
const char *verify_place_name(verify_place place);

typedef struct verify_device {
    const char *label; /* as it was typed; for a GPU, its ordinal */
    /* For the simulator: the card to simulate, and the card and driver whose choice of code is followed. */
    const char *name;
    smf_device_properties properties;
} verify_device;

/* An empty list selects everything. */
typedef struct verify_options {
    verify_place on;
    const smf_compute_capability *targets;
    size_t target_count;
    const verify_device *devices;
    size_t device_count;
    smf_strings ops;
    uint64_t seed;
    const char *simulator_path;
    const char *command; /* what a command that repeats a failure starts with: "smforge verify a.engine" */
    void (*on_progress)(const char *target, const char *op); /* or NULL */
} verify_options;

/* Gives the report that `smforge verify --json` prints. A failed check is in the report and is no error.
 * Only one call may run at a time, since the simulator has one state per process. */
smf_status verify_engine(const smf_engine *engine, const verify_options *options, json_object **report,
                         smf_error *error);

#endif
