/* The calls of smforge/rows.h. They differ only in their checks and their variables. */
#include "base/op_kind.h"
#include "cpu/rows.h"
#include "runtime/call.h"
#include "runtime/forced_route.h"
#include "runtime/rows/check.h"

/* X(kind, name, variables) */
#define ROW_KINDS(X)                                                                                         \
    X(SMF_OP_NORM, norm, SMF_NORM_VARIABLES)                                                                 \
    X(SMF_OP_ROTARY, rotary, SMF_ROTARY_VARIABLES)                                                           \
    X(SMF_OP_ACTIVATION, activation, SMF_ACTIVATION_VARIABLES)                                               \
    X(SMF_OP_CACHE_WRITE, cache_write, SMF_CACHE_WRITE_VARIABLES)                                            \
    X(SMF_OP_QUANTIZE, quantize, SMF_QUANTIZE_VARIABLES)

typedef union row_args {
    struct {
        size_t struct_size;
        int64_t tokens;
        void *stream;
    } start; /* of each */
#define MEMBER(kind, name, variables) smf_##name##_args as_##name;
    ROW_KINDS(MEMBER)
#undef MEMBER
} row_args;

/* Settles the arguments, and fills the kind's own slots from them. */
#define SET_FIELD(field) *slot++ = (intptr_t)args->field;
#define SET_IS_F32(variable) *slot++ = args->out_dtype == SMF_DTYPE_F32;
#define DEFINE_PREPARE(kind, name, variables)                                                                \
    static smf_status prepare_##name(const smf_op *op, row_args *any, int64_t *slot, smf_error *error) {     \
        smf_##name##_args *args = &any->as_##name;                                                           \
        SMF_TRY(smf_##name##_settle(op, args, error));                                                       \
        variables(SET_FIELD, SET_IS_F32) return SMF_OK;                                                      \
    }
ROW_KINDS(DEFINE_PREPARE)

static const struct {
    const char *type_name;
    size_t size;
    smf_status (*prepare)(const smf_op *op, row_args *args, int64_t *slot, smf_error *error);
} kinds[SMF_OP_KIND_END] = {
#define ROW(kind, name, variables) [kind] = {"smf_" #name "_args", sizeof(smf_##name##_args), prepare_##name},
    ROW_KINDS(ROW)
#undef ROW
};

/* route is NULL unless it is forced. */
static smf_status launch(const smf_op *op, smf_op_kind kind, const smf_bound_route *route, const void *given,
                         smf_error *error) {
    SMF_TRY(smf_check_kind(op, given, kind, error));
    row_args args;
    SMF_TRY(smf_sized_read(&args, kinds[kind].size, given, kinds[kind].type_name, error));
    SMF_TRY(smf_check_size(op, "tokens", args.start.tokens, op->plan->max_tokens, "tokens.max", error));
    if (args.start.tokens == 0)
        return SMF_OK;
    smf_frame frame;
    frame.slots[SMF_VAR_workspace] = 0;
    SMF_TRY(kinds[kind].prepare(op, &args, frame.slots + SMF_OWN_VARIABLES, error));
    if (op->context->cpu)
        return smf_cpu_rows(op->context->cpu, &op->plan->desc, args.start.tokens, &args, error);
    SMF_TRY(smf_route_choose(op, args.start.tokens, frame.slots, &route, error));
    return smf_route_launch(op, route, &frame, 0, args.start.stream, error);
}

smf_status smf_norm(const smf_op *op, const smf_norm_args *args, smf_error *error) {
    return launch(op, SMF_OP_NORM, NULL, args, error);
}

smf_status smf_rotary(const smf_op *op, const smf_rotary_args *args, smf_error *error) {
    return launch(op, SMF_OP_ROTARY, NULL, args, error);
}

smf_status smf_activation(const smf_op *op, const smf_activation_args *args, smf_error *error) {
    return launch(op, SMF_OP_ACTIVATION, NULL, args, error);
}

smf_status smf_cache_write(const smf_op *op, const smf_cache_write_args *args, smf_error *error) {
    return launch(op, SMF_OP_CACHE_WRITE, NULL, args, error);
}

smf_status smf_quantize(const smf_op *op, const smf_quantize_args *args, smf_error *error) {
    return launch(op, SMF_OP_QUANTIZE, NULL, args, error);
}

smf_status smf_rows_on_route(const smf_op *op, size_t index, const void *args, smf_error *error) {
    const smf_bound_route *route = NULL;
    if (index != SIZE_MAX)
        SMF_TRY(smf_route_at(op, index, &route, error));
    return launch(op, op->plan->desc.kind, route, args, error);
}
