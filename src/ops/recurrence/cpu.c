/* A task takes some rows of one head's state through one sequence. They stay in the first-level cache. */
#include "ops/recurrence/cpu.h"

#include "cpu/rows.h"
#include "cpu/states.h"

#include <string.h>

typedef struct share {
    const smf_cpu_job *work;
    const smf_recurrence_args *args;
    int64_t head, first_row;
} share;

static float *state_row(const share *own, int64_t slot, int64_t row) {
    const smf_recurrence_args *args = own->args;
    return args->state + slot * args->state_slot_stride + own->head * args->state_head_stride +
           (own->first_row + row) * args->state_row_stride;
}

static void widen_from(const share *own, float *to, const void *tensor, int64_t offset, int64_t count) {
    smf_dtype dtype = own->work->op->input_dtype;
    own->work->kernels->widen(dtype, to, view_at(tensor, dtype, offset).bytes, count);
}

static float value_at(const share *own, const void *tensor, int64_t offset) {
    float values[SMF_CPU_LANES];
    widen_from(own, values, tensor, offset, 1);
    return values[0];
}

static void fill_stage(const share *own, int64_t first, smf_cpu_stage *stage) {
    const smf_op_desc *op = own->work->op;
    const smf_recurrence_args *args = own->args;
    int64_t key_head = own->head / (op->heads / op->kv_heads);
    memset(stage->a, 0, sizeof stage->a);
    memset(stage->b, 0, sizeof stage->b);
    for (int64_t i = 0, token = first; i < stage->tokens; i++, token++) {
        widen_from(own, stage->q + i * stage->pitch, args->q,
                   token * args->q_token_stride + key_head * args->q_head_stride, op->head_dim);
        widen_from(own, stage->k + i * stage->pitch, args->k,
                   token * args->k_token_stride + key_head * args->k_head_stride, op->head_dim);
        widen_from(own, stage->v[i], args->v,
                   token * args->v_token_stride + own->head * args->v_head_stride + own->first_row,
                   stage->rows);
        stage->a[i] = value_at(own, args->a, token * args->a_stride + own->head);
        if (args->b)
            stage->b[i] = value_at(own, args->b, token * args->b_stride + own->head);
    }
}

static void run_task(void *job, size_t sequence, size_t part) {
    const smf_cpu_job *work = job;
    const smf_op_desc *op = work->op;
    const smf_recurrence_args *args = work->args;
    int64_t start = args->query_starts[sequence], end = args->query_starts[sequence + 1];
    int64_t read_slot = args->read_slots[sequence], write_slot = args->write_slots[sequence];
    if (start == end)
        return;
    int64_t head_parts = smf_ceil_div(op->value_dim, SMF_CPU_STATE_ROWS);
    share own = {work, args, (int64_t)part / head_parts, (int64_t)part % head_parts * SMF_CPU_STATE_ROWS};
    smf_cpu_stage stage;
    stage.a_log = args->a_log[own.head];
    stage.dt_bias = args->dt_bias[own.head];
    stage.d = args->d ? args->d[own.head] : 0;
    stage.rows = smf_min(SMF_CPU_STATE_ROWS, op->value_dim - own.first_row);
    stage.pitch = smf_round_up(op->head_dim, SMF_CPU_LANES);

    if (read_slot < 0)
        memset(stage.state, 0, (size_t)(stage.rows * stage.pitch) * sizeof(float));
    for (int64_t row = 0; read_slot >= 0 && row < stage.rows; row++)
        work->kernels->widen(SMF_DTYPE_F32, stage.state + row * stage.pitch, state_row(&own, read_slot, row),
                             op->head_dim);
    for (int64_t first = start; first < end; first += SMF_CPU_STAGE) {
        stage.tokens = smf_min(SMF_CPU_STAGE, end - first);
        fill_stage(&own, first, &stage);
        work->kernels->recur(&stage, op);
        for (int64_t i = 0; i < stage.tokens; i++)
            write_run(view_at(args->y, args->out_dtype,
                              (first + i) * args->y_token_stride + own.head * args->y_head_stride),
                      own.first_row, stage.y[i], stage.rows);
    }
    for (int64_t row = 0; write_slot >= 0 && row < stage.rows; row++)
        memcpy(state_row(&own, write_slot, row), stage.state + row * stage.pitch,
               (size_t)op->head_dim * sizeof(float));
}

static smf_status run_call(smf_cpu *cpu, const smf_op_desc *op, const void *arguments, smf_error *error) {
    (void)error;
    const smf_recurrence_args *args = arguments;
    smf_cpu_run(cpu, run_task, &(smf_cpu_job){cpu->kernels, op, args}, args->sequences,
                op->heads * smf_ceil_div(op->value_dim, SMF_CPU_STATE_ROWS),
                3.0 * (double)args->tokens * op->heads * op->value_dim * op->head_dim);
    return SMF_OK;
}

static smf_status check_call(const smf_op_desc *op, const void *args, smf_error *error) {
    (void)op;
    return smf_check_state_batch(SMF_STATE_BATCH((const smf_recurrence_args *)args), error);
}

const smf_cpu_op smf_recurrence_cpu = {"steps-lanes16-r1", .check_indices = check_call, .run = run_call};
