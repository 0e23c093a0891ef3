/* Verifying one target's plan on one machine. */
#ifndef SMF_VERIFY_TARGET_H
#define SMF_VERIFY_TARGET_H

#include "harness/names.h"
#include "internal/engines.h"
#include "internal/support.h"
#include "verify/machine.h"
#include "verify/verify.h"

typedef struct verify_subject {
    const smf_engine *engine;
    const verify_options *options;
    verify_machine *machine;
    const smf_target_plan *target; /* NULL if the device can load none */
    const char *device_option;     /* the entry of --device that chose the machine, or NULL */
} verify_subject;

/* Does every kernel have its PTX, which is what the simulator runs? */
bool verify_target_has_ptx(const smf_target_plan *target);

/* Adds an entry to the report's targets, and clears *passed if a check fails. */
smf_status verify_target(const verify_subject *subject, smf_json targets, bool *passed, smf_error *error);

#endif
