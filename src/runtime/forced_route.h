/* Launching a chosen route, for verifying and tuning. */
#ifndef SMF_RUNTIME_FORCED_ROUTE_H
#define SMF_RUNTIME_FORCED_ROUTE_H

#include "engine/plan.h"

#include <smforge/runtime.h>

const smf_op_plan *smf_op_plan_of(const smf_op *op);

/* These take the route of that index whatever its rows say. If its `when` does not hold, they fail with
 * SMF_ERROR_UNSUPPORTED and launch nothing. */
smf_status smf_gemm_on_route(const smf_op *op, size_t index, const smf_gemm_args *args, smf_error *error);
smf_status smf_attention_on_route(const smf_op *op, size_t index, const smf_attention_args *args,
                                  smf_error *error);
/* args is the struct of the row operation's kind. An index of SIZE_MAX leaves the choice to dispatch. */
smf_status smf_rows_on_route(const smf_op *op, size_t index, const void *args, smf_error *error);
smf_status smf_route_workspace_bytes(const smf_op *op, size_t index, const smf_call_shape *given,
                                     size_t *bytes, smf_error *error);

#endif
