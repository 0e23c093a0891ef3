// What the tensor-core instructions share. A fragment is an 8x8 matrix of 16-bit elements in one register:
// its rows, 16 bytes each, lie one after another across the lanes.
#ifndef SMF_SIM_ISA_MATRIX_H
#define SMF_SIM_ISA_MATRIX_H

#include "isa/isa.h"
#include "tensor/integer.h"

typedef struct sim_fragment {
    _Alignas(32) uint32_t words[SIM_LANES];
} sim_fragment;

void sim_transpose_fragment(sim_fragment *fragment);

// Takes the types of A and B into the instruction's type and source_type, and checks them against k.
void sim_need_mma_types(sim_parser *parser, unsigned k);

// The same for 8-bit integers. It sets the options.
void sim_need_integer_mma_types(sim_parser *parser);
enum {
    SIM_SATURATES_SUMS = 32
};

// The device's model for the current instruction. NULL after a fault.
const sim_tensor_model *sim_model_of(sim_warp *warp, smf_sim_mma instruction, unsigned operand_bits);

// Gives a byte to each of the 16 values of 4 or 6 bits that start a granule, from bit `shift` up.
void sim_spread_values(uint8_t granule[16], unsigned bits, unsigned shift);

// mma_kinds.c: mma.sync with a .kind. False if it has none.
bool sim_decode_mma_kind(sim_parser *parser);

// Counts one instruction of 16 rows.
void sim_count_mma(const sim_warp *warp, unsigned n, unsigned k);

#endif
