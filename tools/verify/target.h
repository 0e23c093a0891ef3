/* Verifying one target's plan on one machine. */
#ifndef SMF_VERIFY_TARGET_H
#define SMF_VERIFY_TARGET_H

#include "harness/names.h"
#include "internal/engines.h"
#include "internal/support.h"
#include "verify/checks.h"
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

/* Lists the kernels of the selected operations with their launches, and fails for each that could have run
 * and did not. The machine's driver must still be watched. */
void verify_check_kernels_ran(const verify_subject *subject, verify_results *results, smf_json kernels);

/* What the operations of one target share. */
typedef struct verify_target_run {
    const verify_subject *subject;
    smf_arena arena;
    smf_strings done, warnings;
    smf_json checks, op_coverage, launches;
    bool passed;
} verify_target_run;

/* Adds the results to the target's checks, each failure with the command that repeats it. op may be NULL. */
void verify_target_report(verify_target_run *run, const verify_results *results, const char *op);

/* A kernel's fault is a failed check, and leaves the machine ready for the next operation. */
smf_status verify_operation(verify_target_run *target, const smf_op_plan *op, smf_error *error);

#endif
