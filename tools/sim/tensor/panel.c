// Unpacks fragments into values and exponents, in loops without branches so that they vectorise.
#include "tensor/model.h"

#include "support/widen.h"

typedef uint32_t vector __attribute__((vector_size(32)));
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (vector){__VA_ARGS__})
#endif

// From the upper half of a value's fp32 form. Subnormals count as having the lowest exponent.
SIM_INLINE int16_t exponent_of(uint16_t upper, int16_t lowest) {
    int16_t magnitude = (int16_t)(upper & 0x7FFF);
    int16_t exponent = (int16_t)((magnitude >> 7) - 127);
    exponent = (int16_t)(exponent < lowest ? lowest : exponent);
    exponent = (int16_t)(magnitude == 0 ? SIM_ZERO_EXPONENT : exponent);
    exponent = (int16_t)(magnitude == 0x7F80 ? SIM_INFINITE_EXPONENT : exponent);
    return (int16_t)(magnitude > 0x7F80 ? SIM_NAN_EXPONENT : exponent);
}

// Takes the two values that start at bit `shift` of each word. fp6 and fp4 take a byte each.
SIM_INLINE void unpack(sim_slab *restrict slab, const uint32_t *restrict words, unsigned shift,
                       sim_format format, int lowest) {
    unsigned width = sim_format_bits(&format) > 8 ? 16 : 8;
    union {
        uint32_t pairs[32];
        uint16_t halves[64];
    } upper;
    for (unsigned i = 0; i < 32; i++) {
        uint32_t first = sim_widen(format, words[i] >> shift);
        uint32_t second = sim_widen(format, words[i] >> (shift + width));
        slab->first[i] = sim_float(first);
        slab->second[i] = sim_float(second);
        upper.pairs[i] = first >> 16 | (second & 0xFFFF0000U);
    }
    int16_t exponents[64];
    for (unsigned i = 0; i < 64; i++) {
        exponents[i] = exponent_of(upper.halves[i], (int16_t)lowest);
    }
    memcpy(slab->exponents, exponents, sizeof exponents);
}

SIM_INLINE void add_slabs(sim_panel *panel, const uint32_t *words, const sim_format *format,
                          const sim_tensor_model *model) {
    int lowest = sim_format_min_exponent(model->through_f16 ? &sim_f16 : format);
    if (format == &sim_bf16) {
        unpack(&panel->slabs[panel->count++], words, 0, SIM_BF16_FORMAT, lowest);
    } else if (format == &sim_f16) {
        unpack(&panel->slabs[panel->count++], words, 0, SIM_F16_FORMAT, lowest);
    } else {
        unsigned padding = format == &sim_e2m1 ? 2 : 0; // it lies in the middle of its byte
        unpack(&panel->slabs[panel->count++], words, padding, *format, lowest);
        unpack(&panel->slabs[panel->count++], words, 16 + padding, *format, lowest);
    }
}

SIM_VECTORISED static void add_rows(sim_panel *panel, const uint32_t *words, const sim_format *format,
                                    const sim_tensor_model *model) {
    add_slabs(panel, words, format, model);
}

SIM_VECTORISED static void add_columns(sim_panel *panel, const uint32_t *words, const sim_format *format,
                                       const sim_tensor_model *model) {
    // A fragment has pair p of column c at 4c + p. Each vector holds an even column and the next, so
    // transposing the two 4x4 halves gives the order of a slab.
    vector in[4];
    memcpy(in, words, sizeof in);
    vector low[2];
    vector high[2];
    for (size_t i = 0; i < 2; i++) {
        low[i] = SHUFFLE(in[2 * i], in[2 * i + 1], 0, 8, 1, 9, 4, 12, 5, 13);
        high[i] = SHUFFLE(in[2 * i], in[2 * i + 1], 2, 10, 3, 11, 6, 14, 7, 15);
    }
    union {
        vector vectors[4];
        uint32_t words[32];
    } out = {{SHUFFLE(low[0], low[1], 0, 1, 8, 9, 4, 5, 12, 13),
              SHUFFLE(low[0], low[1], 2, 3, 10, 11, 6, 7, 14, 15),
              SHUFFLE(high[0], high[1], 0, 1, 8, 9, 4, 5, 12, 13),
              SHUFFLE(high[0], high[1], 2, 3, 10, 11, 6, 7, 14, 15)}};
    add_slabs(panel, out.words, format, model);
}

void sim_panel_add_rows(sim_panel *panel, const uint32_t *words, const sim_format *format,
                        const sim_tensor_model *model) {
    add_rows(panel, words, format, model);
}

void sim_panel_add_columns(sim_panel *panel, const uint32_t *words, const sim_format *format,
                           const sim_tensor_model *model) {
    add_columns(panel, words, format, model);
}

// tf32 is fp32 with the low 13 bits ignored. The order of k within a group does not matter.
void sim_panel_set_tf32(sim_panel *panel, const uint32_t *const words[2], bool as_columns) {
    sim_slab *slab = &panel->slabs[0];
    for (unsigned half = 0; half < 2; half++) {
        for (unsigned i = 0; i < 32; i++) {
            uint32_t bits = words[half][i] & 0xFFFFE000U;
            unsigned at = as_columns ? 8 * (i % 4) + sim_column_place(i / 4) : i;
            uint16_t upper = (uint16_t)(bits >> 16 | ((bits & 0xFFFF) != 0));
            (half ? slab->second : slab->first)[at] = sim_float(bits);
            slab->exponents[at][half] = exponent_of(upper, (int16_t)sim_format_min_exponent(&sim_f32));
        }
    }
    panel->count = 1;
}
