/* The bound on a value's error has three parts:
 *  - Scores. A dot product of d terms is off by at most d 2^-24 of their magnitudes; scaling, a soft cap and
 *    exp2 add a few 2^-22. A weight's relative error is its score's absolute one.
 *  - Weights, which a tensor core takes in 16 bits. These roundings are independent, so their sum stays
 *    within 5 half-steps of its terms' Euclidean norm: over 8 standard deviations.
 *  - Sums, where each key costs 2^-23 of the running total, as in a GEMM.
 * A zero query has exact scores and weights, which leaves the last part alone. */
#include "oracle/oracle.h"

#include "internal/support.h"

#include <math.h>
#include <stdlib.h>

enum {
    DEVIATIONS = 5,
    SMALL_CAP = 256,
    CHOSEN_SPAN = 7, /* the tokens of each span in the simplest batch, and those between two */
};

/* The root mean square of the values in V that the bound on f16 underflow assumes. */
#define VALUE_RMS 1.9

/* One query head of one token, and the keys that it sees. */
typedef struct head_job {
    const oracle_call *call;
    const smf_op_desc *op;
    int64_t first_key, keys;
    oracle_run *places; /* where each key lies in the cache */
    double *weights;
    double k_scale, v_scale; /* of an fp8 cache, and otherwise 1 */
} head_job;

typedef struct softmax {
    double lse;
    double score_error; /* the largest error of any score */
    double weight_norm;
} softmax;

/* Leaves the scores in job->weights. Returns the largest, and the largest error of any. */
static oracle_value compute_scores(const head_job *job, const float *query) {
    const smf_op_desc *op = job->op;
    const harness_tensor *k = harness_tensor_of(job->call->call, "k");
    oracle_value largest = {-INFINITY, 0};
    for (int64_t j = 0; j < job->keys; j++) {
        float buffer[ORACLE_RUN];
        const float *key = job->call->read(job->call->source, k, job->places[j], buffer);
        double dot = 0, magnitude = 0;
        for (int i = 0; i < op->head_dim; i++) {
            dot += (double)query[i] * key[i];
            magnitude += fabs((double)query[i] * key[i]);
        }
        double score = dot * job->k_scale * op->scale;
        double error = magnitude * job->k_scale * fabs(op->scale) * (op->head_dim + 8) * 0x1p-24;
        if (op->softcap > 0) {
            score = op->softcap * tanh(score / op->softcap);
            /* tanh's absolute error may be multiplied by a small cap, but not by a large one. */
            error += magnitude > 0 ? fmin(op->softcap, fmax(SMALL_CAP, 4 * fabs(score))) * 0x1p-20 : 0;
        }
        job->weights[j] = score;
        largest = (oracle_value){fmax(largest.value, score), fmax(largest.bound, error)};
    }
    return largest;
}

static softmax compute_weights(const head_job *job, const float *query) {
    oracle_value largest = compute_scores(job, query);
    double sum = 0, squares = 0;
    for (int64_t j = 0; j < job->keys; j++)
        sum += job->weights[j] = exp(job->weights[j] - largest.value);
    for (int64_t j = 0; j < job->keys; j++) {
        job->weights[j] /= sum;
        squares += job->weights[j] * job->weights[j];
    }
    return (softmax){largest.value + log(sum), largest.bound, sqrt(squares)};
}

typedef struct head_sums {
    double value[ORACLE_RUN];
    float magnitude[ORACLE_RUN], square[ORACLE_RUN]; /* sums of |weight * v| and of its square */
} head_sums;

static void sum_values(const head_job *job, head_sums *sums) {
    const harness_tensor *v = harness_tensor_of(job->call->call, "v");
    int head_dim = job->op->head_dim;
    for (int i = 0; i < head_dim; i++)
        sums->value[i] = sums->magnitude[i] = sums->square[i] = 0;
    for (int64_t j = 0; j < job->keys; j++) {
        float buffer[ORACLE_RUN];
        const float *value = job->call->read(job->call->source, v, job->places[j], buffer);
        double weight = job->weights[j];
        float rough_weight = (float)fmax(weight, 0x1p-40); /* keeps squares clear of slow subnormals */
        for (int i = 0; i < head_dim; i++) {
            float term = rough_weight * value[i];
            sums->value[i] += weight * value[i];
            sums->magnitude[i] += fabsf(term);
            sums->square[i] += term * term;
        }
    }
}

/* Fills in that run of the head's output, and returns its lse. */
static oracle_value attend(const head_job *job, oracle_run run, oracle_value *out) {
    float buffer[ORACLE_RUN];
    softmax row = compute_weights(
        job, oracle_read(job->call, "q", (oracle_run){run.row, run.part, 0, job->op->head_dim}, buffer));
    head_sums sums;
    sum_values(job, &sums);

    /* Half a step of the type in which a tensor core takes the weights. */
    double rounding = !job->call->uses_mma || row.score_error == 0 ? 0
                      : job->op->input_dtype == SMF_DTYPE_F16      ? 0x1p-11
                                                                   : 0x1p-8;
    /* Weights under 2^-14 of the largest are subnormal in f16, and each loses up to 2^-25 of it. */
    double underflow =
        rounding > 0 ? 0x1p-25 * DEVIATIONS * sqrt((double)job->keys) * VALUE_RMS * row.weight_norm : 0;
    double summing = (double)(job->keys + 16) * 0x1p-23;
    for (int64_t i = run.first; i < run.first + run.count; i++) {
        double value = sums.value[i], magnitude = sums.magnitude[i], norm = sqrt((double)sums.square[i]);
        double running_total = fmin(magnitude, fabs(value) + DEVIATIONS * norm);
        double bound = row.score_error * (magnitude + fabs(value)) +
                       rounding * fmin(magnitude, DEVIATIONS * norm) + underflow +
                       summing * (running_total + fabs(value));
        *out++ = (oracle_value){value * job->v_scale, bound * job->v_scale};
    }
    double weight_sum_error = row.score_error > 0 ? summing / 2 : 0;
    return (oracle_value){row.lse, row.score_error + weight_sum_error + (fabs(row.lse) + 8) * 0x1p-21};
}

/* A sink takes its share of the weights from a softmax with that lse. Returns the lse with the sink. */
static oracle_value join_sink(double logit, oracle_value lse, oracle_value *out, int64_t count) {
    double joined = fmax(lse.value, logit) + log1p(exp(-fabs(lse.value - logit)));
    double share = exp(lse.value - joined);
    double error = lse.bound + (isinf(logit) ? 0 : (fabs(logit) + 8) * 0x1p-22);
    for (oracle_value *value = out; count > 0; count--, value++) {
        double bound = value->bound + (fabs(value->value) + value->bound) * expm1(fmin(error, 64));
        /* A share below f32's normal range may become 0. */
        *value = (oracle_value){value->value * share, bound * share + (fabs(value->value) + 1) * 0x1p-116};
    }
    return (oracle_value){joined, error + fabs(joined) * 0x1p-23};
}

static int64_t sequence_of(const oracle_call *call, int64_t row) {
    int64_t low = 0, high = *harness_size(call->call, "sequences");
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        *(oracle_index(call, "query_starts", middle, 0) <= row ? &low : &high) = middle;
    }
    return low;
}

static void find_places(const head_job *job, int64_t sequence, int64_t kv_head) {
    const smf_op_desc *op = job->op;
    const harness_tensor *table = harness_tensor_of(job->call->call, "block_table");
    int64_t page_size = *harness_size(job->call->call, "page_size");
    for (int64_t j = 0, position = job->first_key; j < job->keys; j++, position++)
        job->places[j] =
            (oracle_run){job->call->read_index(job->call->source, table, sequence, position / page_size),
                         position % page_size * op->kv_heads + kv_head, 0, op->head_dim};
}

/* Computes one head's expected output, and leaves its log-sum-exp in call->summary. */
static smf_status expect_head(oracle_call *call, oracle_run run, oracle_value *expected, smf_error *error) {
    const smf_op_desc *op = &call->call->desc;
    int64_t sequence = sequence_of(call, run.row), length = oracle_index(call, "kv_lengths", sequence, 0);
    int64_t position = length - (oracle_index(call, "query_starts", sequence + 1, 0) - run.row);
    int64_t kv_head = run.part / (op->heads / op->kv_heads);
    head_job job = {call, op, .first_key = oracle_first_key(op, position),
                    .k_scale = oracle_cache_scale(call, "k_scale", kv_head),
                    .v_scale = oracle_cache_scale(call, "v_scale", kv_head)};
    bool has_spans = harness_tensor_of(call->call, "span_ends")->is_present;
    int64_t span_end = has_spans ? oracle_index(call, "span_ends", run.row, 0) : 0;
    int64_t end_key = smf_max(oracle_end_key(op, position, length), span_end);
    job.keys = smf_max(end_key - job.first_key, 1); /* a token always sees itself */
    job.places = malloc((size_t)job.keys * (sizeof *job.places + sizeof *job.weights));
    if (!job.places)
        return SMF_FAIL_MEMORY(error);
    job.weights = (double *)(job.places + job.keys);
    find_places(&job, sequence, kv_head);
    oracle_value lse = attend(&job, run, expected);
    free(job.places);
    float buffer[ORACLE_RUN];
    const float *sink = oracle_read(call, "sink_logits", (oracle_run){run.part, 0, 0, 1}, buffer);
    if (sink)
        lse = join_sink(*sink, lse, expected, run.count);
    oracle_has_summary(call, run);
    call->summary.values[0] = lse.value;
    call->summary.values[1] = lse.bound;
    return SMF_OK;
}

static smf_status expect(oracle_call *call, const harness_tensor *output, oracle_run run,
                         oracle_value *expected, smf_error *error) {
    if (output != harness_tensor_of(call->call, "lse"))
        return expect_head(call, run, expected, error);
    for (oracle_run head = {run.row, run.first, 0, 0}; head.part < run.first + run.count; head.part++) {
        if (!oracle_has_summary(call, head))
            SMF_TRY(expect_head(call, head, NULL, error));
        *expected++ = (oracle_value){call->summary.values[0], call->summary.values[1]};
    }
    return SMF_OK;
}

/* The simplest valid batch: the first sequence has all the tokens, on pages in their order. */
static void choose_sizes(harness_call *call, int64_t tokens) {
    (void)tokens;
    *harness_size(call, "pages") =
        smf_ceil_div(*harness_size(call, "max_kv_len"), *harness_size(call, "page_size"));
}

static int64_t choose_index(const harness_call *call, const harness_tensor *tensor, int64_t row,
                            int64_t column, int64_t token) {
    (void)token;
    if (tensor == harness_tensor_of(call, "query_starts"))
        return row == 0 ? 0 : call->shape.rows;
    int64_t length = *harness_size(call, "max_kv_len");
    if (tensor == harness_tensor_of(call, "span_ends")) {
        int64_t run = (length - call->shape.rows + row) / CHOSEN_SPAN;
        return run % 2 ? smf_min((run + 1) * CHOSEN_SPAN, length) : 0;
    }
    return tensor == harness_tensor_of(call, "kv_lengths") ? length : column;
}

const oracle oracle_attention = {expect, choose_sizes, .choose_index = choose_index};
