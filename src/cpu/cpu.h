/* The CPU backend. A value has the same bits for any row count, thread count and instruction set. */
#ifndef SMF_CPU_CPU_H
#define SMF_CPU_CPU_H

#include <smforge/runtime.h>

typedef struct smf_cpu smf_cpu;

/* The numerics recipe that this library computes a kind of operation by. */
const char *smf_cpu_recipe(smf_op_kind kind);

/* Starts the threads. */
smf_status smf_cpu_create(int threads, smf_cpu **cpu, smf_error *error);
void smf_cpu_destroy(smf_cpu *cpu);

/* The runtime has checked the arguments and filled in their defaults. Neither call needs a workspace, and
 * many threads may call at once. */
smf_status smf_cpu_gemm(smf_cpu *cpu, const smf_op_desc *op, const smf_gemm_args *args, smf_error *error);
/* A GEMM of m rows holds at most this many rows of x in f32. */
int64_t smf_cpu_gemm_packed_rows(int64_t m);
/* Checks the values of query_starts, kv_lengths and block_table, which must be in host memory. */
smf_status smf_cpu_check_batch(const smf_op_desc *op, const smf_attention_args *args, smf_error *error);
smf_status smf_cpu_attention(smf_cpu *cpu, const smf_op_desc *op, const smf_attention_args *args,
                             smf_error *error);

#endif
