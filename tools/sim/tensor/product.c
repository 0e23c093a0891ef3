#include "tensor/product.h"

#include "support/widen.h"

#include <math.h>

enum {
    LARGEST_FOLDED = 100 // e5m2 times 2 to this still fits fp32, and times any smaller scale is exact in it
};

// The scale of mxf8f6f4 adds to the exponent of each product, so it is folded into the values, which then
// take the usual path.
SIM_VECTORISED static void fold_scales(sim_factor *factor, const uint32_t scales[8], bool as_columns) {
    float multipliers[32];
    int16_t shifts[32][2];
    for (unsigned row = 0; row < 8; row++) {
        bool is_nan = (scales[row] & 0xFF) == 0xFF;
        int exponent = (int)(scales[row] & 0xFF) - 127;
        int folded = exponent > LARGEST_FOLDED && !is_nan ? LARGEST_FOLDED : exponent;
        float multiplier = is_nan ? NAN : (float)sim_double((uint64_t)(folded + 1023) << 52);
        factor->excess |= (uint64_t)(exponent - folded) << 8 * row;
        for (unsigned pair = 0; pair < 4; pair++) {
            unsigned at = as_columns ? 8 * pair + sim_column_place(row) : 4 * row + pair;
            multipliers[at] = multiplier;
            shifts[at][0] = shifts[at][1] = (int16_t)(is_nan ? SIM_NAN_EXPONENT : exponent);
        }
    }
    for (sim_slab *slab = factor->floats.slabs; slab < factor->floats.slabs + SIM_MAX_SLABS; slab++) {
        for (unsigned i = 0; i < 32; i++) {
            slab->first[i] *= multipliers[i];
            slab->second[i] *= multipliers[i];
            for (unsigned j = 0; j < 2; j++) {
                int16_t own = slab->exponents[i][j];
                int16_t scaled = (int16_t)(own == SIM_ZERO_EXPONENT ? own : own + shifts[i][j]);
                slab->exponents[i][j] =
                    (int16_t)(shifts[i][j] == SIM_NAN_EXPONENT ? SIM_NAN_EXPONENT : scaled);
            }
        }
    }
}

static void set_fp4(sim_fp4_panel *panel, const sim_product *product, const sim_packed_factor *packed,
                    bool as_columns) {
    sim_fp4_panel_set(panel, packed->words, as_columns);
    for (unsigned term = 0; term < SIM_FP4_TERMS; term++) {
        unsigned byte = term * product->scale_count / SIM_FP4_TERMS;
        for (unsigned row = 0; row < 8; row++) {
            sim_fp4_panel_scale(panel, term, as_columns ? sim_column_place(row) : row,
                                (uint8_t)(packed->scales[row] >> 8 * byte), product->has_ue4m3_scales);
        }
    }
}

void sim_factor_set(sim_factor *factor, const sim_product *product, const sim_packed_factor *packed,
                    bool as_columns) {
    factor->excess = 0;
    if (!product->model) {
        sim_integer_panel_set(&factor->integers, 0, packed->words[0], packed->is_signed);
        sim_integer_panel_set(&factor->integers, 1, packed->words[1], packed->is_signed);
    } else if (product->scale_count > 1) {
        set_fp4(&factor->fp4, product, packed, as_columns);
    } else if (packed->format == &sim_f32) {
        sim_panel_set_tf32(&factor->floats, packed->words, as_columns);
    } else {
        factor->floats.count = 0;
        for (unsigned half = 0; half < 2; half++) {
            (as_columns ? sim_panel_add_columns : sim_panel_add_rows)(&factor->floats, packed->words[half],
                                                                      packed->format, product->model);
        }
        if (product->scale_count) {
            fold_scales(factor, packed->scales, as_columns);
        }
    }
}

// For what the vector code lacks: huge scales, and sums in f16, which round to nearest.
static void add_by_definition(const sim_product *product, const sim_factor *a, const sim_factor *b,
                              sim_tile tile) {
    for (unsigned i = 0; i < 64; i++) {
        unsigned row = i / 8, column = i % 8;
        uint32_t *value = sim_tile_value(tile, row, column);
        int shift = (uint8_t)(a->excess >> 8 * row) + (uint8_t)(b->excess >> 8 * column);
        double sum = sim_tensor_sum(
            product->model, a->floats.slabs, b->floats.slabs, row, column,
            product->has_f16_sums ? sim_widen(SIM_F16_FORMAT, *value & 0xFFFF) : *value, shift);
        *value = product->has_f16_sums ? sim_format_encode(&sim_f16, sum, SIM_TO_NEAREST, false)
                                       : sim_tensor_round(product->model, sum);
    }
}

void sim_product_add(const sim_product *product, const sim_factor *a, const sim_factor *b, sim_tile tile) {
    if (!product->model) {
        sim_integer_multiply(&a->integers, &b->integers, product->saturates, tile);
    } else if (product->scale_count > 1) {
        sim_fp4_multiply(product->model, &a->fp4, &b->fp4, tile);
    } else if (product->has_f16_sums || a->excess || b->excess) {
        add_by_definition(product, a, b, tile);
    } else {
        sim_tensor_multiply(product->model, &a->floats, &b->floats, tile);
    }
}
