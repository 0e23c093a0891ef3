/* The indexer on the CPU. A task scores all of one token's keys, with one head in each lane, and selects
 * among them by radix. */
#include "ops/latent_attention/cpu.h"

#include "base/arithmetic.h"
#include "cpu/cache_scales.h"
#include "formats/floats.h"
#include "indexer/layout.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

typedef struct indexer_job {
    smf_latent_batch batch;
    const smf_indexer_args *args;
    atomic_bool out_of_memory;
} indexer_job;

/* A token's queries by groups of SMF_CPU_LANES heads, a block of widened keys, and every key's score. */
typedef struct scratch {
    float *queries, *keys, *scores;
} scratch;

/* The chosen are the scores of a higher rank, and the first `ties` of this one. */
typedef struct cut {
    uint32_t rank;
    int64_t ties;
} cut;

/* Lane l sums the heads that are l modulo SMF_CPU_LANES, and then the lanes are added from left to right. */
static void score_block(const indexer_job *job, const scratch *own, const float *weights, int64_t keys,
                        float *scores) {
    const smf_op_desc *op = job->batch.op;
    float sums[SMF_CPU_KV_BLOCK][SMF_CPU_LANES] = {0};
    for (int64_t head = 0; head < op->heads; head += SMF_CPU_LANES) {
        float dots[SMF_CPU_KV_BLOCK * SMF_CPU_LANES] = {0};
        job->batch.kernels->multiply_lanes(
            dots, (smf_cpu_factors){own->keys, keys, op->head_dim, job->batch.pitch, 1},
            own->queries + head * op->head_dim);
        for (int64_t key = 0; key < keys; key++) {
            for (int lane = 0; lane < SMF_CPU_LANES; lane++) {
                float dot = dots[key * SMF_CPU_LANES + lane];
                sums[key][lane] += weights[head + lane] * (dot > 0 ? dot : 0);
            }
        }
    }
    for (int64_t key = 0; key < keys; key++) {
        scores[key] = 0;
        for (int lane = 0; lane < SMF_CPU_LANES; lane++)
            scores[key] += sums[key][lane];
    }
}

static void score_keys(const indexer_job *job, const scratch *own, int64_t token, smf_latent_token place) {
    const smf_op_desc *op = job->batch.op;
    float weights[SMF_LIMIT_HEADS] = {0};
    for (int64_t head = 0; head < op->heads; head++)
        weights[head] = job->args->weights[token * job->args->weights_stride + head];
    for (int64_t head = 0; head < op->heads; head += SMF_CPU_LANES)
        smf_latent_load_queries(&job->batch, token * op->heads + head,
                                smf_min(op->heads - head, SMF_CPU_LANES), own->queries + head * op->head_dim);
    for (int64_t first = 0; first <= place.position; first += SMF_CPU_KV_BLOCK) {
        int64_t keys = smf_min(place.position + 1 - first, SMF_CPU_KV_BLOCK);
        smf_latent_load_keys(&job->batch, place.sequence, NULL, first, keys, own->keys);
        score_block(job, own, weights, keys, own->scores + first);
    }
}

static uint32_t rank_of(float score) {
    return smf_indexer_rank(smf_f32_bits(score));
}

static cut find_cut(const float *scores, int64_t count, int64_t wanted) {
    cut found = {0, wanted};
    for (int shift = 32 - SMF_INDEXER_DIGIT_BITS; shift >= 0; shift -= SMF_INDEXER_DIGIT_BITS) {
        int64_t counts[SMF_INDEXER_DIGITS] = {0};
        for (int64_t i = 0; i < count; i++) {
            uint32_t digit = (rank_of(scores[i]) ^ found.rank) >> shift;
            if (digit < SMF_INDEXER_DIGITS)
                counts[digit]++;
        }
        uint32_t digit = SMF_INDEXER_DIGITS - 1;
        while (counts[digit] < found.ties)
            found.ties -= counts[digit--];
        found.rank |= digit << shift;
    }
    return found;
}

/* Returns how many keys it chose. */
static int64_t choose_keys(const indexer_job *job, const float *scores, int64_t count, int32_t *indices,
                           float *chosen_scores) {
    float scale = (float)job->batch.op->scale * cache_scale(job->args->cache_scale, 0);
    cut left = find_cut(scores, count, smf_min(count, job->batch.op->top_k));
    int64_t chosen = 0;
    for (int32_t position = 0; position < count; position++) {
        uint32_t rank = rank_of(scores[position]);
        if (rank < left.rank || (rank == left.rank && left.ties-- <= 0))
            continue;
        if (chosen_scores)
            chosen_scores[chosen] = scores[position] * scale;
        indices[chosen++] = position;
    }
    return chosen;
}

static void indexer_task(void *context, size_t task, size_t only) {
    (void)only;
    indexer_job *job = context;
    const smf_indexer_args *args = job->args;
    const smf_op_desc *op = job->batch.op;
    int64_t token = args->query_starts[0] + (int64_t)task, chosen = 0;
    smf_latent_token place = smf_latent_find_token(&job->batch.args, token);
    int32_t *indices = args->indices + token * args->indices_stride;
    float *scores = args->scores ? args->scores + token * op->top_k : NULL;
    if (place.position < op->top_k && !scores) {
        for (; chosen <= place.position; chosen++)
            indices[chosen] = (int32_t)chosen;
    } else {
        int64_t query_floats = smf_round_up(op->heads, SMF_CPU_LANES) * op->head_dim;
        int64_t key_floats = SMF_CPU_KV_BLOCK * job->batch.pitch;
        float *memory = smf_cpu_alloc_floats(query_floats + key_floats + place.position + 1);
        if (!memory) {
            atomic_store(&job->out_of_memory, true);
            return;
        }
        scratch own = {memory, memory + query_floats, memory + query_floats + key_floats};
        score_keys(job, &own, token, place);
        chosen = choose_keys(job, own.scores, place.position + 1, indices, scores);
        free(memory);
    }
    for (; chosen < op->top_k; chosen++) {
        indices[chosen] = -1;
        if (scores)
            scores[chosen] = -INFINITY;
    }
}

static smf_status check_call(const smf_op_desc *op, const void *arguments, smf_error *error) {
    (void)op;
    const smf_indexer_args *args = arguments;
    return smf_latent_check_batch(&SMF_LATENT_BATCH(args), args->cache_scale, error);
}

static smf_status run(smf_cpu *cpu, const smf_op_desc *op, const void *arguments, smf_error *error) {
    const smf_indexer_args *args = arguments;
    indexer_job job = {
        .batch = {cpu->kernels, op, SMF_LATENT_BATCH(args), smf_round_up(op->head_dim, SMF_CPU_LANES)},
        .args = args};
    smf_cpu_run(cpu, indexer_task, &job, args->query_starts[args->sequences] - args->query_starts[0], 1,
                smf_latent_count_pairs(&job.batch.args) * op->heads * op->head_dim);
    return atomic_load(&job.out_of_memory) ? SMF_FAIL_MEMORY(error) : SMF_OK;
}

const smf_cpu_op smf_indexer_cpu = {"index-lanes16-r1", check_call, .run = run,
                                    .fp8_cache_recipe = "index-fp8kv-lanes16-r1"};
