#include "cpu/rows.h"

#include <math.h>

static void add_to_residual(const smf_cpu_job *work, view x, view residual) {
    for (int64_t first = 0; first < work->op->width; first += RUN) {
        float sums[RUN], old[RUN];
        int64_t count = read_run(work, x, first, work->op->width, sums);
        read_run(work, residual, first, work->op->width, old);
        for (int64_t i = 0; i < count; i++)
            sums[i] += old[i];
        write_run(residual, first, sums, count);
    }
}

/* One head of one token. */
typedef struct row {
    view x, z;
} row;

static void apply_gate(const smf_cpu_job *work, view z, int64_t first, float values[RUN]) {
    float gates[RUN];
    int64_t count = read_run(work, z, first, work->op->width, gates);
    work->kernels->activate(SMF_ACTIVATION_SILU, gates, count);
    for (int64_t i = 0; i < count; i++)
        values[i] *= gates[i];
}

/* Reads a run of the values to normalise. */
static int64_t read_row(const smf_cpu_job *work, row from, int64_t first, float values[RUN]) {
    int64_t count = read_run(work, from.x, first, work->op->width, values);
    if (work->op->gate == SMF_GATE_BEFORE)
        apply_gate(work, from.z, first, values);
    return count;
}

static inline void add_deviations(double *lanes, const float *values, int64_t count, double centre,
                                  bool squared) {
    for (int64_t i = 0; i < count; i++) {
        double deviation = values[i] - centre;
        lanes[i] += squared ? deviation * deviation : deviation;
    }
}

/* Returns the mean of x - centre, or of its square. */
static double moment(const smf_cpu_job *work, row x, double centre, bool squared) {
    double lanes[SMF_CPU_LANES] = {0}, sum = 0;
    for (int64_t first = 0; first < work->op->width; first += RUN) {
        float values[RUN];
        int64_t count = read_row(work, x, first, values);
        for (int64_t start = 0; start < count; start += SMF_CPU_LANES) {
            int64_t used = smf_min(SMF_CPU_LANES, count - start);
            if (used == SMF_CPU_LANES) /* a constant count lets the compiler vectorise */
                add_deviations(lanes, values + start, SMF_CPU_LANES, centre, squared);
            else
                add_deviations(lanes, values + start, used, centre, squared);
        }
    }
    for (int lane = 0; lane < SMF_CPU_LANES; lane++)
        sum += lanes[lane];
    return sum / (double)work->op->width;
}

/* The difference of two finite values may overflow a float, in which case both are halved first. */
static float standardised(float value, float mean, float scale) {
    float deviation = value - mean;
    return isinf(deviation) ? (value / 2 - mean / 2) * (scale * 2) : deviation * scale;
}

static void normalise(const smf_cpu_job *work, row x, view weight, view bias, view y) {
    const smf_op_desc *op = work->op;
    float mean = op->norm == SMF_NORM_LAYER ? (float)moment(work, x, 0, false) : 0;
    float scale = (float)(1 / sqrt(moment(work, x, mean, true) + op->epsilon));
    for (int64_t first = 0; first < op->width; first += RUN) {
        float values[RUN], other[RUN];
        int64_t count = read_row(work, x, first, values);
        for (int64_t i = 0; i < count; i++)
            values[i] = mean == 0 ? (values[i] - mean) * scale : standardised(values[i], mean, scale);
        if (weight.bytes) {
            read_run(work, weight, first, op->width, other);
            for (int64_t i = 0; i < count; i++)
                values[i] *= op->weight_plus_one ? other[i] + 1 : other[i];
        }
        if (bias.bytes) {
            read_run(work, bias, first, op->width, other);
            for (int64_t i = 0; i < count; i++)
                values[i] += other[i];
        }
        if (op->gate == SMF_GATE_AFTER)
            apply_gate(work, x.z, first, values);
        write_run(y, first, values, count);
    }
}

static void run_token(const smf_cpu_job *work, int64_t token) {
    const smf_op_desc *op = work->op;
    const smf_norm_args *args = work->args;
    for (int64_t head = 0; head < op->heads; head++) {
        view x = view_at(args->x, op->input_dtype, token * args->x_token_stride + head * args->x_head_stride);
        view residual = view_at(args->residual, op->input_dtype,
                                token * args->residual_token_stride + head * args->residual_head_stride);
        if (residual.bytes)
            add_to_residual(work, x, residual);
        view z = view_at(args->z, op->input_dtype, token * args->z_token_stride + head * args->z_head_stride);
        int64_t own = op->weight_per_head ? head * op->width : 0;
        normalise(
            work, (row){residual.bytes ? residual : x, z}, view_at(args->weight, op->weight_dtype, own),
            view_at(args->bias, op->weight_dtype, own),
            view_at(args->y, args->out_dtype, token * args->y_token_stride + head * args->y_head_stride));
    }
}

const smf_cpu_op smf_norm_cpu = {"f64-lanes16-r1", .run_token = run_token};
