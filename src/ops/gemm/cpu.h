/* What the CPU's GEMMs share: on dense and on packed weights, and grouped or not. */
#ifndef SMF_OPS_GEMM_CPU_H
#define SMF_OPS_GEMM_CPU_H

#include "cpu/backend.h"

enum {
    SMF_CPU_DOT_ROWS = 4 /* up to this many rows stream the weights, and more take them in panels */
};

#define SMF_CPU_GEMM_RECIPE "lanes16-r1"
/* By weight_format. */
extern const char *const smf_cpu_packed_gemm_recipes[];

/* Where a row lies, in elements from the start of x, y and x_scale. */
typedef struct smf_cpu_gemm_row {
    int64_t x, y, scale;
} smf_cpu_gemm_row;

/* Some rows of x, by one matrix. */
typedef struct smf_cpu_gemm_pass {
    const smf_cpu_kernels *kernels;
    const smf_op_desc *op;
    smf_gemm_args args;             /* its m is not used */
    const smf_cpu_gemm_row *listed; /* or NULL for consecutive rows */
    int64_t first_row, rows;

    /* Set by the method's lay_out. */
    int64_t pitch, floats;   /* of x once it is prepared: one row's, and all */
    int64_t preparing_tasks; /* 0 if one call does it, which is too short for threads and rounds nothing */
    int64_t block_rows;      /* that a task multiplies */
    smf_cpu_packed packed;

    float *x;
} smf_cpu_gemm_pass;

/* How one kind of weights is multiplied. */
typedef struct smf_cpu_gemm_method {
    int64_t most_rows; /* of a pass, which bounds the memory */
    /* The threads would like the rows cut into so many blocks. */
    void (*lay_out)(smf_cpu_gemm_pass *pass, int64_t wanted_blocks);
    void (*prepare)(const smf_cpu_gemm_pass *pass, int64_t task);
    /* Takes one block of rows by SMF_CPU_TASK_COLUMNS columns. Returns false without memory. */
    bool (*multiply)(const smf_cpu_gemm_pass *pass, int64_t first_row, int64_t column);
} smf_cpu_gemm_method;

extern const smf_cpu_gemm_method smf_cpu_dense_method, smf_cpu_packed_method;

static inline const smf_cpu_gemm_method *smf_cpu_gemm_method_of(const smf_op_desc *op) {
    return op->weight_format ? &smf_cpu_packed_method : &smf_cpu_dense_method;
}

static inline smf_cpu_gemm_row smf_cpu_gemm_row_at(const smf_cpu_gemm_pass *pass, int64_t row) {
    row += pass->first_row;
    return pass->listed ? pass->listed[row]
                        : (smf_cpu_gemm_row){row * pass->args.x_stride, row * pass->args.y_stride, row};
}

static inline const void *smf_cpu_gemm_input(const smf_cpu_gemm_pass *pass, int64_t row, int64_t k) {
    return (const char *)pass->args.x +
           (smf_cpu_gemm_row_at(pass, row).x + k) * (int64_t)smf_dtype_size(pass->op->input_dtype);
}

/* The end of the epilogue: adds the bias to at most SMF_CPU_TASK_COLUMNS values of a row, and stores them in
 * the output type. It overwrites values. */
void smf_cpu_gemm_store(const smf_cpu_gemm_pass *pass, int64_t row, int64_t column, float *values,
                        int64_t count);
/* Runs passes of one operation, several at a time. */
smf_status smf_cpu_gemm_run(smf_cpu *cpu, smf_cpu_gemm_pass *passes, int64_t count, smf_error *error);

#endif
