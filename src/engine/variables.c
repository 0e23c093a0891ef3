#include "engine/variables.h"

#include "base/arithmetic.h"

#define NAME(name) #name,
static const char *const gemm_names[] = {SMF_COMMON_VARIABLES(NAME) SMF_GEMM_VARIABLES(NAME)};
static const char *const attention_names[] = {SMF_COMMON_VARIABLES(NAME) SMF_ATTENTION_VARIABLES(NAME)};
#undef NAME

_Static_assert(SMF_COUNT_OF(gemm_names) <= SMF_VARIABLE_SLOTS, "every variable needs a slot");
_Static_assert(SMF_COUNT_OF(attention_names) <= SMF_VARIABLE_SLOTS, "every variable needs a slot");

static void fix(smf_scope *scope, int variable, int64_t value) {
    scope->fixed[variable] = true;
    scope->values[variable] = value;
}

smf_scope smf_scope_of(const smf_op_desc *op, int32_t sm_count) {
    smf_scope scope;
    if (op->kind == SMF_OP_GEMM) {
        scope = (smf_scope){.names = gemm_names, .count = SMF_COUNT_OF(gemm_names)};
        fix(&scope, SMF_VAR_n, op->n);
        fix(&scope, SMF_VAR_k, op->k);
    } else {
        scope = (smf_scope){.names = attention_names, .count = SMF_COUNT_OF(attention_names)};
        fix(&scope, SMF_VAR_heads, op->heads);
        fix(&scope, SMF_VAR_kv_heads, op->kv_heads);
    }
    if (sm_count != 0)
        fix(&scope, SMF_VAR_sm_count, sm_count);
    return scope;
}
