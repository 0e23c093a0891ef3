#include "engine/expression.h"
#include "base/arithmetic.h"
#include "support/support.h"

static smf_error error;
static smf_program_builder builder;

/* Evaluates with a = 7, ab = 100 and b = -2, which are either fixed at compile time or set at run time. */
static smf_status evaluate(const char *expression, bool fixed, int64_t *value) {
    static smf_scope scope;
    scope = (smf_scope){
        .names = {"a", "ab", "b"}, .count = 3, .fixed = {fixed, fixed, fixed}, .values = {7, 100, -2}};
    builder = (smf_program_builder){.scope = &scope};
    smf_slot slot = 0;
    SMF_TRY(smf_program_add(&builder, expression, &slot, &error));

    smf_arena arena = {0};
    smf_program program;
    int64_t slots[SMF_SLOTS] = {7, 100, -2};
    ASSERT_OK(smf_program_finish(&builder, &arena, &program, &error));
    bool ran = smf_program_run(&program, slots);
    smf_arena_release(&arena);
    *value = slots[slot];
    return ran ? SMF_OK : SMF_FAIL(&error, SMF_ERROR_ARGUMENT, "a step failed");
}

static int64_t min(int64_t a, int64_t b) {
    return smf_min(a, b);
}

static int64_t max(int64_t a, int64_t b) {
    return smf_max(a, b);
}

Test(expression, agrees_with_c) {
    const int64_t a = 7, ab = 100, b = -2;
#pragma GCC diagnostic ignored "-Wparentheses"
#define AS_IN_C(expression)                                                                                  \
    { #expression, expression }
    const struct {
        const char *text;
        int64_t value;
    } cases[] = {
        AS_IN_C(a + ab * b),
        AS_IN_C((a + ab) * b),
        AS_IN_C(ab - a - b),
        AS_IN_C(ab / a / 2),
        AS_IN_C(ab % a * 3),
        AS_IN_C(-ab / a),
        AS_IN_C(-ab % a),
        AS_IN_C(0 - a + 0 + 1 * b * 1 / 1),
        AS_IN_C((a < 7) + 2 * (a <= 7) + 4 * (a > 7) + 8 * (a >= 7) + 16 * (a == 7) + 32 * (a != 7)),
        AS_IN_C((a < b) + 2 * (a <= b) + 4 * (a > b) + 8 * (a >= b) + 16 * (a == b) + 32 * (a != b)),
        AS_IN_C(a + 1 > ab == b > 0),
        AS_IN_C(a || b && a - 7),
        AS_IN_C(a && b),
        AS_IN_C(!a + 2 * !!b),
        AS_IN_C(min(a, b) * max(a, min(ab, 50))),
        AS_IN_C(ab * 4294967296),
        {"ceil_div(ab, a)", 15},
        {"ceil_div(98, a)", 14},
        {"ceil_div(0, a)", 0},
        {"ceil_div(-ab, a)", -14},
        {" round_up( ab , 64 ) ", 128},
        {"round_up(ab, 50)", 100},
        {"9223372036854775807", INT64_MAX},
    };
    for (size_t i = 0; i < 2 * SMF_COUNT_OF(cases); i++) {
        int64_t value = 0;
        ASSERT_OK(evaluate(cases[i / 2].text, i % 2, &value));
        cr_assert_eq(value, cases[i / 2].value, "%s is %lld", cases[i / 2].text, (long long)value);
        cr_assert(i % 2 == 0 || builder.step_count == 0, "%s did not fold", cases[i / 2].text);
    }
}

Test(expression, equal_parts_take_one_step) {
    int64_t value = 0;
    ASSERT_OK(evaluate("ceil_div(ab, 2 * 4) * round_up(ab, 8) * 1", false, &value));
    cr_assert_eq(value, 13 * 104);
    cr_assert_eq(builder.step_count, 3);
    cr_assert_eq(builder.constant_count, 1);
}

Test(expression, overflow_and_bad_divisors_fail) {
    const char *const cases[] = {"a / (a - 7)",
                                 "a % b",
                                 "ceil_div(a, 0)",
                                 "round_up(9223372036854775807, ab)",
                                 "9223372036854775807 + a",
                                 "b - 9223372036854775807",
                                 "4611686018427387904 * b * b"};
    int64_t value = 0;
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        ASSERT_FAILS(evaluate(cases[i], false, &value), SMF_ERROR_ARGUMENT, "a step failed");
        ASSERT_FAILS(evaluate(cases[i], true, &value), SMF_ERROR_INPUT, "overflows, or a divisor");
    }
}

Test(expression, bad_text_is_refused_with_its_place) {
    const char *const cases[][2] = {
        {"", "character 1 of"},
        {"a + abc", "character 5 of the expression 'a + abc', a number, or a known variable"},
        {"a +", "is missing"},
        {"(a", "')' is missing"},
        {"a)", "an operator is missing"},
        {"a b", "an operator is missing"},
        {"a & b", "an operator is missing"},
        {"min(a)", "',' is missing"},
        {"min a", "'(' is missing"},
        {"9223372036854775808", "does not fit"},
    };
    int64_t value = 0;
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++)
        ASSERT_FAILS(evaluate(cases[i][0], false, &value), SMF_ERROR_INPUT, cases[i][1]);
}

static const char *repeated(const char *part, int count, const char *end) {
    const char *text = end;
    for (int i = 0; i < count; i++)
        text = test_text("%s%s", part, text);
    return text;
}

Test(expression, limits) {
    int64_t value = 0;
    ASSERT_OK(evaluate(repeated("-", SMF_MAX_EXPRESSION_DEPTH - 1, "a"), false, &value));
    ASSERT_FAILS(evaluate(repeated("(", 2000, "a"), false, &value), SMF_ERROR_INPUT, "nested too deeply");
    ASSERT_FAILS(evaluate(repeated("1 + ", 1024, "1"), false, &value), SMF_ERROR_INPUT, "4096 bytes");

    int room = SMF_SLOTS - SMF_VARIABLE_SLOTS;
    ASSERT_OK(evaluate(repeated("a+", room, "a"), false, &value));
    cr_assert_eq(value, 7 * (room + 1));
    ASSERT_FAILS(evaluate(repeated("a+", room, "2"), false, &value), SMF_ERROR_INPUT, "too many");
}

Test(expression, products_join_the_step_before_and_still_overflow) {
    int64_t value = 0;
    ASSERT_OK(evaluate("round_up(ab, 8) * 2", false, &value));
    cr_assert(value == 208 && builder.step_count == 1);
    ASSERT_OK(evaluate("(a + b) * 3 - (a + b) * 2 + (a + b) * 0", false, &value));
    cr_assert_eq(value, 5);
    ASSERT_FAILS(evaluate("(a + b) * 2305843009213693952", false, &value), SMF_ERROR_ARGUMENT,
                 "a step failed");
}
