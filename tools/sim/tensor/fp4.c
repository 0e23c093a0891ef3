// Doubles hold every term and their sum exactly. The loops over eight columns are written to vectorise.
#include "tensor/fp4.h"

#include "support/widen.h"

#include <math.h>

typedef float floats __attribute__((vector_size(32)));

SIM_INLINE double power_of_two(int32_t exponent) {
    return sim_double((uint64_t)(uint32_t)(exponent + 1023) << 52);
}

SIM_VECTORISED static void unpack(sim_fp4_panel *restrict panel, const uint32_t *const words[2],
                                  bool as_columns) {
    uint32_t by_k[8][8];
    for (unsigned i = 0; i < 64; i++) {
        unsigned row = i % 32 / 4;
        by_k[i / 32 * 4 + i % 4][as_columns ? sim_column_place(row) : row] = words[i / 32][i % 32];
    }
    for (unsigned k = 0; k < 64; k++) {
#pragma GCC unroll 1
        for (unsigned place = 0; place < 8; place++) {
            panel->values[k][place] =
                sim_float(sim_widen(SIM_E2M1_FORMAT, by_k[k / 8][place] >> 4 * (k % 8)));
        }
    }
}

void sim_fp4_panel_set(sim_fp4_panel *panel, const uint32_t *const words[2], bool as_columns) {
    unpack(panel, words, as_columns);
}

void sim_fp4_panel_scale(sim_fp4_panel *panel, unsigned term, unsigned place, uint8_t scale, bool is_ue4m3) {
    int32_t exponent = scale - 127;
    double value = scale == 0xFF ? NAN : power_of_two(exponent);
    if (is_ue4m3) {
        unsigned magnitude = scale & 0x7FU;
        unsigned binade = magnitude < 8 ? 0 : magnitude / 8 - 1;
        exponent = magnitude ? (int32_t)binade - 6 : SIM_ZERO_EXPONENT;
        value = magnitude == 0x7F ? NAN : (magnitude - 8 * binade) * power_of_two((int32_t)binade - 9);
    }
    panel->scales[term][place] = value;
    panel->exponents[term][place] = exponent;
}

SIM_INLINE void sum_blocks(const sim_fp4_panel *a, const sim_fp4_panel *b, unsigned row,
                           float dots[SIM_FP4_TERMS][8]) {
    floats sums[SIM_FP4_TERMS] = {{0}};
    for (unsigned k = 0; k < 16; k++) {
        for (unsigned term = 0; term < SIM_FP4_TERMS; term++) {
            floats columns;
            memcpy(&columns, b->values[16 * term + k], sizeof columns);
            sums[term] += a->values[16 * term + k][row] * columns;
        }
    }
    memcpy(dots, sums, sizeof sums);
}

SIM_INLINE int32_t larger(int32_t a, int32_t b) {
    return a > b ? a : b;
}

SIM_INLINE void add_row(const sim_tensor_model *model, const sim_fp4_panel *a, const sim_fp4_panel *b,
                        unsigned row, uint32_t *restrict accumulators) {
    float dots[SIM_FP4_TERMS][8];
    sum_blocks(a, b, row, dots);
    const int32_t lowest = model->lowest_exponent;
    const int32_t fraction_bits = model->fraction_bits;
    double sums[8];
    int32_t unusual = 0;
#pragma GCC unroll 1
    for (unsigned i = 0; i < 8; i++) {
        int32_t magnitude = (int32_t)(accumulators[i] & 0x7FFFFFFF);
        int32_t largest = magnitude ? larger(magnitude >> 23, 1) - 127 : lowest;
        for (unsigned term = 0; term < SIM_FP4_TERMS; term++) {
            largest = larger(largest, a->exponents[term][row] + b->exponents[term][i]);
        }
        double per_unit = power_of_two(fraction_bits - largest);
        double units = trunc(sim_float(accumulators[i]) * per_unit) + 0.0; // zero is +0
        for (unsigned term = 0; term < SIM_FP4_TERMS; term++) {
            units += trunc(dots[term][i] * a->scales[term][row] * b->scales[term][i] * per_unit);
        }
        sums[i] = units * power_of_two(largest - fraction_bits);
        // Clearing the bits that a normal fp32 lacks rounds toward zero.
        uint64_t bits = sim_double_bits(sums[i]);
        int32_t field = (int32_t)(bits >> 52) & 0x7FF;
        accumulators[i] = sim_float_bits((float)sim_double(bits >> 29 << 29));
        unusual |= (field != 0) & ((field < 1023 - 126) | (field > 1023 + 127));
    }
    for (unsigned i = 0; unusual && i < 8; i++) {
        accumulators[i] = sim_tensor_round(model, sums[i]);
    }
}

SIM_VECTORISED static void multiply(const sim_tensor_model *model, const sim_fp4_panel *a,
                                    const sim_fp4_panel *b, sim_tile tile) {
    for (unsigned row = 0; row < 8; row++) {
        uint32_t accumulators[8];
        memcpy(accumulators, sim_tile_value(tile, row, 0), sizeof accumulators / 2);
        memcpy(accumulators + 4, sim_tile_value(tile, row, 1), sizeof accumulators / 2);
        add_row(model, a, b, row, accumulators);
        memcpy(sim_tile_value(tile, row, 0), accumulators, sizeof accumulators / 2);
        memcpy(sim_tile_value(tile, row, 1), accumulators + 4, sizeof accumulators / 2);
    }
}

void sim_fp4_multiply(const sim_tensor_model *model, const sim_fp4_panel *a, const sim_fp4_panel *b,
                      sim_tile tile) {
    multiply(model, a, b, tile);
}
