// wgmma. Each warp computes its own 16 rows when it issues the instruction; the checkers then keep
// everyone from the registers and the shared memory until that warp has waited.
#include "isa/matrix.h"

#include "check/bounds.h"
#include "check/race.h"
#include "check/warpgroup.h"
#include "machine/tensor_map.h"

enum {
    ROWS = 8,
    K_HALVES = 2
};

// In sim_instruction.options. The count is N.
enum {
    A_IN_REGISTERS = 1,
    NEGATES_A = 2,
    NEGATES_B = 4,
    TRANSPOSES_A = 8,
    TRANSPOSES_B = 16
};

typedef struct matrix {
    uint32_t start;
    uint32_t leading_offset;
    uint32_t stride_offset;
    uint32_t base_offset;
    uint32_t swizzle; // bytes in a row of the pattern; 0 for none
    bool transposed;  // M or N is the contiguous dimension, not K
} matrix;

static bool read_descriptor(sim_warp *warp, const sim_operand *operand, bool transposed, matrix *described) {
    static const uint32_t swizzles[] = {0, 128, 64, 32};
    const uint64_t *lanes = sim_wide_words(warp, operand);
    for (unsigned lane = 1; lane < SIM_LANES; lane++) {
        if (lanes[lane] != lanes[0]) {
            sim_fault(warp, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                      "the lanes of a warp give wgmma different descriptors");
            return false;
        }
    }
    *described =
        (matrix){(lanes[0] & 0x3FFF) << 4, (lanes[0] >> 16 & 0x3FFF) << 4, (lanes[0] >> 32 & 0x3FFF) << 4,
                 lanes[0] >> 49 & 7,       swizzles[lanes[0] >> 62],       transposed};
    return true;
}

// Where the 8x8 matrix for eight values of M or N and one half of K starts, before the swizzle.
static uint32_t core_matrix_start(const matrix *m, uint32_t eighth, uint32_t half) {
    if (!m->swizzle) {
        return m->start + eighth * m->stride_offset + half * m->leading_offset;
    }
    if (!m->transposed) {
        return m->start + eighth * m->stride_offset + half * SIM_GRANULE;
    }
    uint32_t per_row = m->swizzle / SIM_GRANULE;
    return m->start + eighth % per_row * SIM_GRANULE + eighth / per_row * m->leading_offset +
           half * m->stride_offset;
}

SIM_VECTORISED static bool load_fragments(const sim_accessor *accessor, const matrix *m, uint32_t eighth,
                                          sim_fragment fragments[K_HALVES]) {
    uint32_t offsets[K_HALVES * ROWS];
    uint32_t pitch = m->swizzle ? m->swizzle : SIM_GRANULE;
    uint32_t starts[K_HALVES] = {core_matrix_start(m, eighth, 0), core_matrix_start(m, eighth, 1)};
    uint32_t lowest = UINT32_MAX;
    uint32_t highest = 0;
    for (uint32_t i = 0; i < K_HALVES * ROWS; i++) {
        offsets[i] = sim_swizzle((i < ROWS ? starts[0] : starts[1]) + i % ROWS * pitch, m->swizzle,
                                 SIM_GRANULE, m->base_offset);
        lowest = offsets[i] < lowest ? offsets[i] : lowest;
        highest = offsets[i] > highest ? offsets[i] : highest;
    }
    sim_block *block = accessor->warp->block;
    sim_span span = {sim_in_block(lowest, block->rank), highest - lowest + SIM_GRANULE, SIM_GRANULE};
    if (!sim_locate_shared(accessor->warp, 0, span).block ||
        !sim_shared_read_rows(accessor, block, offsets, K_HALVES * ROWS, fragments)) {
        return false;
    }
    for (unsigned half = 0; m->transposed && half < K_HALVES; half++) {
        sim_transpose_fragment(&fragments[half]);
    }
    return true;
}

static bool load_a(const sim_accessor *accessor, const sim_operand *operands, uint32_t half,
                   sim_fragment fragments[K_HALVES]) {
    sim_warp *warp = accessor->warp;
    unsigned options = warp->current->options;
    matrix a;
    if (options & A_IN_REGISTERS) {
        for (unsigned i = 0; i < K_HALVES; i++) {
            memcpy(fragments[i].words, sim_words(warp, &operands[2 * i + half]), sizeof fragments[i].words);
        }
    } else if (!read_descriptor(warp, operands, options & TRANSPOSES_A, &a) ||
               !load_fragments(accessor, &a, warp->index % SIM_WARPGROUP_WARPS * 2 + half, fragments)) {
        return false;
    }
    // Negating either operand negates the products.
    if (!(options & NEGATES_A) != !(options & NEGATES_B)) {
        for (unsigned i = 0; i < K_HALVES * SIM_LANES; i++) {
            fragments[i / SIM_LANES].words[i % SIM_LANES] ^=
                sim_types[warp->current->type].bits == 8 ? 0x80808080U : 0x80008000U;
        }
    }
    return true;
}

static bool accumulate(const sim_accessor *accessor, const sim_tensor_model *model, const sim_operand *a,
                       const sim_operand *b) {
    sim_warp *warp = accessor->warp;
    const sim_instruction *instruction = warp->current;
    sim_fragment fragments[K_HALVES];
    sim_panel rows[2];
    for (uint32_t half = 0; half < 2; half++) {
        if (!load_a(accessor, a, half, fragments)) {
            return false;
        }
        rows[half].count = 0;
        for (unsigned i = 0; i < K_HALVES; i++) {
            sim_panel_add_rows(&rows[half], fragments[i].words, sim_types[instruction->type].format, model);
        }
    }
    matrix described;
    if (!read_descriptor(warp, b, instruction->options & TRANSPOSES_B, &described)) {
        return false;
    }
    for (uint32_t eighth = 0; eighth < instruction->count / ROWS; eighth++) {
        if (!load_fragments(accessor, &described, eighth, fragments)) {
            return false;
        }
        sim_panel columns;
        columns.count = 0;
        for (unsigned i = 0; i < K_HALVES; i++) {
            sim_panel_add_columns(&columns, fragments[i].words, sim_types[instruction->source_type].format,
                                  model);
        }
        for (size_t half = 0; half < 2; half++) {
            const sim_operand *sums = &instruction->operands[(size_t)4 * eighth + 2 * half];
            sim_tensor_multiply(model, &rows[half], &columns,
                                (sim_tile){sim_words(warp, &sums[0]), sim_words(warp, &sums[1])});
        }
    }
    sim_count_mma(warp, instruction->count, 8 * rows[0].count);
    return true;
}

static bool accumulate_integers(const sim_accessor *accessor, const sim_operand *a, const sim_operand *b) {
    sim_warp *warp = accessor->warp;
    const sim_instruction *instruction = warp->current;
    sim_fragment fragments[K_HALVES];
    sim_integer_panel rows[2];
    sim_integer_panel columns;
    for (uint32_t half = 0; half < 2; half++) {
        if (!load_a(accessor, a, half, fragments)) {
            return false;
        }
        for (unsigned i = 0; i < K_HALVES; i++) {
            sim_integer_panel_set(&rows[half], i, fragments[i].words, instruction->type == SIM_S8);
        }
    }
    matrix described;
    if (!read_descriptor(warp, b, false, &described)) {
        return false;
    }
    for (uint32_t eighth = 0; eighth < instruction->count / ROWS; eighth++) {
        if (!load_fragments(accessor, &described, eighth, fragments)) {
            return false;
        }
        for (unsigned i = 0; i < K_HALVES; i++) {
            sim_integer_panel_set(&columns, i, fragments[i].words, instruction->source_type == SIM_S8);
        }
        for (size_t half = 0; half < 2; half++) {
            const sim_operand *sums = &instruction->operands[(size_t)4 * eighth + 2 * half];
            sim_integer_multiply(&rows[half], &columns, instruction->options & SIM_SATURATES_SUMS,
                                 (sim_tile){sim_words(warp, &sums[0]), sim_words(warp, &sums[1])});
        }
    }
    sim_count_mma(warp, instruction->count, 32);
    return true;
}

// The operands are the accumulators, A, B, and whether to keep the accumulators' values.
static sim_step multiply(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    bool a_in_registers = instruction->options & A_IN_REGISTERS;
    unsigned results = instruction->count / 2U;
    unsigned a_count = a_in_registers ? 4 : 1;
    const sim_operand *a = &instruction->operands[results];
    const uint64_t descriptors[] = {a_in_registers ? 0 : sim_lane(warp, a, 0),
                                    sim_lane(warp, &a[a_count], 0)};
    sim_step step = sim_converge_warpgroup(warp, mask, descriptors);
    if (step != SIM_NEXT) {
        return step;
    }
    if (!sim_claim_wgmma_registers(warp, instruction->operands, results + (a_in_registers ? a_count : 0))) {
        return SIM_FAULT;
    }
    if (!(sim_predicate(warp, &a[a_count + 1]) & 1)) {
        for (unsigned i = 0; i < results; i++) {
            memset(sim_words(warp, &instruction->operands[i]), 0, SIM_LANES * sizeof(uint32_t));
        }
    }
    sim_accessor accessor = sim_access_by(warp, SIM_WGMMA, mask);
    if (!sim_types[instruction->type].format) {
        return accumulate_integers(&accessor, a, &a[a_count]) ? SIM_NEXT : SIM_FAULT;
    }
    const sim_tensor_model *model = sim_model_of(warp, SMF_SIM_WGMMA, sim_types[instruction->type].bits);
    return model && accumulate(&accessor, model, a, &a[a_count]) ? SIM_NEXT : SIM_FAULT;
}

static sim_step fence(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    (void)instruction;
    sim_step step = sim_converge_warpgroup(warp, mask, NULL);
    warp->wgmma_fences += step == SIM_NEXT;
    return step;
}

static unsigned need_sign(sim_parser *parser, unsigned if_negative) {
    int scale = sim_need_literal(parser, -1, 1);
    if (scale == 0) {
        sim_refuse(parser, "a scale must be 1 or -1");
    }
    return scale < 0 ? if_negative : 0;
}

static void decode_multiply(sim_parser *parser) {
    unsigned m = 0;
    unsigned n = 0;
    unsigned k = 0;
    sim_need_shape(parser, &m, &n, &k);
    if (m != 64 || n % ROWS || n > 256 || (k != 16 && k != 32)) {
        sim_refuse(parser,
                   "the simulator has the shapes m64nNk16 and m64nNk32, for N from 8 to 256 in steps of 8");
    }
    sim_type sums = sim_need_type(parser, SIM_ONLY(F32) | (k == 32 ? SIM_ONLY(S32) : 0));
    if (sums == SIM_S32 && n > 32 && n % 16) {
        sim_refuse(parser, "for integers, an N above 32 must be a multiple of 16");
    }
    if (sums == SIM_S32) {
        sim_need_integer_mma_types(parser);
    } else {
        sim_need_mma_types(parser, k);
    }
    sim_bind(parser, sums, n / 2, SIM_WRITE);
    const sim_argument *a = sim_peek_argument(parser);
    unsigned options = a && a->shape == SIM_VECTOR ? A_IN_REGISTERS : 0;
    sim_bind(parser, options ? SIM_B32 : SIM_B64, options ? 4 : 1, SIM_READ);
    sim_bind_source(parser, SIM_B64);
    sim_bind(parser, SIM_PRED, 1, SIM_MAY_BE_NEGATED);
    if (sums == SIM_F32) {
        options |= need_sign(parser, NEGATES_A);
        options |= need_sign(parser, NEGATES_B);
    }
    if (k == 16) {
        options |= !(options & A_IN_REGISTERS) && sim_need_literal(parser, 0, 1) ? TRANSPOSES_A : 0;
        options |= sim_need_literal(parser, 0, 1) ? TRANSPOSES_B : 0;
    }
    parser->instruction.traits |= SIM_IS_WGMMA;
    parser->instruction.options |= (uint16_t)options;
    parser->instruction.count = (uint16_t)n;
    parser->instruction.run = multiply;
}

static void decode(sim_parser *parser, unsigned variant) {
    (void)variant;
    if (parser->module->target != 90 || parser->module->suffix != 'a') {
        sim_refuse(parser, "needs .target sm_90a");
    }
    sim_need(parser, "sync");
    sim_need(parser, "aligned");
    if (sim_take(parser, "fence")) {
        parser->instruction.run = fence;
    } else if (!sim_decode_group(parser, SIM_WGMMA)) {
        sim_need(parser, "mma_async");
        decode_multiply(parser);
    }
}

const sim_opcode sim_wgmma_opcodes[] = {{"wgmma", .decode = decode}, {0}};
