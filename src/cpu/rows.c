/* Each task is one token. It walks a row in runs that are widened to f32 on the stack. */
#include "cpu/rows.h"

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/op_kind.h"
#include "cpu/backend.h"
#include "rows/layout.h"

#include <smforge/memory.h>

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    RUN = 512, /* even, and a multiple of SMF_CPU_LANES */
};

typedef struct job {
    const smf_cpu_kernels *kernels;
    const smf_op_desc *op;
    const void *args;
} job;

/* The values of a tensor from some element on. */
typedef struct view {
    char *bytes; /* NULL for a tensor that the call leaves out */
    smf_dtype dtype;
} view;

static view view_at(const void *base, smf_dtype dtype, int64_t offset) {
    return (view){base ? (char *)base + offset * (int64_t)smf_dtype_size(dtype) : NULL, dtype};
}

/* Reads the run that starts at `first` and ends by `end`, and gives its length. */
static int64_t read_run(const job *work, view from, int64_t first, int64_t end, float values[RUN]) {
    int64_t count = smf_min(RUN, end - first);
    work->kernels->widen(from.dtype, values, view_at(from.bytes, from.dtype, first).bytes, count);
    return count;
}

static void write_run(view to, int64_t first, const float *values, int64_t count) {
    smf_convert_from_f32(to.dtype, view_at(to.bytes, to.dtype, first).bytes, values, (size_t)count);
}

/* ---- Norm ---- */

static void add_to_residual(const job *work, view x, view residual) {
    for (int64_t first = 0; first < work->op->width; first += RUN) {
        float sums[RUN], old[RUN];
        int64_t count = read_run(work, x, first, work->op->width, sums);
        read_run(work, residual, first, work->op->width, old);
        for (int64_t i = 0; i < count; i++)
            sums[i] += old[i];
        write_run(residual, first, sums, count);
    }
}

/* The mean of x - centre, or of its square. */
static double moment(const job *work, view x, double centre, bool squared) {
    double lanes[SMF_CPU_LANES] = {0}, sum = 0;
    for (int64_t first = 0; first < work->op->width; first += RUN) {
        float values[RUN];
        int64_t count = read_run(work, x, first, work->op->width, values);
        for (int64_t i = 0; i < count; i++) {
            double deviation = values[i] - centre;
            lanes[i % SMF_CPU_LANES] += squared ? deviation * deviation : deviation;
        }
    }
    for (int lane = 0; lane < SMF_CPU_LANES; lane++)
        sum += lanes[lane];
    return sum / (double)work->op->width;
}

static void normalise(const job *work, view x, view weight, view bias, view y) {
    const smf_op_desc *op = work->op;
    float mean = op->norm == SMF_NORM_LAYER ? (float)moment(work, x, 0, false) : 0;
    float scale = (float)(1 / sqrt(moment(work, x, mean, true) + op->epsilon));
    for (int64_t first = 0; first < op->width; first += RUN) {
        float values[RUN], other[RUN];
        int64_t count = read_run(work, x, first, op->width, values);
        for (int64_t i = 0; i < count; i++)
            values[i] = (values[i] - mean) * scale;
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
        write_run(y, first, values, count);
    }
}

static void norm_token(const job *work, int64_t token) {
    const smf_op_desc *op = work->op;
    const smf_norm_args *args = work->args;
    for (int64_t head = 0; head < op->heads; head++) {
        view x = view_at(args->x, op->input_dtype, token * args->x_token_stride + head * args->x_head_stride);
        view residual = view_at(args->residual, op->input_dtype,
                                token * args->residual_token_stride + head * args->residual_head_stride);
        if (residual.bytes)
            add_to_residual(work, x, residual);
        int64_t own = op->weight_per_head ? head * op->width : 0;
        normalise(
            work, residual.bytes ? residual : x, view_at(args->weight, op->weight_dtype, own),
            view_at(args->bias, op->weight_dtype, own),
            view_at(args->y, args->out_dtype, token * args->y_token_stride + head * args->y_head_stride));
    }
}

/* ---- Rotary ---- */

static void turn_pair(float *a, float *b, float cos, float sin) {
    float turned_a = *a * cos - *b * sin;
    *b = *b * cos + *a * sin;
    *a = turned_a;
}

static void turn_halves(const job *work, view in, view out, const float *cos, const float *sin) {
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

static void turn_neighbours(const job *work, view in, view out, const float *cos, const float *sin) {
    for (int64_t first = 0; first < work->op->rotary_dim; first += RUN) {
        float values[RUN];
        int64_t count = read_run(work, in, first, work->op->rotary_dim, values);
        for (int64_t i = 0; i < count; i += 2)
            turn_pair(&values[i], &values[i + 1], cos[(first + i) / 2], sin[(first + i) / 2]);
        write_run(out, first, values, count);
    }
}

static void turn_head(const job *work, view in, view out, int64_t position) {
    const smf_op_desc *op = work->op;
    const smf_rotary_args *args = work->args;
    int64_t angles = position * args->table_stride;
    (op->interleaved ? turn_neighbours : turn_halves)(work, in, out, args->cos + angles, args->sin + angles);
    for (int64_t first = op->rotary_dim; in.bytes != out.bytes && first < op->head_dim; first += RUN) {
        float values[RUN];
        write_run(out, first, values, read_run(work, in, first, op->head_dim, values));
    }
}

static void rotary_token(const job *work, int64_t token) {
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

static smf_status check_positions(const job *work, smf_error *error) {
    const smf_rotary_args *args = work->args;
    for (int64_t token = 0; token < args->tokens; token++)
        if (args->positions[token] >= args->table_rows)
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                            "%s: positions[%" PRId64 "] is %d, past the table's %" PRId64
                            " rows; give longer cos and sin tables",
                            work->op->name, token, args->positions[token], args->table_rows);
    return SMF_OK;
}

/* ---- Activation ---- */

static void activation_token(const job *work, int64_t token) {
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

/* ---- Cache write ---- */

static void copy_head(const smf_op_desc *op, void *to, int64_t to_offset, const void *from,
                      int64_t from_offset) {
    int64_t size = (int64_t)smf_dtype_size(op->input_dtype);
    memcpy((char *)to + to_offset * size, (const char *)from + from_offset * size,
           (size_t)(op->head_dim * size));
}

static void cache_write_token(const job *work, int64_t token) {
    const smf_cache_write_args *args = work->args;
    if (args->slots[token] < 0)
        return;
    int64_t page = args->slots[token] / args->page_size, place = args->slots[token] % args->page_size;
    int64_t k_slot = page * args->k_cache_page_stride + place * args->k_cache_token_stride;
    int64_t v_slot = page * args->v_cache_page_stride + place * args->v_cache_token_stride;
    for (int64_t head = 0; head < work->op->kv_heads; head++) {
        copy_head(work->op, args->k_cache, k_slot + head * args->k_cache_head_stride, args->k,
                  token * args->k_token_stride + head * args->k_head_stride);
        copy_head(work->op, args->v_cache, v_slot + head * args->v_cache_head_stride, args->v,
                  token * args->v_token_stride + head * args->v_head_stride);
    }
}

static smf_status check_slots(const job *work, smf_error *error) {
    const smf_cache_write_args *args = work->args;
    for (int64_t token = 0; token < args->tokens; token++)
        if (args->slots[token] >= args->pages * args->page_size)
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                            "%s: slots[%" PRId64 "] is %" PRId64 ", past the cache's %" PRId64
                            " pages of %" PRId64 "; give -1 to skip a token",
                            work->op->name, token, args->slots[token], args->pages, args->page_size);
    return SMF_OK;
}

/* ---- Quantize ---- */

static void quantize_token(const job *work, int64_t token) {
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

static const struct {
    void (*run_token)(const job *work, int64_t token);
    smf_status (*check_indices)(const job *work, smf_error *error); /* or NULL */
} kinds[SMF_OP_KIND_END] = {
    [SMF_OP_NORM] = {norm_token, NULL},
    [SMF_OP_ROTARY] = {rotary_token, check_positions},
    [SMF_OP_ACTIVATION] = {activation_token, NULL},
    [SMF_OP_CACHE_WRITE] = {cache_write_token, check_slots},
    [SMF_OP_QUANTIZE] = {quantize_token, NULL},
};

static void token_task(void *work, size_t token, size_t only) {
    (void)only;
    kinds[((const job *)work)->op->kind].run_token(work, (int64_t)token);
}

smf_status smf_cpu_rows(smf_cpu *cpu, const smf_op_desc *op, int64_t tokens, const void *args,
                        smf_error *error) {
    job work = {cpu->kernels, op, args};
    if (kinds[op->kind].check_indices)
        SMF_TRY(kinds[op->kind].check_indices(&work, error));
    double token_values = fmax((double)op->heads + op->kv_heads, 1) * ((double)op->width + op->head_dim);
    smf_cpu_run(cpu, token_task, &work, tokens, 1, (double)tokens * token_values);
    return SMF_OK;
}
