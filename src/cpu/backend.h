/* What the CPU backend's operations share. */
#ifndef SMF_CPU_BACKEND_H
#define SMF_CPU_BACKEND_H

#include "cpu/cpu.h"
#include "cpu/kernels.h"
#include "ops/kind.h"

#include <pthreadpool.h>
#include <sys/types.h>

struct smf_cpu {
    pthreadpool_t pool;
    pid_t process;         /* that started the pool; a forked child has none of its threads */
    smf_thread_team *team; /* if set, it takes the pool's place */
    unsigned team_threads;
    int threads; /* how many to divide work among */
    const smf_cpu_kernels *kernels;
};

typedef struct smf_cpu_job {
    const smf_cpu_kernels *kernels;
    const smf_op_desc *op;
    const void *args;
} smf_cpu_job;

/* What each kind's cpu.c defines. */
typedef struct smf_cpu_op {
    const char *recipe; /* a change to the bits takes a new revision */
    /* Optional. It runs before anything is written. */
    smf_status (*check_indices)(const smf_op_desc *op, const void *args, smf_error *error);
    /* One of these two is set. Tokens run on the pool's threads, in any order. */
    smf_status (*run)(smf_cpu *cpu, const smf_op_desc *op, const void *args, smf_error *error);
    void (*run_token)(const smf_cpu_job *job, int64_t token);
    const char *const *packed_recipes; /* by weight_format */
    const char *fp8_cache_recipe;      /* of a kind that has a cache */
} smf_cpu_op;

#define SMF_DECLARE_CPU_OP(kind, name) extern const smf_cpu_op smf_##name##_cpu;
SMF_KIND_LIST(SMF_DECLARE_CPU_OP)
#undef SMF_DECLARE_CPU_OP

/* Runs task(job, i, j) for every i and j below these counts, in the default floating-point environment.
 * A job of few multiply-adds stays on the calling thread. */
void smf_cpu_run(smf_cpu *cpu, pthreadpool_task_2d_t task, void *job, int64_t i_count, int64_t j_count,
                 double multiply_adds);
/* Aligned to a cache line and not cleared; NULL without memory. */
float *smf_cpu_alloc_floats(int64_t count);

#endif
