/* The one path of every call: smf_gemm, smf_attention, smf_norm and the others. */
#include "runtime/call.h"

#include "base/sized.h"
#include "base/text.h"
#include "internal/calls.h"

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

/* Checks and runs one call. route is the forced route, or NULL for ordinary dispatch. */
static smf_status call(const smf_op *op, const smf_bound_route *route, const void *args, bool names_keywords,
                       smf_error *error) {
    const smf_kind *kind = op->kind;
    smf_frame frame;
    frame.names_keywords = names_keywords;
    if (*(const size_t *)args == kind->args_size)
        memcpy(smf_frame_args(&frame), args, kind->args_size);
    else
        SMF_TRY(smf_sized_read(smf_frame_args(&frame), kind->args_size, args, kind->args_name, error));

    bool is_empty = false;
    SMF_TRY(smf_check_sizes(op, &frame, &is_empty, error));
    if (is_empty)
        return SMF_OK;
    SMF_TRY(smf_check_operands(op, &frame, error));
    if (op->context->checks_pointers)
        SMF_TRY(smf_check_addresses(op, &frame, error));
    if (kind->stand_in)
        kind->stand_in(smf_frame_args(&frame));
    if (!op->context->cpu)
        return smf_route_launch(op, route, &frame, error);
    smf_status status = smf_cpu_call(op->context->cpu, &op->plan->desc, smf_frame_args(&frame), error);
    return smf_prefix_failure(status, error, "%s: ", op->plan->desc.name);
}

static SMF_COLD smf_status refuse_kind(const smf_op *op, const smf_kind *kind, smf_error *error) {
    if (!op)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "the operation is NULL; take it from smf_op_find");
    if (op->kind == kind)
        return SMF_REFUSE(op, error, "the arguments are NULL");
    return SMF_REFUSE(op, error, "it is no %s operation; call smf_%s", kind->name, op->kind->name);
}

#define DEFINE_PUBLIC_CALL(number, name)                                                                     \
    smf_status smf_##name(const smf_op *op, const smf_##name##_args *args, smf_error *error) {               \
        return op && args && op->kind == &smf_##name##_kind ? call(op, NULL, args, false, error)             \
                                                            : refuse_kind(op, &smf_##name##_kind, error);    \
    }
SMF_KIND_LIST(DEFINE_PUBLIC_CALL)

smf_status smf_call_on_route(const smf_op *op, size_t index, const void *args, smf_error *error) {
    const smf_bound_route *route = NULL;
    if (index != SMF_DISPATCH)
        SMF_TRY(smf_route_at(op, index, &route, error));
    return call(op, route, args, false, error);
}

smf_status smf_call_by_keywords(const smf_op *op, const void *args, smf_error *error) {
    return call(op, NULL, args, true, error);
}

const smf_op_plan *smf_op_plan_of(const smf_op *op) {
    return op->plan;
}

const smf_shapes *smf_op_shapes(const smf_op *op) {
    return &op->shapes;
}
