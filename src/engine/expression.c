/* The expression compiler: a recursive-descent parser that folds constants and shares equal steps. */
#include "engine/expression.h"

#include "base/arithmetic.h"

/* A parsed value. A constant or a step gets a slot only when another step or a result needs it there. */
typedef struct operand {
    enum {
        CONSTANT,
        VARIABLE,
        STEP
    } kind;
    int64_t value; /* the constant, or the variable's slot */
    smf_step step;
} operand;

/* After the first problem the parser makes no more progress, and its results mean nothing. */
typedef struct parser {
    smf_program_builder *builder;
    const char *at;
    int depth;
    const char *problem;
} parser;

typedef struct binary_operator {
    const char *symbol;
    int precedence;
    smf_operator operation;
    bool swapped;
} binary_operator;

/* A longer symbol comes before any that is its prefix, such as "<=" before "<". */
static const binary_operator binary_operators[] = {
    {"||", 1, SMF_OR, false},
    {"&&", 2, SMF_AND, false},
    {"==", 3, SMF_EQUAL, false},
    {"!=", 3, SMF_NOT_EQUAL, false},
    {"<=", 4, SMF_LESS_OR_EQUAL, false},
    {">=", 4, SMF_LESS_OR_EQUAL, true},
    {"<", 4, SMF_LESS, false},
    {">", 4, SMF_LESS, true},
    {"+", 5, SMF_ADD, false},
    {"-", 5, SMF_SUBTRACT, false},
    {"*", 6, SMF_MULTIPLY, false},
    {"/", 6, SMF_DIVIDE, false},
    {"%", 6, SMF_REMAINDER, false},
};

typedef struct function {
    const char *name;
    smf_operator operation;
    bool times_second; /* the result is multiplied by the second argument */
} function;

static const function functions[] = {
    {"min", SMF_MIN, false},
    {"max", SMF_MAX, false},
    {"ceil_div", SMF_CEIL_DIV, false},
    {"round_up", SMF_CEIL_DIV, true},
};

const char *smf_expression_function(size_t index) {
    return index < SMF_COUNT_OF(functions) ? functions[index].name : NULL;
}

static operand constant(int64_t value) {
    return (operand){.kind = CONSTANT, .value = value};
}

static operand fail(parser *p, const char *problem) {
    if (!p->problem)
        p->problem = problem;
    return constant(0);
}

static bool has_free_slot(parser *p) {
    if (SMF_VARIABLE_SLOTS + p->builder->constant_count + p->builder->step_count == SMF_SLOTS)
        fail(p, "the route has too many distinct steps and constants");
    return !p->problem;
}

static smf_slot slot_of_step(parser *p, smf_step step) {
    smf_program_builder *builder = p->builder;
    for (const smf_step *old = builder->steps; old < builder->steps + builder->step_count; old++)
        if (old->operation == step.operation && old->left == step.left && old->right == step.right &&
            old->factor == step.factor)
            return old->result;
    step.result = (smf_slot)(SMF_SLOTS - 1 - builder->step_count);
    if (has_free_slot(p))
        builder->steps[builder->step_count++] = step;
    return step.result;
}

static smf_slot slot_of(parser *p, operand value) {
    if (value.kind != CONSTANT)
        return value.kind == STEP ? slot_of_step(p, value.step) : (smf_slot)value.value;
    smf_program_builder *builder = p->builder;
    size_t index = 0;
    while (index < builder->constant_count && builder->constants[index] != value.value)
        index++;
    if (index == builder->constant_count && has_free_slot(p))
        builder->constants[builder->constant_count++] = value.value;
    return (smf_slot)(SMF_VARIABLE_SLOTS + index);
}

static bool is_right_identity(smf_operator operation, operand value) {
    bool is_additive = operation == SMF_ADD || operation == SMF_SUBTRACT;
    bool is_multiplicative =
        operation == SMF_MULTIPLY || operation == SMF_DIVIDE || operation == SMF_CEIL_DIV;
    return value.kind == CONSTANT &&
           ((is_additive && value.value == 0) || (is_multiplicative && value.value == 1));
}

static bool fold_into_factor(operand *left, int64_t right) {
    int64_t factor = 0;
    if (left->kind != STEP || right <= 0 || !smf_checked_mul(left->step.factor, right, &factor))
        return false;
    left->step.factor = factor;
    return true;
}

static operand emit(parser *p, smf_operator operation, operand left, operand right) {
    if (left.kind == CONSTANT && right.kind == CONSTANT) {
        int64_t value = 0;
        return smf_operator_apply(operation, left.value, right.value, &value)
                   ? constant(value)
                   : fail(p, "it overflows, or a divisor is not positive");
    }
    if (is_right_identity(operation, right))
        return left;
    if ((operation == SMF_ADD || operation == SMF_MULTIPLY) && is_right_identity(operation, left))
        return right;
    if (right.kind == CONSTANT && operation == SMF_MULTIPLY && fold_into_factor(&left, right.value))
        return left;

    smf_step step = {.operation = (uint16_t)operation, .factor = 1};
    step.left = slot_of(p, left);
    step.right = slot_of(p, right);
    return (operand){.kind = STEP, .step = step};
}

static bool accept(parser *p, const char *symbol) {
    p->at += strspn(p->at, " ");
    size_t length = strlen(symbol);
    if (p->problem || strncmp(p->at, symbol, length) != 0)
        return false;
    p->at += length;
    return true;
}

static void expect(parser *p, const char *symbol, const char *problem) {
    if (!accept(p, symbol))
        fail(p, problem);
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool accept_name(parser *p, const char *name) {
    if (!name || *name != *p->at)
        return false;
    size_t length = strlen(name);
    if (strncmp(p->at, name, length) != 0)
        return false;
    char next = p->at[length];
    if (is_digit(next) || next == '_' || (next >= 'a' && next <= 'z'))
        return false;
    p->at += length;
    return true;
}

static operand parse_binary(parser *p, int min_precedence);

/* number = digit+ */
static operand parse_number(parser *p) {
    int64_t value = 0;
    for (; is_digit(*p->at); p->at++)
        if (!smf_checked_mul(value, 10, &value) || !smf_checked_add(value, *p->at - '0', &value))
            return fail(p, "a number does not fit in 64 bits");
    return constant(value);
}

/* call = function "(" binary "," binary ")" */
static operand parse_call(parser *p, const function *called) {
    expect(p, "(", "'(' is missing");
    operand first = parse_binary(p, 1);
    expect(p, ",", "',' is missing");
    operand second = parse_binary(p, 1);
    expect(p, ")", "')' is missing");
    operand result = emit(p, called->operation, first, second);
    return called->times_second ? emit(p, SMF_MULTIPLY, result, second) : result;
}

/* primary = "(" binary ")" | number | variable | call */
static operand parse_primary(parser *p) {
    if (accept(p, "(")) {
        operand inner = parse_binary(p, 1);
        expect(p, ")", "')' is missing");
        return inner;
    }
    if (is_digit(*p->at))
        return parse_number(p);
    const smf_scope *scope = p->builder->scope;
    for (size_t i = 0; i < scope->count; i++)
        if (accept_name(p, scope->names[i]))
            return scope->fixed[i] ? constant(scope->values[i])
                                   : (operand){.kind = VARIABLE, .value = (int64_t)i};
    for (size_t i = 0; i < SMF_COUNT_OF(functions); i++)
        if (accept_name(p, functions[i].name))
            return parse_call(p, &functions[i]);
    return fail(p, "a number, or a known variable or function, is missing");
}

/* unary = "-" unary | "!" unary | primary */
static operand parse_unary(parser *p) {
    if (p->problem || p->depth == SMF_MAX_EXPRESSION_DEPTH)
        return fail(p, "it is nested too deeply");
    p->depth++;
    operand result;
    if (accept(p, "-"))
        result = emit(p, SMF_SUBTRACT, constant(0), parse_unary(p));
    else if (accept(p, "!"))
        result = emit(p, SMF_EQUAL, constant(0), parse_unary(p));
    else
        result = parse_primary(p);
    p->depth--;
    return result;
}

static const binary_operator *accept_operator(parser *p, int min_precedence) {
    for (size_t i = 0; i < SMF_COUNT_OF(binary_operators); i++)
        if (binary_operators[i].precedence >= min_precedence && accept(p, binary_operators[i].symbol))
            return &binary_operators[i];
    return NULL;
}

/* binary = unary (operator unary)*, grouped by precedence and then from the left */
static operand parse_binary(parser *p, int min_precedence) {
    operand left = parse_unary(p);
    for (const binary_operator *found; (found = accept_operator(p, min_precedence));) {
        operand right = parse_binary(p, found->precedence + 1);
        left =
            found->swapped ? emit(p, found->operation, right, left) : emit(p, found->operation, left, right);
    }
    return left;
}

smf_status smf_program_add(smf_program_builder *builder, const char *expression, smf_slot *slot,
                           smf_error *error) {
    if (strlen(expression) > SMF_MAX_EXPRESSION_BYTES)
        return SMF_FAIL(error, SMF_ERROR_INPUT, "an expression is longer than the limit of %d bytes",
                        SMF_MAX_EXPRESSION_BYTES);
    parser p = {.builder = builder, .at = expression};
    operand value = parse_binary(&p, 1);
    if (*p.at)
        fail(&p, "an operator is missing");
    *slot = slot_of(&p, value);
    if (p.problem)
        return SMF_FAIL(error, SMF_ERROR_INPUT, "at character %td of the expression '%.300s', %s",
                        p.at - expression + 1, expression, p.problem);
    return SMF_OK;
}

smf_status smf_program_finish(const smf_program_builder *builder, smf_arena *arena, smf_program *program,
                              smf_error *error) {
    program->constants = smf_arena_copy(arena, builder->constants, builder->constant_count, sizeof(int64_t));
    program->constant_bytes = builder->constant_count * sizeof(int64_t);
    program->steps = smf_arena_copy(arena, builder->steps, builder->step_count, sizeof(smf_step));
    SMF_TRY(smf_arena_status(arena, error));
    program->steps_end = program->steps + builder->step_count;
    return SMF_OK;
}
