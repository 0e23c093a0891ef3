/* Grouped GEMM on the CPU: sorts the pairs by expert, and runs each expert's as passes of the dense GEMM. */
#include "ops/gemm/cpu.h"

#include "base/arena.h"
#include "cpu/rows.h"

#include <inttypes.h>
#include <string.h>

static smf_status check_ids(const smf_op_desc *op, const void *arguments, smf_error *error) {
    const smf_grouped_gemm_args *args = arguments;
    for (int64_t pair = 0; args->expert_ids && pair < args->tokens * op->top_k; pair++)
        if (args->expert_ids[pair] >= op->experts)
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                            "expert_ids gives token %" PRId64
                            " the expert %d, past the last of %d; give -1 to skip a choice",
                            pair / op->top_k, args->expert_ids[pair], op->experts);
    return SMF_OK;
}

/* Negative for a pair that has none. */
static int64_t expert_of(const smf_op_desc *op, const smf_grouped_gemm_args *args, int64_t pair) {
    return args->expert_ids ? args->expert_ids[pair] : pair % op->top_k;
}

static smf_cpu_gemm_row row_of(const smf_op_desc *op, const smf_grouped_gemm_args *args, int64_t pair) {
    int64_t token = pair / op->top_k, choice = pair % op->top_k;
    bool is_shared = op->grouping == SMF_GROUPING_BY_TOKEN;
    return (smf_cpu_gemm_row){.x = token * args->x_token_stride +
                                   (is_shared ? 0 : choice * args->x_choice_stride),
                              .y = token * args->y_token_stride + choice * args->y_choice_stride,
                              .scale = is_shared ? token : pair};
}

typedef struct weighing {
    smf_cpu_job job;
    void *weighed; /* [pairs, k] */
} weighing;

static void weigh_task(void *job, size_t pair, size_t only) {
    (void)only;
    const weighing *work = job;
    const smf_op_desc *op = work->job.op;
    const smf_grouped_gemm_args *args = work->job.args;
    view from = view_at(args->x, op->input_dtype, row_of(op, args, (int64_t)pair).x);
    view to = view_at(work->weighed, op->input_dtype, (int64_t)pair * op->k);
    float values[RUN];
    for (int64_t first = 0; first < op->k; first += RUN) {
        int64_t count = read_run(&work->job, from, first, op->k, values);
        for (int64_t i = 0; i < count; i++)
            values[i] *= args->input_weights[pair];
        write_run(to, first, values, count);
    }
}

/* A counting sort. Afterwards an expert's rows end at its entry of `ends`, which starts as zeros. */
static void sort_pairs(const smf_op_desc *op, const smf_grouped_gemm_args *args, int64_t *ends,
                       smf_cpu_gemm_row *rows) {
    int64_t pairs = args->tokens * op->top_k;
    for (int64_t pair = 0; pair < pairs; pair++)
        if (expert_of(op, args, pair) >= 0)
            ends[expert_of(op, args, pair) + 1]++;
    for (int64_t expert = 1; expert < op->experts; expert++)
        ends[expert] += ends[expert - 1];
    for (int64_t pair = 0; pair < pairs; pair++) {
        smf_cpu_gemm_row row = row_of(op, args, pair);
        int64_t expert = expert_of(op, args, pair);
        row.x = args->input_weights ? pair * op->k : row.x;
        if (expert >= 0)
            rows[ends[expert]++] = row;
        else
            memset((char *)args->y + row.y * (int64_t)smf_dtype_size(args->out_dtype), 0,
                   (size_t)op->n * smf_dtype_size(args->out_dtype));
    }
}

static smf_gemm_args dense_call(const smf_op_desc *op, const smf_grouped_gemm_args *args, const void *x,
                                int64_t expert) {
    return (smf_gemm_args){
        .x = x,
        .w = view_at(args->w, op->weight_dtype, expert * args->w_expert_stride).bytes,
        .w_stride = args->w_stride,
        .packed = args->packed ? (const char *)args->packed + expert * smf_packed_matrix_bytes(op) : NULL,
        .bias = view_at(args->bias, op->output_dtype, expert * op->n).bytes,
        .x_scale = args->x_scale,
        .w_scale = args->w_scale ? args->w_scale + expert * op->n : NULL,
        .y = args->y,
        .out_dtype = args->out_dtype,
    };
}

static smf_status run(smf_cpu *cpu, const smf_op_desc *op, const void *arguments, smf_error *error) {
    const smf_grouped_gemm_args *args = arguments;
    int64_t pairs = args->tokens * op->top_k, most_rows = smf_cpu_gemm_method_of(op)->most_rows, count = 0;
    SMF_SCOPED_ARENA(arena);
    int64_t *ends = smf_arena_alloc(&arena, (size_t)op->experts + 1, sizeof *ends);
    smf_cpu_gemm_row *rows = smf_arena_alloc(&arena, (size_t)pairs, sizeof *rows);
    smf_cpu_gemm_pass *passes =
        smf_arena_alloc(&arena, (size_t)(smf_min(pairs, op->experts) + pairs / most_rows), sizeof *passes);
    weighing weights = {{cpu->kernels, op, args}, NULL};
    if (args->input_weights)
        weights.weighed =
            smf_arena_alloc(&arena, (size_t)pairs, (size_t)op->k * smf_dtype_size(op->input_dtype));
    if (!ends || !rows || !passes || arena.failed)
        return SMF_FAIL_MEMORY(error);

    if (weights.weighed)
        smf_cpu_run(cpu, weigh_task, &weights, pairs, 1, (double)pairs * (double)op->k);
    sort_pairs(op, args, ends, rows);
    for (int64_t expert = 0, first = 0; expert < op->experts; expert++) {
        for (int64_t left = ends[expert] - first; left > 0; left = ends[expert] - first) {
            passes[count] =
                (smf_cpu_gemm_pass){cpu->kernels,
                                    op,
                                    dense_call(op, args, weights.weighed ? weights.weighed : args->x, expert),
                                    rows,
                                    .first_row = first,
                                    .rows = smf_ceil_div(left, smf_ceil_div(left, most_rows))};
            first += passes[count++].rows;
        }
    }
    return count > 0 ? smf_cpu_gemm_run(cpu, passes, count, error) : SMF_OK;
}

const smf_cpu_op smf_grouped_gemm_cpu = {SMF_CPU_GEMM_RECIPE, .check_indices = check_ids, .run = run,
                                         .packed_recipes = smf_cpu_packed_gemm_recipes};
