/* Running a build's jobs on threads. */
#ifndef SMF_COMPILE_WORKERS_H
#define SMF_COMPILE_WORKERS_H

#include "compile/kernel.h"

/* Stops at a failure. The one reported is that of the earliest job, however many threads there are. */
smf_status smf_run_jobs(smf_kernel_job *jobs, size_t count, const smf_build_options *options,
                        smf_error *error);

#endif
