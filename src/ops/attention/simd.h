/* One query against one block of keys, as a part of cpu/simd/template.h. */
#ifndef SMF_OPS_ATTENTION_SIMD_H
#define SMF_OPS_ATTENTION_SIMD_H

#include "cpu/simd/functions.h"

enum {
    OUT_PARTS = SMF_CPU_HEAD_PADDING / WIDTH
};

/* Takes the first steps of a binary tree over the lanes, until one vector is left. It overwrites them. */
INLINE floats join_parts(floats lanes[PARTS]) {
#pragma GCC unroll 16
    for (int half = PARTS / 2; half > 0; half /= 2) {
#pragma GCC unroll 16
        for (int part = 0; part < half; part++)
            lanes[part] += lanes[part + half];
    }
    return lanes[0];
}

/* Gives sum_by_halves of each vector, and overwrites them. */
INLINE floats sum_each(floats vectors[WIDTH]) {
#pragma GCC unroll 16
    for (int half = WIDTH / 2; half > 0; half /= 2) {
#pragma GCC unroll 16
        for (int i = 0; i < half; i++)
            vectors[i] = zip_lower(vectors[i], vectors[i + half]) + zip_upper(vectors[i], vectors[i + half]);
    }
    return vectors[0];
}

INLINE floats products(const float *q, const float *k, int64_t pitch) {
    floats lanes[PARTS] = {0};
    for (int64_t start = 0; start < pitch; start += SMF_CPU_HEAD_PADDING) {
#pragma GCC unroll 16
        for (int part = 0; part < OUT_PARTS; part++)
            lanes[part % PARTS] =
                fused(load(q + start + part * WIDTH), load(k + start + part * WIDTH), lanes[part % PARTS]);
    }
    return join_parts(lanes);
}

/* q . k for WIDTH keys. One outside [first, end) is not read: the nearest inside stands in for it. */
INLINE floats dot_keys(const float *q, const float *k, int64_t pitch, int first, int end) {
    floats sums[WIDTH];
#pragma GCC unroll 16
    for (int i = 0; i < WIDTH; i++)
        sums[i] = products(q, k + smf_min(smf_max(i, first), end - 1) * pitch, pitch);
    return sum_each(sums);
}

/* The scores of the WIDTH keys from `start` on, with -infinity outside [first, end). */
INLINE floats score_keys(const float *q, const smf_cpu_kv_block *block, int start, int first, int end) {
    if (start + WIDTH <= first || start >= end)
        return splat(-INFINITY);
    const float *k = block->k + start * block->pitch;
    bool is_whole = first <= start && start + WIDTH <= end;
    /* With constants for the usual sizes of a head, q stays in registers. */
    floats scores = is_whole && block->pitch == 64 ? dot_keys(q, k, 64, 0, WIDTH)
                    : is_whole && block->pitch == 128
                        ? dot_keys(q, k, 128, 0, WIDTH)
                        : dot_keys(q, k, block->pitch, first - start, end - start);
    scores *= block->scale;
    integers keys = {0};
    for (int i = 0; i < WIDTH; i++)
        keys[i] = i;
    if (block->softcap != 0)
        scores = hyperbolic_tangent(scores / block->softcap) * block->softcap;
    return choose((keys >= first - start) & (keys < end - start), scores, splat(-INFINITY));
}

/* Fills scores, and returns the largest. */
INLINE float score_block(const float *q, const smf_cpu_kv_block *block, int first, int end, float *scores) {
    floats largest = splat(-INFINITY);
    for (int start = 0; start < SMF_CPU_KV_BLOCK; start += WIDTH) {
        floats some = score_keys(q, block, start, first, end);
        store(scores + start, some);
        largest = choose(some > largest, some, largest);
    }
#pragma GCC unroll 16
    for (int left = WIDTH; left > 1; left /= 2) {
        floats lower = zip_lower(largest, largest), upper = zip_upper(largest, largest);
        largest = choose(upper > lower, upper, lower);
    }
    return largest[0];
}

/* out = out * rescale + weights * v, one position after another. */
INLINE void add_values(float *out, float rescale, const float *weights, const smf_cpu_kv_block *block,
                       int first, int end) {
    for (int64_t start = 0; start < block->pitch; start += SMF_CPU_HEAD_PADDING) {
        floats sums[OUT_PARTS];
#pragma GCC unroll 16
        for (int part = 0; part < OUT_PARTS; part++)
            sums[part] = load(out + start + part * WIDTH) * rescale;
        for (int i = first; i < end; i++) {
            const float *v = block->v + i * block->pitch + start;
#pragma GCC unroll 16
            for (int part = 0; part < OUT_PARTS; part++)
                sums[part] = fused(splat(weights[i]), load(v + part * WIDTH), sums[part]);
        }
#pragma GCC unroll 16
        for (int part = 0; part < OUT_PARTS; part++)
            store(out + start + part * WIDTH, sums[part]);
    }
}

static TARGET void attend(smf_cpu_query *query, const smf_cpu_kv_block *block, int first, int end) {
    float weights[SMF_CPU_KV_BLOCK];
    float largest = score_block(query->q, block, first, end, weights);
    float max = largest > query->max ? largest : query->max;
    float rescale = exponential(splat(query->max - max))[0];
    floats lanes[PARTS] = {0};
#pragma GCC unroll 16
    for (int part = 0; part < SMF_CPU_KV_BLOCK / WIDTH; part++) {
        floats weight = exponential(load(weights + part * WIDTH) - max);
        store(weights + part * WIDTH, weight);
        lanes[part % PARTS] += weight;
    }
    query->max = max;
    query->sum = query->sum * rescale + sum_by_halves(join_parts(lanes));
    add_values(query->out, rescale, weights, block, first, end);
}

#endif
