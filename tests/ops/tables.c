/* The rules that every kind's tables must obey, since the code that reads them relies on that. */
#include "engine/scope.h"
#include "support/support.h"

// NOLINTNEXTLINE(bugprone-macro-parentheses): row is being declared
#define EACH(row, table, member) for (__typeof__(*(table)) *row = (table); (row)->member.name; (row)++)

static smf_error error;

Test(tables, the_list_has_the_public_kinds_in_their_order) {
    int count = 0;
#define COMPARE(kind, value, text)                                                                           \
    cr_assert_eq(++count, value);                                                                            \
    cr_assert_str_eq(smf_op_kind_name(kind), text);
    SMF_OP_KINDS(COMPARE)
#undef COMPARE
    cr_assert_eq(count + 1, SMF_OP_KIND_END);
}

Test(tables, a_member_and_its_tag_go_together_in_every_kind) {
    for (smf_op_kind kind = SMF_OP_GEMM; smf_kind_of(kind); kind++) {
        EACH(field, smf_kind_of(kind)->fields, member) {
            cr_assert(field->tag >= 6 && field->tag <= 63, "%s", field->member.name);
            cr_assert_lt(field - smf_kind_of(kind)->fields, SMF_MAX_FIELDS);
            cr_assert_eq(!field->default_of, !field->default_text, "%s", field->member.name);
            for (smf_op_kind other = SMF_OP_GEMM; smf_kind_of(other); other++)
                EACH(peer, smf_kind_of(other)->fields, member)
                    cr_assert_eq(peer->tag == field->tag, peer->member.offset == field->member.offset,
                                 "%s and %s", field->member.name, peer->member.name);
        }
    }
}

static void check_operand(const smf_kind *kind, const smf_operand *operand) {
    const char *name = test_text("%s.%s", kind->name, operand->pointer.name);
    cr_assert_lt(operand - kind->operands, SMF_MAX_OPERANDS);
    /* The checker compares a written operand only with those before it. */
    cr_assert(operand == kind->operands || operand->role != SMF_READ || operand[-1].role == SMF_READ,
              "%s must come before the written operands", name);
    for (int axis = 0; axis < SMF_MAX_RANK - 1; axis++)
        cr_assert_eq(operand->strides[axis].size,
                     operand->strides[0].name && axis < smf_operand_rank(operand) - 1 ? sizeof(int64_t) : 0,
                     "%s must have a stride for each outer axis, or none", name);
    cr_assert(operand->format != SMF_RESULT_TYPE || kind->out_dtype.name, "%s needs an out_dtype", name);
    cr_assert_eq(!operand->only_if, !operand->refusal, "%s", name);
    cr_assert(operand->presence != SMF_IN_PLACE_BY_DEFAULT || smf_operand_replaced(kind, operand), "%s",
              name);
    cr_assert(!operand->in_place_group || operand->strides[0].name, "%s needs strides to be in place", name);
}

Test(tables, operands_are_well_formed) {
    for (smf_op_kind number = SMF_OP_GEMM; smf_kind_of(number); number++) {
        const smf_kind *kind = smf_kind_of(number);
        cr_assert_eq(kind->sizes[0].role, SMF_SIZE_ROWS);
        EACH(operand, kind->operands, pointer)
            check_operand(kind, operand);
        smf_arena arena = {0};
        smf_shapes shapes;
        smf_scope scope = smf_scope_of(&(smf_op_desc){.kind = number}, 0);
        ASSERT_OK(smf_shapes_compile(kind, &scope, &arena, &shapes, &error));
        smf_arena_release(&arena);
        for (size_t i = 0; i < scope.count; i++)
            for (size_t j = 0; scope.names[i] && j < i; j++)
                cr_assert(!scope.names[j] || strcmp(scope.names[i], scope.names[j]) != 0,
                          "%s has two variables named %s", kind->name, scope.names[i]);
    }
}
