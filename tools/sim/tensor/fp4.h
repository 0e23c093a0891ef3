// The tensor cores' path for packed fp4 with block scales (MMA-Sim, arXiv 2511.10909).
//
// Each 16 products are summed exactly and multiplied by their two scales. That term's exponent is the sum of
// the scales' alone, even if it is zero. The four terms and the accumulator are then one group, as in
// model.h.
#ifndef SMF_SIM_TENSOR_FP4_H
#define SMF_SIM_TENSOR_FP4_H

#include "tensor/model.h"

enum {
    SIM_FP4_TERMS = 4
};

// Eight rows of A or columns of B, with 64 values of k. Columns lie at their sim_column_place.
typedef struct sim_fp4_panel {
    _Alignas(32) float values[64][8];
    double scales[SIM_FP4_TERMS][8];
    int32_t exponents[SIM_FP4_TERMS][8];
} sim_fp4_panel;

// From both registers of a fragment.
void sim_fp4_panel_set(sim_fp4_panel *panel, const uint32_t *const words[2], bool as_columns);
void sim_fp4_panel_scale(sim_fp4_panel *panel, unsigned term, unsigned place, uint8_t scale, bool is_ue4m3);

// tile += a · b
void sim_fp4_multiply(const sim_tensor_model *model, const sim_fp4_panel *a, const sim_fp4_panel *b,
                      sim_tile tile);

#endif
