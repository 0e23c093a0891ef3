// What a tensor core computes, bit for bit.
//
// An output is a chain of groups of products. In a group every term, the accumulator included, is
// truncated to a fixed number of bits below the largest exponent; the terms are added exactly; and the
// sum is truncated to fp32. (MMA-Sim, arXiv 2511.10909; Khattak and Mikaitis, "Accurate Models of
// NVIDIA Tensor Cores".)
#ifndef SMF_SIM_TENSOR_MODEL_H
#define SMF_SIM_TENSOR_MODEL_H

#include "control.h"
#include "support/format.h"

typedef struct sim_tensor_model {
    uint8_t group;         // products: 8, 16 or 32; 64 for packed fp4 (see fp4.h)
    uint8_t fraction_bits; // kept below the largest exponent
    bool through_f16;      // fp8 without hardware: widened, summed from zero, then added to the accumulator
    int16_t lowest_exponent;
    smf_sim_rounding evidence;
} sim_tensor_model;

// NULL if the architecture has no such instruction.
const sim_tensor_model *sim_tensor_model_for(unsigned compute_capability, unsigned operand_bits,
                                             smf_sim_mma instruction);

// Exponents of what has none. Added to any other they still tell what the product is.
enum {
    SIM_ZERO_EXPONENT = -1000,
    SIM_INFINITE_EXPONENT = 4000,
    SIM_NAN_EXPONENT = 12000
};

// Eight values of k for each of eight rows of A or columns of B, as pairs. Pair p of row r of A is
// at 4r + p; pair p of column c of B is at 8p + c / 2 + 4 * (c % 2), which is the order in which a
// row of accumulators lies in its two registers.
typedef struct sim_slab {
    _Alignas(32) float first[32];
    float second[32];
    int16_t exponents[32][2];
} sim_slab;

enum {
    SIM_MAX_SLABS = 4
};

typedef struct sim_panel {
    sim_slab slabs[SIM_MAX_SLABS];
    unsigned count;
} sim_panel;

// Adds one register of a fragment, a word for each lane, to a panel.
void sim_panel_add_rows(sim_panel *panel, const uint32_t *words, const sim_format *format,
                        const sim_tensor_model *model);
void sim_panel_add_columns(sim_panel *panel, const uint32_t *words, const sim_format *format,
                           const sim_tensor_model *model);

// The whole of a panel of tf32, from both registers.
void sim_panel_set_tf32(sim_panel *panel, const uint32_t *const words[2], bool as_columns);

// Where a slab, and a tile, keep a column among the eight.
static inline unsigned sim_column_place(unsigned column) {
    return column / 2 + 4 * (column % 2);
}

// An 8x8 tile of fp32 in two registers: the even columns, and the odd.
typedef struct sim_tile {
    uint32_t *even;
    uint32_t *odd;
} sim_tile;

static inline uint32_t *sim_tile_value(sim_tile tile, unsigned row, unsigned column) {
    return &(column % 2 ? tile.odd : tile.even)[4 * row + column / 2];
}

// tile += a · b
void sim_tensor_multiply(const sim_tensor_model *model, const sim_panel *a, const sim_panel *b,
                         sim_tile tile);

// The definition: one group for one output. `a` and `b` point at the group's first slabs.
uint32_t sim_tensor_group(const sim_tensor_model *model, const sim_slab *a, const sim_slab *b, unsigned row,
                          unsigned column, uint32_t accumulator);

// Its two steps: the sum of the truncated terms, each product being times 2^shift; and that sum's fp32 bits.
double sim_tensor_sum(const sim_tensor_model *model, const sim_slab *a, const sim_slab *b, unsigned row,
                      unsigned column, uint32_t accumulator, int shift);
uint32_t sim_tensor_round(const sim_tensor_model *model, double sum);

// One group for a whole tile, with the same results. Gives the rows that it left for the definition.
unsigned sim_tensor_group_fast(const sim_tensor_model *model, const sim_slab *a, const sim_slab *b,
                               sim_tile tile);

#endif
