// atom and red.
#include "isa/float.h"

#include "check/bounds.h"
#include "check/counters.h"
#include "check/race.h"

enum {
    AND,
    OR,
    XOR,
    EXCHANGE,
    COMPARE_AND_SWAP,
    ADD,
    INCREMENT,
    DECREMENT,
    MINIMUM,
    MAXIMUM
};

static uint64_t add_floats(const sim_instruction *instruction, uint64_t a, uint64_t b) {
    sim_type type = instruction->type;
    uint64_t result = 0;
    for (unsigned element = 0; element < sim_types[type].elements; element++) {
        double sum =
            sim_float_input(instruction, type, a, element) + sim_float_input(instruction, type, b, element);
        result |= sim_float_result(instruction, type, sum) << element * sim_element_bits(type);
    }
    return result;
}

// The operands are the address, b and c.
static uint64_t updated(const sim_warp *warp, const sim_operand *operands, unsigned lane, uint64_t old) {
    const sim_instruction *instruction = warp->current;
    const sim_type_info *type = &sim_types[instruction->type];
    uint64_t b = sim_lane(warp, &operands[1], lane);
    bool old_is_less = type->kind == 's' ? (int64_t)sim_extend(old, type->bits, true) <
                                               (int64_t)sim_extend(b, type->bits, true)
                                         : old < b;
    switch (instruction->mode) {
    case AND: return old & b;
    case OR: return old | b;
    case XOR: return old ^ b;
    case EXCHANGE: return b;
    case COMPARE_AND_SWAP: return old == b ? sim_lane(warp, &operands[2], lane) : old;
    case ADD: return type->kind == 'f' ? add_floats(instruction, old, b) : old + b;
    case INCREMENT: return old >= b ? 0 : old + 1;
    case DECREMENT: return old == 0 || old > b ? b : old - 1;
    case MINIMUM: return old_is_less ? old : b;
    default: return old_is_less ? b : old;
    }
}

#define DEFINE_UPDATE(type)                                                                                  \
    static uint64_t update_##type(const sim_warp *warp, const sim_operand *operands, unsigned lane,          \
                                  void *inverted) {                                                          \
        type seen = __atomic_load_n((type *)inverted, __ATOMIC_SEQ_CST);                                     \
        while (!__atomic_compare_exchange_n((type *)inverted, &seen,                                         \
                                            (type)~updated(warp, operands, lane, (type)~seen), false,        \
                                            __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) {                           \
        }                                                                                                    \
        return (type)~seen;                                                                                  \
    }
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
DEFINE_UPDATE(uint16_t)
DEFINE_UPDATE(uint32_t)
DEFINE_UPDATE(uint64_t)
// NOLINTEND(bugprone-macro-parentheses)

static bool update_global(sim_warp *warp, const sim_operand *operands, unsigned lane, sim_span span,
                          uint64_t *old) {
    uint8_t *bytes = sim_locate_global(warp, lane, span, true);
    if (bytes) {
        *old = (span.size == 2   ? update_uint16_t
                : span.size == 4 ? update_uint32_t
                                 : update_uint64_t)(warp, operands, lane, bytes);
    }
    return bytes != NULL;
}

static bool update_shared(sim_warp *warp, const sim_operand *operands, unsigned lane, sim_span span,
                          uint64_t *old) {
    sim_place place = sim_locate_shared(warp, lane, span);
    sim_accessor accessor = sim_access_by(warp, SIM_THREADS, 0);
    if (!place.block || !sim_shared_check_read(&accessor, lane, place.block, place.offset, span.size)) {
        return false;
    }
    memcpy(old, place.block->shared + place.offset, span.size);
    uint64_t value = updated(warp, operands, lane, *old);
    return sim_shared_write(&accessor, lane, place.block, place.offset, &value, span.size);
}

static const sim_operand *address_operand(const sim_instruction *instruction) {
    return &instruction->operands[instruction->operands[0].written];
}

static sim_step update_in(sim_warp *warp, const sim_instruction *instruction, uint32_t mask, sim_space space,
                          const uint64_t *addresses) {
    uint32_t size = sim_types[instruction->type].bits / 8U;
    if (space == SIM_GLOBAL) {
        sim_count_global(warp, addresses, mask, (uint64_t)size * (unsigned)__builtin_popcount(mask), true);
    } else if (space == SIM_SHARED) {
        sim_count_shared(warp, addresses, mask, size);
    } else {
        return sim_fault(warp, sim_first_lane(mask), CUDA_ERROR_INVALID_ADDRESS_SPACE,
                         "atomics work on global and shared memory only");
    }
    SIM_EACH_LANE(lane, mask) {
        uint64_t old = 0;
        if (!(space == SIM_GLOBAL ? update_global : update_shared)(
                warp, address_operand(instruction), lane, (sim_span){addresses[lane], size, size}, &old)) {
            return SIM_FAULT;
        }
        if (instruction->operands[0].written) {
            sim_set_lane(warp, &instruction->operands[0], lane, old);
        }
    }
    return SIM_NEXT;
}

static sim_step update(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    return sim_access_by_space(warp, instruction, mask, address_operand(instruction), update_in);
}

static void decode(sim_parser *parser, unsigned has_result) {
    sim_instruction *instruction = &parser->instruction;
    unsigned operation = sim_need_any(parser, "and or xor exch cas add inc dec min max");
    uint32_t numbers = SIM_INTEGER_TYPES | (operation == ADD ? SIM_FLOAT_TYPES : 0);
    sim_type type = sim_need_type(parser, operation < ADD ? SIM_BIT_TYPES : numbers);
    sim_need_target(parser, sim_types[type].format == &sim_bf16 ? 90 : 0);
    sim_space space = sim_take_space(parser);
    sim_take_ordering(parser);
    sim_take(parser, "noftz");
    bool has_policy = sim_take_cache_hints(parser);
    if (has_result) {
        sim_bind_result(parser, type);
    }
    sim_bind_address(parser, space, 0);
    sim_bind_source(parser, type);
    if (operation == COMPARE_AND_SWAP) {
        sim_bind_source(parser, type);
    }
    if (has_policy) {
        sim_bind_source(parser, SIM_B64);
    }
    instruction->options = type == SIM_F32 && space != SIM_SHARED ? SIM_FTZ : 0;
    instruction->traits |= SIM_IS_COUNTED | SIM_IS_ATOMIC;
    instruction->mode = (uint8_t)operation;
    instruction->type = (uint8_t)type;
    instruction->space = (uint8_t)space;
    instruction->run = update;
}

const sim_opcode sim_atomic_opcodes[] = {
    {"atom", .decode = decode, .variant = true},
    {"red", .decode = decode, .variant = false},
    {0},
};
