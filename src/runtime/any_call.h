/* Calling an operation of any kind. args is the struct of the operation's kind. */
#ifndef SMF_RUNTIME_ANY_CALL_H
#define SMF_RUNTIME_ANY_CALL_H

#include "engine/plan.h"
#include "engine/scope.h"

/* In place of a route's index: the call takes the first route that matches, as the public calls do. */
#define SMF_DISPATCH SIZE_MAX

const smf_op_plan *smf_op_plan_of(const smf_op *op);
const smf_shapes *smf_op_shapes(const smf_op *op);

/* Takes the route of that index whatever its rows say. If its `when` does not hold, this fails with
 * SMF_ERROR_UNSUPPORTED and launches nothing. */
smf_status smf_call_on_route(const smf_op *op, size_t index, const void *args, smf_error *error);
smf_status smf_route_workspace_bytes(const smf_op *op, size_t index, const smf_call_shape *shape,
                                     size_t *bytes, smf_error *error);
/* An ordinary call whose messages name the operands by their Python keywords. */
smf_status smf_call_by_keywords(const smf_op *op, const void *args, smf_error *error);

#endif
