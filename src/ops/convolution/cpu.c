/* A task takes one run of channels through one sequence. */
#include "cpu/rows.h"
#include "cpu/states.h"
#include "recurrent/layout.h"

#include <string.h>

typedef struct run_of_channels {
    const smf_cpu_job *work;
    const smf_convolution_args *args;
    int64_t sequence, first, count;
} run_of_channels;

static view state_row(const run_of_channels *run, int64_t slot, int64_t row) {
    const smf_convolution_args *args = run->args;
    return view_at(args->state, run->work->op->input_dtype,
                   slot * args->state_slot_stride + row * args->state_token_stride + run->first);
}

/* The row of x at that position among the sequence's new tokens. Earlier ones are in the state, if there is
 * one. */
static view input_row(const run_of_channels *run, int64_t position) {
    const smf_convolution_args *args = run->args;
    const smf_op_desc *op = run->work->op;
    int64_t slot = args->read_slots[run->sequence], token = args->query_starts[run->sequence] + position;
    if (position >= 0)
        return view_at(args->x, op->input_dtype, token * args->x_stride + run->first);
    return slot < 0 ? (view){0} : state_row(run, slot, op->taps - 1 + position);
}

static void widen_or_clear(const run_of_channels *run, view from, float values[RUN]) {
    if (from.bytes)
        read_run(run->work, from, 0, run->count, values);
    else
        memset(values, 0, RUN * sizeof *values);
}

static void read_weights(const run_of_channels *run, float weights[][RUN]) {
    const smf_op_desc *op = run->work->op;
    float stored[SMF_CONVOLUTION_MAX_TAPS * RUN];
    run->work->kernels->widen(op->input_dtype, stored,
                              view_at(run->args->weight, op->input_dtype, run->first * op->taps).bytes,
                              run->count * op->taps);
    for (int64_t tap = 0; tap < op->taps; tap++)
        for (int64_t i = 0; i < smf_round_up(run->count, SMF_CPU_LANES); i++)
            weights[tap][i] = i < run->count ? stored[i * op->taps + tap] : 0;
}

/* From the oldest row on, so that a row of the old state moves before it is replaced. */
static void save_state(const run_of_channels *run, int64_t tokens) {
    const smf_op_desc *op = run->work->op;
    int64_t slot = run->args->write_slots[run->sequence];
    size_t bytes = (size_t)run->count * smf_dtype_size(op->input_dtype);
    for (int64_t row = 0; slot >= 0 && row < op->taps - 1; row++) {
        view from = input_row(run, tokens - (op->taps - 1) + row), to = state_row(run, slot, row);
        /* NOLINTBEGIN(clang-analyzer-core.NonNullParamChecker): a call without a state is refused */
        if (from.bytes)
            memcpy(to.bytes, from.bytes, bytes);
        else
            memset(to.bytes, 0, bytes);
        /* NOLINTEND(clang-analyzer-core.NonNullParamChecker) */
    }
}

static void run_task(void *job, size_t sequence, size_t part) {
    const smf_cpu_job *work = job;
    const smf_convolution_args *args = work->args;
    int64_t first = (int64_t)part * RUN, taps = work->op->taps;
    run_of_channels run = {work, args, (int64_t)sequence, first, smf_min(RUN, work->op->width - first)};
    int64_t start = args->query_starts[sequence], tokens = args->query_starts[sequence + 1] - start;
    if (tokens == 0)
        return;
    /* Position p of x lies in ring[(p + taps) % taps]. */
    float weights[SMF_CONVOLUTION_MAX_TAPS][RUN], ring[SMF_CONVOLUTION_MAX_TAPS][RUN], bias[RUN], sums[RUN];
    read_weights(&run, weights);
    widen_or_clear(&run, view_at(args->bias, work->op->input_dtype, first), bias);
    for (int64_t position = 1 - taps; position < tokens; position++) {
        widen_or_clear(&run, input_row(&run, position), ring[(position + taps) % taps]);
        if (position < 0)
            continue;
        for (int64_t tap = 0; tap < taps; tap++)
            work->kernels->multiply_add(sums, weights[tap], ring[(position + 1 + tap) % taps],
                                        tap ? sums : bias, run.count);
        work->kernels->activate(SMF_ACTIVATION_SILU, sums, run.count);
        write_run(view_at(args->y, args->out_dtype, (start + position) * args->y_stride), first, sums,
                  run.count);
    }
    save_state(&run, tokens);
}

static smf_status run_call(smf_cpu *cpu, const smf_op_desc *op, const void *arguments, smf_error *error) {
    (void)error;
    const smf_convolution_args *args = arguments;
    smf_cpu_run(cpu, run_task, &(smf_cpu_job){cpu->kernels, op, args}, args->sequences,
                smf_ceil_div(op->width, RUN), (double)args->tokens * (double)op->width * op->taps);
    return SMF_OK;
}

static smf_status check_call(const smf_op_desc *op, const void *args, smf_error *error) {
    (void)op;
    return smf_check_state_batch(SMF_STATE_BATCH((const smf_convolution_args *)args), error);
}

const smf_cpu_op smf_convolution_cpu = {"taps-fma-taylor7-r1", .check_indices = check_call, .run = run_call};
