/* Integer expressions, compiled to straight-line steps over an array of slots: the call's variables first,
 * then the constants, and the results of steps from the far end down. */
#ifndef SMF_ENGINE_EXPRESSION_H
#define SMF_ENGINE_EXPRESSION_H

#include "base/arena.h"

#include <string.h>

enum {
    SMF_VARIABLE_SLOTS = 96,
    SMF_SLOTS = SMF_VARIABLE_SLOTS + 480, /* the engine format limits the constants and steps */
    SMF_MAX_EXPRESSION_BYTES = 4096,
    SMF_MAX_EXPRESSION_DEPTH = 32,
};

typedef uint16_t smf_slot;

typedef enum smf_operator {
    SMF_ADD,
    SMF_SUBTRACT,
    SMF_MULTIPLY,
    SMF_DIVIDE,
    SMF_REMAINDER,
    SMF_CEIL_DIV,
    SMF_MIN,
    SMF_MAX,
    SMF_LESS,
    SMF_LESS_OR_EQUAL,
    SMF_EQUAL,
    SMF_NOT_EQUAL,
    SMF_AND,
    SMF_OR,
} smf_operator;

typedef struct smf_step {
    uint16_t operation; /* smf_operator */
    smf_slot left, right, result;
    int64_t factor; /* multiplies the result, so most products need no step of their own */
} smf_step;

typedef struct smf_program {
    const int64_t *constants;
    size_t constant_bytes;
    const smf_step *steps, *steps_end;
} smf_program;

/* A variable lives in the slot of its index. One that is fixed folds into the expressions that use it. */
typedef struct smf_scope {
    const char *names[SMF_VARIABLE_SLOTS]; /* NULL for a slot that expressions cannot use */
    size_t count;
    bool fixed[SMF_VARIABLE_SLOTS];
    int64_t values[SMF_VARIABLE_SLOTS];
} smf_scope;

/* Start with {.scope = ...}. The expressions of one builder share their common parts. */
typedef struct smf_program_builder {
    const smf_scope *scope;
    int64_t constants[SMF_SLOTS];
    smf_step steps[SMF_SLOTS];
    size_t constant_count, step_count;
} smf_program_builder;

/* Gives the slot that holds the expression's value once the program has run. */
smf_status smf_program_add(smf_program_builder *builder, const char *expression, smf_slot *slot,
                           smf_error *error);
smf_status smf_program_finish(const smf_program_builder *builder, smf_arena *arena, smf_program *program,
                              smf_error *error);

/* Returns the name of a function that expressions may call, or NULL past the last one. */
const char *smf_expression_function(size_t index);

/* Applies one operator. Returns false on overflow, or for a divisor that is not positive. */
static inline bool smf_operator_apply(smf_operator operation, int64_t a, int64_t b, int64_t *value) {
    switch (operation) {
    case SMF_ADD: return !__builtin_add_overflow(a, b, value);
    case SMF_SUBTRACT: return !__builtin_sub_overflow(a, b, value);
    case SMF_MULTIPLY: return !__builtin_mul_overflow(a, b, value);
    case SMF_DIVIDE: return b > 0 && (*value = a / b, true);
    case SMF_REMAINDER: return b > 0 && (*value = a % b, true);
    case SMF_CEIL_DIV: return b > 0 && (*value = a / b + (a % b > 0), true);
    case SMF_MIN: *value = a < b ? a : b; return true;
    case SMF_MAX: *value = a > b ? a : b; return true;
    case SMF_LESS: *value = a < b; return true;
    case SMF_LESS_OR_EQUAL: *value = a <= b; return true;
    case SMF_EQUAL: *value = a == b; return true;
    case SMF_NOT_EQUAL: *value = a != b; return true;
    case SMF_AND: *value = a && b; return true;
    case SMF_OR: *value = a || b; return true;
    }
    __builtin_unreachable();
}

static inline bool smf_program_is_constant(const smf_program *program, smf_slot slot) {
    return slot >= SMF_VARIABLE_SLOTS &&
           (size_t)slot < SMF_VARIABLE_SLOTS + program->constant_bytes / sizeof(int64_t);
}

static inline void smf_program_load_constants(const smf_program *program, int64_t slots[SMF_SLOTS]) {
    memcpy(slots + SMF_VARIABLE_SLOTS, program->constants, program->constant_bytes);
}

/* Runs the steps. Variables that are not fixed must be in their slots. Returns false if a step fails. */
static inline bool smf_program_run(const smf_program *program, int64_t slots[SMF_SLOTS]) {
    smf_program_load_constants(program, slots);
    for (const smf_step *step = program->steps, *end = program->steps_end; step != end; step++) {
        int64_t value = 0;
        if (!smf_operator_apply((smf_operator)step->operation, slots[step->left], slots[step->right],
                                &value) ||
            __builtin_mul_overflow(value, step->factor, &value))
            return false;
        slots[step->result] = value;
    }
    return true;
}

#endif
