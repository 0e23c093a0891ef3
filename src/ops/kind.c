/* Reading the tables of a kind. */
#include "ops/kind.h"

#include <string.h>

const smf_kind *smf_kind_of(smf_op_kind kind) {
#define ROW(number, name) [number] = &smf_##name##_kind,
    static const smf_kind *const kinds[SMF_OP_KIND_END] = {SMF_KIND_LIST(ROW)};
#undef ROW
    return (size_t)kind < SMF_OP_KIND_END ? kinds[kind] : NULL;
}

smf_op_kind smf_kind_named(const char *name) {
    smf_op_kind kind = SMF_OP_KIND_END - 1;
    while (kind != 0 && strcmp(smf_kind_of(kind)->name, name) != 0)
        kind--;
    return kind;
}

const char *smf_op_kind_name(smf_op_kind kind) {
    return smf_kind_of(kind) ? smf_kind_of(kind)->name : "unknown";
}

const smf_size *smf_size_named(const smf_kind *kind, const char *name) {
    for (const smf_size *size = kind->sizes; size->member.name; size++)
        if (strcmp(size->member.name, name) == 0)
            return size;
    return NULL;
}

bool smf_kind_uses_context(const smf_kind *kind) {
    for (const smf_size *size = kind->sizes; size->member.name; size++)
        if (size->role == SMF_SIZE_CONTEXT_BOUND)
            return true;
    return false;
}

static int64_t has_fp8_cache(const smf_op_desc *op) {
    return smf_has_fp8_cache(op);
}

const smf_constant smf_cache_constants[] = {{"fp8_cache", has_fp8_cache}, {NULL, NULL}};

int smf_operand_rank(const smf_operand *operand) {
    int rank = 1;
    while (rank < SMF_MAX_RANK && operand->shape[rank])
        rank++;
    return rank;
}

const smf_number_format *smf_operand_format(const smf_operand *operand, const smf_op_desc *op,
                                            smf_dtype out_dtype) {
    switch (operand->format) {
    case SMF_INPUT_TYPE: return smf_number_format_of(op->input_dtype);
    case SMF_WEIGHT_TYPE: return smf_number_format_of(op->weight_dtype);
    case SMF_OUTPUT_TYPE: return smf_number_format_of(op->output_dtype);
    case SMF_RESULT_TYPE: return smf_number_format_of((int)(out_dtype ? out_dtype : op->output_dtype));
    default: return smf_number_format_of(operand->format);
    }
}

const smf_operand *smf_operand_replaced(const smf_kind *kind, const smf_operand *output) {
    for (const smf_operand *input = kind->operands; output->in_place_group && input->pointer.name; input++)
        if (input->in_place_group == output->in_place_group && input->role == SMF_READ)
            return input;
    return NULL;
}

double smf_field_get(const smf_field *field, const smf_op_desc *op) {
    const void *member = (const char *)op + field->member.offset;
    if (field->type == SMF_FIELD_REAL)
        return *(const double *)member;
    if (field->member.size == sizeof(bool))
        return *(const bool *)member;
    return field->member.size == sizeof(int32_t) ? *(const int32_t *)member
                                                 : (double)*(const int64_t *)member;
}

void smf_field_set(const smf_field *field, smf_op_desc *op, double value) {
    void *member = (char *)op + field->member.offset;
    if (field->type == SMF_FIELD_REAL)
        *(double *)member = value;
    else if (field->member.size == sizeof(bool))
        *(bool *)member = value != 0;
    else if (field->member.size == sizeof(int32_t))
        *(int32_t *)member = (int32_t)value;
    else
        *(int64_t *)member = (int64_t)value;
}

bool smf_field_is_default(const smf_field *field, const smf_op_desc *op) {
    double value = smf_field_get(field, op);
    return value == 0 || (field->default_of && value == field->default_of(op));
}

const char *smf_choice_name(const char *const *choices, int64_t value) {
    for (int64_t i = 0; choices[i]; i++)
        if (i == value)
            return choices[i];
    return "unknown";
}
