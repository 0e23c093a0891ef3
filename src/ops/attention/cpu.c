/* Paged attention on the CPU. Each query walks its own positions upwards, in blocks aligned to absolute
 * position. Neighbouring queries share only the widened keys and values. */
#include "base/arithmetic.h"
#include "base/error.h"
#include "cpu/backend.h"
#include "cpu/cache_scales.h"
#include "cpu/logarithm.h"

#include <smforge/memory.h>

#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    TASK_QUERIES = 32
};

/* The queries of one KV head are numbered token * group + head in the group. */
typedef struct attention_job {
    const smf_cpu_kernels *kernels;
    const smf_op_desc *op;
    const smf_attention_args *args;
    int64_t group, pitch;
    atomic_bool out_of_memory;
} attention_job;

/* Consecutive queries of one sequence and KV head. */
typedef struct query_tile {
    int64_t sequence, kv_head;
    int64_t first, count;
    smf_cpu_query queries[TASK_QUERIES];
    smf_cpu_kv_block block;
} query_tile;

typedef struct span {
    int64_t first, end;
} span;

static span visible_positions(const smf_op_desc *op, const smf_attention_args *args, int64_t sequence,
                              int64_t token) {
    int64_t length = args->kv_lengths[sequence];
    int64_t through_own = length - (args->query_starts[sequence + 1] - token) + 1;
    span seen = {0, op->non_causal ? length : through_own};
    if (op->window)
        seen = (span){smf_max(0, through_own - op->window), smf_min(seen.end, through_own - 1 + op->window)};
    if (op->chunk) {
        int64_t start = (through_own - 1) / op->chunk * op->chunk;
        seen = (span){smf_max(seen.first, start), smf_min(seen.end, start + op->chunk)};
    }
    if (op->spans && args->span_ends)
        seen.end = smf_max(seen.end, args->span_ends[token]);
    return seen;
}

static span query_positions(const attention_job *job, const query_tile *tile, int64_t query) {
    return visible_positions(job->op, job->args, tile->sequence, (tile->first + query) / job->group);
}

/* For a sequence whose length is valid. */
static smf_status check_spans(const smf_attention_args *args, int64_t sequence, smf_error *error) {
    int64_t end = args->query_starts[sequence + 1], length = args->kv_lengths[sequence];
    for (int64_t token = args->query_starts[sequence]; token < end; token++) {
        int64_t position = length - (end - token), span_end = args->span_ends[token];
        if (span_end != 0 && (span_end <= position || span_end > length))
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                            "span_ends[%" PRId64 "] is %" PRId64
                            ", but must be 0, or above its position (%" PRId64
                            ") and at most kv_lengths (%" PRId64 "); give a span's tokens in one call",
                            token, span_end, position, length);
        if (span_end > position + 1 && args->span_ends[token + 1] != span_end)
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                            "span_ends[%" PRId64 "] is %" PRId64
                            ", but the next token of that span gives %" PRId32,
                            token, span_end, args->span_ends[token + 1]);
    }
    return SMF_OK;
}

static smf_status check_sequence(const smf_op_desc *op, const smf_attention_args *args, int64_t sequence,
                                 smf_error *error) {
    int64_t start = args->query_starts[sequence], end = args->query_starts[sequence + 1];
    int64_t length = args->kv_lengths[sequence];
    if (start < 0 || end < start || end > args->tokens)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "query_starts goes from %" PRId64 " to %" PRId64
                        ", but must rise within 0 to tokens (%" PRId64 ")",
                        start, end, args->tokens);
    if (end == start)
        return SMF_OK;
    if (end - start > args->max_query_len)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "its %" PRId64 " new tokens exceed max_query_len (%" PRId64 ")", end - start,
                        args->max_query_len);
    if (length < end - start)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "kv_lengths is %" PRId64 ", but must include the %" PRId64 " new tokens", length,
                        end - start);
    if (length > args->max_kv_len || smf_ceil_div(length, args->page_size) > args->table_stride)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "kv_lengths is %" PRId64 ", past max_kv_len (%" PRId64 ") or block_table's %" PRId64
                        " pages of %" PRId64,
                        length, args->max_kv_len, args->table_stride, args->page_size);
    /* Pages before the window or the chunk are never read, so a server may have freed them. */
    int64_t first = visible_positions(op, args, sequence, start).first;
    for (int64_t entry = first / args->page_size; entry * args->page_size < length; entry++) {
        int32_t page = args->block_table[sequence * args->table_stride + entry];
        if (page < 0 || page >= args->pages)
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                            "block_table entry %" PRId64 " is %" PRId32 ", but the cache has %" PRId64
                            " pages",
                            entry, page, args->pages);
    }
    return op->spans && args->span_ends ? check_spans(args, sequence, error) : SMF_OK;
}

static smf_status check_batch(const smf_op_desc *op, const void *arguments, smf_error *error) {
    const smf_attention_args *args = arguments;
    SMF_TRY(check_cache_scales(op, "k_scale", args->k_scale, error));
    SMF_TRY(check_cache_scales(op, "v_scale", args->v_scale, error));
    for (int64_t sequence = 0; sequence < args->sequences; sequence++)
        SMF_TRY(smf_prefix_failure(check_sequence(op, args, sequence, error), error, "sequence %" PRId64 ": ",
                                   sequence));
    return SMF_OK;
}

static void widen_head(const attention_job *job, smf_dtype dtype, float *to, const void *tensor,
                       int64_t element) {
    job->kernels->widen(dtype, to, (const char *)tensor + element * (int64_t)smf_dtype_size(dtype),
                        job->op->head_dim);
}

static void load_block(const attention_job *job, query_tile *tile, span positions) {
    const smf_attention_args *args = job->args;
    const int32_t *table = args->block_table + tile->sequence * args->table_stride;
    for (int64_t position = positions.first; position < positions.end; position++) {
        int64_t page = table[position / args->page_size], slot = position % args->page_size;
        int64_t row = position % SMF_CPU_KV_BLOCK * job->pitch;
        widen_head(job, job->op->weight_dtype, tile->block.k + row, args->k,
                   page * args->k_page_stride + slot * args->k_token_stride +
                       tile->kv_head * args->k_head_stride);
        widen_head(job, job->op->weight_dtype, tile->block.v + row, args->v,
                   page * args->v_page_stride + slot * args->v_token_stride +
                       tile->kv_head * args->v_head_stride);
    }
}

static span within_block(span positions, int64_t start) {
    return (span){smf_max(positions.first, start), smf_min(positions.end, start + SMF_CPU_KV_BLOCK)};
}

static void walk_blocks(const attention_job *job, query_tile *tile) {
    span all = {query_positions(job, tile, 0).first, query_positions(job, tile, tile->count - 1).end};
    for (int64_t start = all.first - all.first % SMF_CPU_KV_BLOCK; start < all.end;
         start += SMF_CPU_KV_BLOCK) {
        load_block(job, tile, within_block(all, start));
        for (int64_t i = 0; i < tile->count; i++) {
            span seen = within_block(query_positions(job, tile, i), start);
            if (seen.first < seen.end)
                job->kernels->attend(&tile->queries[i], &tile->block, (int)(seen.first - start),
                                     (int)(seen.end - start));
        }
    }
}

/* Coarser than smf_cpu_log, but a part of the recipe. */
static double natural_log(double value) {
    int exponent;
    double fraction = frexp(value, &exponent);
    return smf_cpu_log_series((fraction - 1) / (fraction + 1), 25) + exponent * M_LN2;
}

/* By its series, for an exponent of at most 0. The last bit of the C library's exp differs between systems.
 */
static float decay(double exponent) {
    if (!(exponent > -128))
        return isnan(exponent) ? NAN : 0;
    double halvings = floor(-exponent / M_LN2), rest = exponent + halvings * M_LN2, series = 1;
    for (int power = 12; power > 0; power--)
        series = series * rest / power + 1;
    return (float)ldexp(series, -(int)halvings);
}

/* A sink is one more key, whose value is zero. */
static void join_sink(const attention_job *job, smf_cpu_query *query, float logit) {
    if (logit > query->max) {
        float rescale = decay((double)query->max - logit);
        for (int64_t i = 0; i < job->op->head_dim; i++)
            query->out[i] *= rescale;
        query->sum = query->sum * rescale + 1;
        query->max = logit;
    } else {
        query->sum += decay((double)logit - query->max);
    }
}

static void store_query(const attention_job *job, smf_cpu_query *query, int64_t token, int64_t head) {
    const smf_attention_args *args = job->args;
    if (job->op->sinks)
        join_sink(job, query, args->sink_logits[head]);
    float scale = cache_scale(args->v_scale, head / job->group);
    for (int64_t i = 0; i < job->op->head_dim; i++)
        query->out[i] = query->out[i] / query->sum * scale;
    int64_t element = token * args->out_token_stride + head * args->out_head_stride;
    smf_convert_from_f32(args->out_dtype,
                         (char *)args->out + element * (int64_t)smf_dtype_size(args->out_dtype), query->out,
                         (size_t)job->op->head_dim);
    if (args->lse)
        args->lse[token * job->op->heads + head] = (float)(query->max + natural_log(query->sum));
}

/* Computes one tile. rows is scratch space for the q and the output of each of its queries. */
static void attend_tile(const attention_job *job, query_tile *tile, float *rows) {
    const smf_attention_args *args = job->args;
    int64_t group = job->group, first_head = tile->kv_head * group;
    memset(rows, 0, (size_t)(2 * tile->count * job->pitch) * sizeof *rows);
    for (int64_t i = 0, query = tile->first; i < tile->count; i++, query++) {
        float *q = rows + 2 * i * job->pitch;
        widen_head(job, job->op->input_dtype, q, args->q,
                   query / group * args->q_token_stride + (first_head + query % group) * args->q_head_stride);
        tile->queries[i] = (smf_cpu_query){.q = q, .out = q + job->pitch, .max = -INFINITY};
    }
    walk_blocks(job, tile);
    for (int64_t i = 0, query = tile->first; i < tile->count; i++, query++)
        store_query(job, &tile->queries[i], query / group, first_head + query % group);
}

static int64_t sequence_of_token(const smf_attention_args *args, int64_t token) {
    int64_t low = 0, high = args->sequences - 1;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (args->query_starts[middle + 1] > token)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void attention_task(void *context, size_t kv_head, size_t task) {
    attention_job *job = context;
    const smf_attention_args *args = job->args;
    int64_t block_floats = SMF_CPU_KV_BLOCK * job->pitch;
    float *memory = smf_cpu_alloc_floats(2 * (block_floats + TASK_QUERIES * job->pitch));
    if (!memory) {
        atomic_store(&job->out_of_memory, true);
        return;
    }
    if (job->pitch != job->op->head_dim)
        memset(memory, 0, (size_t)(2 * block_floats) * sizeof *memory);
    query_tile tile = {
        .kv_head = (int64_t)kv_head,
        .first = args->query_starts[0] * job->group + (int64_t)task * TASK_QUERIES,
        .block = {.k = memory,
                  .v = memory + block_floats,
                  .pitch = job->pitch,
                  .scale = (float)job->op->scale * cache_scale(args->k_scale, (int64_t)kv_head),
                  .softcap = (float)job->op->softcap}};
    int64_t end = smf_min(tile.first + TASK_QUERIES, args->query_starts[args->sequences] * job->group);
    for (; tile.first < end; tile.first += tile.count) {
        tile.sequence = sequence_of_token(args, tile.first / job->group);
        tile.count = smf_min(end, args->query_starts[tile.sequence + 1] * job->group) - tile.first;
        attend_tile(job, &tile, memory + 2 * block_floats);
    }
    free(memory);
}

static smf_status run(smf_cpu *cpu, const smf_op_desc *op, const void *arguments, smf_error *error) {
    const smf_attention_args *args = arguments;
    int64_t tokens = 0;
    double scores = 0;
    for (int64_t sequence = 0; sequence < args->sequences; sequence++) {
        int64_t new_tokens = args->query_starts[sequence + 1] - args->query_starts[sequence];
        tokens += new_tokens;
        scores += (double)new_tokens * args->kv_lengths[sequence] * op->heads;
    }
    if (tokens == 0)
        return SMF_OK;
    attention_job job = {.kernels = cpu->kernels,
                         .op = op,
                         .args = args,
                         .group = op->heads / op->kv_heads,
                         .pitch = smf_round_up(op->head_dim, SMF_CPU_HEAD_PADDING)};
    smf_cpu_run(cpu, attention_task, &job, op->kv_heads, smf_ceil_div(tokens * job.group, TASK_QUERIES),
                2 * scores * op->head_dim);
    return atomic_load(&job.out_of_memory) ? SMF_FAIL_MEMORY(error) : SMF_OK;
}

const smf_cpu_op smf_attention_cpu = {"softmax-lanes16-r1", check_batch, .run = run,
                                      .fp8_cache_recipe = "softmax-fp8kv-lanes16-r1"};
