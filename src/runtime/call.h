/* What the calls of every kind of operation share: argument checks, routing and launching. The checks are
 * inline and their messages are not, which keeps a good call short. */
#ifndef SMF_RUNTIME_CALL_H
#define SMF_RUNTIME_CALL_H

#include "base/sized.h"
#include "runtime/context.h"

#define SMF_COLD __attribute__((cold, noinline))
#define SMF_INLINE static inline __attribute__((always_inline))

/* Fails with a message that starts with the operation's name. */
#define SMF_REFUSE(op, error, ...) (smf_explain_call(op, error, __VA_ARGS__), SMF_ERROR_ARGUMENT)
SMF_COLD void smf_explain_call(const smf_op *op, smf_error *error, const char *format, ...) SMF_PRINTF(3);

SMF_COLD void smf_explain_kind(const smf_op *op, smf_op_kind kind, smf_error *error);
SMF_COLD void smf_explain_size(const smf_op *op, const char *name, int64_t value, int64_t limit,
                               const char *key, smf_error *error);
SMF_COLD void smf_explain_pointer(const smf_op *op, const char *name, const void *pointer, uintptr_t mask,
                                  smf_error *error);
SMF_COLD void smf_explain_stride(const smf_op *op, const char *name, int64_t stride, int64_t least,
                                 int64_t most, int64_t mask, smf_error *error);

SMF_COLD void smf_explain_dtype(const smf_op *op, const char *name, smf_dtype stated, smf_dtype own,
                                smf_error *error);

SMF_INLINE smf_status smf_check_kind(const smf_op *op, const void *args, smf_op_kind kind, smf_error *error) {
    if (op && args && op->plan->desc.kind == kind)
        return SMF_OK;
    smf_explain_kind(op, kind, error);
    return SMF_ERROR_ARGUMENT;
}

/* key names the limit in a profile. */
SMF_INLINE smf_status smf_check_size(const smf_op *op, const char *name, int64_t value, int64_t limit,
                                     const char *key, smf_error *error) {
    if ((uint64_t)value <= (uint64_t)limit)
        return SMF_OK;
    smf_explain_size(op, name, value, limit, key, error);
    return SMF_ERROR_ARGUMENT;
}

SMF_INLINE smf_status smf_check_optional_pointer(const smf_op *op, const char *name, const void *pointer,
                                                 uintptr_t mask, smf_error *error) {
    if (((uintptr_t)pointer & mask) == 0)
        return SMF_OK;
    smf_explain_pointer(op, name, pointer, mask, error);
    return SMF_ERROR_ARGUMENT;
}

SMF_INLINE smf_status smf_check_pointer(const smf_op *op, const char *name, const void *pointer,
                                        uintptr_t mask, smf_error *error) {
    if (pointer)
        return smf_check_optional_pointer(op, name, pointer, mask, error);
    return SMF_REFUSE(op, error, "%s is NULL", name);
}

SMF_INLINE smf_status smf_check_stride(const smf_op *op, const char *name, int64_t stride, int64_t least,
                                       int64_t most, int64_t mask, smf_error *error) {
    if (stride >= least && stride <= most && (stride & mask) == 0)
        return SMF_OK;
    smf_explain_stride(op, name, stride, least, most, mask, error);
    return SMF_ERROR_ARGUMENT;
}

/* A caller need not state a tensor's type, but one that it states must be the operation's own. */
SMF_INLINE smf_status smf_check_dtype(const smf_op *op, const char *name, smf_dtype stated, smf_dtype own,
                                      smf_error *error) {
    if (stated == SMF_DTYPE_DEFAULT || stated == own)
        return SMF_OK;
    smf_explain_dtype(op, name, stated, own, error);
    return SMF_ERROR_ARGUMENT;
}

/* For input_dtype and weight_dtype, which have the same names in the arguments and in the description. */
#define SMF_CHECK_DTYPE(op, args, field, error)                                                              \
    smf_check_dtype(op, #field, (args)->field, (op)->plan->desc.field, error)

/* Checks *dtype, and replaces the default by the operation's output type. */
SMF_INLINE smf_status smf_check_out_dtype(const smf_op *op, smf_dtype *dtype, smf_error *error) {
    smf_dtype own = op->plan->desc.output_dtype;
    if (*dtype == SMF_DTYPE_DEFAULT)
        *dtype = own;
    else if (*dtype != own && *dtype != SMF_DTYPE_F32)
        return SMF_REFUSE(op, error, "out_dtype is %s; give the operation's output type, %s, or f32",
                          smf_dtype_name(*dtype), smf_dtype_name(own));
    return SMF_OK;
}

/* Fill the variables' slots from arguments whose defaults are settled. */
void smf_gemm_set_variables(const smf_gemm_args *args, int64_t slots[SMF_SLOTS]);
void smf_attention_set_variables(const smf_attention_args *args, int64_t slots[SMF_SLOTS]);
/* Checks the sizes and strides, and settles their defaults. */
smf_status smf_attention_settle(const smf_op *op, smf_attention_args *args, smf_error *error);

/* The route of that index, if there is one. */
smf_status smf_route_at(const smf_op *op, size_t index, const smf_bound_route **route, smf_error *error);
/* Fails with SMF_ERROR_UNSUPPORTED unless the route's condition holds for these variables. */
smf_status smf_route_admit(const smf_op *op, const smf_bound_route *route, int64_t slots[SMF_SLOTS],
                           smf_error *error);
SMF_COLD void smf_explain_overflow(const smf_op *op, const smf_bound_route *route, smf_error *error);

SMF_INLINE smf_status smf_route_run(const smf_op *op, const smf_bound_route *route,
                                    const smf_program *program, int64_t slots[SMF_SLOTS], smf_error *error) {
    if (smf_program_run(program, slots))
        return SMF_OK;
    smf_explain_overflow(op, route, error);
    return SMF_ERROR_ARGUMENT;
}

/* Leaves a route that is already set in *chosen, if its condition holds; else takes the first match. */
SMF_INLINE smf_status smf_route_choose(const smf_op *op, int64_t rows, int64_t slots[SMF_SLOTS],
                                       const smf_bound_route **chosen, smf_error *error) {
    if (*chosen)
        return smf_route_admit(op, *chosen, slots, error);
    for (const smf_bound_route *route = op->routes; route != op->routes_end; route++) {
        if (rows > route->max_rows || rows < route->min_rows)
            continue;
        if (route->has_guard)
            SMF_TRY(smf_route_run(op, route, &route->program.guard, slots, error));
        if (!route->has_guard || slots[route->program.when]) {
            *chosen = route;
            return SMF_OK;
        }
    }
    return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                    "%s: no route takes this call of %lld rows; rebuild the engine", op->plan->desc.name,
                    (long long)rows);
}

/* Launches the route on a GPU. The frame holds the call's variables, the workspace among them. */
smf_status smf_route_launch(const smf_op *op, const smf_bound_route *route, smf_frame *frame,
                            size_t workspace_bytes, CUstream stream, smf_error *error);

#endif
