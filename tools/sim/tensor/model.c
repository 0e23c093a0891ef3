#include "tensor/model.h"

#include "support/bits.h"

#include <math.h>

#define RECORDED SMF_SIM_ROUNDING_RECORDED
#define PUBLISHED SMF_SIM_ROUNDING_PUBLISHED
#define ASSUMED SMF_SIM_ROUNDING_ASSUMED

static const struct architecture {
    unsigned compute_capability;
    sim_tensor_model wide; // f16 and bf16
    sim_tensor_model fp8;
    sim_tensor_model fp8_wgmma;
} architectures[] = {
    {75, .wide = {8, 24, false, -132, PUBLISHED}},
    {80, .wide = {8, 24, false, -132, RECORDED}},
    {86, .wide = {8, 24, false, -132, RECORDED}},
    {87, .wide = {8, 24, false, -132, ASSUMED}},
    {88, .wide = {8, 24, false, -132, ASSUMED}},
    {89, .wide = {8, 24, false, -132, RECORDED}, .fp8 = {16, 13, false, -132, RECORDED}},
    {90, .wide = {16, 25, false, -133, RECORDED}, .fp8 = {16, 25, true, -133, ASSUMED},
     .fp8_wgmma = {32, 13, false, -133, RECORDED}},
    {100, .wide = {16, 25, false, -133, RECORDED}, .fp8 = {16, 25, true, -133, ASSUMED}},
    {103, .wide = {16, 25, false, -133, ASSUMED}, .fp8 = {16, 25, true, -133, ASSUMED}},
    {107, .wide = {16, 25, false, -133, ASSUMED}, .fp8 = {16, 25, true, -133, ASSUMED}},
    {110, .wide = {16, 25, false, -133, ASSUMED}, .fp8 = {16, 25, true, -133, ASSUMED}},
    {120, .wide = {16, 25, false, -133, PUBLISHED}, .fp8 = {32, 25, false, -133, PUBLISHED}},
    {121, .wide = {16, 25, false, -133, ASSUMED}, .fp8 = {32, 25, false, -133, ASSUMED}},
};

// Blackwell's own instructions, of which no recording is at hand. MMA-Sim gives sm_100 and sm_120 one model.
static const struct unrecorded {
    smf_sim_mma instruction;
    unsigned operand_bits;
    sim_tensor_model published, assumed;
} blackwell[] = {
#define MODELS(group, fraction_bits)                                                                         \
    {group, fraction_bits, false, -133, PUBLISHED}, {                                                        \
        group, fraction_bits, false, -133, ASSUMED                                                           \
    }
    {SMF_SIM_TCGEN05, 32, MODELS(8, 25)},         {SMF_SIM_TCGEN05, 16, MODELS(16, 25)},
    {SMF_SIM_TCGEN05, 8, MODELS(32, 25)},         {SMF_SIM_TCGEN05, 4, MODELS(64, 35)},
    {SMF_SIM_SCALED_MMA_SYNC, 8, MODELS(32, 25)}, {SMF_SIM_SCALED_MMA_SYNC, 4, MODELS(64, 35)},
#undef MODELS
};

static const sim_tensor_model *blackwell_model(unsigned compute_capability, unsigned operand_bits,
                                               smf_sim_mma instruction) {
    unsigned major = compute_capability / 10;
    bool has_it = instruction == SMF_SIM_TCGEN05 ? major == 10 || major == 11 : major == 12;
    for (size_t i = 0; has_it && i < sizeof blackwell / sizeof *blackwell; i++) {
        if (blackwell[i].instruction == instruction && blackwell[i].operand_bits == operand_bits) {
            return compute_capability == 100 || compute_capability == 120 ? &blackwell[i].published
                                                                          : &blackwell[i].assumed;
        }
    }
    return NULL;
}

const sim_tensor_model *sim_tensor_model_for(unsigned compute_capability, unsigned operand_bits,
                                             smf_sim_mma instruction) {
    if (instruction == SMF_SIM_TCGEN05 || instruction == SMF_SIM_SCALED_MMA_SYNC) {
        return blackwell_model(compute_capability, operand_bits, instruction);
    }
    for (size_t i = 0; i < sizeof architectures / sizeof *architectures; i++) {
        const struct architecture *row = &architectures[i];
        if (row->compute_capability == compute_capability &&
            (instruction == SMF_SIM_MMA_SYNC || row->fp8_wgmma.group)) {
            const sim_tensor_model *narrow = instruction == SMF_SIM_WGMMA ? &row->fp8_wgmma : &row->fp8;
            const sim_tensor_model *model = operand_bits == 8 ? narrow : &row->wide;
            return model->group && (operand_bits == 8 || operand_bits == 16) ? model : NULL;
        }
    }
    return NULL;
}

static int accumulator_exponent(uint32_t bits) {
    int field = (int)(bits >> 23 & 0xFF);
    return bits << 1 == 0 ? SIM_ZERO_EXPONENT : (field ? field : 1) - 127;
}

double sim_tensor_sum(const sim_tensor_model *model, const sim_slab *a, const sim_slab *b, unsigned row,
                      unsigned column, uint32_t accumulator, int shift) {
    double factor = ldexp(1, shift);
    double terms[1 + 8 * SIM_MAX_SLABS] = {sim_float(accumulator)};
    double plain_sum = terms[0];
    int largest = accumulator_exponent(accumulator);
    for (unsigned k = 0; k < model->group; k++) {
        unsigned in_a = 4 * row + k % 8 / 2;
        unsigned in_b = 8 * (k % 8 / 2) + sim_column_place(column);
        const sim_slab *x = &a[k / 8];
        const sim_slab *y = &b[k / 8];
        int exponent = x->exponents[in_a][k % 2] + y->exponents[in_b][k % 2];
        largest = exponent > largest ? exponent : largest;
        terms[1 + k] =
            k % 2 ? factor * x->second[in_a] * y->second[in_b] : factor * x->first[in_a] * y->first[in_b];
        plain_sum += terms[1 + k];
    }
    if (!isfinite(plain_sum)) {
        return plain_sum;
    }
    double unit = ldexp(1, (largest > model->lowest_exponent ? largest : model->lowest_exponent) -
                               model->fraction_bits);
    int64_t units = 0;
    for (unsigned i = 0; i <= model->group; i++) {
        units += (int64_t)(terms[i] / unit);
    }
    return (double)units * unit;
}

uint32_t sim_tensor_round(const sim_tensor_model *model, double sum) {
    if (isnan(sum)) {
        return SIM_F32_NAN;
    }
    uint32_t bits =
        sim_format_encode(&sim_f32, sum, fabs(sum) < 0x1p128 ? SIM_TO_ZERO : SIM_TO_NEAREST, false);
    if (model->fraction_bits < 23) {
        bits &= UINT32_MAX << (23 - model->fraction_bits);
    }
    return bits << 1 == 0 ? 0 : bits;
}

uint32_t sim_tensor_group(const sim_tensor_model *model, const sim_slab *a, const sim_slab *b, unsigned row,
                          unsigned column, uint32_t accumulator) {
    return sim_tensor_round(model, sim_tensor_sum(model, a, b, row, column, accumulator, 0));
}

static void multiply_groups(const sim_tensor_model *model, const sim_slab *a, const sim_slab *b,
                            unsigned slabs, sim_tile tile) {
    for (unsigned first = 0; first < slabs; first += model->group / 8U) {
        for (unsigned rows = sim_tensor_group_fast(model, a + first, b + first, tile); rows;
             rows &= rows - 1) {
            unsigned row = (unsigned)__builtin_ctz(rows);
            for (unsigned column = 0; column < 8; column++) {
                uint32_t *value = sim_tile_value(tile, row, column);
                *value = sim_tensor_group(model, a + first, b + first, row, column, *value);
            }
        }
    }
}

// The low halves of the registers go through one 16-bit instruction, the high halves through another.
static void multiply_through_f16(const sim_tensor_model *model, const sim_panel *a, const sim_panel *b,
                                 sim_tile tile) {
    uint32_t sums[2][32] = {{0}};
    for (unsigned half = 0; half < 2; half++) {
        const sim_slab rows[] = {a->slabs[half], a->slabs[half + 2]};
        const sim_slab columns[] = {b->slabs[half], b->slabs[half + 2]};
        multiply_groups(model, rows, columns, 2, (sim_tile){sums[0], sums[1]});
    }
    for (unsigned i = 0; i < 64; i++) {
        uint32_t *value = &(i % 2 ? tile.odd : tile.even)[i / 2];
        float total = sim_float(*value) + sim_float(sums[i % 2][i / 2]);
        *value = isnan(total) ? SIM_F32_NAN : sim_float_bits(total);
    }
}

void sim_tensor_multiply(const sim_tensor_model *model, const sim_panel *a, const sim_panel *b,
                         sim_tile tile) {
    if (model->through_f16) {
        multiply_through_f16(model, a, b, tile);
    } else if (a->count * 8 < model->group) {
        sim_tensor_model shorter = *model;
        shorter.group = (uint8_t)(a->count * 8);
        multiply_groups(&shorter, a->slabs, b->slabs, a->count, tile);
    } else {
        multiply_groups(model, a->slabs, b->slabs, a->count, tile);
    }
}
