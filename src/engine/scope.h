/* The variables that expressions about an operation may use, and its operands' shapes compiled over them. A
 * call's argument struct is copied into the slots whole, so each 64-bit member is a variable. */
#ifndef SMF_ENGINE_SCOPE_H
#define SMF_ENGINE_SCOPE_H

#include "engine/expression.h"
#include "ops/kind.h"

enum {
    SMF_SLOT_SM_COUNT,
    SMF_SLOT_INDEX_REPORT,
    SMF_SLOT_WORKSPACE,
    SMF_SLOT_IS_F32,
    SMF_SLOT_ARGS, /* where the argument struct starts; the fields follow it */
};

static inline smf_slot smf_slot_of(const smf_member *member) {
    return (smf_slot)(SMF_SLOT_ARGS + member->offset / sizeof(int64_t));
}

/* Returns the operation's scope. Its fields are constants there, and so is sm_count unless that is 0. */
smf_scope smf_scope_of(const smf_op_desc *op, int32_t sm_count);

/* The slots that describe one operand, with its axes from the outermost in. */
typedef struct smf_operand_slots {
    const smf_operand *operand;
    bool is_allowed; /* its only_if condition holds */
    bool is_strided;
    int rank;
    smf_slot pointer, shape[SMF_MAX_RANK], strides[SMF_MAX_RANK - 1];
} smf_operand_slots;

typedef struct smf_shapes {
    smf_program program; /* computes every axis from the call's arguments */
    smf_operand_slots *operands;
    size_t count;
} smf_shapes;

smf_status smf_shapes_compile(const smf_kind *kind, const smf_scope *scope, smf_arena *arena,
                              smf_shapes *shapes, smf_error *error);

#endif
