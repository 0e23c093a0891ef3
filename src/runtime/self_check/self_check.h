/* The check of a context's kernels at binding. Each runs on small inputs, and must give what the CPU backend
 * gives. docs/self-check.md describes it. */
#ifndef SMF_RUNTIME_SELF_CHECK_SELF_CHECK_H
#define SMF_RUNTIME_SELF_CHECK_SELF_CHECK_H

#include "runtime/context.h"

/* Settles the bind option, whose default follows SMFORGE_SELF_CHECK and then the driver. */
smf_status smf_self_check_is_wanted(const smf_driver *driver, smf_self_check option, bool *is_wanted,
                                    smf_error *error);

/* Checks the loaded kernels, in the current CUDA context and on that stream alone, which it leaves idle. It
 * adds what it could not check to the binding's warning. */
smf_status smf_self_check_run(smf_context *context, CUstream stream, smf_error *error);

#endif
