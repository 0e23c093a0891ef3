/* Latent attention with one query in each lane, as a part of cpu/simd/template.h. No lane meets another. */
#ifndef SMF_OPS_LATENT_ATTENTION_SIMD_H
#define SMF_OPS_LATENT_ATTENTION_SIMD_H

#include "cpu/simd/functions.h"

enum {
    HELD_ROWS = SMF_CPU_LANE_ROWS / PARTS
};

static TARGET void multiply_lanes(float *totals, smf_cpu_factors factors, const float *lanes) {
    for (int64_t first = 0; first < factors.rows; first += HELD_ROWS, totals += HELD_ROWS * SMF_CPU_LANES) {
        floats sums[HELD_ROWS * PARTS];
#pragma GCC unroll 16
        for (int i = 0; i < HELD_ROWS * PARTS; i++)
            sums[i] = load(totals + i * WIDTH);
        const float *factor = factors.values + first * factors.row_stride;
        for (int64_t step = 0; step < factors.steps; step++, factor += factors.step_stride) {
#pragma GCC unroll 16
            for (int i = 0; i < HELD_ROWS * PARTS; i++)
                sums[i] = fused(splat(factor[i / PARTS * factors.row_stride]),
                                load(lanes + step * SMF_CPU_LANES + i % PARTS * WIDTH), sums[i]);
        }
#pragma GCC unroll 16
        for (int i = 0; i < HELD_ROWS * PARTS; i++)
            store(totals + i * WIDTH, sums[i]);
    }
}

static TARGET void weigh_lanes(smf_cpu_lane_softmax *softmax, float *scores, int keys) {
    for (int lane = 0; lane < SMF_CPU_LANES; lane += WIDTH) {
        floats before = load(softmax->max + lane), max = before, seen = load(softmax->seen + lane);
        for (int key = 0; key < keys; key++) {
            float *place = scores + key * SMF_CPU_LANES + lane;
            floats score = choose(seen > (float)key, load(place) * softmax->scale, splat(-INFINITY));
            store(place, score);
            max = choose(score > max, score, max);
        }
        floats rescale = exponential(before - max), sum = load(softmax->sum + lane) * rescale;
        for (int key = 0; key < keys; key++) {
            float *place = scores + key * SMF_CPU_LANES + lane;
            floats weight = exponential(load(place) - max);
            store(place, weight);
            sum += weight;
        }
        store(softmax->max + lane, max);
        store(softmax->sum + lane, sum);
        for (int64_t column = 0; column < softmax->columns; column++) {
            float *place = softmax->out + column * SMF_CPU_LANES + lane;
            store(place, load(place) * rescale);
        }
    }
}

#endif
