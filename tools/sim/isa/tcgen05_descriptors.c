// tcgen05's descriptors: of a matrix in shared memory, and of an MMA. Both are registers, so only a running
// kernel can be refused for them.
#include "isa/tcgen05.h"

#include "check/bounds.h"
#include "machine/tensor_map.h"

enum {
    MOST_GRANULES = 2 * 256,
    WIDE_ATOM = 32
};

static uint32_t field(uint64_t descriptor, unsigned first, unsigned bits) {
    return (uint32_t)(descriptor >> first & sim_low_bits(bits));
}

typedef struct matrix {
    uint32_t start;
    uint32_t leading_offset;
    uint32_t stride_offset;
    uint32_t base_offset;
    uint32_t swizzle; // bytes in a row of the pattern; 0 for none
    uint32_t atom;
} matrix;

static bool describe_matrix(sim_warp *warp, uint64_t descriptor, sim_matrix_form form, matrix *m) {
    static const uint32_t swizzles[8] = {[1] = 128, [2] = 128, [4] = 64, [6] = 32};
    uint32_t mode = field(descriptor, 61, 3);
    *m = (matrix){field(descriptor, 0, 14) << 4,
                  field(descriptor, 16, 14) << 4,
                  field(descriptor, 32, 14) << 4,
                  field(descriptor, 49, 3),
                  swizzles[mode],
                  mode == 1 ? WIDE_ATOM : SIM_GRANULE};
    const char *problem = NULL;
    if (field(descriptor, 46, 3) != 1) {
        problem = "bits 46 to 48 must hold 1, unlike wgmma's";
    } else if (field(descriptor, 53, 8)) {
        problem = "bits 53 to 60 must be 0";
    } else if (mode && !m->swizzle) {
        problem = "the swizzle in bits 61 to 63 must be 0, 1, 2, 4 or 6";
    } else if (field(descriptor, 52, 1)) {
        problem = "the simulator does not have an absolute leading address (bit 52)";
    } else if ((m->atom == WIDE_ATOM) != (form.transposed && form.value_bytes == 4)) {
        problem =
            "MN-major tf32 needs the swizzle with 32-byte atoms, which the simulator takes for nothing else";
    }
    return !problem || SIM_ILLEGAL(warp, "bad shared-memory descriptor 0x%016llx: %s",
                                   (unsigned long long)descriptor, problem);
}

static uint32_t k_major_offset(const matrix *m, uint32_t row, uint32_t half) {
    uint32_t within = m->swizzle ? row % 8 * m->swizzle + half * SIM_GRANULE
                                 : row % 8 * SIM_GRANULE + half * m->leading_offset;
    return m->start + row / 8 * m->stride_offset + within;
}

// `chunk` counts granules along M or N.
static uint32_t mn_major_offset(const matrix *m, uint32_t chunk, uint32_t k) {
    if (!m->swizzle) {
        return m->start + chunk * m->stride_offset + k % 8 * SIM_GRANULE + k / 8 * m->leading_offset;
    }
    uint32_t width = m->swizzle / SIM_GRANULE;
    uint32_t height = m->atom == WIDE_ATOM ? 4 : 8;
    return m->start + chunk % width * SIM_GRANULE + chunk / width * m->leading_offset +
           k % height * m->swizzle + k / height * m->stride_offset;
}

static bool read_granules(sim_warp *warp, sim_block *block, const matrix *m, uint32_t *offsets,
                          uint32_t count, sim_granule *granules) {
    uint32_t lowest = UINT32_MAX;
    uint32_t highest = 0;
    for (uint32_t i = 0; i < count; i++) {
        offsets[i] = sim_swizzle(offsets[i], m->swizzle, m->atom, m->base_offset);
        lowest = offsets[i] < lowest ? offsets[i] : lowest;
        highest = offsets[i] > highest ? offsets[i] : highest;
    }
    sim_span span = {sim_in_block(lowest, block->rank), highest - lowest + SIM_GRANULE, SIM_GRANULE};
    sim_accessor accessor = sim_access_by(warp, SIM_TCGEN05, 0);
    return sim_locate_shared(warp, warp->tmem_user.issuing_lane, span).block &&
           sim_shared_read_rows(&accessor, block, offsets, count, granules);
}

// From all of M or N for each k, to a granule of k for each row. With `size` a constant, each copy is one
// move.
SIM_INLINE void transpose(const uint8_t *restrict from, uint8_t *restrict to, size_t rows, size_t size) {
    size_t per_granule = SIM_GRANULE / size;
    for (size_t k = 0; k < 2 * per_granule; k++) {
        uint8_t *first = to + k / per_granule * rows * SIM_GRANULE + k % per_granule * size;
        for (size_t row = 0; row < rows; row++) {
            memcpy(first + row * SIM_GRANULE, from + (k * rows + row) * size, size);
        }
    }
}

bool sim_read_matrix(sim_warp *warp, sim_block *block, uint64_t descriptor, sim_matrix_form form,
                     uint32_t rows, uint32_t halves, sim_granule *granules) {
    matrix m;
    if (!describe_matrix(warp, descriptor, form, &m)) {
        return false;
    }
    uint32_t offsets[MOST_GRANULES];
    uint32_t count = 0;
    uint32_t along = form.transposed ? rows * form.value_bytes / SIM_GRANULE : rows;
    for (uint32_t k = 0; count < halves * rows; k++) {
        for (uint32_t i = 0; i < along; i++) {
            offsets[count++] = form.transposed ? mn_major_offset(&m, i, k) : k_major_offset(&m, i, k);
        }
    }
    sim_granule untransposed[MOST_GRANULES];
    sim_granule *read = form.transposed ? untransposed : granules;
    if (!read_granules(warp, block, &m, offsets, count, read)) {
        return false;
    }
    for (uint32_t i = 0; form.padded_bits && i < count; i++) {
        sim_spread_values((uint8_t *)read[i].words, form.padded_bits, 6 - form.padded_bits);
    }
    switch (form.transposed ? form.value_bytes : 0) {
    case 1: transpose((const uint8_t *)read, (uint8_t *)granules, rows, 1); break;
    case 2: transpose((const uint8_t *)read, (uint8_t *)granules, rows, 2); break;
    case 4: transpose((const uint8_t *)read, (uint8_t *)granules, rows, 4); break;
    default: break;
    }
    return true;
}

#define BYTE_FORMATS                                                                                         \
    { &sim_e4m3, &sim_e5m2, NULL, &sim_e2m3, &sim_e3m2, &sim_e2m1 }
#define PLAIN_RESERVED 0x20800048U
#define SCALED_RESERVED 0x0700004BU

static const struct kind {
    uint32_t bits; // that a value takes
    uint32_t reserved;
    const sim_format *formats[8]; // by type code
} kinds[] = {
    [SIM_KIND_F16] = {16, PLAIN_RESERVED, {&sim_f16, &sim_bf16}},
    [SIM_KIND_TF32] = {32, PLAIN_RESERVED, {[2] = &sim_f32}},
    [SIM_KIND_F8F6F4] = {8, PLAIN_RESERVED, BYTE_FORMATS},
    [SIM_KIND_I8] = {8, 0x20806040U, {NULL}},
    [SIM_KIND_MXF8F6F4] = {8, SCALED_RESERVED | 1U << 31, BYTE_FORMATS},
    [SIM_KIND_MXF4] = {4, SCALED_RESERVED, {[1] = &sim_e2m1}},
    [SIM_KIND_MXF4NVF4] = {4, SCALED_RESERVED, {[1] = &sim_e2m1}},
};

// False if the kind has no such type.
static bool describe_input(sim_mma_kind kind, uint32_t type, bool transposed, struct sim_mma_input *input) {
    const sim_format *format = kinds[kind].formats[type];
    bool is_padded = format && kinds[kind].bits == 8 && sim_format_bits(format) < 8;
    input->format = format;
    input->is_signed = type == 1;
    input->form =
        (sim_matrix_form){(kinds[kind].bits + 7) / 8, is_padded ? sim_format_bits(format) : 0, transposed};
    return kind == SIM_KIND_I8 ? type <= 1 : format != NULL;
}

static const char *type_problem(sim_mma_kind kind, uint32_t descriptor, sim_mma_description *mma) {
    if (!describe_input(kind, field(descriptor, 7, 3), field(descriptor, 15, 1), &mma->a) ||
        !describe_input(kind, field(descriptor, 10, 3), field(descriptor, 16, 1), &mma->b)) {
        return kinds[kind].bits == 4 ? "under this kind A and B are e2m1, whose code here is 1"
                                     : "this kind has no such type of A or B (bits 7 to 12)";
    }
    if (kind == SIM_KIND_F16 && mma->a.format != mma->b.format) {
        return "A and B must both be f16 or both bf16";
    }
    if (kinds[kind].bits == 4 && (mma->a.form.transposed || mma->b.form.transposed)) {
        return "packed fp4 must be K-major";
    }
    if (mma->product.scale_count) {
        return NULL;
    }
    uint32_t sums = field(descriptor, 4, 2);
    mma->product.has_f16_sums = sums == 0 && (kind == SIM_KIND_F8F6F4 || mma->a.format == &sim_f16);
    mma->product.saturates = field(descriptor, 3, 1);
    return mma->product.has_f16_sums || sums == (kind == SIM_KIND_I8 ? 2U : 1U)
               ? NULL
               : "these inputs have no such type of D (bits 4 and 5)";
}

static const char *scale_problem(uint32_t descriptor, sim_mma_description *mma) {
    uint32_t count = mma->product.scale_count;
    mma->a.scale_id = field(descriptor, 29, 2);
    mma->b.scale_id = field(descriptor, 4, 2);
    mma->product.has_ue4m3_scales = !field(descriptor, 23, 1);
    if (field(descriptor, 31, 1)) {
        return "the simulator does not have K = 96 (bit 31)";
    }
    if (mma->product.has_ue4m3_scales && count != 4) {
        return "only kind::mxf4nvf4 with blocks of 16 takes ue4m3 scales; set bit 23 for ue8m0";
    }
    return (mma->a.scale_id | mma->b.scale_id) % count
               ? "a scale ID must be a multiple of the scales in a row"
               : NULL;
}

static const char *shape_problem(sim_mma_kind kind, uint32_t blocks, const sim_mma_description *mma) {
    uint32_t rows = mma->m / blocks;
    if (mma->m % 64 || (rows != 64 && rows != 128) || (mma->product.scale_count && mma->m == 64)) {
        return "M must be 64 or 128 for a block, or 128 or 256 for a pair, and with scales not 64";
    }
    bool is_coarse = (kind == SIM_KIND_I8 && (blocks == 2 || mma->n > 32)) ||
                     (mma->b.form.transposed && kinds[kind].bits == 8);
    if (mma->n == 0 || mma->n > 256 || mma->n % ((is_coarse ? 16 : 8) * blocks)) {
        return "N must be up to 256 in steps of 8; the step doubles for a pair, and again for kind::i8 or an "
               "MN-major 8-bit B";
    }
    return NULL;
}

static uint32_t sign_bits(uint32_t bits, const struct sim_mma_input *input) {
    uint32_t sign = input->form.padded_bits ? 0x20 : 1U << (bits - 1);
    return sign * (uint32_t)(UINT32_MAX / sim_low_bits(bits));
}

bool sim_describe_mma(sim_warp *warp, sim_mma_kind kind, uint32_t scale_count, uint32_t descriptor,
                      sim_mma_description *mma) {
    uint32_t bits = kinds[kind].bits;
    *mma = (sim_mma_description){.m = 16 * field(descriptor, 24, 5),
                                 .n = 8 * field(descriptor, 17, 6),
                                 .k = 256 / bits,
                                 .product.scale_count = scale_count};
    const char *problem = type_problem(kind, descriptor, mma);
    if (!problem && scale_count) {
        problem = scale_problem(descriptor, mma);
    }
    if (!problem) {
        problem = shape_problem(kind, warp->cluster->grid->kernel->cta_group, mma);
    }
    if (!problem && field(descriptor, 2, 1)) {
        problem = "the simulator does not have sparsity (bit 2)";
    }
    if (!problem && (descriptor & kinds[kind].reserved)) {
        problem = "a bit is set that this kind reserves";
    }
    if (problem) {
        return SIM_ILLEGAL(warp, "bad instruction descriptor 0x%08x (M = %u, N = %u): %s", descriptor, mma->m,
                           mma->n, problem);
    }
    // Negating either operand negates the products.
    mma->negation = field(descriptor, 13, 1) != field(descriptor, 14, 1) ? sign_bits(bits, &mma->a) : 0;
    mma->product.model = kind == SIM_KIND_I8 ? NULL : sim_model_of(warp, SMF_SIM_TCGEN05, bits);
    return kind == SIM_KIND_I8 || mma->product.model;
}
