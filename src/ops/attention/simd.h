/* One query against one block of keys, as a part of cpu/simd/template.h. */
#ifndef SMF_OPS_ATTENTION_SIMD_H
#define SMF_OPS_ATTENTION_SIMD_H

#include "cpu/simd/functions.h"

enum {
    OUT_PARTS = SMF_CPU_HEAD_PADDING / WIDTH
};

/* Sums the lanes as a binary tree, and overwrites them in doing so. */
INLINE float sum_lanes(floats lanes[PARTS]) {
#pragma GCC unroll 16
    for (int half = PARTS / 2; half > 0; half /= 2) {
#pragma GCC unroll 16
        for (int part = 0; part < half; part++)
            lanes[part] += lanes[part + half];
    }
    return sum_by_halves(lanes[0]);
}

INLINE float score(const float *q, const float *k, int64_t pitch) {
    floats lanes[PARTS] = {0};
    for (int64_t start = 0; start < pitch; start += SMF_CPU_HEAD_PADDING) {
#pragma GCC unroll 16
        for (int part = 0; part < OUT_PARTS; part++)
            lanes[part % PARTS] =
                fused(load(q + start + part * WIDTH), load(k + start + part * WIDTH), lanes[part % PARTS]);
    }
    return sum_lanes(lanes);
}

/* Fills scores, with -infinity outside [first, end), and returns the largest. */
INLINE float score_block(const float *q, const smf_cpu_kv_block *block, int first, int end, float *scores) {
    memset(scores, 0, SMF_CPU_KV_BLOCK * sizeof *scores);
    for (int i = first; i < end; i++)
        scores[i] = score(q, block->k + i * block->pitch, block->pitch) * block->scale;
    if (block->softcap != 0)
        for (int i = 0; i < SMF_CPU_KV_BLOCK; i += WIDTH)
            store(scores + i, hyperbolic_tangent(load(scores + i) / block->softcap) * block->softcap);
    float largest = -INFINITY;
    for (int i = 0; i < SMF_CPU_KV_BLOCK; i++) {
        if (i < first || i >= end)
            scores[i] = -INFINITY;
        largest = scores[i] > largest ? scores[i] : largest;
    }
    return largest;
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
    query->sum = query->sum * rescale + sum_lanes(lanes);
    add_values(query->out, rescale, weights, block, first, end);
}

#endif
