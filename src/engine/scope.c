#include "engine/scope.h"

_Static_assert(SMF_SLOT_ARGS + sizeof(smf_any_args) / sizeof(int64_t) + SMF_MAX_FIELDS <= SMF_VARIABLE_SLOTS,
               "every argument and field has a slot");

static void fix(smf_scope *scope, size_t slot, int64_t value) {
    scope->fixed[slot] = true;
    scope->values[slot] = value;
}

static void name_arguments(const smf_kind *kind, smf_scope *scope) {
    for (const smf_size *size = kind->sizes; size->member.name; size++)
        scope->names[smf_slot_of(&size->member)] = size->member.name;
    for (const smf_operand *operand = kind->operands; operand->pointer.name; operand++) {
        scope->names[smf_slot_of(&operand->pointer)] =
            operand->variable ? operand->variable : operand->pointer.name;
        for (int axis = 0; axis < SMF_MAX_RANK - 1 && operand->strides[axis].name; axis++)
            scope->names[smf_slot_of(&operand->strides[axis])] = operand->strides[axis].name;
    }
    if (kind->out_dtype.name)
        scope->names[SMF_SLOT_IS_F32] = kind->f32_variable ? kind->f32_variable : "out_f32";
}

smf_scope smf_scope_of(const smf_op_desc *op, int32_t sm_count) {
    const smf_kind *kind = smf_kind_of(op->kind);
    smf_scope scope = {.names = {[SMF_SLOT_SM_COUNT] = "sm_count",
                                 [SMF_SLOT_INDEX_REPORT] = "index_report",
                                 [SMF_SLOT_WORKSPACE] = "workspace"},
                       .count = SMF_SLOT_ARGS + kind->args_size / sizeof(int64_t)};
    if (sm_count != 0)
        fix(&scope, SMF_SLOT_SM_COUNT, sm_count);
    name_arguments(kind, &scope);
    for (const smf_field *field = kind->fields; field->member.name; field++) {
        if (field->type == SMF_FIELD_REAL || field->is_advisory)
            continue;
        scope.names[scope.count] = field->member.name;
        fix(&scope, scope.count++, (int64_t)smf_field_get(field, op));
    }
    for (const smf_constant *constant = kind->constants; constant && constant->name; constant++) {
        scope.names[scope.count] = constant->name;
        fix(&scope, scope.count++, constant->of(op));
    }
    return scope;
}

static smf_status compile_operand(smf_program_builder *builder, const smf_operand *operand,
                                  smf_operand_slots *slots, smf_error *error) {
    smf_slot condition = 0;
    if (operand->only_if)
        SMF_TRY(smf_program_add(builder, operand->only_if, &condition, error));
    *slots = (smf_operand_slots){.operand = operand,
                                 .is_allowed = !operand->only_if ||
                                               builder->constants[condition - SMF_VARIABLE_SLOTS] != 0,
                                 .is_strided = operand->strides[0].name != NULL,
                                 .rank = smf_operand_rank(operand),
                                 .pointer = smf_slot_of(&operand->pointer)};
    for (int axis = 0; axis < slots->rank; axis++)
        SMF_TRY(smf_program_add(builder, operand->shape[axis], &slots->shape[axis], error));
    for (int axis = 0; slots->is_strided && axis < slots->rank - 1; axis++)
        slots->strides[axis] = smf_slot_of(&operand->strides[axis]);
    return SMF_OK;
}

smf_status smf_shapes_compile(const smf_kind *kind, const smf_scope *scope, smf_arena *arena,
                              smf_shapes *shapes, smf_error *error) {
    *shapes = (smf_shapes){0};
    while (kind->operands[shapes->count].pointer.name)
        shapes->count++;
    shapes->operands = smf_arena_alloc(arena, shapes->count, sizeof *shapes->operands);
    if (!shapes->operands)
        return SMF_FAIL_MEMORY(error);
    smf_program_builder builder = {.scope = scope};
    for (size_t i = 0; i < shapes->count; i++)
        SMF_TRY(compile_operand(&builder, &kind->operands[i], &shapes->operands[i], error));
    return smf_program_finish(&builder, arena, &shapes->program, error);
}
