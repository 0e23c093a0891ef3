// Moves between registers, and arithmetic on addresses.
#include "isa/isa.h"

#include "check/bounds.h"

#define WORD(index) sim_words(warp, &operands[index])[lane]
#define WIDE_WORD(index) sim_wide_words(warp, &operands[index])[lane]
SIM_LANEWISE(move_words, 32, WORD(1))
SIM_LANEWISE(move_wide_words, 64, WIDE_WORD(1))
SIM_LANEWISE(pack_halves, 32, WORD(1) | WORD(2) << 16)
SIM_LANEWISE(pack_words, 64, WORD(1) | (uint64_t)WORD(2) << 32)
SIM_LANEWISE(add_window, 64, WIDE_WORD(1) + WIDE_WORD(2))

static uint64_t pack_lane(const sim_warp *warp, const sim_instruction *instruction, unsigned lane) {
    unsigned part_bits = sim_types[instruction->type].bits / instruction->count;
    uint64_t value = 0;
    for (unsigned i = 0; i < instruction->count; i++) {
        value |= (sim_lane(warp, &instruction->operands[1 + i], lane) & sim_low_bits(part_bits))
                 << i * part_bits;
    }
    return value;
}

SIM_EACH_LANE_HANDLER(pack, pack_lane)

SIM_VECTORISED static sim_step unpack(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    const sim_operand *whole = &instruction->operands[instruction->count];
    for (unsigned i = 0; i < instruction->count; i++) {
        unsigned bits = instruction->operands[i].bits;
        uint32_t kept = (uint32_t)sim_low_bits(bits);
        uint32_t parts[SIM_LANES];
        for (unsigned lane = 0; lane < SIM_LANES; lane++) {
            parts[lane] = (uint32_t)(sim_lane(warp, whole, lane) >> i * bits) & kept;
        }
        sim_set_words(warp, &instruction->operands[i], parts, mask);
    }
    return SIM_NEXT;
}

// Binds a whole value or a vector of its parts, and gives their number.
static unsigned bind_parts(sim_parser *parser, sim_type type, unsigned use) {
    const sim_argument *argument = sim_peek_argument(parser);
    unsigned count = argument && argument->shape == SIM_VECTOR ? argument->term_count : 1;
    unsigned bits = sim_types[type].bits / count;
    if (count == 1 || (count != 2 && count != 4) || bits < 8) {
        sim_bind(parser, type, 1, use);
        return 1;
    }
    sim_bind(parser, (sim_type)(SIM_B8 + __builtin_ctz(bits / 8)), count, use);
    return count;
}

static void decode_move(sim_parser *parser, unsigned variant) {
    (void)variant;
    sim_instruction *instruction = &parser->instruction;
    sim_type type = sim_need_type(parser, SIM_VALUE_TYPES);
    unsigned bits = sim_types[type].bits;
    instruction->type = (uint8_t)type;
    instruction->traits |= SIM_IS_MOVE;
    instruction->count = (uint16_t)bind_parts(parser, type, SIM_WRITE);
    if (instruction->count > 1) {
        sim_bind_source(parser, type);
        instruction->run = unpack;
        return;
    }
    instruction->count = (uint16_t)bind_parts(parser, type, SIM_READ);
    if (instruction->count == 1) {
        instruction->run = bits == 64 ? move_wide_words : move_words;
    } else if (instruction->count == 2 && bits >= 32) {
        instruction->run = bits == 64 ? pack_words : pack_halves;
    } else {
        instruction->run = pack;
    }
}

static sim_space need_space(sim_parser *parser) {
    sim_space space = sim_take_space(parser);
    if (space == SIM_GENERIC) {
        sim_refuse(parser, "the state space is missing");
    }
    return space;
}

static void decode_address_conversion(sim_parser *parser, unsigned variant) {
    (void)variant;
    bool from_generic = sim_take(parser, "to");
    uint64_t window = sim_window(need_space(parser));
    sim_bind_uniform(parser, sim_need_type(parser, SIM_ONLY(U64)), 1);
    sim_bind_constant(parser, SIM_U64, from_generic ? 0 - window : window);
    parser->instruction.run = add_window;
}

static sim_step test_space(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    uint32_t result = 0;
    SIM_EACH_LANE(lane, mask) {
        result |=
            (uint32_t)(sim_space_of(sim_lane(warp, &instruction->operands[1], lane)) == instruction->space)
            << lane;
    }
    sim_set_predicate(warp, &instruction->operands[0], result, mask);
    return SIM_NEXT;
}

static void decode_space_test(sim_parser *parser, unsigned variant) {
    (void)variant;
    parser->instruction.space = (uint8_t)need_space(parser);
    sim_bind_result(parser, SIM_PRED);
    sim_bind_source(parser, SIM_U64);
    parser->instruction.run = test_space;
}

static sim_step map_to_block(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    const sim_operand *operands = instruction->operands;
    SIM_EACH_LANE(lane, mask) {
        uint64_t rank = sim_lane(warp, &operands[2], lane);
        if (rank >= warp->cluster->block_count) {
            return sim_fault(warp, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
                             "out of bounds: block %u of a cluster of %u", (unsigned)rank,
                             warp->cluster->block_count);
        }
        sim_set_lane(warp, &operands[0], lane,
                     sim_in_block(sim_lane(warp, &operands[1], lane), (uint32_t)rank));
    }
    return SIM_NEXT;
}

static void decode_map(sim_parser *parser, unsigned variant) {
    (void)variant;
    sim_take(parser, "shared::cluster");
    sim_bind_uniform(parser, sim_need_type(parser, SIM_ONLY(U32) | SIM_ONLY(U64)), 1);
    sim_bind_source(parser, SIM_U32);
    parser->instruction.run = map_to_block;
}

// A cache policy changes nothing here, so every policy is 0.
static void decode_policy(sim_parser *parser, unsigned variant) {
    (void)variant;
    sim_need(parser, "fractional");
    sim_take_cache_hints(parser);
    sim_bind_result(parser, sim_need_type(parser, SIM_ONLY(B64)));
    sim_bind_constant(parser, SIM_B64, 0);
    sim_bind_optional(parser, SIM_F32, 0);
    parser->instruction.run = move_wide_words;
}

const sim_opcode sim_move_opcodes[] = {
    {"mov", .decode = decode_move, .types = SIM_VALUE_TYPES},
    {"cvta", .decode = decode_address_conversion},
    {"isspacep", .decode = decode_space_test},
    {"mapa", .decode = decode_map, .lowest_target = 90},
    {"createpolicy", .decode = decode_policy, .lowest_target = 80},
    {0},
};
