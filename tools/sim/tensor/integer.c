#include "tensor/integer.h"

#include "support/bits.h"

SIM_VECTORISED static void set_half(sim_integer_panel *panel, unsigned half, const uint8_t *bytes,
                                    bool is_signed) {
    uint8_t sign = is_signed ? 0x80 : 0;
    for (unsigned row = 0; row < 8; row++) {
        for (unsigned k = 0; k < 16; k++) {
            panel->values[row][16 * half + k] = (int16_t)((bytes[16 * row + k] ^ sign) - sign);
        }
    }
}

SIM_VECTORISED static void multiply(const sim_integer_panel *a, const sim_integer_panel *b, bool saturates,
                                    sim_tile tile) {
    for (unsigned row = 0; row < 8; row++) {
        for (unsigned column = 0; column < 8; column++) {
            int32_t products = 0;
            for (unsigned k = 0; k < 32; k++) {
                products += a->values[row][k] * b->values[column][k];
            }
            uint32_t *value = sim_tile_value(tile, row, column);
            int64_t sum = (int64_t)(int32_t)*value + products;
            *value = (uint32_t)(!saturates        ? sum
                                : sum < INT32_MIN ? INT32_MIN
                                : sum > INT32_MAX ? INT32_MAX
                                                  : sum);
        }
    }
}

void sim_integer_panel_set(sim_integer_panel *panel, unsigned half, const uint32_t *words, bool is_signed) {
    set_half(panel, half, (const uint8_t *)words, is_signed);
}

void sim_integer_multiply(const sim_integer_panel *a, const sim_integer_panel *b, bool saturates,
                          sim_tile tile) {
    multiply(a, b, saturates, tile);
}
