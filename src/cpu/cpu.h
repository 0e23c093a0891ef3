/* The CPU backend. A value has the same bits for any row count, thread count and instruction set. */
#ifndef SMF_CPU_CPU_H
#define SMF_CPU_CPU_H

#include "internal/calls.h"

typedef struct smf_cpu smf_cpu;

/* The numerics recipe that this library computes the operation by. */
const char *smf_cpu_recipe(const smf_op_desc *op);

/* Starts the threads. */
smf_status smf_cpu_create(int threads, smf_cpu **cpu, smf_error *error);
void smf_cpu_destroy(smf_cpu *cpu);
void smf_cpu_borrow_threads(smf_cpu *cpu, smf_thread_team *team, unsigned threads);

/* args is the struct of the operation's kind, which the runtime has checked and completed. No call needs a
 * workspace, and many threads may call at once. Messages leave out the operation's name. */
smf_status smf_cpu_call(smf_cpu *cpu, const smf_op_desc *op, const void *args, smf_error *error);

#endif
