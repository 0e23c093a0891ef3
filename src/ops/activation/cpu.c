#include "cpu/rows.h"

static void run_token(const smf_cpu_job *work, int64_t token) {
    const smf_op_desc *op = work->op;
    const smf_activation_args *args = work->args;
    view x = view_at(args->x, op->input_dtype, token * args->x_stride);
    view up = view_at(args->up, op->input_dtype, token * args->x_stride);
    for (int64_t first = 0; first < op->width; first += RUN) {
        float values[RUN], factors[RUN];
        int64_t count = read_run(work, x, first, op->width, values);
        work->kernels->activate(op->function, values, count);
        if (up.bytes) {
            read_run(work, up, first, op->width, factors);
            for (int64_t i = 0; i < count; i++)
                values[i] *= factors[i];
        }
        write_run(view_at(args->y, args->out_dtype, token * args->y_stride), first, values, count);
    }
}

const smf_cpu_op smf_activation_cpu = {"taylor7-r1", .run_token = run_token};
