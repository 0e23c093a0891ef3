// Integer arithmetic, logic and bit fields. Each operation is written once, over values extended to
// 64 bits; the common ones are also compiled for fixed types, as vector loops.
#include "isa/isa.h"

__extension__ typedef __int128 int128;
__extension__ typedef unsigned __int128 uint128;

typedef struct inputs {
    uint64_t a, b, c, d;
    unsigned bits;
    bool is_signed;
    unsigned mode;
} inputs;

SIM_INLINE bool less(inputs x) {
    return x.is_signed ? (int64_t)x.a < (int64_t)x.b : x.a < x.b;
}

SIM_INLINE uint64_t high_product(inputs x) {
    if (x.bits < 64) {
        return x.a * x.b >> x.bits;
    }
    return (uint64_t)((x.is_signed ? (uint128)((int128)(int64_t)x.a * (int64_t)x.b) : (uint128)x.a * x.b) >>
                      64);
}

SIM_INLINE uint64_t product24(inputs x) {
    return sim_extend(x.a, 24, x.is_signed) * sim_extend(x.b, 24, x.is_signed) >> (x.mode ? 16 : 0);
}

// Division by zero gives all ones, as hardware does.
SIM_INLINE uint64_t quotient(inputs x) {
    if (x.b == 0 || !x.is_signed) {
        return x.b ? x.a / x.b : UINT64_MAX;
    }
    return x.b == UINT64_MAX ? 0 - x.a : (uint64_t)((int64_t)x.a / (int64_t)x.b);
}

SIM_INLINE uint64_t shift_left(inputs x) {
    if (x.bits == 32) {
        return ((uint32_t)x.a << ((uint32_t)x.b & 31)) & (0U - ((uint32_t)x.b < 32));
    }
    return (x.a << (x.b & 63)) & (0 - (uint64_t)(x.b < 64));
}

SIM_INLINE uint64_t shift_right(inputs x) {
    uint32_t count = (uint32_t)x.b;
    if (x.bits == 32) {
        return x.is_signed ? (uint32_t)((int32_t)x.a >> (count < 31 ? count : 31))
                           : ((uint32_t)x.a >> (count & 31)) & (0U - (count < 32));
    }
    return x.is_signed ? (uint64_t)((int64_t)x.a >> sim_min(count, 63))
                       : (x.a >> (count & 63)) & (0 - (uint64_t)(count < 64));
}

SIM_INLINE uint64_t funnel_shift(inputs x) {
    unsigned count = x.mode & 2 ? (unsigned)sim_min(x.c, 32) : x.c & 31;
    uint64_t both = x.b << 32 | x.a;
    return x.mode & 1 ? both >> count : both << count >> 32;
}

SIM_INLINE uint64_t extract_field(inputs x) {
    unsigned start = x.b & 0xFF;
    unsigned length = x.c & 0xFF;
    x.b = start;
    return length ? sim_extend(shift_right(x), (unsigned)sim_min(length, x.bits), x.is_signed) : 0;
}

SIM_INLINE uint64_t insert_field(inputs x) {
    unsigned start = x.c & 0xFF;
    if (start >= x.bits) {
        return x.b;
    }
    uint64_t field = sim_low_bits(x.d & 0xFF) << start;
    return (x.b & ~field) | (x.a << start & field);
}

SIM_INLINE uint64_t leading_zeros(inputs x) {
    return x.a ? (unsigned)__builtin_clzll(x.a) - (64 - x.bits) : x.bits;
}

SIM_INLINE uint64_t find_top_bit(inputs x) {
    uint64_t value = x.is_signed && (int64_t)x.a < 0 ? ~x.a : x.a;
    if (!value) {
        return UINT32_MAX;
    }
    unsigned position = 63U - (unsigned)__builtin_clzll(value);
    return x.mode ? x.bits - 1 - position : position;
}

SIM_INLINE uint64_t reverse_bits(inputs x) {
    uint64_t reversed = 0;
    for (unsigned bit = 0; bit < x.bits; bit++) {
        reversed = reversed << 1 | (x.a >> bit & 1);
    }
    return reversed;
}

SIM_INLINE uint64_t permute_bytes(inputs x) {
    uint32_t result = 0;
    for (unsigned byte = 0; byte < 4; byte++) {
        uint32_t selector = (uint32_t)x.c >> 4 * byte;
        uint32_t chosen = (selector & 4 ? (uint32_t)x.b : (uint32_t)x.a) >> 8 * (selector & 3) & 0xFF;
        result |= (selector & 8 ? (chosen >> 7) * 0xFF : chosen) << 8 * byte;
    }
    return result;
}

SIM_INLINE uint64_t look_up_logic(inputs x) {
    uint64_t result = 0;
#pragma GCC unroll 8
    for (unsigned row = 0; row < 8; row++) {
        uint64_t matching = (row & 4 ? x.a : ~x.a) & (row & 2 ? x.b : ~x.b) & (row & 1 ? x.c : ~x.c);
        result |= matching & (0 - (x.d >> row & 1));
    }
    return result;
}

#define ANY_BITS (SIM_BIT_TYPES | SIM_INTEGER_TYPES)
#define NOT_64 (SIM_INTEGER_TYPES & ~(SIM_ONLY(S64) | SIM_ONLY(U64)))
#define WORDS (SIM_ONLY(S32) | SIM_ONLY(U32))
#define LONG_BITS (SIM_ONLY(B32) | SIM_ONLY(B64))
#define LONG_INTEGERS (WORDS | SIM_ONLY(S64) | SIM_ONLY(U64))

// X(name, operands, types, result). An operand is t (the instruction's type), w (twice as wide) or u (u32).
#define COMMON_OPERATIONS(X)                                                                                 \
    X(add, "ttt", SIM_INTEGER_TYPES, x.a + x.b)                                                              \
    X(sub, "ttt", SIM_INTEGER_TYPES, x.a - x.b)                                                              \
    X(mul_lo, "ttt", SIM_INTEGER_TYPES, x.a *x.b)                                                            \
    X(mul_hi, "ttt", SIM_INTEGER_TYPES, high_product(x))                                                     \
    X(mul_wide, "wtt", NOT_64, x.a *x.b)                                                                     \
    X(mad_lo, "tttt", SIM_INTEGER_TYPES, x.a *x.b + x.c)                                                     \
    X(mad_hi, "tttt", SIM_INTEGER_TYPES, high_product(x) + x.c)                                              \
    X(mad_wide, "wttw", NOT_64, x.a *x.b + x.c)                                                              \
    X(min, "ttt", SIM_INTEGER_TYPES, less(x) ? x.a : x.b)                                                    \
    X(max, "ttt", SIM_INTEGER_TYPES, less(x) ? x.b : x.a)                                                    \
    X(neg, "tt", SIM_SIGNED_TYPES, 0 - x.a)                                                                  \
    X(and, "ttt", SIM_BIT_TYPES, x.a &x.b)                                                                   \
    X(or, "ttt", SIM_BIT_TYPES, x.a | x.b)                                                                   \
    X(xor, "ttt", SIM_BIT_TYPES, x.a ^ x.b)                                                                  \
    X(not, "tt", SIM_BIT_TYPES, ~x.a)                                                                        \
    X(shl, "ttu", SIM_BIT_TYPES, shift_left(x))                                                              \
    X(shr, "ttu", ANY_BITS, shift_right(x))                                                                  \
    X(div, "ttt", SIM_INTEGER_TYPES, quotient(x))                                                            \
    X(lop3, "ttttt", SIM_ONLY(B32), look_up_logic(x))                                                        \
    X(prmt, "tttt", SIM_ONLY(B32), permute_bytes(x))

#define RARE_OPERATIONS(X)                                                                                   \
    X(rem, "ttt", SIM_INTEGER_TYPES, x.b ? x.a - quotient(x) * x.b : UINT64_MAX)                             \
    X(abs, "tt", SIM_SIGNED_TYPES, (int64_t)x.a < 0 ? 0 - x.a : x.a)                                         \
    X(sad, "tttt", SIM_INTEGER_TYPES, (less(x) ? x.b - x.a : x.a - x.b) + x.c)                               \
    X(mul24, "ttt", WORDS, product24(x))                                                                     \
    X(mad24, "tttt", WORDS, product24(x) + x.c)                                                              \
    X(cnot, "tt", SIM_BIT_TYPES, x.a == 0)                                                                   \
    X(shf, "tttu", SIM_ONLY(B32), funnel_shift(x))                                                           \
    X(bfe, "ttuu", LONG_INTEGERS, extract_field(x))                                                          \
    X(bfi, "tttuu", LONG_BITS, insert_field(x))                                                              \
    X(popc, "ut", LONG_BITS, (unsigned)__builtin_popcountll(x.a))                                            \
    X(clz, "ut", LONG_BITS, leading_zeros(x))                                                                \
    X(bfind, "ut", LONG_INTEGERS, find_top_bit(x))                                                           \
    X(brev, "tt", LONG_BITS, reverse_bits(x))

SIM_INLINE unsigned width_of(char operand, unsigned bits) {
    if (operand == 'u') {
        return 32;
    }
    return operand == 'w' ? 2 * bits : bits;
}

SIM_INLINE uint64_t read_input(const sim_warp *warp, const sim_operand *operands, unsigned lane,
                               const char *letters, unsigned index, inputs x) {
    if (index >= __builtin_strlen(letters)) {
        return 0;
    }
    unsigned width = width_of(letters[index], x.bits);
    return sim_extend(sim_lane_as(warp, &operands[index], lane, width), width,
                      x.is_signed && letters[index] != 'u');
}

SIM_INLINE inputs read_inputs(const sim_warp *warp, const sim_operand *operands, unsigned lane,
                              const char *letters, inputs x) {
    x.a = read_input(warp, operands, lane, letters, 1, x);
    x.b = read_input(warp, operands, lane, letters, 2, x);
    x.c = read_input(warp, operands, lane, letters, 3, x);
    x.d = read_input(warp, operands, lane, letters, 4, x);
    return x;
}

#define DEFINE_ANY_TYPE(name, letters, types, result)                                                        \
    SIM_INLINE uint64_t compute_##name(inputs x) {                                                           \
        return result;                                                                                       \
    }                                                                                                        \
    static uint64_t any_lane_##name(const sim_warp *warp, const sim_instruction *instruction,                \
                                    unsigned lane) {                                                         \
        const sim_type_info *type = &sim_types[instruction->type];                                           \
        inputs x = {.bits = type->bits, .is_signed = type->kind == 's', .mode = instruction->mode};          \
        return compute_##name(read_inputs(warp, instruction->operands, lane, letters, x));                   \
    }                                                                                                        \
    SIM_EACH_LANE_HANDLER(any_##name, any_lane_##name)

#define DEFINE_FIXED_TYPE(handler, name, letters, width, signedness)                                         \
    SIM_LANEWISE(handler, sim_min(width_of((letters)[0], width), 64),                                        \
                 compute_##name(read_inputs(warp, operands, lane, letters,                                   \
                                            (inputs){.bits = (width), .is_signed = (signedness)})))

#define DEFINE_FIXED_TYPES(name, letters, types, result)                                                     \
    DEFINE_FIXED_TYPE(u32_##name, name, letters, 32, false)                                                  \
    DEFINE_FIXED_TYPE(s32_##name, name, letters, 32, true)                                                   \
    DEFINE_FIXED_TYPE(u64_##name, name, letters, 64, false)                                                  \
    DEFINE_FIXED_TYPE(s64_##name, name, letters, 64, true)

COMMON_OPERATIONS(DEFINE_ANY_TYPE)
RARE_OPERATIONS(DEFINE_ANY_TYPE)
COMMON_OPERATIONS(DEFINE_FIXED_TYPES)

enum {
#define OPERATION_CONSTANT(name, ...) OPERATION_##name,
    COMMON_OPERATIONS(OPERATION_CONSTANT) RARE_OPERATIONS(OPERATION_CONSTANT)
};

static const struct operation {
    const char *letters;
    uint32_t types;
    sim_handler *any;
    sim_handler *fixed[2][2]; // [is 64 bits][is signed]
} operations[] = {
#define COMMON_ROW(name, letters, types, result)                                                             \
    {letters, types, any_##name, {{u32_##name, s32_##name}, {u64_##name, s64_##name}}},
#define RARE_ROW(name, letters, types, result) {letters, types, any_##name, {{NULL}}},
    COMMON_OPERATIONS(COMMON_ROW) RARE_OPERATIONS(RARE_ROW)};

static sim_type operand_type(char letter, sim_type type) {
    if (letter == 'u') {
        return SIM_U32;
    }
    return letter == 'w' ? (sim_type)(type + 1) : type;
}

static void decode(sim_parser *parser, unsigned variant) {
    const struct operation *operation = &operations[variant];
    sim_type type = sim_need_type(parser, operation->types);
    for (const char *letter = operation->letters; *letter; letter++) {
        sim_bind(parser, operand_type(*letter, type), 1, letter == operation->letters ? SIM_WRITE : SIM_READ);
    }
    const sim_type_info *info = &sim_types[type];
    sim_handler *fixed = info->bits >= 32 ? operation->fixed[info->bits == 64][info->kind == 's'] : NULL;
    parser->instruction.run = fixed ? fixed : operation->any;
    parser->instruction.type = (uint8_t)type;
}

static void decode_product(sim_parser *parser, unsigned variant) {
    decode(parser, variant + sim_need_any(parser, "lo hi wide"));
}

static void decode_product24(sim_parser *parser, unsigned variant) {
    parser->instruction.mode = (uint8_t)sim_need_any(parser, "lo hi");
    decode(parser, variant);
}

static void decode_funnel_shift(sim_parser *parser, unsigned variant) {
    parser->instruction.mode =
        (uint8_t)(sim_need_any(parser, "l r") | sim_need_any(parser, "wrap clamp") << 1);
    decode(parser, variant);
}

static void decode_find(sim_parser *parser, unsigned variant) {
    parser->instruction.mode = sim_take(parser, "shiftamt");
    decode(parser, variant);
}

#define PLAIN(name)                                                                                          \
    { #name, .decode = decode, .variant = OPERATION_##name, .types = ANY_BITS }

const sim_opcode sim_integer_opcodes[] = {
    PLAIN(add),
    PLAIN(sub),
    PLAIN(and),
    PLAIN(or),
    PLAIN(xor),
    PLAIN(not ),
    PLAIN(shl),
    PLAIN(shr),
    PLAIN(min),
    PLAIN(max),
    PLAIN(neg),
    PLAIN(div),
    PLAIN(rem),
    PLAIN(abs),
    PLAIN(sad),
    PLAIN(cnot),
    PLAIN(bfe),
    PLAIN(bfi),
    PLAIN(popc),
    PLAIN(clz),
    PLAIN(brev),
    PLAIN(prmt),
    PLAIN(lop3),
    {"mul", .decode = decode_product, .variant = OPERATION_mul_lo},
    {"mad", .decode = decode_product, .variant = OPERATION_mad_lo},
    {"mul24", .decode = decode_product24, .variant = OPERATION_mul24},
    {"mad24", .decode = decode_product24, .variant = OPERATION_mad24},
    {"shf", .decode = decode_funnel_shift, .variant = OPERATION_shf},
    {"bfind", .decode = decode_find, .variant = OPERATION_bfind},
    {0},
};
