/* Why a call is refused, and forced routes. */
#include "runtime/call.h"

#include "base/text.h"
#include "runtime/forced_route.h"

#include <inttypes.h>

void smf_explain_call(const smf_op *op, smf_error *error, const char *format, ...) {
    if (!error)
        return;
    error->status = SMF_ERROR_ARGUMENT;
    smf_text text = smf_text_over(error->message, sizeof error->message);
    smf_text_append(&text, "%s: ", op->plan->desc.name);
    va_list args;
    va_start(args, format);
    smf_text_vappend(&text, format, args);
    va_end(args);
}

void smf_explain_kind(const smf_op *op, smf_op_kind kind, smf_error *error) {
    if (!op)
        smf_error_set(error, SMF_ERROR_ARGUMENT, "the operation is NULL; take it from smf_op_find");
    else if (op->plan->desc.kind == kind)
        smf_explain_call(op, error, "the arguments are NULL");
    else
        smf_explain_call(op, error, "it is no %s operation; call smf_%s", smf_op_kind_name(kind),
                         smf_op_kind_name(op->plan->desc.kind));
}

void smf_explain_size(const smf_op *op, const char *name, int64_t value, int64_t limit, const char *key,
                      smf_error *error) {
    if (value < 0)
        smf_explain_call(op, error, "%s is %" PRId64 ", and may not be negative", name, value);
    else
        smf_explain_call(op, error,
                         "%s is %" PRId64 ", past the engine's limit of %" PRId64
                         "; make a smaller call, or raise %s in the profile and rebuild",
                         name, value, limit, key);
}

void smf_explain_pointer(const smf_op *op, const char *name, const void *pointer, uintptr_t mask,
                         smf_error *error) {
    smf_explain_call(op, error, "%s is at %p, and must be aligned to %zu bytes", name, pointer,
                     (size_t)mask + 1);
}

void smf_explain_stride(const smf_op *op, const char *name, int64_t stride, int64_t least, int64_t most,
                        int64_t mask, smf_error *error) {
    smf_explain_call(op, error, "%s is %" PRId64 ", and must be ", name, stride);
    if (stride < least)
        smf_error_append(error, "at least %" PRId64 " elements, or 0 for densely packed", least);
    else if (stride > most)
        smf_error_append(error, "at most %" PRId64 " elements, or offsets could overflow", most);
    else
        smf_error_append(error, "a multiple of %" PRId64 " elements to keep every row aligned", mask + 1);
}

void smf_explain_dtype(const smf_op *op, const char *name, smf_dtype stated, smf_dtype own,
                       smf_error *error) {
    smf_explain_call(op, error,
                     "%s is %s, but on %s this engine takes %s; convert the tensors to the types in "
                     "smf_op_details.desc, or build the engine for %s there",
                     name, smf_dtype_name(stated), op->context->device.name, smf_dtype_name(own),
                     smf_dtype_name(stated));
}

void smf_explain_overflow(const smf_op *op, const smf_bound_route *route, smf_error *error) {
    smf_explain_call(op, error,
                     "the call's sizes overflow, or divide by zero, in the route %s; make a smaller call",
                     route->plan->variant);
}

const smf_op_plan *smf_op_plan_of(const smf_op *op) {
    return op->plan;
}

smf_status smf_route_at(const smf_op *op, size_t index, const smf_bound_route **route, smf_error *error) {
    if (index >= op->plan->route_count)
        return SMF_REFUSE(op, error, "there is no route %zu among its %zu", index, op->plan->route_count);
    *route = &op->routes[index];
    return SMF_OK;
}

smf_status smf_route_admit(const smf_op *op, const smf_bound_route *route, int64_t slots[SMF_SLOTS],
                           smf_error *error) {
    SMF_TRY(smf_route_run(op, route, &route->program.guard, slots, error));
    if (slots[route->program.when])
        return SMF_OK;
    return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "%s: the route %s takes only calls with %s",
                    op->plan->desc.name, route->plan->variant, route->plan->when);
}
