#include "engine/variables.h"

#include "base/arithmetic.h"
#include "base/op_kind.h"

/* Each list ends at its first NULL. */
#define NAME(name) #name,
static const char *const names[SMF_OP_KIND_END][SMF_VARIABLE_SLOTS] = {
    [SMF_OP_GEMM] = {SMF_COMMON_VARIABLES(NAME) SMF_GEMM_VARIABLES(NAME)},
    [SMF_OP_ATTENTION] = {SMF_COMMON_VARIABLES(NAME) SMF_ATTENTION_VARIABLES(NAME)},
    [SMF_OP_NORM] = {SMF_COMMON_VARIABLES(NAME) SMF_NORM_VARIABLES(NAME, NAME)},
    [SMF_OP_ROTARY] = {SMF_COMMON_VARIABLES(NAME) SMF_ROTARY_VARIABLES(NAME, NAME)},
    [SMF_OP_ACTIVATION] = {SMF_COMMON_VARIABLES(NAME) SMF_ACTIVATION_VARIABLES(NAME, NAME)},
    [SMF_OP_CACHE_WRITE] = {SMF_COMMON_VARIABLES(NAME) SMF_CACHE_WRITE_VARIABLES(NAME, NAME)},
    [SMF_OP_QUANTIZE] = {SMF_COMMON_VARIABLES(NAME) SMF_QUANTIZE_VARIABLES(NAME, NAME)},
};
#undef NAME

static void fix(smf_scope *scope, int variable, int64_t value) {
    scope->fixed[variable] = true;
    scope->values[variable] = value;
}

smf_scope smf_scope_of(const smf_op_desc *op, int32_t sm_count) {
    smf_scope scope = {.names = names[op->kind]};
    while (scope.count < SMF_VARIABLE_SLOTS && scope.names[scope.count])
        scope.count++;
    const struct {
        bool applies;
        int variable;
        int64_t value;
    } constants[] = {
        {sm_count != 0, SMF_VAR_sm_count, sm_count},
        {op->kind == SMF_OP_GEMM, SMF_VAR_n, op->n},
        {op->kind == SMF_OP_GEMM, SMF_VAR_k, op->k},
        {op->kind == SMF_OP_ATTENTION, SMF_VAR_heads, op->heads},
        {op->kind == SMF_OP_ATTENTION, SMF_VAR_kv_heads, op->kv_heads},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(constants); i++)
        if (constants[i].applies)
            fix(&scope, constants[i].variable, constants[i].value);
    return scope;
}
