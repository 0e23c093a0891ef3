// tcgen05.ld and st, between tensor memory and registers, and tcgen05.cp, from shared memory.
#include "isa/tcgen05.h"

// The mode of ld and st. Their count is the number of registers, which are the first operands of ld and
// the last of st.
enum {
    SHAPE_32X32B,
    SHAPE_16X32BX2,
    SHAPE_16X64B,
    SHAPE_16X128B,
    SHAPE_16X256B
};

enum {
    PACKS = 1 // in their options: a register is the low halves of two neighbouring columns
};

typedef struct position {
    uint32_t lane, column;
} position;

// A value's position is the sum of these two.
static position thread_position(unsigned shape, uint32_t thread) {
    switch (shape) {
    case SHAPE_32X32B: return (position){thread, 0};
    case SHAPE_16X32BX2: return (position){thread % 16, 0};
    case SHAPE_16X64B: return (position){thread / 4 + thread % 2 * 8, thread / 2 % 2};
    case SHAPE_16X128B: return (position){thread / 4, thread % 4};
    default: return (position){thread / 4, thread % 4 * 2};
    }
}

static position register_position(unsigned shape, uint32_t number) {
    switch (shape) {
    case SHAPE_16X64B: return (position){0, 2 * number};
    case SHAPE_16X128B: return (position){number % 2 * 8, number / 2 * 4};
    case SHAPE_16X256B: return (position){number / 2 % 2 * 8, number / 4 * 8 + number % 2};
    default: return (position){0, number};
    }
}

static uint32_t columns_per_value(const sim_instruction *instruction) {
    return instruction->options & PACKS ? 2 : 1;
}

static bool check_lanes(sim_warp *warp, uint32_t lane, bool is_whole) {
    uint32_t own = warp->index % SIM_WARPGROUP_WARPS * SIM_LANES;
    if (lane == own || (!is_whole && lane == own + SIM_TMEM_BAND_LANES)) {
        return true;
    }
    sim_fault(
        warp, 0, CUDA_ERROR_ILLEGAL_ADDRESS,
        "out of bounds: warp %u owns lanes %u to %u of tensor memory, and this address has lane %u; put "
        "32 * (warp %% 4)%s in its upper half",
        warp->index, own, own + SIM_LANES - 1, lane, is_whole ? "" : ", or 16 more,");
    return false;
}

// Checks the access, and gives where each thread's first register lies. `operands` are the address, and how
// far the upper threads of .16x32bx2 are from the lower.
static bool locate(sim_warp *warp, const sim_operand *operands, sim_tmem_use use,
                   uint32_t starts[SIM_LANES]) {
    const sim_instruction *instruction = warp->current;
    unsigned shape = instruction->mode;
    uint64_t address = 0;
    if (!sim_uniform_operand(warp, &operands[0], &address)) {
        return false;
    }
    uint32_t lane = sim_tmem_lane((uint32_t)address), column = sim_tmem_column((uint32_t)address);
    if (!check_lanes(warp, lane, shape == SHAPE_32X32B)) {
        return false;
    }
    uint32_t split = *sim_words(warp, &operands[1]);
    uint32_t columns = instruction->count * columns_per_value(instruction) * (shape > SHAPE_16X32BX2 ? 2 : 1);
    uint32_t bands = (shape == SHAPE_32X32B ? 3U : 1U) << lane / SIM_TMEM_BAND_LANES;
    bool is_apart = split > columns;
    if (!sim_tmem_access(warp, warp->block,
                         (sim_tmem_region){bands, column, columns + (is_apart ? 0 : split)}, use) ||
        (is_apart &&
         !sim_tmem_access(warp, warp->block, (sim_tmem_region){bands, column + split, columns}, use))) {
        return false;
    }
    for (uint32_t thread = 0; thread < SIM_LANES; thread++) {
        position own = thread_position(shape, thread);
        starts[thread] = sim_tmem_index(
            lane + own.lane, column + own.column * columns_per_value(instruction) + thread / 16 * split);
    }
    return true;
}

static uint32_t *register_cells(const sim_warp *warp, uint32_t number) {
    position own = register_position(warp->current->mode, number);
    return &warp->block->tmem->words[sim_tmem_index(own.lane, own.column * columns_per_value(warp->current))];
}

static sim_step load(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    sim_step step = sim_converge_whole_warp(warp, mask);
    uint32_t starts[SIM_LANES];
    if (step != SIM_NEXT ||
        !locate(warp, &instruction->operands[instruction->count], SIM_TMEM_LOAD, starts)) {
        return step == SIM_NEXT ? SIM_FAULT : step;
    }
    bool packs = instruction->options & PACKS;
    for (uint32_t number = 0; number < instruction->count; number++) {
        const uint32_t *cells = register_cells(warp, number);
        uint32_t *words = sim_words(warp, &instruction->operands[number]);
        for (unsigned thread = 0; thread < SIM_LANES; thread++) {
            const uint32_t *cell = &cells[starts[thread]];
            words[thread] = packs ? (*cell & 0xFFFF) | cell[sim_tmem_index(0, 1)] << 16 : *cell;
        }
    }
    sim_counters(warp)->tensor_memory_read_bytes += sizeof(uint32_t) * SIM_LANES * instruction->count;
    return SIM_NEXT;
}

static sim_step store(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    sim_step step = sim_converge_whole_warp(warp, mask);
    uint32_t starts[SIM_LANES];
    if (step != SIM_NEXT || !locate(warp, instruction->operands, SIM_TMEM_STORE, starts)) {
        return step == SIM_NEXT ? SIM_FAULT : step;
    }
    bool packs = instruction->options & PACKS;
    for (uint32_t number = 0; number < instruction->count; number++) {
        uint32_t *cells = register_cells(warp, number);
        const uint32_t *words = sim_words(warp, &instruction->operands[2 + number]);
        for (unsigned thread = 0; thread < SIM_LANES; thread++) {
            uint32_t *cell = &cells[starts[thread]];
            *cell = packs ? words[thread] & 0xFFFF : words[thread];
            if (packs) {
                cell[sim_tmem_index(0, 1)] = words[thread] >> 16;
            }
        }
    }
    sim_counters(warp)->tensor_memory_write_bytes += sizeof(uint32_t) * SIM_LANES * instruction->count;
    return SIM_NEXT;
}

static void decode_shape(sim_parser *parser, const char *packing) {
    sim_instruction *instruction = &parser->instruction;
    instruction->mode = (uint8_t)sim_need_any(parser, "32x32b 16x32bx2 16x64b 16x128b 16x256b");
    unsigned least = instruction->mode > SHAPE_16X64B ? 1U << (instruction->mode - SHAPE_16X64B) : 1;
    instruction->count = (uint16_t)(least << sim_need_any(parser, "x1 x2 x4 x8 x16 x32 x64 x128"));
    if (instruction->count > 128) {
        sim_refuse(parser, "it can move 128 registers at most");
    }
    instruction->options = sim_take(parser, packing) ? PACKS : 0;
    instruction->traits |= SIM_IS_COUNTED;
    sim_need_type(parser, SIM_ONLY(B32));
}

static void bind_place(sim_parser *parser) {
    sim_bind_tmem_address(parser);
    bool is_split = parser->instruction.mode == SHAPE_16X32BX2;
    sim_bind_constant(parser, SIM_U32,
                      is_split ? (uint64_t)sim_need_literal(parser, 0, SIM_TMEM_COLUMNS - 1) : 0);
}

void sim_decode_tmem_load(sim_parser *parser) {
    decode_shape(parser, "pack::16b");
    sim_bind(parser, SIM_B32, parser->instruction.count, SIM_WRITE);
    bind_place(parser);
    parser->instruction.run = load;
}

void sim_decode_tmem_store(sim_parser *parser) {
    decode_shape(parser, "unpack::16b");
    bind_place(parser);
    sim_bind(parser, SIM_B32, parser->instruction.count, SIM_READ);
    parser->instruction.run = store;
}

// The mode of cp. Its options are the bits of a padded value, or 0.
enum {
    COPY_128X256B,
    COPY_128X128B,
    COPY_4X256B,
    COPY_32X128B,
    COPY_64X128B_02_13,
    COPY_64X128B_01_23
};

static const struct copy_shape {
    uint32_t rows, halves;
} copy_shapes[] = {{128, 2}, {128, 1}, {4, 2}, {32, 1}, {64, 1}, {64, 1}};

static uint32_t source_row(unsigned shape, uint32_t lane) {
    switch (shape) {
    case COPY_4X256B: return lane / 32;
    case COPY_64X128B_01_23: return lane / 64 * 32 + lane % 32;
    default: return lane % copy_shapes[shape].rows;
    }
}

// Each block of a pair copies from its own shared memory. .4x256b writes one lane of each 32.
static bool copy_in_block(sim_warp *warp, sim_block *block, uint32_t address, uint64_t descriptor) {
    const sim_instruction *instruction = warp->current;
    const struct copy_shape *shape = &copy_shapes[instruction->mode];
    uint32_t first = sim_tmem_lane(address), step = instruction->mode == COPY_4X256B ? 32 : 1;
    if (first >= step) {
        return SIM_ILLEGAL(warp, "out of bounds: this tcgen05.cp cannot start at lane %u of tensor memory",
                           first);
    }
    uint32_t bands = step == 1 ? SIM_EVERY_BAND : 0x55U << first / SIM_TMEM_BAND_LANES;
    sim_tmem_region region = {bands, sim_tmem_column(address), 4 * shape->halves};
    sim_granule granules[2 * SIM_TMEM_LANES];
    if (!sim_read_matrix(warp, block, descriptor, (sim_matrix_form){1, instruction->options, false},
                         shape->rows, shape->halves, granules) ||
        !sim_tmem_access(warp, block, region, SIM_TMEM_COPY)) {
        return false;
    }
    for (uint32_t lane = first; lane < SIM_TMEM_LANES; lane += step) {
        const sim_granule *row = &granules[source_row(instruction->mode, lane)];
        for (uint32_t i = 0; i < region.columns; i++) {
            block->tmem->words[sim_tmem_index(lane, region.column + i)] =
                row[i / 4 * shape->rows].words[i % 4];
        }
    }
    sim_counters(warp)->tensor_memory_write_bytes +=
        sizeof(uint32_t) * SIM_TMEM_LANES / step * region.columns;
    return true;
}

static sim_step copy(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    unsigned lane = sim_first_lane(mask);
    sim_cta_group group;
    bool ok = sim_tcgen05_issue(warp, mask, &group);
    for (uint32_t i = 0; ok && i < group.count; i++) {
        ok = copy_in_block(warp, &group.blocks[i],
                           (uint32_t)sim_lane_address(warp, &instruction->operands[0], lane),
                           sim_lane(warp, &instruction->operands[1], lane));
    }
    return ok ? SIM_NEXT : SIM_FAULT;
}

void sim_decode_tmem_copy(sim_parser *parser) {
    sim_instruction *instruction = &parser->instruction;
    sim_need_cta_group(parser);
    unsigned shape = sim_need_any(parser, "128x256b 128x128b 4x256b 32x128b 64x128b");
    if (shape >= COPY_32X128B) {
        shape += sim_need_any(parser, shape == COPY_32X128B ? "warpx4" : "warpx2::02_13 warpx2::01_23");
    }
    if (sim_take(parser, "b8x16")) {
        instruction->options = sim_need_any(parser, "b4x16_p64 b6x16_p32") ? 6 : 4;
    }
    sim_bind_tmem_address(parser);
    sim_bind_source(parser, SIM_B64);
    instruction->mode = (uint8_t)shape;
    instruction->traits |= SIM_IS_COUNTED;
    instruction->run = copy;
}
