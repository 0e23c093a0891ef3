// Integer tensor cores, whose sums are exact until they overflow.
#ifndef SMF_SIM_TENSOR_INTEGER_H
#define SMF_SIM_TENSOR_INTEGER_H

#include "tensor/model.h"

// Eight rows of A or columns of B, with up to 32 values of k. Start with zeros.
typedef struct sim_integer_panel {
    _Alignas(32) int16_t values[8][32];
} sim_integer_panel;

// Sets one half of k from a register of a fragment, a word for each lane.
void sim_integer_panel_set(sim_integer_panel *panel, unsigned half, const uint32_t *words, bool is_signed);
// tile += a · b, in int32, which wraps unless it saturates.
void sim_integer_multiply(const sim_integer_panel *a, const sim_integer_panel *b, bool saturates,
                          sim_tile tile);

#endif
