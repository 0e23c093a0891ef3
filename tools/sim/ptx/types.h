// PTX's types and state spaces.
#ifndef SMF_SIM_PTX_TYPES_H
#define SMF_SIM_PTX_TYPES_H

#include "ptx/lexer.h"
#include "support/format.h"

// X(constant, spelling, bits, kind, element format, elements); kinds are the spellings' first letters.
#define SIM_TYPES(X)                                                                                         \
    X(PRED, "pred", 1, 'p', NULL, 1)                                                                         \
    X(B8, "b8", 8, 'b', NULL, 1)                                                                             \
    X(B16, "b16", 16, 'b', NULL, 1)                                                                          \
    X(B32, "b32", 32, 'b', NULL, 1)                                                                          \
    X(B64, "b64", 64, 'b', NULL, 1)                                                                          \
    X(U8, "u8", 8, 'u', NULL, 1)                                                                             \
    X(U16, "u16", 16, 'u', NULL, 1)                                                                          \
    X(U32, "u32", 32, 'u', NULL, 1)                                                                          \
    X(U64, "u64", 64, 'u', NULL, 1)                                                                          \
    X(S8, "s8", 8, 's', NULL, 1)                                                                             \
    X(S16, "s16", 16, 's', NULL, 1)                                                                          \
    X(S32, "s32", 32, 's', NULL, 1)                                                                          \
    X(S64, "s64", 64, 's', NULL, 1)                                                                          \
    X(F16, "f16", 16, 'f', &sim_f16, 1)                                                                      \
    X(F16X2, "f16x2", 32, 'f', &sim_f16, 2)                                                                  \
    X(BF16, "bf16", 16, 'f', &sim_bf16, 1)                                                                   \
    X(BF16X2, "bf16x2", 32, 'f', &sim_bf16, 2)                                                               \
    X(F32, "f32", 32, 'f', &sim_f32, 1)                                                                      \
    X(F32X2, "f32x2", 64, 'f', &sim_f32, 2)                                                                  \
    X(F64, "f64", 64, 'f', NULL, 1)                                                                          \
    X(E4M3, "e4m3", 8, 'f', &sim_e4m3, 1)                                                                    \
    X(E4M3X2, "e4m3x2", 16, 'f', &sim_e4m3, 2)                                                               \
    X(E5M2, "e5m2", 8, 'f', &sim_e5m2, 1)                                                                    \
    X(E5M2X2, "e5m2x2", 16, 'f', &sim_e5m2, 2)                                                               \
    X(E3M2, "e3m2", 8, 'f', &sim_e3m2, 1)                                                                    \
    X(E3M2X2, "e3m2x2", 16, 'f', &sim_e3m2, 2)                                                               \
    X(E2M3, "e2m3", 8, 'f', &sim_e2m3, 1)                                                                    \
    X(E2M3X2, "e2m3x2", 16, 'f', &sim_e2m3, 2)                                                               \
    X(E2M1, "e2m1", 8, 'f', &sim_e2m1, 1)                                                                    \
    X(E2M1X2, "e2m1x2", 8, 'f', &sim_e2m1, 2)                                                                \
    X(UE8M0X2, "ue8m0x2", 16, 'f', NULL, 2)

typedef enum sim_type {
#define SIM_TYPE_CONSTANT(constant, ...) SIM_##constant,
    SIM_TYPES(SIM_TYPE_CONSTANT)
#undef SIM_TYPE_CONSTANT
    SIM_NO_TYPE
} sim_type;

typedef struct sim_type_info {
    const char *spelling;
    const sim_format *format; // NULL for integers, f64 and ue8m0
    uint8_t bits;
    char kind;
    uint8_t elements;
} sim_type_info;

extern const sim_type_info sim_types[SIM_NO_TYPE];

// Sets of types, as masks.
_Static_assert(SIM_NO_TYPE < 32, "a set of types is one word");
#define SIM_ONLY(type) (1U << SIM_##type)
enum {
    SIM_BIT_TYPES = SIM_ONLY(B16) | SIM_ONLY(B32) | SIM_ONLY(B64),
    SIM_SIGNED_TYPES = SIM_ONLY(S16) | SIM_ONLY(S32) | SIM_ONLY(S64),
    SIM_INTEGER_TYPES = SIM_SIGNED_TYPES | SIM_ONLY(U16) | SIM_ONLY(U32) | SIM_ONLY(U64),
    SIM_BYTE_TYPES = SIM_ONLY(B8) | SIM_ONLY(U8) | SIM_ONLY(S8),
    SIM_HALF_TYPES = SIM_ONLY(F16) | SIM_ONLY(F16X2) | SIM_ONLY(BF16) | SIM_ONLY(BF16X2),
    SIM_FULL_FLOAT_TYPES = SIM_ONLY(F32) | SIM_ONLY(F64),
    SIM_FLOAT_TYPES = SIM_HALF_TYPES | SIM_FULL_FLOAT_TYPES,
    SIM_VALUE_TYPES = SIM_BIT_TYPES | SIM_INTEGER_TYPES | SIM_FULL_FLOAT_TYPES,
};

// The spelling has no dot. SIM_NO_TYPE if it is none.
sim_type sim_type_named(sim_text spelling);

static inline unsigned sim_element_bits(sim_type type) {
    return sim_types[type].bits / sim_types[type].elements;
}

// One element of a float type, exactly.
double sim_type_decode(sim_type type, uint64_t bits);

typedef enum sim_space {
    SIM_GENERIC,
    SIM_GLOBAL,
    SIM_SHARED,
    SIM_LOCAL,
    SIM_PARAM,
    SIM_CONST
} sim_space;

// Each space but global appears in generic addresses as a window; allocations lie above them all.
enum {
    SIM_WINDOW_SHIFT = 32
};
#define SIM_WINDOWS_START (UINT64_C(1) << 47)

static inline uint64_t sim_window(sim_space space) {
    return space <= SIM_GLOBAL ? 0 : SIM_WINDOWS_START + ((uint64_t)space << SIM_WINDOW_SHIFT);
}

static inline sim_space sim_space_of(uint64_t generic) {
    uint64_t window = (generic - SIM_WINDOWS_START) >> SIM_WINDOW_SHIFT;
    return window >= SIM_SHARED && window <= SIM_CONST ? (sim_space)window : SIM_GLOBAL;
}

// A block's shared memory starts here, as it does on hardware from sm_80 on.
enum {
    SIM_SHARED_START = 1024
};

#endif
