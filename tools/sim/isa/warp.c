// Instructions that exchange values among the lanes of a warp. The member mask is their last operand.
#include "isa/isa.h"

static const uint32_t *member_masks(const sim_warp *warp, const sim_instruction *instruction) {
    return sim_words(warp, &instruction->operands[instruction->operand_count - 1]);
}

sim_step sim_converge_members(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    const uint32_t *masks = member_masks(warp, instruction);
    uint32_t members = 0;
    for (unsigned lane = 0; lane < SIM_LANES; lane++) {
        members |= masks[lane] & (0U - ((mask & sim_lane_bits[lane]) != 0));
    }
    return sim_converge(warp, mask, members);
}

enum {
    UP,
    DOWN,
    BUTTERFLY,
    INDEX
};

SIM_INLINE int32_t source_lane(unsigned mode, int32_t lane, int32_t b, int32_t segment_mask) {
    switch (mode) {
    case UP: return lane - b;
    case DOWN: return lane + b;
    case BUTTERFLY: return lane ^ b;
    default: return (lane & segment_mask) | (b & ~segment_mask);
    }
}

// Reading a lane that takes no part is undefined, and gives poison.
SIM_VECTORISED static sim_step shuffle(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    sim_step step = sim_converge_members(warp, instruction, mask);
    if (step != SIM_NEXT) {
        return step;
    }
    const sim_operand *operands = instruction->operands;
    const uint32_t *values = sim_words(warp, &operands[2]);
    const uint32_t *b = sim_words(warp, &operands[3]);
    const uint32_t *c = sim_words(warp, &operands[4]);
    const unsigned mode = instruction->mode;
    uint32_t sources[SIM_LANES];
    uint32_t in_range = 0;
    for (int32_t lane = 0; lane < SIM_LANES; lane++) {
        int32_t segment_mask = (int32_t)(c[lane] >> 8 & 31);
        int32_t bound = (lane & segment_mask) | ((int32_t)(c[lane] & 31) & ~segment_mask);
        int32_t source = source_lane(mode, lane, (int32_t)(b[lane] & 31), segment_mask);
        bool valid = mode == UP ? source >= bound : source <= bound;
        sources[lane] = (uint32_t)(valid ? source : lane);
        in_range |= sim_lane_bits[lane] & (0U - valid);
    }
    uint32_t results[SIM_LANES];
    for (unsigned lane = 0; lane < SIM_LANES; lane++) {
        results[lane] = values[sources[lane]] | ((mask >> sources[lane] & 1) - 1);
    }
    sim_set_words(warp, &operands[0], results, mask);
    sim_set_predicate(warp, &operands[1], in_range, mask);
    return SIM_NEXT;
}

// What one lane gets from the lanes in `members`.
typedef uint32_t collective(const sim_warp *warp, const sim_instruction *instruction, unsigned lane,
                            uint32_t members);

// Unless `by_lane`, lanes with the same members get the same result.
SIM_INLINE sim_step run_collective(sim_warp *warp, const sim_instruction *instruction, uint32_t mask,
                                   collective *function, bool by_lane) {
    sim_step step = sim_converge_members(warp, instruction, mask);
    if (step != SIM_NEXT) {
        return step;
    }
    uint32_t results[SIM_LANES] = {0};
    uint32_t truths = 0;
    uint32_t known_members = 0;
    uint32_t result = 0;
    SIM_EACH_LANE(lane, mask) {
        uint32_t members = (member_masks(warp, instruction)[lane] & mask) | 1U << lane;
        if (by_lane || members != known_members) {
            result = function(warp, instruction, lane, members);
            known_members = members;
        }
        results[lane] = result;
        truths |= (result & 1) << lane;
    }
    if (instruction->operands[0].bits == 1) {
        sim_set_predicate(warp, &instruction->operands[0], truths, mask);
    } else {
        sim_set_words(warp, &instruction->operands[0], results, mask);
    }
    return SIM_NEXT;
}

static uint32_t vote_among(const sim_warp *warp, const sim_instruction *instruction, unsigned lane,
                           uint32_t members) {
    (void)lane;
    uint32_t ayes = sim_predicate(warp, &instruction->operands[1]) & members;
    uint32_t answers[] = {ayes, ayes == members, ayes != 0, ayes == 0 || ayes == members};
    return answers[instruction->mode];
}

static uint32_t reduce_among(const sim_warp *warp, const sim_instruction *instruction, unsigned lane,
                             uint32_t members) {
    const uint32_t *values = sim_words(warp, &instruction->operands[1]);
    uint32_t result = values[lane];
    SIM_EACH_LANE(other, members & ~(1U << lane)) {
        uint32_t value = values[other];
        bool less = instruction->type == SIM_S32 ? (int32_t)value < (int32_t)result : value < result;
        uint32_t answers[] = {result + value, less ? value : result, less ? result : value,
                              result & value, result | value,        result ^ value};
        result = answers[instruction->mode];
    }
    return result;
}

static uint32_t match_among(const sim_warp *warp, const sim_instruction *instruction, unsigned lane,
                            uint32_t members) {
    uint32_t same = 0;
    SIM_EACH_LANE(other, members) {
        same |= (uint32_t)(sim_lane(warp, &instruction->operands[1], other) ==
                           sim_lane(warp, &instruction->operands[1], lane))
                << other;
    }
    return same;
}

static sim_step vote(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    return run_collective(warp, instruction, mask, vote_among, false);
}

static sim_step reduce(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    return run_collective(warp, instruction, mask, reduce_among, false);
}

static sim_step match(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    return run_collective(warp, instruction, mask, match_among, true);
}

static sim_step elect(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    sim_step step = sim_converge_members(warp, instruction, mask);
    uint32_t leaders = 0;
    SIM_EACH_LANE(lane, step == SIM_NEXT ? mask : 0) {
        unsigned leader = sim_first_lane((member_masks(warp, instruction)[lane] & mask) | 1U << lane);
        leaders |= 1U << leader;
        sim_set_lane(warp, &instruction->operands[0], lane, leader);
        sim_set_predicate(warp, &instruction->operands[1], leaders, 1U << lane);
    }
    return step;
}

static sim_step active_mask(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    SIM_EACH_LANE(lane, mask) {
        sim_set_lane(warp, &instruction->operands[0], lane, mask);
    }
    return SIM_NEXT;
}

static void finish_collective(sim_parser *parser, sim_handler *handler) {
    sim_need(parser, "sync");
    sim_bind_source(parser, SIM_B32);
    parser->instruction.run = handler;
}

static void decode_shuffle(sim_parser *parser, unsigned variant) {
    (void)variant;
    parser->instruction.mode = (uint8_t)sim_need_any(parser, "up down bfly idx");
    sim_bind_result_pair(parser, sim_need_type(parser, SIM_ONLY(B32)));
    for (unsigned i = 0; i < 3; i++) {
        sim_bind_source(parser, SIM_B32);
    }
    finish_collective(parser, shuffle);
}

static void decode_vote(sim_parser *parser, unsigned variant) {
    (void)variant;
    parser->instruction.mode = (uint8_t)sim_need_any(parser, "ballot all any uni");
    sim_bind_result(parser,
                    sim_need_type(parser, parser->instruction.mode == 0 ? SIM_ONLY(B32) : SIM_ONLY(PRED)));
    sim_bind(parser, SIM_PRED, 1, SIM_MAY_BE_NEGATED);
    finish_collective(parser, vote);
}

static void decode_reduce(sim_parser *parser, unsigned variant) {
    (void)variant;
    parser->instruction.mode = (uint8_t)sim_need_any(parser, "add min max and or xor");
    parser->instruction.type = (uint8_t)sim_need_type(parser, SIM_ONLY(U32) | SIM_ONLY(S32) | SIM_ONLY(B32));
    sim_bind_uniform(parser, SIM_B32, 1);
    finish_collective(parser, reduce);
}

static void decode_match(sim_parser *parser, unsigned variant) {
    (void)variant;
    sim_need(parser, "any");
    sim_bind_result(parser, SIM_B32);
    sim_bind_source(parser, sim_need_type(parser, SIM_ONLY(B32) | SIM_ONLY(B64)));
    finish_collective(parser, match);
}

static void decode_elect(sim_parser *parser, unsigned variant) {
    (void)variant;
    sim_bind_result_pair(parser, SIM_B32);
    finish_collective(parser, elect);
}

static void decode_active_mask(sim_parser *parser, unsigned variant) {
    (void)variant;
    sim_bind_result(parser, sim_need_type(parser, SIM_ONLY(B32)));
    parser->instruction.run = active_mask;
}

const sim_opcode sim_warp_opcodes[] = {
    {"shfl", .decode = decode_shuffle},
    {"vote", .decode = decode_vote},
    {"redux", .decode = decode_reduce, .lowest_target = 80},
    {"match", .decode = decode_match},
    {"elect", .decode = decode_elect, .lowest_target = 90},
    {"activemask", .decode = decode_active_mask},
    {0},
};
