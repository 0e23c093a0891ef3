#include "cpu/rows.h"
#include "rows/layout.h"

#include <math.h>

static void run_token(const smf_cpu_job *work, int64_t token) {
    const smf_op_desc *op = work->op;
    const smf_quantize_args *args = work->args;
    view x = view_at(args->x, op->input_dtype, token * args->x_stride);
    float values[RUN], largest = 0;
    for (int64_t first = 0; first < op->width; first += RUN) {
        int64_t count = read_run(work, x, first, op->width, values);
        for (int64_t i = 0; i < count; i++)
            largest = fabsf(values[i]) > largest ? fabsf(values[i]) : largest;
    }
    args->scale[token] = fmaxf(largest / SMF_FP8_LARGEST, SMF_LEAST_SCALE);
    float inverse = 1 / args->scale[token];
    for (int64_t first = 0; first < op->width; first += RUN) {
        int64_t count = read_run(work, x, first, op->width, values);
        for (int64_t i = 0; i < count; i++)
            values[i] *= inverse;
        write_run(view_at(args->y, args->out_dtype, token * args->y_stride), first, values, count);
    }
}

const smf_cpu_op smf_quantize_cpu = {"amax-r1", .run_token = run_token};
