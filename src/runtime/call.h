/* The steps of a call, which call.c takes in this order. Each works on the call's frame. */
#ifndef SMF_RUNTIME_CALL_H
#define SMF_RUNTIME_CALL_H

#include "runtime/context.h"

#define SMF_COLD __attribute__((cold, noinline))
#define SMF_INLINE static inline __attribute__((always_inline))

/* Fails with a message that starts with the operation's name. */
#define SMF_REFUSE(op, error, ...) (smf_explain_call(op, error, __VA_ARGS__), SMF_ERROR_ARGUMENT)
SMF_COLD void smf_explain_call(const smf_op *op, smf_error *error, const char *format, ...) SMF_PRINTF(3);

static inline void *smf_frame_args(smf_frame *frame) {
    return frame->slots + SMF_SLOT_ARGS;
}

static inline void *smf_frame_member(smf_frame *frame, const smf_member *member) {
    return (char *)smf_frame_args(frame) + member->offset;
}

/* check.c */

/* Refuses a size that is out of range. key is the profile key that sets the limit, for the message. */
smf_status smf_check_size(const smf_op *op, const char *name, int64_t value, int64_t limit, const char *key,
                          smf_error *error);
/* Validates the call's sizes and out_dtype, fills in their defaults, and computes the operands' shapes. It
 * stops at a size of no rows, and sets *is_empty. */
smf_status smf_check_sizes(const smf_op *op, smf_frame *frame, bool *is_empty, smf_error *error);
/* Validates each operand's type, address and strides, replaces each zero stride by the packed one, and
 * refuses a written operand that overlaps another. */
smf_status smf_check_operands(const smf_op *op, smf_frame *frame, smf_error *error);
/* In place of smf_check_operands, for a query that has no tensors: gives every operand packed strides. */
smf_status smf_pack_strides(const smf_op *op, smf_frame *frame, smf_error *error);
SMF_COLD smf_status smf_refuse_address(const smf_op *op, const char *name, uintptr_t address, uintptr_t mask,
                                       smf_error *error);

/* aliasing.c and addresses.c. An index past the last operand's stands for the workspace. */

const char *smf_operand_name(const smf_op *op, const smf_frame *frame, size_t index);
/* Refuses two operands whose address ranges intersect, unless they share no byte or are validly in place. */
smf_status smf_check_aliasing(const smf_op *op, const smf_frame *frame, size_t first, size_t second,
                              smf_error *error);
/* Asks the driver whether the device can reach each operand. */
smf_status smf_check_addresses(const smf_op *op, const smf_frame *frame, smf_error *error);

/* launch.c */

/* Finds the route of that index, or fails if there is none. */
smf_status smf_route_at(const smf_op *op, size_t index, const smf_bound_route **route, smf_error *error);
/* If *chosen is set, checks that its condition holds. Else sets it to the first route that matches. */
smf_status smf_route_choose(const smf_op *op, smf_frame *frame, const smf_bound_route **chosen,
                            smf_error *error);
/* Evaluates all of the route's expressions but its condition. */
smf_status smf_route_evaluate(const smf_op *op, const smf_bound_route *route, smf_frame *frame,
                              smf_error *error);
/* Chooses a route as smf_route_choose does, and launches it on the GPU. */
smf_status smf_route_launch(const smf_op *op, const smf_bound_route *route, smf_frame *frame,
                            smf_error *error);

#endif
