/* GEMM on the CPU: divides passes of rows among the threads. cpu_dense.c and cpu_packed.c multiply. */
#include "ops/gemm/cpu.h"

#include "base/arithmetic.h"

#include <smforge/memory.h>

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    TASKS_PER_THREAD = 3,
    FLOATS_PER_THREAD = 1 << 18, /* of prepared rows in a batch, unless one pass has more */
};

void smf_cpu_gemm_store(const smf_cpu_gemm_pass *pass, int64_t row, int64_t column, float *values,
                        int64_t count) {
    const smf_gemm_args *args = &pass->args;
    smf_dtype bias_dtype = pass->op->output_dtype;
    if (args->bias) {
        float bias[SMF_CPU_TASK_COLUMNS];
        pass->kernels->widen(bias_dtype, bias, (const char *)args->bias + column * smf_dtype_size(bias_dtype),
                             count);
        for (int64_t i = 0; i < count; i++)
            values[i] += bias[i];
    }
    char *y = (char *)args->y +
              (smf_cpu_gemm_row_at(pass, row).y + column) * (int64_t)smf_dtype_size(args->out_dtype);
    if (args->out_dtype == SMF_DTYPE_F32)
        memcpy(y, values, (size_t)count * sizeof *values);
    else
        smf_convert_from_f32(args->out_dtype, y, values, (size_t)count);
}

/* Passes that the threads work on together. Each gets as many tasks as the largest needs. */
typedef struct batch {
    const smf_cpu_gemm_method *method;
    smf_cpu_gemm_pass *passes;
    int64_t count, floats, rows;
    int64_t preparing_tasks, row_blocks;
    atomic_bool out_of_memory;
} batch;

static void prepare_task(void *job, size_t pass, size_t task) {
    const batch *work = job;
    if ((int64_t)task < work->passes[pass].preparing_tasks)
        work->method->prepare(&work->passes[pass], (int64_t)task);
}

static void multiply_task(void *job, size_t index, size_t task) {
    batch *work = job;
    const smf_cpu_gemm_pass *pass = &work->passes[index];
    int64_t first_row = (int64_t)task % work->row_blocks * pass->block_rows;
    int64_t column = (int64_t)task / work->row_blocks * SMF_CPU_TASK_COLUMNS;
    if (first_row < pass->rows && !work->method->multiply(pass, first_row, column))
        atomic_store(&work->out_of_memory, true);
}

static void add_pass(batch *work, int64_t wanted_blocks) {
    smf_cpu_gemm_pass *pass = &work->passes[work->count++];
    work->method->lay_out(pass, wanted_blocks);
    work->floats += pass->floats;
    work->rows += pass->rows;
    work->preparing_tasks = smf_max(work->preparing_tasks, pass->preparing_tasks);
    work->row_blocks = smf_max(work->row_blocks, smf_ceil_div(pass->rows, pass->block_rows));
}

static void run_batch(smf_cpu *cpu, batch *work, float *prepared) {
    const smf_op_desc *op = work->passes->op;
    for (smf_cpu_gemm_pass *pass = work->passes; pass < work->passes + work->count; pass++) {
        pass->x = prepared;
        prepared += pass->floats;
        if (pass->preparing_tasks == 0)
            work->method->prepare(pass, 0);
    }
    double inputs = (double)work->rows * (double)op->k;
    if (work->preparing_tasks > 0)
        smf_cpu_run(cpu, prepare_task, work, work->count, work->preparing_tasks, work->rows > 1 ? inputs : 0);
    smf_cpu_run(cpu, multiply_task, work, work->count,
                smf_ceil_div(op->n, SMF_CPU_TASK_COLUMNS) * work->row_blocks, inputs * (double)op->n);
}

smf_status smf_cpu_gemm_run(smf_cpu *cpu, smf_cpu_gemm_pass *passes, int64_t count, smf_error *error) {
    const smf_op_desc *op = passes->op;
    if (op->weight_format && op->packing != SMF_PACKING_COLUMNS)
        return SMF_FAIL(error, SMF_ERROR_INPUT, "the CPU cannot read this packing; rebuild the engine");
    int64_t column_blocks = count * smf_ceil_div(op->n, SMF_CPU_TASK_COLUMNS);
    int64_t wanted_blocks = smf_ceil_div(TASKS_PER_THREAD * (int64_t)cpu->threads, column_blocks);
    float *prepared = NULL;
    bool has_memory = true;
    for (int64_t done = 0, room = 0; has_memory && done < count;) {
        batch work = {.method = smf_cpu_gemm_method_of(op), .passes = passes + done};
        while (done + work.count < count && work.floats < (int64_t)cpu->threads * FLOATS_PER_THREAD)
            add_pass(&work, wanted_blocks);
        if (work.floats > room) {
            free(prepared);
            prepared = smf_cpu_alloc_floats(room = work.floats);
        }
        if (prepared)
            run_batch(cpu, &work, prepared);
        has_memory = prepared && !atomic_load(&work.out_of_memory);
        done += work.count;
    }
    free(prepared);
    return has_memory ? SMF_OK : SMF_FAIL_MEMORY(error);
}

static smf_status run(smf_cpu *cpu, const smf_op_desc *op, const void *arguments, smf_error *error) {
    const smf_gemm_args *args = arguments;
    int64_t most = smf_cpu_gemm_method_of(op)->most_rows;
    for (int64_t first = 0; first < args->m; first += most) {
        smf_cpu_gemm_pass pass = {cpu->kernels, op, *args, .first_row = first,
                                  .rows = smf_min(most, args->m - first)};
        SMF_TRY(smf_cpu_gemm_run(cpu, &pass, 1, error));
    }
    return SMF_OK;
}

#define PACKED(format) format "-group-chains-r1"
const char *const smf_cpu_packed_gemm_recipes[] = {
    [SMF_WEIGHTS_FP8] = PACKED("fp8"),     [SMF_WEIGHTS_FP8_BLOCK] = PACKED("fp8_block"),
    [SMF_WEIGHTS_INT8] = PACKED("int8"),   [SMF_WEIGHTS_INT4] = PACKED("int4"),
    [SMF_WEIGHTS_NVFP4] = PACKED("nvfp4"), [SMF_WEIGHTS_MXFP4] = PACKED("mxfp4"),
    [SMF_WEIGHTS_MXFP8] = PACKED("mxfp8")};

const smf_cpu_op smf_gemm_cpu = {SMF_CPU_GEMM_RECIPE, .packed_recipes = smf_cpu_packed_gemm_recipes,
                                 .run = run};
