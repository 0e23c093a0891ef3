/* Three passes over a row: its maximum, the sum of its exponentials, and the result. */
#include "cpu/exponential.h"
#include "cpu/logarithm.h"
#include "cpu/rows.h"

#include <math.h>

/* Reads a run, and fills its last lanes with -inf, which changes neither a maximum nor a sum. */
static int64_t read_lanes(const smf_cpu_job *work, view x, int64_t first, float values[RUN]) {
    int64_t count = read_run(work, x, first, work->op->width, values);
    while (count % SMF_CPU_LANES != 0)
        values[count++] = -INFINITY;
    return count;
}

static float maximum_of(const smf_cpu_job *work, view x) {
    float values[RUN], lanes[SMF_CPU_LANES], largest = -INFINITY;
    for (int lane = 0; lane < SMF_CPU_LANES; lane++)
        lanes[lane] = largest;
    for (int64_t first = 0; first < work->op->width; first += RUN)
        for (int64_t i = 0, count = read_lanes(work, x, first, values); i < count; i += SMF_CPU_LANES)
#pragma GCC unroll 1 /* unrolled first, it would not be vectorised */
            for (int lane = 0; lane < SMF_CPU_LANES; lane++)
                lanes[lane] = values[i + lane] > lanes[lane] ? values[i + lane] : lanes[lane];
    for (int lane = 0; lane < SMF_CPU_LANES; lane++)
        largest = lanes[lane] > largest ? lanes[lane] : largest;
    return largest;
}

static double sum_of_exponentials(const smf_cpu_job *work, view x, float largest) {
    float values[RUN];
    double lanes[SMF_CPU_LANES] = {0}, sum = 0;
    for (int64_t first = 0; first < work->op->width; first += RUN) {
        int64_t count = read_lanes(work, x, first, values);
        for (int64_t i = 0; i < count; i++)
            values[i] = smf_cpu_exponential(values[i] - largest);
        for (int64_t i = 0; i < count; i += SMF_CPU_LANES)
            for (int lane = 0; lane < SMF_CPU_LANES; lane++)
                lanes[lane] += values[i + lane];
    }
    for (int lane = 0; lane < SMF_CPU_LANES; lane++)
        sum += lanes[lane];
    return sum;
}

static void run_token(const smf_cpu_job *work, int64_t token) {
    const smf_log_softmax_args *args = work->args;
    view x = view_at(args->x, work->op->input_dtype, token * args->x_stride);
    float largest = maximum_of(work, x), log_sum = (float)smf_cpu_log(sum_of_exponentials(work, x, largest));
    float values[RUN], *y = args->y + token * args->y_stride;
    for (int64_t first = 0; first < work->op->width; first += RUN)
        for (int64_t i = 0, count = read_run(work, x, first, work->op->width, values); i < count; i++)
            y[first + i] = values[i] - largest - log_sum;
}

const smf_cpu_op smf_log_softmax_cpu = {"taylor7-f64-lanes16-r2", .run_token = run_token};
