/* Building one kernel of a plan. */
#ifndef SMF_COMPILE_KERNEL_H
#define SMF_COMPILE_KERNEL_H

#include "compile/cache.h"

typedef struct smf_kernel_job {
    smf_nvrtc *nvrtc;
    smf_cache *cache;
    const smf_embedded_file *sources;
    const smf_target_plan *target;
    smf_kernel *kernel; /* one of the target's; it gets its images and resources */
    smf_arena arena;    /* owns those images */
    bool was_cached;
    size_t spills;       /* compilations so far that spilled */
    const char *warning; /* or NULL */
} smf_kernel_job;

/* A guess: building may still find the entry damaged or gone. */
bool smf_kernel_is_cached(smf_kernel_job *job);
/* Jobs may run side by side. Here and below, error may not be NULL. */
smf_status smf_kernel_build(smf_kernel_job *job, smf_error *error);
/* Records the kernel's resources, and fails if it breaks what the plan promised for it. */
smf_status smf_kernel_check(smf_kernel_job *job, const smf_images *images, smf_error *error);

/* Runs the jobs on threads until one fails. It reports the earliest job's failure, whatever the threads. */
smf_status smf_run_jobs(smf_kernel_job *jobs, size_t count, const smf_build_options *options,
                        smf_error *error);

#endif
