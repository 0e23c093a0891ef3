// cvt.
#include "isa/float.h"

#include "support/widen.h"

enum {
    TO_INTEGRAL = 1
}; // the mode, for .rni and the like

#define FP8_PAIRS (SIM_ONLY(E4M3X2) | SIM_ONLY(E5M2X2))
#define SUB_BYTE_PAIRS (SIM_ONLY(E3M2X2) | SIM_ONLY(E2M3X2) | SIM_ONLY(E2M1X2))
#define NARROW_PAIRS (FP8_PAIRS | SUB_BYTE_PAIRS)
#define CONVERTIBLE                                                                                          \
    (SIM_INTEGER_TYPES | SIM_ONLY(U8) | SIM_ONLY(S8) | SIM_FLOAT_TYPES | NARROW_PAIRS | SIM_ONLY(UE8M0X2))

static uint64_t largest_of(const sim_type_info *type) {
    return sim_low_bits(type->bits - (type->kind == 's'));
}

static uint64_t smallest_of(const sim_type_info *type) {
    return type->kind == 's' ? ~largest_of(type) : 0;
}

// Rounded to odd, so that a second rounding to fp32 or less is right.
static double integer_as_double(uint64_t value, bool negative, sim_type to) {
    uint64_t magnitude = negative ? 0 - value : value;
    if (to != SIM_F64 && magnitude >> 53) {
        magnitude = (magnitude & ~UINT64_C(0x7FF)) | (magnitude & 0x7FF ? 0x800 : 0);
    }
    return negative ? -(double)magnitude : (double)magnitude;
}

static uint64_t from_integer(const sim_warp *warp, const sim_instruction *instruction, unsigned lane) {
    const sim_type_info *to = &sim_types[instruction->type];
    const sim_type_info *from = &sim_types[instruction->source_type];
    uint64_t value =
        sim_extend(sim_lane(warp, &instruction->operands[1], lane), from->bits, from->kind == 's');
    bool negative = from->kind == 's' && (int64_t)value < 0;
    if (to->kind == 'f') {
        return sim_float_result(instruction, instruction->type,
                                integer_as_double(value, negative, instruction->type));
    }
    if (instruction->options & SIM_SATURATE) {
        value = negative ? (to->kind == 's' ? sim_max(value, smallest_of(to)) : 0)
                         : sim_min(value, largest_of(to));
    }
    return sim_extend(value, to->bits, to->kind == 's');
}

static uint64_t clamp_to_integer(double value, const sim_instruction *instruction) {
    const sim_type_info *to = &sim_types[instruction->type];
    if (isnan(value)) {
        bool top_bit = to->bits == 64 || instruction->source_type == SIM_F64;
        return top_bit ? sim_extend(UINT64_C(1) << (to->bits - 1), to->bits, to->kind == 's') : 0;
    }
    if (value >= (double)largest_of(to)) {
        return largest_of(to);
    }
    if (value <= (double)(int64_t)smallest_of(to)) {
        return smallest_of(to);
    }
    return value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
}

// Of two sources the first goes to the upper half. Here .ftz is about fp32 values only.
static uint64_t from_float(const sim_warp *warp, const sim_instruction *instruction, unsigned lane) {
    const sim_type_info *to = &sim_types[instruction->type];
    sim_instruction unflushed = *instruction;
    unflushed.options &= (uint16_t)~SIM_FTZ;
    bool two_sources = instruction->operand_count == 3;
    uint64_t result = 0;
    for (unsigned element = 0; element < to->elements; element++) {
        uint64_t bits = sim_lane(warp, &instruction->operands[two_sources ? 2 - element : 1], lane);
        double value = sim_float_input(instruction->source_type == SIM_F32 ? instruction : &unflushed,
                                       instruction->source_type, bits, two_sources ? 0 : element);
        if (instruction->mode == TO_INTEGRAL) {
            value = copysign(sim_round_magnitude(fabs(value), value < 0, instruction->rounding), value);
        }
        if (to->kind != 'f') {
            return clamp_to_integer(value, instruction);
        }
        result |= sim_float_result(instruction->type == SIM_F32 ? instruction : &unflushed, instruction->type,
                                   value)
                  << element * to->bits / 2;
    }
    return result;
}

// ue8m0 is a bare exponent: it has no sign, no zero and no infinity, and 255 is NaN.
static uint32_t scale_of(const sim_instruction *instruction, uint32_t f32_bits) {
    const uint32_t smallest = 0x00400000; // 2^-127
    uint32_t magnitude = f32_bits & 0x7FFFFFFF;
    if (magnitude > 0x7F800000) {
        return 0xFF;
    }
    bool rounds_up = instruction->rounding == SIM_UPWARD && magnitude > smallest && (magnitude & 0x7FFFFF);
    return (uint32_t)sim_min((magnitude >> 23) + rounds_up, instruction->options & SIM_FINITE ? 0xFE : 0xFF);
}

static uint64_t to_scales(const sim_warp *warp, const sim_instruction *instruction, unsigned lane) {
    uint32_t first = (uint32_t)sim_lane(warp, &instruction->operands[1], lane);
    bool is_pair = instruction->source_type == SIM_BF16X2;
    uint32_t upper = is_pair ? first & 0xFFFF0000U : first;
    uint32_t lower = is_pair ? first << 16 : (uint32_t)sim_lane(warp, &instruction->operands[2], lane);
    return scale_of(instruction, upper) << 8 | scale_of(instruction, lower);
}

static uint32_t scale_as_bf16(uint32_t scale) {
    return scale == 0 ? 0x0040 : scale == 0xFF ? 0x7FFF : scale << 7;
}

static uint64_t from_scales(const sim_warp *warp, const sim_instruction *instruction, unsigned lane) {
    uint32_t scales = (uint32_t)sim_lane(warp, &instruction->operands[1], lane);
    return scale_as_bf16(scales >> 8 & 0xFF) << 16 | scale_as_bf16(scales & 0xFF);
}

SIM_EACH_LANE_HANDLER(any_to_scales, to_scales)
SIM_EACH_LANE_HANDLER(any_from_scales, from_scales)
SIM_EACH_LANE_HANDLER(any_from_integer, from_integer)
SIM_EACH_LANE_HANDLER(any_from_float, from_float)

#define WORD(index) sim_words(warp, &operands[index])[lane]
SIM_LANEWISE(zero_extend, 64, WORD(1))
SIM_LANEWISE(sign_extend, 64, sim_extend(WORD(1), 32, true))
SIM_LANEWISE(truncate_wide, 32, sim_wide_words(warp, &operands[1])[lane])
SIM_LANEWISE(low_half, 16, WORD(1))
SIM_LANEWISE(s32_to_f32, 32, sim_float_bits((float)(int32_t)WORD(1)))
SIM_LANEWISE(f16_to_f32, 32, sim_widen(SIM_F16_FORMAT, WORD(1)))
SIM_LANEWISE(bf16_to_f32, 32, sim_f32_result(sim_float(sim_widen(SIM_BF16_FORMAT, WORD(1)))))
SIM_LANEWISE(f32_to_f16, 16, sim_narrow(SIM_F16_FORMAT, WORD(1)))
SIM_LANEWISE(f32_to_bf16, 16, sim_narrow(SIM_BF16_FORMAT, WORD(1)))
SIM_LANEWISE(f32_to_f16x2, 32,
             sim_narrow(SIM_F16_FORMAT, WORD(1)) << 16 | sim_narrow(SIM_F16_FORMAT, WORD(2)))
SIM_LANEWISE(f32_to_bf16x2, 32,
             sim_narrow(SIM_BF16_FORMAT, WORD(1)) << 16 | sim_narrow(SIM_BF16_FORMAT, WORD(2)))

static sim_handler *choose_handler(const sim_parser *parser) {
    static const struct {
        sim_type to, from;
        sim_handler *run;
    } common[] = {
        {SIM_U64, SIM_U32, zero_extend},    {SIM_S64, SIM_S32, sign_extend},
        {SIM_U32, SIM_U64, truncate_wide},  {SIM_U16, SIM_U32, low_half},
        {SIM_U32, SIM_U16, low_half},       {SIM_F32, SIM_S32, s32_to_f32},
        {SIM_F32, SIM_F16, f16_to_f32},     {SIM_F32, SIM_BF16, bf16_to_f32},
        {SIM_F16, SIM_F32, f32_to_f16},     {SIM_BF16, SIM_F32, f32_to_bf16},
        {SIM_F16X2, SIM_F32, f32_to_f16x2}, {SIM_BF16X2, SIM_F32, f32_to_bf16x2},
    };
    const sim_instruction *instruction = &parser->instruction;
    bool plain = sim_parse_ok(parser) && !instruction->options && !instruction->mode &&
                 instruction->rounding == SIM_TO_NEAREST;
    for (size_t i = instruction->first_operand; plain && i < parser->kernel->operands.count; i++) {
        sim_type type = i == instruction->first_operand ? instruction->type : instruction->source_type;
        plain = parser->kernel->operands.items[i].bits == sim_types[type].bits;
    }
    for (size_t i = 0; plain && i < SIM_COUNT_OF(common); i++) {
        if (common[i].to == instruction->type && common[i].from == instruction->source_type) {
            return common[i].run;
        }
    }
    if (instruction->type == SIM_UE8M0X2 || instruction->source_type == SIM_UE8M0X2) {
        return instruction->type == SIM_UE8M0X2 ? any_to_scales : any_from_scales;
    }
    return sim_types[instruction->source_type].kind == 'f' ? any_from_float : any_from_integer;
}

// The modifiers of which a conversion to a float needs one, or NULL if it is exact.
static const char *roundings_for(sim_type to, sim_type from) {
    if (((1U << to | 1U << from) & NARROW_PAIRS) || (to == SIM_F64 && sim_types[from].bits == 64)) {
        return "rn";
    }
    if (sim_types[to].elements > 1) {
        return "rn rz";
    }
    return sim_types[from].kind != 'f' || sim_types[to].bits < sim_types[from].bits ? "rn rz rm rp" : NULL;
}

static void decode_rounding(sim_parser *parser, sim_type to, sim_type from) {
    sim_instruction *instruction = &parser->instruction;
    if (sim_types[from].kind == 'f' && (sim_types[to].kind != 'f' || to == from)) {
        int rounding = to == from ? sim_take_any(parser, "rni rzi rmi rpi")
                                  : (int)sim_need_any(parser, "rni rzi rmi rpi");
        instruction->mode = rounding < 0 ? 0 : TO_INTEGRAL;
        instruction->rounding = (uint8_t)(rounding < 0 ? 0 : rounding);
    } else if (sim_types[to].kind == 'f' && roundings_for(to, from)) {
        instruction->rounding = (uint8_t)sim_need_any(parser, roundings_for(to, from));
    } else if (to == SIM_BF16 || from == SIM_BF16) {
        sim_take(parser, "rn");
    }
}

static void need_blackwell(sim_parser *parser) {
    sim_need_family(parser, 10, 12, "sm_100 to sm_121");
}

// fp8 with f32 or f16x2 is Ada's. The rest is Blackwell's, and came with later versions of PTX.
static void check_narrow_target(sim_parser *parser, sim_type narrow, sim_type wide, bool narrows) {
    bool is_fp8 = 1U << narrow & FP8_PAIRS;
    if (wide != SIM_F16X2 && wide != SIM_BF16X2 && !(wide == SIM_F32 && narrows)) {
        sim_refuse(parser, "these types do not convert");
    }
    if (narrows && !(parser->instruction.options & SIM_FINITE)) {
        sim_refuse(parser, "a conversion to fp8, fp6 or fp4 needs .satfinite");
    }
    if (is_fp8 && wide != SIM_BF16X2) {
        sim_need_target(parser, 89);
        sim_need_version(parser, parser->module->target == 89 ? 81 : 0);
        return;
    }
    if (is_fp8 && parser->module->target < 100) {
        sim_refuse(parser, "these types do not convert before sm_100");
    }
    need_blackwell(parser);
    sim_need_version(parser, narrows && wide != SIM_F32 ? 91 : wide == SIM_BF16X2 ? 92 : 0);
}

static void check_target(sim_parser *parser, sim_type to, sim_type from) {
    uint32_t both = 1U << to | 1U << from;
    unsigned options = parser->instruction.options;
    if (both & NARROW_PAIRS) {
        bool narrows = 1U << to & NARROW_PAIRS;
        check_narrow_target(parser, narrows ? to : from, narrows ? from : to, narrows);
        return;
    }
    if (both & (SIM_ONLY(BF16) | SIM_ONLY(BF16X2) | SIM_ONLY(F16X2))) {
        sim_need_target(parser, (both & SIM_ONLY(F32)) && !(options & SIM_FTZ) ? 80 : 90);
    }
    sim_need_version(parser, options & SIM_FINITE ? 81 : 0);
    if (sim_types[to].elements != sim_types[from].elements && from != SIM_F32) {
        sim_refuse(parser, "these types do not convert");
    }
}

static void decode_scale_modifiers(sim_parser *parser, sim_type to, sim_type from) {
    need_blackwell(parser);
    if (to == SIM_UE8M0X2 && (from == SIM_F32 || from == SIM_BF16X2)) {
        sim_take_float_options(parser, SIM_FINITE);
        parser->instruction.rounding = sim_need_any(parser, "rz rp") ? SIM_UPWARD : SIM_TO_ZERO;
    } else if (to == SIM_BF16X2) {
        sim_need(parser, "rn");
    } else {
        sim_refuse(parser, "these types do not convert");
    }
}

static void decode(sim_parser *parser, unsigned variant) {
    (void)variant;
    sim_refuse_any(parser, "rs tf32 s2f6x2");
    sim_type to = sim_need_type(parser, CONVERTIBLE);
    sim_type from = sim_need_type(parser, CONVERTIBLE);
    parser->instruction.type = (uint8_t)to;
    parser->instruction.source_type = (uint8_t)from;
    if (to == SIM_UE8M0X2 || from == SIM_UE8M0X2) {
        decode_scale_modifiers(parser, to, from);
    } else {
        sim_take_float_options(parser, SIM_FTZ | SIM_SATURATE | SIM_RELU | SIM_FINITE);
        decode_rounding(parser, to, from);
        check_target(parser, to, from);
    }
    sim_bind(parser, to, 1, SIM_WRITE | SIM_MAY_BE_WIDER);
    sim_bind(parser, from, 1, SIM_MAY_BE_WIDER);
    if (sim_types[to].elements > sim_types[from].elements) {
        sim_bind_source(parser, from);
    }
    parser->instruction.run = choose_handler(parser);
}

const sim_opcode sim_convert_opcodes[] = {{"cvt", .decode = decode}, {0}};
