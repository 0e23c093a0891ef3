/* Verifying one operation of a target. */
#ifndef SMF_VERIFY_OPERATION_H
#define SMF_VERIFY_OPERATION_H

#include "verify/checks.h"
#include "verify/target.h"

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
