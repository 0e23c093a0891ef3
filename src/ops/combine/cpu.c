#include "cpu/rows.h"

static void add_scaled(const smf_cpu_job *work, view row, int64_t first, float weight, float sums[RUN]) {
    float values[RUN];
    for (int64_t i = 0, count = read_run(work, row, first, work->op->width, values); i < count; i++)
        sums[i] += weight * values[i];
}

static float gate_of(const smf_cpu_job *work, int64_t token) {
    const smf_combine_args *args = work->args;
    if (!args->shared_gate)
        return 1;
    float gate[RUN];
    read_run(work, view_at(args->shared_gate, work->op->input_dtype, token), 0, 1, gate);
    work->kernels->activate(SMF_ACTIVATION_SIGMOID, gate, 1);
    return gate[0];
}

static void run_token(const smf_cpu_job *work, int64_t token) {
    const smf_op_desc *op = work->op;
    const smf_combine_args *args = work->args;
    float gate = gate_of(work, token);
    for (int64_t first = 0; first < op->width; first += RUN) {
        float sums[RUN] = {0};
        for (int64_t choice = 0, pair = token * op->top_k; choice < op->top_k; choice++, pair++) {
            int64_t offset = token * args->x_token_stride + choice * args->x_choice_stride;
            if (!args->expert_ids || args->expert_ids[pair] >= 0)
                add_scaled(work, view_at(args->x, op->input_dtype, offset), first,
                           args->weights ? args->weights[pair] : 1, sums);
        }
        if (args->shared)
            add_scaled(work, view_at(args->shared, op->input_dtype, token * args->shared_stride), first, gate,
                       sums);
        write_run(view_at(args->y, args->out_dtype, token * args->y_stride), first, sums,
                  smf_min(RUN, op->width - first));
    }
}

const smf_cpu_op smf_combine_cpu = {"chain-taylor7-r1", .run_token = run_token};
