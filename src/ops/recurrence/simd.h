/* The recurrence's inner loops, as a part of cpu/simd/template.h. A sum over a row has SMF_CPU_LANES chains,
 * which are then added by halves. */
#ifndef SMF_OPS_RECURRENCE_SIMD_H
#define SMF_OPS_RECURRENCE_SIMD_H

#include "ops/activation/simd.h"
#include "ops/recurrence/cpu.h"

enum {
    ROWS_AT_ONCE = WIDTH == SMF_CPU_LANES ? 8 : 4 /* independent chains, which share the loads of q and k */
};

INLINE float sum_of_chains(floats chains[PARTS]) {
    for (int count = PARTS / 2; count > 0; count /= 2)
        for (int part = 0; part < count; part++)
            chains[part] += chains[part + count];
    return sum_by_halves(chains[0]);
}

INLINE void give_length(float *row, int64_t pitch, float length) {
    floats squares[PARTS] = {0};
    for (int64_t i = 0; i < pitch; i += SMF_CPU_LANES)
        for (int part = 0; part < PARTS; part++) {
            floats values = load(row + i + part * WIDTH);
            squares[part] = fused(values, values, squares[part]);
        }
    float factor = length / sqrtf(sum_of_chains(squares) + SMF_L2_NORM_EPSILON);
    for (int64_t i = 0; i < pitch; i += WIDTH)
        store(row + i, load(row + i) * factor);
}

INLINE floats time_step(floats x) {
    static const float coefficients[] = SMF_LOG1P_POLYNOMIAL;
    floats tail = exponential(-magnitude_of(x)), z = tail / (tail + 2.F);
    return fused(polynomial(z * z, coefficients, SMF_COUNT_OF(coefficients)), z,
                 choose(x < 0.F, splat(0), x));
}

/* Replaces a by each token's decay, and b by the strength of its write. */
INLINE void open_gates(smf_cpu_stage *stage, const smf_op_desc *op) {
    floats rate = exponential(splat(-fabsf(stage->a_log)));
    rate = stage->a_log > 0 ? 1.F / rate : rate;
    floats least = splat((float)op->step_min),
           most = splat(op->step_max != 0 ? (float)op->step_max : INFINITY);
    for (int i = 0; i < SMF_CPU_STAGE; i += WIDTH) {
        floats step = time_step(load(stage->a + i) + stage->dt_bias);
        step = choose(step < least, least, choose(step > most, most, step));
        store(stage->a + i, exponential(-(rate * step)));
        store(stage->b + i, op->rule == SMF_RULE_GATED_DELTA ? sigmoid(load(stage->b + i)) : step);
    }
}

// NOLINTBEGIN(bugprone-macro-parentheses): row and part are being declared
#define EACH_CHAIN(row, part)                                                                                \
    _Pragma("GCC unroll 8") for (int row = 0; row < ROWS_AT_ONCE; row++)                                     \
        _Pragma("GCC unroll 4") for (int part = 0; part < PARTS; part++)
// NOLINTEND(bugprone-macro-parentheses)

INLINE void take_in_token(smf_cpu_stage *stage, bool is_gated_delta, int64_t token, int64_t first_row) {
    int64_t pitch = stage->pitch;
    float *state = stage->state + first_row * pitch, decay = stage->a[token], writes[ROWS_AT_ONCE];
    const float *q = stage->q + token * pitch, *k = stage->k + token * pitch,
                *v = stage->v[token] + first_row;
    floats recalled[ROWS_AT_ONCE][PARTS] = {0}, read[ROWS_AT_ONCE][PARTS] = {0};
    for (int64_t i = 0; is_gated_delta && i < pitch; i += SMF_CPU_LANES)
        EACH_CHAIN(row, part) {
            int64_t column = i + part * WIDTH;
            recalled[row][part] =
                fused(load(state + row * pitch + column), load(k + column), recalled[row][part]);
        }
#pragma GCC unroll 8
    for (int row = 0; row < ROWS_AT_ONCE; row++)
        writes[row] =
            (is_gated_delta ? v[row] - decay * sum_of_chains(recalled[row]) : v[row]) * stage->b[token];
    for (int64_t i = 0; i < pitch; i += SMF_CPU_LANES)
        EACH_CHAIN(row, part) {
            int64_t column = i + part * WIDTH;
            floats updated =
                fused(splat(writes[row]), load(k + column), load(state + row * pitch + column) * decay);
            store(state + row * pitch + column, updated);
            read[row][part] = fused(updated, load(q + column), read[row][part]);
        }
#pragma GCC unroll 8
    for (int row = 0; row < ROWS_AT_ONCE; row++)
        stage->y[token][first_row + row] = sum_of_chains(read[row]) + stage->d * v[row];
}

#undef EACH_CHAIN

static TARGET void recur(struct smf_cpu_stage *stage, const smf_op_desc *op) {
    bool is_gated_delta = op->rule == SMF_RULE_GATED_DELTA;
    open_gates(stage, op);
    for (int64_t token = 0; is_gated_delta && token < stage->tokens; token++) {
        give_length(stage->q + token * stage->pitch, stage->pitch, (float)(1 / sqrt(op->head_dim)));
        give_length(stage->k + token * stage->pitch, stage->pitch, 1);
    }
    for (int64_t row = 0; row < stage->rows; row += ROWS_AT_ONCE)
        for (int64_t token = 0; token < stage->tokens; token++)
            take_in_token(stage, is_gated_delta, token, row);
}

#endif
