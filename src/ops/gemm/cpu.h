/* What the CPU's GEMMs on dense and on packed weights share. */
#ifndef SMF_OPS_GEMM_CPU_H
#define SMF_OPS_GEMM_CPU_H

#include "cpu/backend.h"

enum {
    SMF_CPU_DOT_ROWS = 4 /* up to this many rows stream the weights, and more take them in panels */
};

/* The end of the epilogue: adds the bias to at most SMF_CPU_TASK_COLUMNS values of a row, and stores them in
 * the output type. It overwrites values. */
void smf_cpu_gemm_store(const smf_cpu_job *job, int64_t row, int64_t column, float *values, int64_t count);
smf_status smf_cpu_packed_gemm(smf_cpu *cpu, const smf_op_desc *op, const smf_gemm_args *args,
                               smf_error *error);

#endif
