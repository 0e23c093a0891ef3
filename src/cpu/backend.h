/* What the CPU backend's operations share. */
#ifndef SMF_CPU_BACKEND_H
#define SMF_CPU_BACKEND_H

#include "cpu/cpu.h"
#include "cpu/kernels.h"

#include <pthreadpool.h>
#include <sys/types.h>

struct smf_cpu {
    pthreadpool_t pool;
    pid_t process; /* that started the pool; a forked child has none of its threads */
    const smf_cpu_kernels *kernels;
};

/* Runs task(job, i, j) for every i and j below these counts, in the default floating-point environment.
 * A job of few multiply-adds stays on the calling thread. */
void smf_cpu_run(smf_cpu *cpu, pthreadpool_task_2d_t task, void *job, int64_t i_count, int64_t j_count,
                 double multiply_adds);
/* Aligned to a cache line and not cleared; NULL without memory. */
float *smf_cpu_alloc_floats(int64_t count);

#endif
