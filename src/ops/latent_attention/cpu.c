/* Latent attention on the CPU. A task has one query in each lane, and takes them through their keys in
 * blocks. Each score and each output is one chain of fused multiply-adds. */
#include "ops/latent_attention/cpu.h"

#include "base/arithmetic.h"
#include "cpu/cache_scales.h"

#include <smforge/memory.h>

#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

typedef struct latent_job {
    smf_latent_batch batch;
    const smf_latent_attention_args *args;
    atomic_bool out_of_memory;
} latent_job;

/* Consecutive queries of one sequence, or of one token if that has a list. */
typedef struct query_tile {
    int64_t first, count;
    smf_latent_token token; /* the first query's */
    float *queries, *keys, *out;
} query_tile;

static const int32_t *list_of(const smf_latent_attention_args *args, int64_t token) {
    return args->indices ? args->indices + token * args->indices_stride : NULL;
}

static smf_status check_list(const smf_op_desc *op, const int32_t *list, int64_t token, int64_t position,
                             smf_error *error) {
    for (int slot = 0; slot < op->top_k; slot++) {
        bool is_in_order = slot == 0 || (list[slot - 1] >= 0 && list[slot - 1] < list[slot]);
        if (list[slot] < 0 ? slot == 0 : !is_in_order || list[slot] > position)
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                            "indices[%" PRId64 ", %d] is %" PRId32 "; give that token one or more rising "
                            "positions up to its own, %" PRId64 ", and then -1",
                            token, slot, list[slot], position);
    }
    return SMF_OK;
}

static smf_status check_call(const smf_op_desc *op, const void *arguments, smf_error *error) {
    const smf_latent_attention_args *args = arguments;
    smf_attention_args batch = SMF_LATENT_BATCH(args);
    SMF_TRY(smf_latent_check_batch(&batch, args->cache_scale, error));
    if (!args->indices || args->sequences == 0)
        return SMF_OK;
    /* Python checks a simulated call before its strides are settled. */
    int64_t stride = args->indices_stride ? args->indices_stride : op->top_k;
    for (int64_t token = args->query_starts[0]; token < args->query_starts[args->sequences]; token++)
        SMF_TRY(check_list(op, args->indices + token * stride, token,
                           smf_latent_find_token(&batch, token).position, error));
    return SMF_OK;
}

static int64_t keys_seen(const latent_job *job, const query_tile *tile, int64_t lane) {
    const smf_op_desc *op = job->batch.op;
    int64_t token = tile->first / op->heads, listed = op->top_k;
    if (op->top_k == 0)
        return tile->token.position + 1 +
               ((tile->first + smf_min(lane, tile->count - 1)) / op->heads - token);
    for (listed = smf_min(listed, tile->token.position + 1); list_of(job->args, token)[listed - 1] < 0;)
        listed--;
    return listed;
}

static void store_tile(const latent_job *job, const query_tile *tile, const float *sums) {
    const smf_latent_attention_args *args = job->args;
    const smf_op_desc *op = job->batch.op;
    float row[SMF_LIMIT_HEAD_DIM], scale = cache_scale(args->cache_scale, 0);
    for (int64_t lane = 0, query = tile->first; lane < tile->count; lane++, query++) {
        /* A masked key changes nothing but the sign of a zero. */
        for (int64_t i = 0; i < op->latent_dim; i++)
            row[i] = tile->out[i * SMF_CPU_LANES + lane] / sums[lane] * scale + 0.F;
        int64_t element =
            query / op->heads * args->out_token_stride + query % op->heads * args->out_head_stride;
        smf_convert_from_f32(args->out_dtype,
                             (char *)args->out + element * (int64_t)smf_dtype_size(args->out_dtype), row,
                             (size_t)op->latent_dim);
    }
}

static void attend_tile(const latent_job *job, const query_tile *tile) {
    const smf_latent_batch *batch = &job->batch;
    const smf_op_desc *op = batch->op;
    smf_cpu_lane_softmax softmax = {.scale = (float)op->scale * cache_scale(job->args->cache_scale, 0),
                                    .out = tile->out,
                                    .columns = op->latent_dim};
    int64_t ends[SMF_CPU_LANES];
    for (int lane = 0; lane < SMF_CPU_LANES; lane++) {
        ends[lane] = keys_seen(job, tile, lane);
        softmax.max[lane] = -INFINITY;
    }
    smf_latent_load_queries(batch, tile->first, tile->count, tile->queries);
    memset(tile->out, 0, (size_t)batch->pitch * SMF_CPU_LANES * sizeof(float));
    for (int64_t first = 0, end = ends[SMF_CPU_LANES - 1]; first < end; first += SMF_CPU_KV_BLOCK) {
        int64_t keys = smf_min(end - first, SMF_CPU_KV_BLOCK);
        float scores[SMF_CPU_KV_BLOCK * SMF_CPU_LANES] = {0};
        smf_latent_load_keys(batch, tile->token.sequence, list_of(job->args, tile->first / op->heads), first,
                             keys, tile->keys);
        batch->kernels->multiply_lanes(
            scores, (smf_cpu_factors){tile->keys, keys, op->head_dim, batch->pitch, 1}, tile->queries);
        for (int lane = 0; lane < SMF_CPU_LANES; lane++)
            softmax.seen[lane] = (float)smf_min(ends[lane] - first, keys);
        batch->kernels->weigh_lanes(&softmax, scores, (int)keys);
        batch->kernels->multiply_lanes(
            tile->out, (smf_cpu_factors){tile->keys, op->latent_dim, keys, 1, batch->pitch}, scores);
    }
    store_tile(job, tile, softmax.sum);
}

static void latent_task(void *context, size_t task, size_t only) {
    (void)only;
    latent_job *job = context;
    const int32_t *starts = job->args->query_starts;
    int64_t heads = job->batch.op->heads, lane_floats = job->batch.pitch * SMF_CPU_LANES;
    float *memory = smf_cpu_alloc_floats(2 * lane_floats + SMF_CPU_KV_BLOCK * job->batch.pitch);
    if (!memory) {
        atomic_store(&job->out_of_memory, true);
        return;
    }
    query_tile tile = {.first = starts[0] * heads + (int64_t)task * SMF_CPU_LANES,
                       .queries = memory,
                       .out = memory + lane_floats,
                       .keys = memory + 2 * lane_floats};
    int64_t end = smf_min(tile.first + SMF_CPU_LANES, starts[job->args->sequences] * heads);
    for (; tile.first < end; tile.first += tile.count) {
        tile.token = smf_latent_find_token(&job->batch.args, tile.first / heads);
        int64_t end_token = job->args->indices ? tile.first / heads + 1 : starts[tile.token.sequence + 1];
        tile.count = smf_min(end, end_token * heads) - tile.first;
        attend_tile(job, &tile);
    }
    free(memory);
}

static smf_status run(smf_cpu *cpu, const smf_op_desc *op, const void *arguments, smf_error *error) {
    const smf_latent_attention_args *args = arguments;
    latent_job job = {
        .batch = {cpu->kernels, op, SMF_LATENT_BATCH(args), smf_round_up(op->head_dim, SMF_CPU_LANES)},
        .args = args};
    int64_t tokens = args->query_starts[args->sequences] - args->query_starts[0];
    smf_cpu_run(cpu, latent_task, &job, smf_ceil_div(tokens * op->heads, SMF_CPU_LANES), 1,
                smf_latent_count_pairs(&job.batch.args) * op->heads * (op->head_dim + op->latent_dim));
    return atomic_load(&job.out_of_memory) ? SMF_FAIL_MEMORY(error) : SMF_OK;
}

const smf_cpu_op smf_latent_attention_cpu = {"latent-chain-r1", check_call, .run = run,
                                             .fp8_cache_recipe = "latent-fp8kv-chain-r1"};
