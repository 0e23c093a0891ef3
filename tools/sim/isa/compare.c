// Comparisons, selection and logic on predicates.
#include "isa/float.h"

#include "support/widen.h"

// A comparison is the set of outcomes for which it holds.
enum {
    LESS = 1,
    EQUAL = 2,
    GREATER = 4,
    UNORDERED = 8
};
enum {
    AND,
    OR,
    XOR
};

typedef struct outcomes {
    uint32_t less, equal, greater;
} outcomes;

static uint32_t combine(unsigned logic, uint32_t a, uint32_t b) {
    switch (logic) {
    case AND: return a & b;
    case OR: return a | b;
    default: return a ^ b;
    }
}

SIM_INLINE uint32_t holding(const sim_instruction *instruction, outcomes found) {
    unsigned wanted = instruction->mode;
    return (wanted & LESS ? found.less : 0) | (wanted & EQUAL ? found.equal : 0) |
           (wanted & GREATER ? found.greater : 0) |
           (wanted & UNORDERED ? ~(found.less | found.equal | found.greater) : 0);
}

// setp's operands are p, q, a, b, c; set has a value in place of p.
SIM_INLINE sim_step set_results(const sim_warp *warp, const sim_instruction *instruction, uint32_t mask,
                                outcomes found) {
    const sim_operand *operands = instruction->operands;
    uint32_t holds = holding(instruction, found);
    uint32_t other = sim_predicate(warp, &operands[4]);
    uint32_t result = combine(instruction->count, holds, other);
    sim_set_predicate(warp, &operands[1], combine(instruction->count, ~holds, other), mask);
    if (instruction->type == SIM_PRED) {
        sim_set_predicate(warp, &operands[0], result, mask);
        return SIM_NEXT;
    }
    uint64_t if_true = instruction->type == SIM_F32 ? sim_float_bits(1) : UINT32_MAX;
    SIM_EACH_LANE(lane, mask) {
        sim_set_lane(warp, &operands[0], lane, result >> lane & 1 ? if_true : 0);
    }
    return SIM_NEXT;
}

// `value` is an expression over `operand` and `lane`.
#define DEFINE_COMPARISON(name, type, value)                                                                 \
    SIM_INLINE type name##_input(const sim_warp *warp, const sim_instruction *instruction,                   \
                                 const sim_operand *operand, unsigned lane) {                                \
        (void)instruction;                                                                                   \
        return (type)(value);                                                                                \
    }                                                                                                        \
    SIM_VECTORISED static sim_step name(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) { \
        outcomes found = {0};                                                                                \
        for (unsigned lane = 0; lane < SIM_LANES; lane++) {                                                  \
            type a = name##_input(warp, instruction, &instruction->operands[2], lane);                       \
            type b = name##_input(warp, instruction, &instruction->operands[3], lane);                       \
            found.less |= sim_lane_bits[lane] & (0U - (a < b));                                              \
            found.equal |= sim_lane_bits[lane] & (0U - (a == b));                                            \
            found.greater |= sim_lane_bits[lane] & (0U - (a > b));                                           \
        }                                                                                                    \
        return set_results(warp, instruction, mask, found);                                                  \
    }

DEFINE_COMPARISON(compare_s16, int16_t, sim_words(warp, operand)[lane])
DEFINE_COMPARISON(compare_s32, int32_t, sim_words(warp, operand)[lane])
DEFINE_COMPARISON(compare_u32, uint32_t, sim_words(warp, operand)[lane])
DEFINE_COMPARISON(compare_s64, int64_t, sim_wide_words(warp, operand)[lane])
DEFINE_COMPARISON(compare_u64, uint64_t, sim_wide_words(warp, operand)[lane])
DEFINE_COMPARISON(compare_f32, float, sim_f32_lane(warp, operand, lane))
DEFINE_COMPARISON(compare_any_float, double,
                  sim_float_input(instruction, instruction->source_type, sim_lane(warp, operand, lane), 0))

static sim_handler *choose_comparison(const sim_instruction *instruction) {
    const sim_type_info *type = &sim_types[instruction->source_type];
    if (type->kind == 'f') {
        return instruction->source_type == SIM_F32 && !instruction->options ? compare_f32 : compare_any_float;
    }
    if (type->kind != 's') {
        return type->bits == 64 ? compare_u64 : compare_u32;
    }
    if (type->bits == 16) {
        return compare_s16;
    }
    return type->bits == 64 ? compare_s64 : compare_s32;
}

static unsigned need_comparison(sim_parser *parser, char kind) {
    // A spelling's position, from 1, is its set of outcomes.
    if (kind == 'f') {
        return 1 + sim_need_any(parser, "lt eq le gt ne ge num nan ltu equ leu gtu neu geu");
    }
    static const unsigned unsigned_sets[] = {LESS, LESS | EQUAL, GREATER, GREATER | EQUAL};
    int position = kind == 'u' ? sim_take_any(parser, "lo ls hi hs") : -1;
    return position >= 0 ? unsigned_sets[position] : 1 + sim_need_any(parser, "lt eq le gt ne ge");
}

static void decode_comparison(sim_parser *parser, unsigned gives_value) {
    sim_instruction *instruction = &parser->instruction;
    sim_type result =
        gives_value ? sim_need_type(parser, SIM_ONLY(U32) | SIM_ONLY(S32) | SIM_ONLY(F32)) : SIM_PRED;
    sim_type type = sim_need_type(parser, SIM_VALUE_TYPES | SIM_ONLY(F16) | SIM_ONLY(BF16));
    sim_need_target(parser, type == SIM_BF16 ? 90 : 0);
    instruction->type = (uint8_t)result;
    instruction->source_type = (uint8_t)type;
    instruction->mode = (uint8_t)need_comparison(parser, sim_types[type].kind);
    sim_take_float_options(parser, SIM_FTZ);
    int logic = sim_take_any(parser, "and or xor");
    sim_bind_result_pair(parser, result);
    sim_bind_source(parser, type);
    sim_bind_source(parser, type);
    if (logic >= 0) {
        instruction->count = (uint16_t)logic;
        sim_bind(parser, SIM_PRED, 1, SIM_MAY_BE_NEGATED);
    } else {
        sim_bind_constant(parser, SIM_PRED, 1);
    }
    instruction->run = choose_comparison(instruction);
}

#define CHOSEN ((*sim_words(warp, &operands[3]) & sim_lane_bits[lane]) != 0)
SIM_LANEWISE(select_words, 32,
             sim_select(CHOSEN, sim_words(warp, &operands[1])[lane], sim_words(warp, &operands[2])[lane]))
SIM_LANEWISE(select_wide_words, 64,
             (sim_wide_words(warp, &operands[1])[lane] & (0 - (uint64_t)CHOSEN)) |
                 (sim_wide_words(warp, &operands[2])[lane] & ((uint64_t)CHOSEN - 1)))

static void decode_select(sim_parser *parser, unsigned variant) {
    (void)variant;
    sim_type type = sim_need_type(parser, SIM_VALUE_TYPES);
    sim_bind_uniform(parser, type, 2);
    sim_bind_source(parser, SIM_PRED);
    parser->instruction.run = sim_types[type].bits == 64 ? select_wide_words : select_words;
}

static sim_step predicate_logic(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    const sim_operand *operands = instruction->operands;
    sim_set_predicate(
        warp, &operands[0],
        combine(instruction->mode, sim_predicate(warp, &operands[1]), sim_predicate(warp, &operands[2])),
        mask);
    return SIM_NEXT;
}

// not is xor with true, and mov is and with true.
static void decode_unary_logic(sim_parser *parser, unsigned logic) {
    sim_bind_result(parser, sim_need_type(parser, SIM_ONLY(PRED)));
    sim_bind(parser, SIM_PRED, 1, SIM_MAY_BE_NEGATED);
    sim_bind_constant(parser, SIM_PRED, 1);
    parser->instruction.mode = (uint8_t)logic;
    parser->instruction.run = predicate_logic;
}

static void decode_logic(sim_parser *parser, unsigned logic) {
    sim_bind_result(parser, sim_need_type(parser, SIM_ONLY(PRED)));
    sim_bind(parser, SIM_PRED, 1, SIM_MAY_BE_NEGATED);
    sim_bind(parser, SIM_PRED, 1, SIM_MAY_BE_NEGATED);
    parser->instruction.mode = (uint8_t)logic;
    parser->instruction.run = predicate_logic;
}

static sim_step test_class(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    double smallest_normal = instruction->type == SIM_F32 ? 0x1p-126 : 0x1p-1022;
    uint32_t result = 0;
    SIM_EACH_LANE(lane, mask) {
        double value =
            fabs(sim_type_decode(instruction->type, sim_lane(warp, &instruction->operands[1], lane)));
        bool subnormal = value > 0 && value < smallest_normal;
        bool answers[] = {
            isfinite(value), isinf(value), !isnan(value), isnan(value), isfinite(value) && !subnormal,
            subnormal};
        result |= (uint32_t)answers[instruction->mode] << lane;
    }
    sim_set_predicate(warp, &instruction->operands[0], result, mask);
    return SIM_NEXT;
}

static void decode_test(sim_parser *parser, unsigned variant) {
    (void)variant;
    parser->instruction.mode =
        (uint8_t)sim_need_any(parser, "finite infinite number notanumber normal subnormal");
    parser->instruction.type = (uint8_t)sim_need_type(parser, SIM_FULL_FLOAT_TYPES);
    sim_bind_result(parser, SIM_PRED);
    sim_bind_source(parser, parser->instruction.type);
    parser->instruction.run = test_class;
}

const sim_opcode sim_compare_opcodes[] = {
    {"setp", .decode = decode_comparison, .variant = false},
    {"set", .decode = decode_comparison, .variant = true},
    {"selp", .decode = decode_select},
    {"and", .decode = decode_logic, .variant = AND},
    {"or", .decode = decode_logic, .variant = OR},
    {"xor", .decode = decode_logic, .variant = XOR},
    {"not", .decode = decode_unary_logic, .variant = XOR},
    {"mov", .decode = decode_unary_logic, .variant = AND},
    {"testp", .decode = decode_test},
    {0},
};
