// mma.sync, and the instructions that move its fragments.
#include "isa/matrix.h"

#include "check/bounds.h"
#include "check/counters.h"
#include "check/race.h"

enum {
    MOST_MATRICES = 4,
    ROWS = 8
};

void sim_transpose_fragment(sim_fragment *fragment) {
    uint16_t in[ROWS * ROWS];
    uint16_t out[ROWS * ROWS];
    memcpy(in, fragment->words, sizeof in);
    // Three perfect shuffles rotate an element's index by three bits.
    for (unsigned pass = 0; pass < 3; pass++) {
        for (size_t i = 0; i < ROWS * ROWS / 2; i++) {
            out[2 * i] = in[i];
            out[2 * i + 1] = in[i + ROWS * ROWS / 2];
        }
        memcpy(in, out, sizeof in);
    }
    memcpy(fragment->words, in, sizeof in);
}

void sim_spread_values(uint8_t granule[16], unsigned bits, unsigned shift) {
    uint8_t packed[SIM_GRANULE];
    memcpy(packed, granule, sizeof packed);
    for (unsigned i = 0; i < SIM_GRANULE; i++) {
        unsigned first = i * bits;
        unsigned two_bytes = packed[first / 8] | (unsigned)packed[first / 8 + 1] << 8;
        granule[i] = (uint8_t)((two_bytes >> first % 8 & sim_low_bits(bits)) << shift);
    }
}

// A 16x16 matrix of bytes, in two fragments.
static void transpose_bytes(sim_fragment *fragments) {
    uint8_t in[2 * ROWS][SIM_GRANULE];
    memcpy(in, fragments, sizeof in);
    for (unsigned i = 0; i < sizeof in; i++) {
        ((uint8_t *)fragments)[i] = in[i % SIM_GRANULE][i / SIM_GRANULE];
    }
}

// In the mode of ldmatrix and stmatrix. The options of ldmatrix are the bits of a padded value, or 0.
enum {
    TRANSPOSES_HALVES = 1,
    TRANSPOSES_BYTES
};

// Lane i gives the address of row i. The count is the number of fragments.
static sim_step locate_rows(sim_warp *warp, const sim_operand *address, uint32_t mask,
                            uint32_t offsets[SIM_LANES]) {
    sim_step step = sim_converge_whole_warp(warp, mask);
    if (step != SIM_NEXT) {
        return step;
    }
    const sim_instruction *instruction = warp->current;
    unsigned rows = ROWS * instruction->count;
    uint64_t addresses[SIM_LANES];
    sim_addresses(warp, address, addresses);
    // Before sm_80 the addresses of the lanes that give no row must be good too.
    unsigned checked = warp->cluster->grid->kernel->module->target < 80 ? SIM_LANES : rows;
    for (unsigned lane = 0; lane < checked; lane++) {
        sim_place place = sim_locate_shared(
            warp, lane,
            (sim_span){sim_shared_address(instruction->space, addresses[lane]), SIM_GRANULE, SIM_GRANULE});
        if (place.block != warp->block) {
            return sim_fault(warp, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
                             "a matrix must be in the block's own shared memory");
        }
        offsets[lane] = place.offset;
    }
    sim_count_shared(warp, addresses, (uint32_t)sim_low_bits(rows), SIM_GRANULE);
    return SIM_NEXT;
}

static sim_step load_matrices(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    uint32_t offsets[SIM_LANES];
    sim_step step = locate_rows(warp, &instruction->operands[instruction->count], mask, offsets);
    if (step != SIM_NEXT) {
        return step;
    }
    sim_fragment fragments[MOST_MATRICES];
    sim_accessor accessor = sim_access_by(warp, SIM_THREADS, mask);
    if (!sim_shared_read_rows(&accessor, warp->block, offsets, ROWS * instruction->count, fragments)) {
        return SIM_FAULT;
    }
    for (size_t row = 0; instruction->options && row < (size_t)ROWS * instruction->count; row++) {
        sim_spread_values((uint8_t *)fragments + row * SIM_GRANULE, instruction->options, 0);
    }
    for (unsigned i = 0; i < instruction->count; i++) {
        if (instruction->mode == TRANSPOSES_HALVES) {
            sim_transpose_fragment(&fragments[i]);
        } else if (instruction->mode == TRANSPOSES_BYTES && i % 2 == 0) {
            transpose_bytes(&fragments[i]);
        }
        sim_set_words(warp, &instruction->operands[i], fragments[i].words, SIM_ALL_LANES);
    }
    return SIM_NEXT;
}

static sim_fragment read_fragment(const sim_warp *warp, const sim_operand *operand, bool transposed) {
    sim_fragment fragment;
    memcpy(fragment.words, sim_words(warp, operand), sizeof fragment.words);
    if (transposed) {
        sim_transpose_fragment(&fragment);
    }
    return fragment;
}

static sim_step store_matrices(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    uint32_t offsets[SIM_LANES] = {0};
    sim_step step = locate_rows(warp, &instruction->operands[0], mask, offsets);
    sim_accessor accessor = sim_access_by(warp, SIM_THREADS, mask);
    for (size_t i = 0; step == SIM_NEXT && i < instruction->count; i++) {
        sim_fragment fragment = read_fragment(warp, &instruction->operands[1 + i], instruction->mode);
        for (size_t row = 0; row < ROWS; row++) {
            if (!sim_shared_write(&accessor, SIM_WHOLE_WARP, warp->block, offsets[ROWS * i + row],
                                  &fragment.words[4 * row], SIM_GRANULE)) {
                return SIM_FAULT;
            }
        }
    }
    return step;
}

static sim_step move_matrix(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    sim_step step = sim_converge_whole_warp(warp, mask);
    if (step == SIM_NEXT) {
        sim_fragment fragment = read_fragment(warp, &instruction->operands[1], true);
        sim_set_words(warp, &instruction->operands[0], fragment.words, mask);
    }
    return step;
}

const sim_tensor_model *sim_model_of(sim_warp *warp, smf_sim_mma instruction, unsigned operand_bits) {
    unsigned compute_capability = warp->cluster->grid->compute_capability;
    const sim_tensor_model *model = sim_tensor_model_for(compute_capability, operand_bits, instruction);
    if (!model) {
        sim_fault(warp, 0, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                  "the simulator has no model of this instruction on sm_%u", compute_capability);
        return NULL;
    }
    warp->cluster->rounding_evidence |= 1U << model->evidence;
    return model;
}

void sim_count_mma(const sim_warp *warp, unsigned n, unsigned k) {
    sim_counters(warp)->mma_instructions++;
    sim_counters(warp)->mma_products += (uint64_t)16 * n * k;
}

// The count is the number of B's registers. A has twice as many: upper rows, then lower rows, for each.
static sim_step multiply(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    sim_step step = sim_converge_whole_warp(warp, mask);
    const sim_tensor_model *model =
        step == SIM_NEXT ? sim_model_of(warp, SMF_SIM_MMA_SYNC, sim_types[instruction->type].bits) : NULL;
    if (!model) {
        return step == SIM_NEXT ? SIM_FAULT : step;
    }
    size_t count = instruction->count;
    const sim_operand *a = instruction->operands + 4;
    const sim_operand *b = a + 2 * count;
    const sim_operand *c = b + count;
    sim_panel rows[2];
    sim_panel columns;
    rows[0].count = rows[1].count = columns.count = 0;
    for (size_t i = 0; i < count; i++) {
        sim_panel_add_rows(&rows[0], sim_words(warp, &a[2 * i]), sim_types[instruction->type].format, model);
        sim_panel_add_rows(&rows[1], sim_words(warp, &a[2 * i + 1]), sim_types[instruction->type].format,
                           model);
        sim_panel_add_columns(&columns, sim_words(warp, &b[i]), sim_types[instruction->source_type].format,
                              model);
    }
    sim_fragment sums[4];
    for (size_t i = 0; i < 4; i++) {
        sums[i] = read_fragment(warp, &c[i], false);
    }
    for (size_t half = 0; half < 2; half++) {
        sim_tensor_multiply(model, &rows[half], &columns,
                            (sim_tile){sums[2 * half].words, sums[2 * half + 1].words});
    }
    for (size_t i = 0; i < 4; i++) {
        sim_set_words(warp, &instruction->operands[i], sums[i].words, SIM_ALL_LANES);
    }
    sim_count_mma(warp, ROWS, 8 * columns.count);
    return SIM_NEXT;
}

// The count is the number of B's registers, and the mode that of A's halves of eight rows.
static sim_step multiply_integers(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    sim_step step = sim_converge_whole_warp(warp, mask);
    if (step != SIM_NEXT) {
        return step;
    }
    size_t count = instruction->count, halves = instruction->mode;
    const sim_operand *a = instruction->operands + 2 * halves;
    const sim_operand *b = a + halves * count;
    const sim_operand *c = b + count;
    sim_integer_panel rows = {0};
    sim_integer_panel columns = {0};
    for (unsigned i = 0; i < count; i++) {
        sim_integer_panel_set(&columns, i, sim_words(warp, &b[i]), instruction->source_type == SIM_S8);
    }
    sim_fragment sums[4];
    for (size_t half = 0; half < halves; half++) {
        for (unsigned i = 0; i < count; i++) {
            sim_integer_panel_set(&rows, i, sim_words(warp, &a[halves * i + half]),
                                  instruction->type == SIM_S8);
        }
        sums[2 * half] = read_fragment(warp, &c[2 * half], false);
        sums[2 * half + 1] = read_fragment(warp, &c[2 * half + 1], false);
        sim_integer_multiply(&rows, &columns, instruction->options & SIM_SATURATES_SUMS,
                             (sim_tile){sums[2 * half].words, sums[2 * half + 1].words});
    }
    for (size_t i = 0; i < 2 * halves; i++) {
        sim_set_words(warp, &instruction->operands[i], sums[i].words, SIM_ALL_LANES);
    }
    sim_count_mma(warp, ROWS * (unsigned)halves / 2, 16 * (unsigned)count);
    return SIM_NEXT;
}

void sim_need_integer_mma_types(sim_parser *parser) {
    parser->instruction.type = (uint8_t)sim_need_type(parser, SIM_ONLY(S8) | SIM_ONLY(U8));
    parser->instruction.source_type = (uint8_t)sim_need_type(parser, SIM_ONLY(S8) | SIM_ONLY(U8));
    parser->instruction.options = sim_take(parser, "satfinite") ? SIM_SATURATES_SUMS : 0;
    parser->instruction.traits |= SIM_IS_MMA | SIM_IS_COUNTED;
}

void sim_need_mma_types(sim_parser *parser, unsigned k) {
    sim_type a =
        sim_need_type(parser, k == 32 ? SIM_ONLY(E4M3) | SIM_ONLY(E5M2) : SIM_ONLY(F16) | SIM_ONLY(BF16));
    sim_type b = sim_need_type(parser, k == 32 ? SIM_ONLY(E4M3) | SIM_ONLY(E5M2) : 1U << a);
    parser->instruction.type = (uint8_t)a;
    parser->instruction.source_type = (uint8_t)b;
    parser->instruction.traits |= SIM_IS_MMA | SIM_IS_COUNTED;
}

static void need_aligned(sim_parser *parser) {
    sim_need(parser, "sync");
    sim_need(parser, "aligned");
}

static void decode_integer_multiply(sim_parser *parser, unsigned halves, unsigned k) {
    sim_need_integer_mma_types(parser);
    sim_need_type(parser, SIM_ONLY(S32));
    sim_need_target(parser, halves == 1 ? 75 : 80);
    sim_bind(parser, SIM_S32, 2 * halves, SIM_WRITE);
    sim_bind(parser, SIM_B32, halves * k / 16, SIM_READ);
    sim_bind(parser, SIM_B32, k / 16, SIM_READ);
    sim_bind(parser, SIM_S32, 2 * halves, SIM_READ);
    parser->instruction.count = (uint16_t)(k / 16);
    parser->instruction.mode = (uint8_t)halves;
    parser->instruction.run = multiply_integers;
}

static void decode_multiply(sim_parser *parser, unsigned variant) {
    (void)variant;
    sim_refuse_any(parser, "sp sp::ordered_metadata tf32");
    need_aligned(parser);
    sim_need(parser, "row");
    sim_need(parser, "col");
    if (sim_decode_mma_kind(parser)) {
        return;
    }
    bool is_short = sim_take(parser, "m8n8k16");
    unsigned k = is_short ? 16 : 8U << sim_need_any(parser, "m16n8k8 m16n8k16 m16n8k32");
    if (sim_need_type(parser, (is_short ? 0 : SIM_ONLY(F32)) | (k == 8 ? 0 : SIM_ONLY(S32))) == SIM_S32) {
        decode_integer_multiply(parser, is_short ? 1 : 2, k);
        return;
    }
    sim_need_mma_types(parser, k);
    sim_need_type(parser, SIM_ONLY(F32));
    sim_need_target(parser, k == 32 ? 89 : k == 16 || parser->instruction.type == SIM_BF16 ? 80 : 75);
    sim_need_version(parser, k == 32 ? 84 : 0);
    unsigned count = k == 8 ? 1 : 2;
    sim_bind(parser, SIM_F32, 4, SIM_WRITE);
    sim_bind(parser, SIM_B32, 2 * count, SIM_READ);
    sim_bind(parser, SIM_B32, count, SIM_READ);
    sim_bind(parser, SIM_F32, 4, SIM_READ);
    parser->instruction.count = (uint16_t)count;
    parser->instruction.run = multiply;
}

static void decode_shape(sim_parser *parser) {
    need_aligned(parser);
    sim_need(parser, "m8n8");
    sim_need_type(parser, SIM_ONLY(B16));
}

// Blackwell's ldmatrix of bytes, which can also spread padded fp4 and fp6.
static void decode_byte_shape(sim_parser *parser, bool is_square) {
    sim_instruction *instruction = &parser->instruction;
    need_aligned(parser);
    sim_need_family(parser, 10, 12, "sm_100 to sm_121");
    if (is_square) {
        sim_need(parser, "trans");
        instruction->mode = TRANSPOSES_BYTES;
    }
    if (!is_square || !sim_take(parser, "b8")) {
        sim_need(parser, "b8x16");
        instruction->options = sim_need_any(parser, "b4x16_p64 b6x16_p32") ? 6 : 4;
    }
    instruction->count =
        (uint16_t)((1U + is_square) << sim_need_any(parser, is_square ? "x1 x2" : "x1 x2 x4"));
}

static void decode_transfer(sim_parser *parser, unsigned stores) {
    sim_instruction *instruction = &parser->instruction;
    sim_refuse_any(parser, "m16n8");
    int byte_shape = stores ? -1 : sim_take_any(parser, "m8n16 m16n16");
    if (byte_shape >= 0) {
        decode_byte_shape(parser, byte_shape == 1);
    } else {
        decode_shape(parser);
        instruction->count = (uint16_t)(1U << sim_need_any(parser, "x1 x2 x4"));
        instruction->mode = sim_take(parser, "trans") ? TRANSPOSES_HALVES : 0;
    }
    instruction->space = (uint8_t)sim_take_shared_space(parser);
    instruction->traits |= SIM_IS_COUNTED;
    instruction->run = stores ? store_matrices : load_matrices;
    if (stores) {
        sim_bind_address(parser, instruction->space, 0);
    }
    sim_bind(parser, SIM_B32, instruction->count, stores ? SIM_READ : SIM_WRITE);
    if (!stores) {
        sim_bind_address(parser, instruction->space, 0);
    }
}

static void decode_move(sim_parser *parser, unsigned variant) {
    (void)variant;
    decode_shape(parser);
    sim_need(parser, "trans");
    sim_bind_uniform(parser, SIM_B32, 1);
    parser->instruction.run = move_matrix;
}

const sim_opcode sim_matrix_opcodes[] = {
    {"mma", .decode = decode_multiply},
    {"ldmatrix", .decode = decode_transfer, .variant = false, .lowest_target = 75},
    {"stmatrix", .decode = decode_transfer, .variant = true, .lowest_target = 90},
    {"movmatrix", .decode = decode_move, .lowest_target = 75},
    {0},
};
