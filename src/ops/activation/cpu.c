#include "cpu/rows.h"

#include <math.h>

/* Reads a run's gates, and its ups if the operation is gated. Gives the run's length. */
static int64_t read_gates_and_ups(const smf_cpu_job *work, int64_t token, int64_t first, float gates[RUN],
                                  float ups[RUN]) {
    const smf_op_desc *op = work->op;
    const smf_activation_args *args = work->args;
    view x = view_at(args->x, op->input_dtype, token * args->x_stride);
    if (!op->interleaved) {
        if (args->up)
            read_run(work, view_at(args->up, op->input_dtype, token * args->x_stride), first, op->width, ups);
        return read_run(work, x, first, op->width, gates);
    }
    float pairs[2 * RUN];
    int64_t count = smf_min(RUN, op->width - first);
    work->kernels->widen(x.dtype, pairs, view_at(x.bytes, x.dtype, 2 * first).bytes, 2 * count);
    for (int64_t i = 0; i < count; i++) {
        gates[i] = pairs[2 * i];
        ups[i] = pairs[2 * i + 1];
    }
    for (int64_t i = count; i % SMF_CPU_LANES != 0; i++)
        gates[i] = 0;
    return count;
}

/* A NaN stays one. */
static void clamp(float *values, int64_t count, float least, float most) {
    for (int64_t i = 0; i < count; i++)
        values[i] = values[i] > most ? most : values[i] < least ? least : values[i];
}

static void multiply(const smf_op_desc *op, float *values, float *ups, int64_t count) {
    if (op->limit > 0)
        clamp(ups, count, -(float)op->limit, (float)op->limit);
    if (op->function == SMF_ACTIVATION_SWIGLU_OAI)
        for (int64_t i = 0; i < count; i++)
            ups[i] += 1;
    for (int64_t i = 0; i < count; i++)
        values[i] *= ups[i];
}

static void run_token(const smf_cpu_job *work, int64_t token) {
    const smf_op_desc *op = work->op;
    const smf_activation_args *args = work->args;
    for (int64_t first = 0; first < op->width; first += RUN) {
        float values[RUN], ups[RUN];
        int64_t count = read_gates_and_ups(work, token, first, values, ups);
        if (op->limit > 0)
            clamp(values, count, -INFINITY, (float)op->limit);
        work->kernels->activate(op->function, values, count);
        if (args->up || op->interleaved)
            multiply(op, values, ups, count);
        write_run(view_at(args->y, args->out_dtype, token * args->y_stride), first, values, count);
    }
}

const smf_cpu_op smf_activation_cpu = {"taylor7-r1", .run_token = run_token};
