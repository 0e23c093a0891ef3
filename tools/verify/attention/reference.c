/* Attention in double precision, with a bound on each value's error. The bound has three parts:
 *  - Scores. A dot product of d terms is off by at most d 2^-24 of their magnitudes; scaling, a soft cap and
 *    exp2 add a few 2^-22. A weight's relative error is its score's absolute one.
 *  - Weights, which a tensor core takes in 16 bits. These roundings are independent, so their sum stays
 * within 5 half-steps of its terms' Euclidean norm: over 8 standard deviations.
 *  - Sums, where each key costs 2^-23 of the running total, as in a GEMM.
 * A zero query has exact scores and weights, which leaves the last part alone. */
#include "verify/attention/attention.h"

#include "base/arithmetic.h"

#include <smforge/memory.h>

#include <math.h>
#include <stdlib.h>

enum {
    MOST_HEADS = 16,   /* past it, and in a real shape, each token's heads are sampled */
    SAMPLED_HEADS = 4, /* besides the first and the last */
    DEVIATIONS = 5,
    SMALL_CAP = 256,
};

typedef struct head_sums {
    double *value;
    float *magnitude, *square; /* sums of |weight * v| and of its square */
} head_sums;

typedef struct head_job {
    const verify_trial *trial;
    verify_token token;
    int64_t first_key, keys, kv_head;
    float *query;
    void *query_bytes;
    double *weights;
    head_sums sums;
} head_job;

typedef struct softmax {
    double lse;
    double score_error; /* the largest */
    double weight_norm;
} softmax;

/* Leaves the scores in job->weights. Returns the largest, and the largest error of any. */
static verify_expected compute_scores(const head_job *job) {
    const smf_op_desc *desc = &job->trial->shape->desc;
    verify_expected largest = {-INFINITY, 0};
    for (int64_t j = 0; j < job->keys; j++) {
        const float *key =
            verify_attention_key(job->trial, job->token.sequence, job->first_key + j, job->kv_head).values;
        double dot = 0, magnitude = 0;
        for (int i = 0; i < desc->head_dim; i++) {
            dot += (double)job->query[i] * key[i];
            magnitude += fabs((double)job->query[i] * key[i]);
        }
        double score = dot * desc->scale;
        double error = magnitude * fabs(desc->scale) * (desc->head_dim + 8) * 0x1p-24;
        if (desc->softcap > 0) {
            score = desc->softcap * tanh(score / desc->softcap);
            /* A small cap may multiply tanh's absolute error. A large one must not. */
            error += magnitude > 0 ? fmin(desc->softcap, fmax(SMALL_CAP, 4 * fabs(score))) * 0x1p-20 : 0;
        }
        job->weights[j] = score;
        largest = (verify_expected){fmax(largest.value, score), fmax(largest.bound, error)};
    }
    return largest;
}

static softmax compute_weights(const head_job *job) {
    verify_expected largest = compute_scores(job);
    double sum = 0, squares = 0;
    for (int64_t j = 0; j < job->keys; j++)
        sum += job->weights[j] = exp(job->weights[j] - largest.value);
    for (int64_t j = 0; j < job->keys; j++) {
        job->weights[j] /= sum;
        squares += job->weights[j] * job->weights[j];
    }
    return (softmax){largest.value + log(sum), largest.bound, sqrt(squares)};
}

static void sum_values(const head_job *job, int head_dim) {
    head_sums sums = job->sums;
    for (int i = 0; i < head_dim; i++)
        sums.value[i] = sums.magnitude[i] = sums.square[i] = 0;
    for (int64_t j = 0; j < job->keys; j++) {
        const float *value =
            verify_attention_value(job->trial, job->token.sequence, job->first_key + j, job->kv_head).values;
        double weight = job->weights[j];
        float rough_weight = (float)fmax(weight, 0x1p-40); /* keeps squares clear of slow subnormals */
        for (int i = 0; i < head_dim; i++) {
            float term = rough_weight * value[i];
            sums.value[i] += weight * value[i];
            sums.magnitude[i] += fabsf(term);
            sums.square[i] += term * term;
        }
    }
}

/* Half a step of the type in which some route hands weights to a tensor core. */
static double weight_rounding(const smf_op_plan *op) {
    for (size_t i = 0; i < op->route_count; i++)
        if (op->routes[i].numerics.mma != SMF_MMA_NONE)
            return op->desc.weight_dtype == SMF_DTYPE_F16 ? 0x1p-11 : 0x1p-8;
    return 0;
}

static void reference_head(const head_job *job, verify_expected *out, verify_expected *lse) {
    int head_dim = job->trial->shape->desc.head_dim;
    softmax row = compute_weights(job);
    sum_values(job, head_dim);

    double rounding = row.score_error > 0 ? weight_rounding(job->trial->run->cases.op) : 0;
    /* Weights under 2^-14 of the largest are subnormal in f16, and each loses up to 2^-25 of it. */
    double underflow =
        rounding > 0 ? 0x1p-25 * DEVIATIONS * sqrt((double)job->keys) * VERIFY_WIDE_RMS * row.weight_norm : 0;
    double summing = (double)(job->keys + 16) * 0x1p-23;
    for (int i = 0; i < head_dim; i++) {
        double value = job->sums.value[i], magnitude = job->sums.magnitude[i],
               norm = sqrt((double)job->sums.square[i]);
        double running_total = fmin(magnitude, fabs(value) + DEVIATIONS * norm);
        out[i].value = value;
        out[i].bound = row.score_error * (magnitude + fabs(value)) +
                       rounding * fmin(magnitude, DEVIATIONS * norm) + underflow +
                       summing * (running_total + fabs(value));
    }
    double weight_sum_error = row.score_error > 0 ? summing / 2 : 0;
    *lse = (verify_expected){row.lse, row.score_error + weight_sum_error + (fabs(row.lse) + 8) * 0x1p-21};
}

static bool is_sampled(const verify_trial *trial, verify_token token, int64_t head) {
    int64_t heads = trial->shape->desc.heads;
    return (!trial->shape->is_real && heads <= MOST_HEADS) || head == 0 || head == heads - 1 ||
           verify_hash((uint64_t)token.position, (uint64_t)head) % (uint64_t)heads < SAMPLED_HEADS;
}

smf_status verify_attention_reference(const verify_trial *trial, int64_t row, verify_expected *expected,
                                      smf_error *error) {
    const smf_op_desc *desc = &trial->shape->desc;
    size_t head_dim = (size_t)desc->head_dim;
    smf_arena arena = {0};
    head_job job = {.trial = trial, .token = verify_attention_token(trial, row)};
    job.first_key = verify_attention_first_key(desc, job.token.position);
    job.keys = (desc->non_causal ? job.token.length : job.token.position + 1) - job.first_key;
    job.query = smf_arena_alloc(&arena, head_dim, sizeof(float));
    job.query_bytes = smf_arena_alloc(&arena, head_dim, sizeof(float));
    job.weights = smf_arena_alloc(&arena, (size_t)job.keys, sizeof(double));
    job.sums = (head_sums){smf_arena_alloc(&arena, head_dim, sizeof(double)),
                           smf_arena_alloc(&arena, head_dim, sizeof(float)),
                           smf_arena_alloc(&arena, head_dim, sizeof(float))};
    smf_status status = smf_arena_status(&arena, error);
    for (int64_t head = 0; status == SMF_OK && head < desc->heads; head++) {
        if (!is_sampled(trial, job.token, head))
            continue;
        job.kv_head = head / (desc->heads / desc->kv_heads);
        verify_attention_query(trial, job.token, head, job.query_bytes);
        smf_convert_to_f32(desc->input_dtype, job.query, job.query_bytes, head_dim);
        reference_head(&job, expected + head * desc->head_dim, expected + desc->heads * head_dim + head);
    }
    smf_arena_release(&arena);
    return status;
}
