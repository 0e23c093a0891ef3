/* Scores a token's experts, drops all but the best groups, and then takes the best expert top_k times. */
#include "cpu/exponential.h"
#include "cpu/logarithm.h"
#include "cpu/rows.h"
#include "routing/layout.h"

enum {
    TAKEN = 0 /* a key that no value has */
};

typedef struct candidates {
    int count;
    float scores[SMF_ROUTING_MAX_EXPERTS]; /* the logits, where the weights follow from the chosen alone */
    uint32_t keys[SMF_ROUTING_MAX_EXPERTS];
} candidates;

/* Keys order as their values do, with -0 equal to +0 and a NaN above all. */
static uint32_t key_of(float value) {
    uint32_t bits = smf_f32_bits(value + 0.F);
    return isnan(value) ? UINT32_MAX : bits >> 31 ? ~bits : bits | 0x80000000U;
}

static float value_of(uint32_t key) {
    return smf_f32_from_bits(key >> 31 ? key & 0x7FFFFFFFU : ~key);
}

/* Returns the index of the first of the largest keys. */
static int best_of(const uint32_t *keys, int count) {
    uint32_t largest = TAKEN;
    for (int i = 0; i < count; i++)
        largest = keys[i] > largest ? keys[i] : largest;
    int best = 0;
    while (best + 1 < count && keys[best] != largest)
        best++;
    return best;
}

static void divide_by_sum(float *values, int count, double least_sum) {
    double sum = least_sum;
    for (int i = 0; i < count; i++)
        sum += values[i];
    for (int i = 0; i < count; i++)
        values[i] /= (float)sum;
}

static void softmax(float *values, int count) {
    float largest = -INFINITY;
    for (int i = 0; i < count; i++)
        largest = values[i] > largest ? values[i] : largest;
    for (int i = 0; i < count; i++)
        values[i] = smf_cpu_exponential(values[i] - largest);
    divide_by_sum(values, count, 0);
}

static float sqrt_softplus(float x) {
    return sqrtf(fmaxf(x, 0) + (float)smf_cpu_log1p(smf_cpu_exponential(-fabsf(x))));
}

/* Every scoring rises with the logit, so with nothing to add the logits choose, and rounding ties none. */
static void score(const smf_cpu_job *work, int64_t token, candidates *all) {
    const smf_op_desc *op = work->op;
    const smf_routing_args *args = work->args;
    all->count = op->experts;
    work->kernels->widen(op->input_dtype, all->scores,
                         view_at(args->logits, op->input_dtype, token * args->logits_stride).bytes,
                         all->count);
    for (int i = 0; i < all->count; i++)
        all->keys[i] = key_of(all->scores[i]);
    if (op->scoring == SMF_SCORING_SOFTMAX)
        softmax(all->scores, all->count);
    if (op->scoring == SMF_SCORING_SIGMOID)
        work->kernels->activate(SMF_ACTIVATION_SIGMOID, all->scores, all->count);
    for (int i = 0; op->scoring == SMF_SCORING_SQRT_SOFTPLUS && i < all->count; i++)
        all->scores[i] = sqrt_softplus(all->scores[i]);
    for (int i = 0; (args->bias || op->top_groups < op->groups) && i < all->count; i++)
        all->keys[i] = key_of(all->scores[i] + (args->bias ? args->bias[i] : 0));
}

/* The group's best score, or the sum of its two best. */
static uint32_t key_of_group(const uint32_t *keys, int count, bool by_max) {
    uint32_t first = TAKEN, second = TAKEN;
    for (int i = 0; i < count; i++) {
        second = keys[i] > first ? first : keys[i] > second ? keys[i] : second;
        first = keys[i] > first ? keys[i] : first;
    }
    return by_max ? first : key_of(value_of(first) + value_of(second));
}

static void keep_best_groups(const smf_op_desc *op, candidates *all) {
    int size = op->experts / op->groups;
    uint32_t dropped[SMF_ROUTING_MAX_GROUPS] = {0};
    for (int group = 0; group < op->groups; group++)
        dropped[group] = key_of_group(all->keys + (ptrdiff_t)group * size, size, op->groups_by_max);
    for (int kept = 0; kept < op->top_groups; kept++)
        dropped[best_of(dropped, op->groups)] = TAKEN;
    for (int i = 0; i < all->count; i++)
        all->keys[i] = dropped[i / size] == TAKEN ? all->keys[i] : TAKEN;
}

/* The sparse mixer's weight: the best logit's softmax among the remaining ones that are close to it. */
static float share_among_close(const candidates *all, float top, float jitter) {
    double sum = 0;
    for (int i = 0; i < all->count; i++) {
        float gap = top - all->scores[i];
        bool is_far = gap / fmaxf(fabsf(all->scores[i]), top) > 2 * jitter;
        sum += all->keys[i] == TAKEN || is_far ? 0 : smf_cpu_exponential(-gap);
    }
    return 1 / (float)sum;
}

static void run_token(const smf_cpu_job *work, int64_t token) {
    const smf_op_desc *op = work->op;
    const smf_routing_args *args = work->args;
    candidates all;
    score(work, token, &all);
    if (op->top_groups < op->groups)
        keep_best_groups(op, &all);

    int32_t *ids = args->expert_ids + token * op->top_k;
    float weights[SMF_ROUTING_MAX_CHOICES] = {0};
    for (int place = 0; place < op->top_k; place++) {
        int best = ids[place] = best_of(all.keys, all.count);
        weights[place] = op->scoring == SMF_SCORING_SPARSE_MIXER
                             ? share_among_close(&all, all.scores[best], (float)op->epsilon)
                             : all.scores[best];
        all.keys[best] = TAKEN;
    }
    if (op->scoring == SMF_SCORING_TOP_SOFTMAX)
        softmax(weights, op->top_k);
    if (op->scoring == SMF_SCORING_TOP_SIGMOID)
        work->kernels->activate(SMF_ACTIVATION_SIGMOID, weights, op->top_k);
    if (op->normalize)
        divide_by_sum(weights, op->top_k, SMF_ROUTING_LEAST_SUM);
    for (int place = 0; place < op->top_k; place++)
        args->weights[token * op->top_k + place] =
            weights[place] * (float)op->scale * (args->expert_scale ? args->expert_scale[ids[place]] : 1);
}

const smf_cpu_op smf_routing_cpu = {"taylor7-f64-r2", .run_token = run_token};
