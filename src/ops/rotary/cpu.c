#include "cpu/rows.h"

#include <inttypes.h>

static void turn_pair(float *a, float *b, float cos, float sin) {
    float turned_a = *a * cos - *b * sin;
    *b = *b * cos + *a * sin;
    *a = turned_a;
}

static void turn_halves(const smf_cpu_job *work, view in, view out, const float *cos, const float *sin) {
    int64_t pairs = work->op->rotary_dim / 2;
    for (int64_t first = 0; first < pairs; first += RUN) {
        float a[RUN], b[RUN];
        int64_t count = read_run(work, in, first, pairs, a);
        read_run(work, in, pairs + first, 2 * pairs, b);
        for (int64_t i = 0; i < count; i++)
            turn_pair(&a[i], &b[i], cos[first + i], sin[first + i]);
        write_run(out, first, a, count);
        write_run(out, pairs + first, b, count);
    }
}

static void turn_neighbours(const smf_cpu_job *work, view in, view out, const float *cos, const float *sin) {
    for (int64_t first = 0; first < work->op->rotary_dim; first += RUN) {
        float values[RUN];
        int64_t count = read_run(work, in, first, work->op->rotary_dim, values);
        for (int64_t i = 0; i < count; i += 2)
            turn_pair(&values[i], &values[i + 1], cos[(first + i) / 2], sin[(first + i) / 2]);
        write_run(out, first, values, count);
    }
}

static void turn_head(const smf_cpu_job *work, view in, view out, int64_t position) {
    const smf_op_desc *op = work->op;
    const smf_rotary_args *args = work->args;
    int64_t angles = position * args->table_stride;
    (op->interleaved ? turn_neighbours : turn_halves)(work, in, out, args->cos + angles, args->sin + angles);
    for (int64_t first = op->rotary_dim; in.bytes != out.bytes && first < op->head_dim; first += RUN) {
        float values[RUN];
        write_run(out, first, values, read_run(work, in, first, op->head_dim, values));
    }
}

static void run_token(const smf_cpu_job *work, int64_t token) {
    const smf_op_desc *op = work->op;
    const smf_rotary_args *args = work->args;
    int64_t position = args->positions[token];
    if (position < 0)
        return;
    for (int64_t head = 0; head < op->heads; head++)
        turn_head(
            work,
            view_at(args->q, op->input_dtype, token * args->q_token_stride + head * args->q_head_stride),
            view_at(args->q_out, args->out_dtype,
                    token * args->q_out_token_stride + head * args->q_out_head_stride),
            position);
    for (int64_t head = 0; head < op->kv_heads; head++)
        turn_head(
            work,
            view_at(args->k, op->input_dtype, token * args->k_token_stride + head * args->k_head_stride),
            view_at(args->k_out, args->out_dtype,
                    token * args->k_out_token_stride + head * args->k_out_head_stride),
            position);
}

static smf_status check_positions(const smf_op_desc *op, const void *arguments, smf_error *error) {
    (void)op;
    const smf_rotary_args *args = arguments;
    for (int64_t token = 0; token < args->tokens; token++)
        if (args->positions[token] >= args->table_rows)
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                            "positions[%" PRId64 "] is %d, past the table's %" PRId64
                            " rows; give longer cos and sin tables",
                            token, args->positions[token], args->table_rows);
    return SMF_OK;
}

const smf_cpu_op smf_rotary_cpu = {"mul-add-r1", .check_indices = check_positions, .run_token = run_token};
