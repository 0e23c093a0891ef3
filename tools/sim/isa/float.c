// Floating-point arithmetic. Everything has one definition, through doubles; plain fp32 also has
// vector loops. The approximate functions give the correctly rounded value, which hardware may miss.
#include "isa/float.h"

#include "support/widen.h"

void sim_take_float_options(sim_parser *parser, unsigned allowed) {
    static const char *const spellings[] = {"ftz", "sat", "relu", "NaN", "satfinite"};
    for (unsigned bit = 0; bit < SIM_COUNT_OF(spellings); bit++) {
        if ((allowed >> bit & 1) && sim_take(parser, spellings[bit])) {
            parser->instruction.options |= (uint16_t)(1U << bit);
        }
    }
    if (parser->instruction.options & (SIM_RELU | SIM_KEEP_NAN)) {
        sim_need_target(parser, 80);
    }
}

static uint64_t flush(const sim_instruction *instruction, sim_type type, uint64_t bits) {
    const sim_format *format = sim_types[type].format;
    uint64_t sign = bits & UINT64_C(1) << (sim_element_bits(type) - 1);
    return (instruction->options & SIM_FTZ) && format && (bits ^ sign) >> format->fraction_bits == 0 ? sign
                                                                                                     : bits;
}

double sim_float_input(const sim_instruction *instruction, sim_type type, uint64_t bits, unsigned element) {
    bits = bits >> element * sim_element_bits(type) & sim_low_bits(sim_element_bits(type));
    return sim_type_decode(type, flush(instruction, type, bits));
}

uint64_t sim_float_result(const sim_instruction *instruction, sim_type type, double value) {
    if (instruction->options & SIM_SATURATE) {
        value = value > 0 ? fmin(value, 1) : 0;
    }
    if ((instruction->options & SIM_RELU) && value <= 0) {
        value = 0;
    }
    if (type == SIM_F64) {
        return isnan(value) ? UINT64_C(0xFFF8000000000000) : sim_double_bits(value);
    }
    return flush(instruction, type,
                 sim_format_encode(sim_types[type].format, value, instruction->rounding,
                                   instruction->options & SIM_FINITE));
}

double sim_fused(double a, double b, double c, sim_rounding rounding) {
    double product = a * b;
    double sum = product + c;
    if (sum == 0 || !isfinite(sum)) {
        return rounding == SIM_DOWNWARD ? -(-product - c) : sum;
    }
    // Rounds to odd, using the exact error of the sum.
    double c_part = sum - product;
    double error = (product - (sum - c_part)) + (c - c_part);
    return error == 0 || (sim_double_bits(sum) & 1) ? sum : nextafter(sum, copysign(INFINITY, error));
}

typedef struct inputs {
    double a, b, c;
    const sim_instruction *instruction;
} inputs;

static double fused(inputs x, double a, double b, double c) {
    return x.instruction->type == SIM_F64 ? fma(a, b, c) : sim_fused(a, b, c, x.instruction->rounding);
}

// div.approx multiplies by a reciprocal that is 0 where it would be subnormal.
static double quotient(inputs x) {
    return (x.instruction->options & SIM_BY_RECIPROCAL) && fabs(x.b) > 0x1p126 ? x.a * copysign(0, x.b)
                                                                               : x.a / x.b;
}

// -0 is below +0, and a NaN loses unless .NaN is given.
static double extreme(inputs x, bool largest) {
    if (isnan(x.a) || isnan(x.b)) {
        return x.instruction->options & SIM_KEEP_NAN ? NAN : fmax(x.a, x.b);
    }
    bool a_is_less = x.a < x.b || (x.a == x.b && signbit(x.a));
    return a_is_less == largest ? x.b : x.a;
}

enum {
    ROUNDED = 1,
    APPROXIMATE = 2
};
#define ALL_FLOATS (SIM_FLOAT_TYPES | SIM_ONLY(F32X2))
#define NO_F64 (SIM_HALF_TYPES | SIM_ONLY(F32))

// X(name, sources, types, how it may be rounded, options, result)
#define OPERATIONS(X)                                                                                        \
    X(add, 2, ALL_FLOATS, ROUNDED, SIM_SATURATE, fused(x, x.a, 1, x.b))                                      \
    X(sub, 2, ALL_FLOATS, ROUNDED, SIM_SATURATE, fused(x, x.a, 1, -x.b))                                     \
    X(mul, 2, ALL_FLOATS, ROUNDED, SIM_SATURATE, x.a *x.b)                                                   \
    X(fma, 3, ALL_FLOATS, ROUNDED, SIM_SATURATE | SIM_RELU, fused(x, x.a, x.b, x.c))                         \
    X(mad, 3, SIM_FULL_FLOAT_TYPES, ROUNDED, SIM_SATURATE, fused(x, x.a, x.b, x.c))                          \
    X(div, 2, SIM_FULL_FLOAT_TYPES, ROUNDED | APPROXIMATE, 0, quotient(x))                                   \
    X(rcp, 1, SIM_FULL_FLOAT_TYPES, ROUNDED | APPROXIMATE, 0, 1 / x.a)                                       \
    X(sqrt, 1, SIM_FULL_FLOAT_TYPES, ROUNDED | APPROXIMATE, 0, sqrt(x.a))                                    \
    X(rsqrt, 1, SIM_FULL_FLOAT_TYPES, APPROXIMATE, 0, 1 / sqrt(x.a))                                         \
    X(ex2, 1, NO_F64, APPROXIMATE, 0, exp2(x.a))                                                             \
    X(lg2, 1, SIM_ONLY(F32), APPROXIMATE, 0, log2(x.a))                                                      \
    X(sin, 1, SIM_ONLY(F32), APPROXIMATE, 0, sin(x.a))                                                       \
    X(cos, 1, SIM_ONLY(F32), APPROXIMATE, 0, cos(x.a))                                                       \
    X(tanh, 1, NO_F64, APPROXIMATE, 0, tanh(x.a))                                                            \
    X(min, 2, SIM_FLOAT_TYPES, 0, SIM_KEEP_NAN, extreme(x, false))                                           \
    X(max, 2, SIM_FLOAT_TYPES, 0, SIM_KEEP_NAN, extreme(x, true))                                            \
    X(neg, 1, SIM_FLOAT_TYPES, 0, 0, -x.a)                                                                   \
    X(abs, 1, SIM_FLOAT_TYPES, 0, 0, fabs(x.a))                                                              \
    X(copysign, 2, SIM_FULL_FLOAT_TYPES, 0, 0, copysign(x.b, x.a))

#define DEFINE_OPERATION(name, sources, types, rounding, options, result)                                    \
    static double compute_##name(inputs x) {                                                                 \
        return result;                                                                                       \
    }
OPERATIONS(DEFINE_OPERATION)

enum {
#define OPERATION_CONSTANT(name, ...) OPERATION_##name,
    OPERATIONS(OPERATION_CONSTANT) OPERATION_COUNT
};

static const struct operation {
    double (*compute)(inputs x);
    unsigned sources;
    uint32_t types;
    unsigned rounding;
    unsigned options;
} operations[] = {
#define OPERATION_ROW(name, sources, types, rounding, options, result)                                       \
    {compute_##name, sources, types, rounding, options},
    OPERATIONS(OPERATION_ROW)};

static uint64_t compute_lane(const sim_warp *warp, const sim_instruction *instruction, unsigned lane) {
    const struct operation *operation = &operations[instruction->mode];
    sim_type type = instruction->type;
    uint64_t result = 0;
    for (unsigned element = 0; element < sim_types[type].elements; element++) {
        double values[3] = {0};
        for (unsigned i = 0; i < operation->sources; i++) {
            values[i] = sim_float_input(instruction, type,
                                        sim_lane(warp, &instruction->operands[1 + i], lane), element);
        }
        double value = operation->compute((inputs){values[0], values[1], values[2], instruction});
        result |= sim_float_result(instruction, type, value) << element * sim_element_bits(type);
    }
    return result;
}

SIM_EACH_LANE_HANDLER(any_operation, compute_lane)

// As integers that sort as the floats do, with a NaN as `nan_key`.
SIM_INLINE int32_t sort_key(uint32_t bits, int32_t nan_key) {
    uint32_t key = bits ^ ((uint32_t)((int32_t)bits >> 31) >> 1);
    return (int32_t)sim_select((int32_t)(bits & 0x7FFFFFFF) > 0x7F800000, (uint32_t)nan_key, key);
}

SIM_INLINE uint32_t f32_extreme(float a, float b, bool largest) {
    int32_t nan_key = largest ? INT32_MIN : INT32_MAX;
    bool a_is_less = sort_key(sim_float_bits(a), nan_key) < sort_key(sim_float_bits(b), nan_key);
    return sim_f32_result(sim_float(sim_select(a_is_less == largest, sim_float_bits(b), sim_float_bits(a))));
}

// 2^x from a series in doubles, good to 2^-44, with subnormal results flushed.
SIM_INLINE uint32_t f32_exp2_flushed(float x) {
    const double shifter = 0x1.8p52; // adding it leaves the nearest integer in the low bits
    uint32_t bits = sim_float_bits(x);
    int32_t magnitude = (int32_t)(bits & 0x7FFFFFFF);
    double clamped =
        sim_float(sim_select(magnitude > 0x43480000, (bits & 0x80000000U) | 0x43480000, bits)); // to 200
    double shifted = clamped + shifter;
    double rest = (clamped - (shifted - shifter)) * M_LN2;
    double series = 1;
#pragma GCC unroll 11
    for (int term = 11; term > 0; term--) {
        series = 1 + series * (rest * (1.0 / term));
    }
    uint32_t result =
        sim_float_bits((float)sim_double(sim_double_bits(series) + (sim_double_bits(shifted) << 52)));
    return sim_select(magnitude > 0x7F800000, SIM_F32_NAN, sim_select((int32_t)result < 0x800000, 0, result));
}

// The exact result is rounded to odd in fp32, so that rounding it again to 16 bits is as good as rounding
// once.
SIM_INLINE uint32_t half_fma(sim_format format, uint32_t a, uint32_t b, uint32_t c) {
    double product = (double)sim_float(sim_widen(format, a)) * sim_float(sim_widen(format, b));
    double addend = sim_float(sim_widen(format, c));
    double sum = product + addend, part = sum - product;
    float near = (float)sum;
    double rest = (sum - near) + ((product - (sum - part)) + (addend - part));
    uint32_t is_inexact = fabs(rest) > 0, is_too_large = rest * near < 0;
    return sim_narrow(format, (sim_float_bits(near) - is_too_large) | is_inexact);
}

SIM_INLINE uint32_t pair_fma(sim_format format, const sim_warp *warp, const sim_operand *operands,
                             unsigned lane) {
    uint32_t a = sim_words(warp, &operands[1])[lane], b = sim_words(warp, &operands[2])[lane];
    uint32_t c = sim_words(warp, &operands[3])[lane];
    return half_fma(format, a & 0xFFFF, b & 0xFFFF, c & 0xFFFF) | half_fma(format, a >> 16, b >> 16, c >> 16)
                                                                      << 16;
}

SIM_LANEWISE(f16x2_fma, 32, pair_fma(SIM_F16_FORMAT, warp, operands, lane))
SIM_LANEWISE(bf16x2_fma, 32, pair_fma(SIM_BF16_FORMAT, warp, operands, lane))

#define A sim_f32_lane(warp, &operands[1], lane)
#define B sim_f32_lane(warp, &operands[2], lane)
#define C sim_f32_lane(warp, &operands[3], lane)
SIM_LANEWISE(f32_add, 32, sim_f32_result(A + B))
SIM_LANEWISE(f32_sub, 32, sim_f32_result(A - B))
SIM_LANEWISE(f32_mul, 32, sim_f32_result((A) * (B)))
SIM_LANEWISE(f32_fma, 32, sim_f32_result(__builtin_fmaf(A, B, C)))
SIM_LANEWISE(f32_div, 32, sim_f32_result(A / B))
SIM_LANEWISE(f32_rcp, 32, sim_f32_result(1 / A))
SIM_LANEWISE(f32_neg, 32, sim_f32_result(-A))
SIM_LANEWISE(f32_abs, 32, sim_f32_result(fabsf(A)))
SIM_LANEWISE(f32_min, 32, f32_extreme(A, B, false))
SIM_LANEWISE(f32_max, 32, f32_extreme(A, B, true))
SIM_LANEWISE(f32_ex2_ftz, 32, f32_exp2_flushed(A))

static sim_handler *choose_handler(const sim_instruction *instruction) {
    static sim_handler *const plain_f32[OPERATION_COUNT] = {
        [OPERATION_add] = f32_add, [OPERATION_sub] = f32_sub, [OPERATION_mul] = f32_mul,
        [OPERATION_fma] = f32_fma, [OPERATION_div] = f32_div, [OPERATION_rcp] = f32_rcp,
        [OPERATION_neg] = f32_neg, [OPERATION_abs] = f32_abs, [OPERATION_min] = f32_min,
        [OPERATION_max] = f32_max};
    if (instruction->mode == OPERATION_fma && instruction->options == 0 &&
        (instruction->type == SIM_F16X2 || instruction->type == SIM_BF16X2)) {
        return instruction->type == SIM_F16X2 ? f16x2_fma : bf16x2_fma;
    }
    if (instruction->type != SIM_F32 || instruction->rounding != SIM_TO_NEAREST) {
        return any_operation;
    }
    if (instruction->mode == OPERATION_ex2 && instruction->options == SIM_FTZ) {
        return f32_ex2_ftz;
    }
    return (instruction->options & ~SIM_SUBTRACTS) == 0 && plain_f32[instruction->mode]
               ? plain_f32[instruction->mode]
               : any_operation;
}

// min and max may have a third source.
static uint64_t extreme_of_three(const sim_warp *warp, const sim_instruction *instruction, unsigned lane) {
    double first_two = sim_float((uint32_t)compute_lane(warp, instruction, lane));
    double third = sim_float_input(instruction, SIM_F32, sim_lane(warp, &instruction->operands[3], lane), 0);
    return sim_float_result(
        instruction, SIM_F32,
        operations[instruction->mode].compute((inputs){first_two, third, 0, instruction}));
}

SIM_EACH_LANE_HANDLER(any_extreme_of_three, extreme_of_three)

static void decode_third_source(sim_parser *parser) {
    sim_need_target(parser, 100);
    sim_need_version(parser, 88);
    sim_bind_source(parser, SIM_F32);
    parser->instruction.run = any_extreme_of_three;
}

static void decode_options(sim_parser *parser, unsigned variant, sim_type type) {
    unsigned allowed = operations[variant].options | (variant == OPERATION_tanh ? 0 : SIM_FTZ);
    sim_take_float_options(parser, 1U << type & SIM_HALF_TYPES ? allowed : allowed & ~(unsigned)SIM_RELU);
    if (variant == OPERATION_ex2 && sim_types[type].format == &sim_bf16 &&
        !(parser->instruction.options & SIM_FTZ)) {
        sim_refuse(parser, "needs .ftz");
    }
}

static bool is_extreme(unsigned variant) {
    return variant == OPERATION_min || variant == OPERATION_max;
}

static void check_target(sim_parser *parser, unsigned variant, sim_type type) {
    if (sim_types[type].format == &sim_bf16) {
        bool early = is_extreme(variant) || variant == OPERATION_fma || variant == OPERATION_neg ||
                     variant == OPERATION_abs;
        sim_need_target(parser, early ? 80 : 90);
    } else if (sim_types[type].format == &sim_f16 && is_extreme(variant)) {
        sim_need_target(parser, 80);
    } else if (type == SIM_F32X2) {
        sim_need_target(parser, 100);
    }
}

static void decode_rounding(sim_parser *parser, unsigned variant) {
    sim_instruction *instruction = &parser->instruction;
    unsigned allowed = operations[variant].rounding;
    if (!allowed || (variant == OPERATION_div && sim_take(parser, "full"))) {
        return;
    }
    if ((allowed & APPROXIMATE) && sim_take(parser, "approx")) {
        instruction->options |= variant == OPERATION_div ? SIM_BY_RECIPROCAL : 0;
        return;
    }
    int rounding =
        allowed & ROUNDED
            ? sim_take_any(parser, sim_types[instruction->type].format == &sim_f32 ? "rn rz rm rp" : "rn")
            : -1;
    if (rounding >= 0) {
        instruction->rounding = (uint8_t)rounding;
    } else if (variant > OPERATION_mul) {
        sim_refuse(parser, "a rounding modifier is missing, or is one that the simulator does not take here");
    } else if (!(instruction->options & SIM_SATURATE) || variant != OPERATION_mul) {
        instruction->traits |= variant == OPERATION_mul ? SIM_IS_LOOSE_MUL : SIM_IS_LOOSE_ADD;
        instruction->options |= variant == OPERATION_sub ? SIM_SUBTRACTS : 0;
    }
}

static void decode(sim_parser *parser, unsigned variant) {
    const struct operation *operation = &operations[variant];
    sim_instruction *instruction = &parser->instruction;
    sim_type type = sim_need_type(parser, operation->types);
    instruction->type = (uint8_t)type;
    instruction->mode = (uint8_t)variant;
    decode_options(parser, variant, type);
    decode_rounding(parser, variant);
    check_target(parser, variant, type);
    sim_bind_uniform(parser, type, operation->sources);
    instruction->run = choose_handler(instruction);
    if (is_extreme(variant) && type == SIM_F32 && sim_peek_argument(parser)) {
        decode_third_source(parser);
    }
    sim_prepare_contraction(parser);
}

const sim_opcode sim_float_opcodes[] = {
#define OPCODE_ROW(name, ...) {#name, .decode = decode, .variant = OPERATION_##name, .types = ALL_FLOATS},
    OPERATIONS(OPCODE_ROW){0},
};
