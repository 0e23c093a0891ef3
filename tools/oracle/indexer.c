/* The indexer's choice is exact unless a score lies within its error of the one at the cut. The slots that
 * such a doubt can move have no reference. Equal scores are taken for those of equal keys, which stay equal.
 */
#include "oracle/latent.h"

#include <math.h>
#include <stdlib.h>

typedef struct scored_key {
    oracle_value score;
    int64_t position;
} scored_key;

/* A dot product of d terms is off by at most d 2^-24 of their magnitudes, and each head adds a rounding. */
static oracle_value score_of(const smf_op_desc *op, const float *queries, const float *weights,
                             const float *key) {
    oracle_value score = {0, 0};
    for (int head = 0; head < op->heads; head++, queries += op->head_dim) {
        double dot = 0, magnitude = 0;
        for (int i = 0; i < op->head_dim; i++) {
            dot += (double)queries[i] * key[i];
            magnitude += fabs((double)queries[i] * key[i]);
        }
        double error = magnitude * (op->head_dim + 8) * ORACLE_F32_ROUNDING;
        score.value += weights[head] * fmax(dot, 0);
        if (dot > -error)
            score.bound += fabsf(weights[head]) * (error + fabs(dot) * (op->heads + 8) * ORACLE_F32_ROUNDING);
    }
    return score;
}

static int best_first(const void *left, const void *right) {
    const scored_key *a = left, *b = right;
    return a->score.value != b->score.value ? (a->score.value < b->score.value ? 1 : -1)
                                            : (a->position > b->position) - (a->position < b->position);
}

static int by_position(const void *left, const void *right) {
    const scored_key *a = left, *b = right;
    return (a->position > b->position) - (a->position < b->position);
}

static void score_keys(const oracle_call *call, int64_t row, oracle_token token, float *queries,
                       scored_key *keys) {
    const smf_op_desc *op = &call->call->desc;
    float buffer[ORACLE_RUN], weight_buffer[ORACLE_RUN];
    for (int64_t head = 0; head < op->heads; head++)
        memcpy(queries + head * op->head_dim,
               oracle_read(call, "q", (oracle_run){row, head, 0, op->head_dim}, buffer),
               (size_t)op->head_dim * sizeof *queries);
    const float *weights = oracle_read(call, "weights", (oracle_run){row, 0, 0, op->heads}, weight_buffer);
    for (int64_t position = 0; position <= token.position; position++)
        keys[position] = (scored_key){
            score_of(op, queries, weights, oracle_read_cached(call, token.sequence, position, buffer)),
            position};
}

/* The positions from `first` to `last`, among which the choice is in doubt. */
typedef struct doubt {
    int64_t first, last;
} doubt;

/* The keys are in order from the best, and there are more than top_k. */
static doubt find_doubt(const scored_key *keys, int64_t count, int64_t top_k) {
    double lowest_in = INFINITY, highest_out = -INFINITY, cut = keys[top_k - 1].score.value;
    for (int64_t i = 0; i < count; i++) {
        if (i < top_k)
            lowest_in = fmin(lowest_in, keys[i].score.value - keys[i].score.bound);
        else
            highest_out = fmax(highest_out, keys[i].score.value + keys[i].score.bound);
    }
    doubt found = {count, -1};
    bool has_rivals = false;
    for (int64_t i = 0; i < count; i++) {
        oracle_value score = keys[i].score;
        if (i < top_k ? score.value - score.bound > highest_out : score.value + score.bound < lowest_in)
            continue;
        has_rivals |= score.value != cut;
        found = (doubt){smf_min(found.first, keys[i].position), smf_max(found.last, keys[i].position)};
    }
    return has_rivals ? found : (doubt){count, -1};
}

static smf_status expect(oracle_call *call, const harness_tensor *output, oracle_run run,
                         oracle_value *expected, smf_error *error) {
    const smf_op_desc *op = &call->call->desc;
    oracle_token token = oracle_token_at(call, run.row);
    int64_t count = token.position + 1, chosen = smf_min(count, op->top_k);
    bool is_score = !harness_holds_indices(output);
    for (int64_t i = 0; i < run.count; i++)
        expected[i] = (oracle_value){is_score                 ? -INFINITY
                                     : run.first + i < chosen ? (double)(run.first + i)
                                                              : -1,
                                     0};
    if (run.first >= chosen || (count == chosen && !is_score))
        return SMF_OK;

    scored_key *keys =
        malloc((size_t)count * sizeof *keys + (size_t)op->heads * (size_t)op->head_dim * sizeof(float));
    if (!keys)
        return SMF_FAIL_MEMORY(error);
    score_keys(call, run.row, token, (float *)(keys + count), keys);
    qsort(keys, (size_t)count, sizeof *keys, best_first);
    doubt unsure = count > chosen ? find_doubt(keys, count, chosen) : (doubt){count, -1};
    qsort(keys, (size_t)chosen, sizeof *keys, by_position);
    double scale = op->scale * oracle_cache_scale(call, "cache_scale", 0);
    for (int64_t slot = run.first; slot < smf_min(run.first + run.count, chosen); slot++, expected++) {
        const scored_key *key = &keys[slot];
        *expected = is_score ? (oracle_value){key->score.value * scale, key->score.bound * scale}
                             : (oracle_value){(double)key->position, 0};
        if (key->position >= unsure.first && key->position <= unsure.last)
            expected->bound = -1;
    }
    free(keys);
    return SMF_OK;
}

const oracle oracle_indexer = {expect, oracle_latent_sizes, .choose_index = oracle_latent_index};
