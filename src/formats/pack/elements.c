/* Reading single values of a checkpoint's tensors, which may lie at any address. */
#include "formats/pack/layer.h"

#include "formats/floats.h"

#include <math.h>
#include <string.h>

static float e8m0_to_f32(uint8_t bits) {
    return bits == UINT8_MAX ? NAN : bits == 0 ? 0x1p-127F : smf_f32_from_bits((uint32_t)bits << 23);
}

static float same(float value) {
    return value;
}

#define WIDEN(type, convert)                                                                                 \
    for (int64_t i = 0; i < count; i++) {                                                                    \
        type stored;                                                                                         \
        memcpy(&stored, (const char *)data + (first + i * step) * (int64_t)sizeof stored, sizeof stored);    \
        to[i] = convert(stored);                                                                             \
    }

void smf_widen_elements(smf_element element, const void *data, int64_t first, int64_t step, int64_t count,
                        float *to) {
    switch (element) {
    case SMF_ELEMENT_F16: WIDEN(uint16_t, smf_f16_to_f32) break;
    case SMF_ELEMENT_BF16: WIDEN(uint16_t, smf_bf16_to_f32) break;
    case SMF_ELEMENT_E4M3: WIDEN(uint8_t, smf_e4m3_to_f32) break;
    case SMF_ELEMENT_E8M0: WIDEN(uint8_t, e8m0_to_f32) break;
    default: WIDEN(float, same) break;
    }
}

unsigned smf_stored_code(const smf_stored_codes *stored, int bits, int64_t row, int64_t column) {
    int64_t per_word = 32 / bits, outer = row, bit = column * bits;
    switch (stored->arrangement) {
    case SMF_ALONG_ROWS: break;
    case SMF_ONE_A_BYTE: bit = column * 8; break;
    case SMF_WORDS_OF_K: outer = column / per_word, bit = row * 32 + column % per_word * bits; break;
    case SMF_WORDS_OF_N: outer = column, bit = row * bits; break;
    case SMF_AWQ_WORDS: outer = column, bit = row / 8 * 32 + row % 2 * 16 + row % 8 / 2 * 4; break;
    case SMF_STACKED_ROWS: outer = row / per_word, bit = column * 32 + row % per_word * bits; break;
    }
    unsigned code = ((const uint8_t *)stored->tensor->data)[outer * stored->pitch + bit / 8] >> bit % 8;
    return (code ^ (unsigned)stored->flips_top_bit << (bits - 1)) & ((1U << bits) - 1);
}
