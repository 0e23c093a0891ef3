// Products of any of Blackwell's kinds, over 32 bytes of k: tcgen05.mma, and mma.sync with a .kind.
#ifndef SMF_SIM_TENSOR_PRODUCT_H
#define SMF_SIM_TENSOR_PRODUCT_H

#include "tensor/fp4.h"
#include "tensor/integer.h"

typedef struct sim_product {
    const sim_tensor_model *model; // NULL for integers
    unsigned scale_count;          // for a row: 0; 1 for values of a byte each; 2 or 4 for packed fp4
    bool has_ue4m3_scales;         // else ue8m0
    bool saturates;
    bool has_f16_sums; // each in the low half of its word
} sim_product;

// Eight rows of A or columns of B, as they are stored.
typedef struct sim_packed_factor {
    const uint32_t *words[2]; // a fragment for each half of k
    const sim_format *format; // NULL for integers, and sim_f32 for tf32
    bool is_signed;
    uint32_t scales[8]; // a word for each, in order of k from the low byte up
} sim_packed_factor;

typedef struct sim_factor {
    union {
        sim_panel floats;
        sim_integer_panel integers;
        sim_fp4_panel fp4;
    };
    uint64_t excess; // a byte for each row or column: what of its scale's exponent the values could not take
} sim_factor;

void sim_factor_set(sim_factor *factor, const sim_product *product, const sim_packed_factor *packed,
                    bool as_columns);

// tile += a · b
void sim_product_add(const sim_product *product, const sim_factor *a, const sim_factor *b, sim_tile tile);

#endif
