/* Where two candidates are closer than fp32 can tell, either may win, so what follows has no reference. Equal
 * candidates are no such case: the lower index must win. */
#include "oracle/oracle.h"

#include <math.h>

/* A kernel may flush an exponential to zero below this value. */
#define LEAST_EXPONENTIAL 0x1p-124

enum {
    MOST = ORACLE_RUN /* experts */
};

typedef struct contest {
    int count;
    oracle_value entries[MOST];
    bool is_out[MOST];
    bool is_in_doubt; /* about one of the winners so far */
} contest;

typedef struct routed {
    int ids[MOST];
    oracle_value weights[MOST];
    int certain_ids, certain_weights;
} routed;

static int take_best(contest *among) {
    int best = 0;
    for (int i = 0; i < among->count; i++)
        if (among->is_out[best] ||
            (!among->is_out[i] && among->entries[i].value > among->entries[best].value))
            best = i;
    among->is_out[best] = true;
    for (int i = 0; i < among->count; i++) {
        double lead = among->entries[best].value - among->entries[i].value;
        among->is_in_doubt |=
            !among->is_out[i] && lead > 0 && lead <= among->entries[best].bound + among->entries[i].bound;
    }
    return best;
}

/* An exponential magnifies its argument's rounding error by the argument's size. */
static oracle_value from_exponential(double value, double argument, double roundings) {
    double magnified = value > 0 ? 3 * fmin(fabs(argument), 100) : 0;
    return (oracle_value){value, value * (roundings + magnified) * ORACLE_F32_ROUNDING + LEAST_EXPONENTIAL};
}

static oracle_value sigmoid(double x) {
    return from_exponential(1 / (1 + exp(-x)), fmin(x, 0), 12);
}

static oracle_value sqrt_softplus(double x) {
    oracle_value root = from_exponential(sqrt(fmax(x, 0) + log1p(exp(-fabs(x)))), fmin(x, 0), 16);
    return (oracle_value){root.value, root.bound + sqrt(LEAST_EXPONENTIAL)};
}

static void softmax(oracle_value *values, int count) {
    double largest = -INFINITY, sum = 0;
    for (int i = 0; i < count; i++)
        largest = fmax(largest, values[i].value);
    for (int i = 0; i < count; i++)
        sum += exp(values[i].value - largest);
    for (int i = 0; i < count; i++)
        values[i] = from_exponential(exp(values[i].value - largest) / sum, values[i].value - largest, 80);
}

static oracle_value sum_of(oracle_value a, oracle_value b) {
    double sum = a.value + b.value;
    return (oracle_value){sum, isinf(sum) ? 0 : a.bound + b.bound + fabs(sum) * ORACLE_F32_ROUNDING};
}

static double entry_of(const oracle_call *call, const char *name, int expert, double absent) {
    float buffer[ORACLE_RUN];
    const float *value = oracle_read(call, name, (oracle_run){expert, 0, 0, 1}, buffer);
    return value ? *value : absent;
}

static void drop_groups(const smf_op_desc *op, contest *experts) {
    int size = op->experts / op->groups;
    contest groups = {.count = op->groups};
    for (int group = 0; group < op->groups; group++) {
        contest members = {.count = size};
        memcpy(members.entries, experts->entries + (ptrdiff_t)group * size,
               (size_t)size * sizeof(oracle_value));
        groups.entries[group] = members.entries[take_best(&members)];
        if (!op->groups_by_max)
            groups.entries[group] = sum_of(groups.entries[group], members.entries[take_best(&members)]);
    }
    for (int kept = 0; kept < op->top_groups; kept++)
        take_best(&groups);
    experts->is_in_doubt = groups.is_in_doubt;
    for (int i = 0; i < op->experts; i++)
        experts->is_out[i] = !groups.is_out[i / size];
}

/* The sparse mixer's softmax leaves out the logits that are far below the chosen one. */
static oracle_value share_among_close(const smf_op_desc *op, contest *logits, double top) {
    double sum = 1, threshold = 2 * (float)op->epsilon;
    for (int i = 0; i < logits->count; i++) {
        double logit = logits->entries[i].value, distance = (top - logit) / fmax(fabs(logit), top);
        if (logits->is_out[i])
            continue;
        sum += distance > threshold ? 0 : exp(logit - top);
        logits->is_in_doubt |= fabs(distance - threshold) < 4 * ORACLE_F32_ROUNDING * threshold;
    }
    return from_exponential(1 / sum, 0, 80);
}

static void normalize(oracle_value *weights, int count) {
    oracle_value sum = {1e-20, 0};
    for (int i = 0; i < count; i++)
        sum = sum_of(sum, weights[i]);
    for (int i = 0; i < count; i++) {
        double share = weights[i].value / sum.value;
        weights[i] = (oracle_value){share, (weights[i].bound + share * sum.bound) / sum.value +
                                               8 * ORACLE_F32_ROUNDING * share};
    }
}

static void score(const oracle_call *call, int64_t row, oracle_value *scores, contest *experts) {
    const smf_op_desc *op = &call->call->desc;
    float buffer[ORACLE_RUN];
    const float *logits = oracle_read(call, "logits", (oracle_run){row, 0, 0, op->experts}, buffer);
    for (int i = 0; i < op->experts; i++) {
        experts->entries[i] = (oracle_value){logits[i], 0};
        scores[i] = op->scoring == SMF_SCORING_SIGMOID         ? sigmoid(logits[i])
                    : op->scoring == SMF_SCORING_SQRT_SOFTPLUS ? sqrt_softplus(logits[i])
                                                               : experts->entries[i];
    }
    if (op->scoring == SMF_SCORING_SOFTMAX)
        softmax(scores, op->experts);
    if (!harness_tensor_of(call->call, "bias")->is_present && op->top_groups == op->groups)
        return;
    for (int i = 0; i < op->experts; i++)
        experts->entries[i] = sum_of(scores[i], (oracle_value){entry_of(call, "bias", i, 0), 0});
}

static void route(const oracle_call *call, int64_t row, routed *result) {
    const smf_op_desc *op = &call->call->desc;
    oracle_value scores[MOST] = {0};
    contest experts = {.count = op->experts};
    score(call, row, scores, &experts);
    if (op->top_groups < op->groups)
        drop_groups(op, &experts);
    for (int place = 0; place < op->top_k; place++) {
        int best = result->ids[place] = take_best(&experts);
        result->weights[place] = op->scoring == SMF_SCORING_SPARSE_MIXER
                                     ? share_among_close(op, &experts, scores[best].value)
                                 : op->scoring == SMF_SCORING_TOP_SIGMOID ? sigmoid(scores[best].value)
                                                                          : scores[best];
        result->certain_ids += !experts.is_in_doubt;
    }
    if (op->scoring == SMF_SCORING_TOP_SOFTMAX)
        softmax(result->weights, op->top_k);
    if (op->normalize)
        normalize(result->weights, op->top_k);
    bool are_joined = op->normalize || op->scoring == SMF_SCORING_TOP_SOFTMAX;
    result->certain_weights = experts.is_in_doubt && are_joined ? 0 : result->certain_ids;
}

static smf_status expect(oracle_call *call, const harness_tensor *output, oracle_run run,
                         oracle_value *expected, smf_error *error) {
    (void)error;
    routed result = {.certain_ids = 0};
    route(call, run.row, &result);
    for (int64_t place = run.first; place < run.first + run.count; place++) {
        double factor = (float)call->call->desc.scale * entry_of(call, "expert_scale", result.ids[place], 1);
        double weight = result.weights[place].value * factor;
        double bound = result.weights[place].bound * fabs(factor) + 2 * ORACLE_F32_ROUNDING * fabs(weight) +
                       LEAST_EXPONENTIAL;
        *expected++ = harness_holds_indices(output)
                          ? (oracle_value){result.ids[place], place < result.certain_ids ? 0 : -1}
                          : (oracle_value){weight, place < result.certain_weights ? bound : -1};
    }
    return SMF_OK;
}

/* Whole numbers tie in every type, and overflow a naive exp where the softmax takes them all. Some experts
 * are masked, unless that could leave a softmax of none. */
static float make_extreme(const smf_op_desc *op, int64_t column, float value) {
    bool has_softmax = op->scoring == SMF_SCORING_SOFTMAX || op->scoring == SMF_SCORING_TOP_SOFTMAX;
    bool may_mask = op->scoring != SMF_SCORING_TOP_SOFTMAX && op->scoring != SMF_SCORING_SPARSE_MIXER;
    return may_mask && column % 5 == 4 ? -INFINITY : roundf(value / 2) + (has_softmax ? 200.F : 0);
}

const oracle oracle_routing = {.expect = expect, .make_extreme = make_extreme};
