/* Queries about what a call of some shape would do, without making the call. */
#include "base/arithmetic.h"
#include "base/sized.h"
#include "internal/calls.h"
#include "runtime/call.h"

enum {
    DEFAULT_PAGE_SIZE = 16
};

static smf_status read_shape(const smf_op *op, const smf_call_shape *given, smf_call_shape *shape,
                             smf_error *error) {
    if (!op)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "the operation is NULL; take it from smf_op_find");
    SMF_TRY(smf_sized_read(shape, sizeof *shape, given, "smf_call_shape", error));
    return smf_check_size(op, "rows", shape->rows, op->plan->max_tokens, "tokens.max", error);
}

/* Fills the frame as a contiguous, aligned call of that shape would, but with `rows` rows (at least one). A
 * count that the shape lacks, such as a cache's pages, is made large enough for the engine's context. */
static smf_status imitate_call(const smf_op *op, smf_call_shape shape, int64_t rows, smf_dtype out_dtype,
                               smf_frame *frame, smf_error *error) {
    shape.sequences = shape.sequences ? shape.sequences : shape.rows;
    shape.page_size = shape.page_size ? shape.page_size : DEFAULT_PAGE_SIZE;
    shape.rows = rows;
    int64_t pages = smf_kind_uses_context(op->kind)
                        ? smf_ceil_div(op->plan->max_context, smf_max(shape.page_size, 1))
                        : 1;
    memset(smf_frame_args(frame), 0, op->kind->args_size);
    for (const smf_size *size = op->kind->sizes; size->member.name; size++)
        frame->slots[smf_slot_of(&size->member)] =
            size->in_shape.name ? *(const int64_t *)((const char *)&shape + size->in_shape.offset) : pages;
    if (op->kind->out_dtype.name)
        *(smf_dtype *)smf_frame_member(frame, &op->kind->out_dtype) = out_dtype;
    bool is_empty = false;
    SMF_TRY(smf_check_sizes(op, frame, &is_empty, error));
    return smf_pack_strides(op, frame, error);
}

smf_status smf_op_info(const smf_op *op, const smf_call_shape *given, smf_op_details *details,
                       smf_error *error) {
    smf_call_shape shape;
    SMF_TRY(read_shape(op, given, &shape, error));
    const smf_op_desc *desc = &op->plan->desc;
    size_t element_bytes = (size_t)smf_max((int64_t)smf_dtype_size(desc->input_dtype),
                                           (int64_t)smf_dtype_size(desc->weight_dtype));
    smf_op_details found = {.desc = desc,
                            .max_tokens = op->plan->max_tokens,
                            .max_context = op->plan->max_context,
                            .alignment_bytes = (size_t)smf_max(op->plan->alignment, (int64_t)element_bytes)};
    if (shape.rows > 0) {
        smf_frame frame;
        const smf_bound_route *route = NULL;
        SMF_TRY(imitate_call(op, shape, shape.rows, desc->output_dtype, &frame, error));
        SMF_TRY(smf_route_choose(op, &frame, &route, error));
        found.variant = route->plan->variant;
        found.numerics = route->numerics;
        found.tensor_cores = route->plan->numerics.mma != SMF_MMA_NONE;
    }
    return smf_sized_write(details, &found, sizeof found, "smf_op_details", error);
}

/* Raises *bytes to what the route needs for that many rows. f32 output never needs less than another type. */
static smf_status cover_route(const smf_op *op, const smf_bound_route *route, const smf_call_shape *shape,
                              int64_t rows, size_t *bytes, smf_error *error) {
    smf_frame frame;
    SMF_TRY(imitate_call(op, *shape, rows, SMF_DTYPE_F32, &frame, error));
    SMF_TRY(smf_route_evaluate(op, route, &frame, error));
    *bytes = (size_t)smf_max((int64_t)*bytes, frame.slots[route->program.workspace_bytes]);
    return SMF_OK;
}

static smf_status begin_workspace_query(const smf_op *op, const smf_call_shape *given, smf_call_shape *shape,
                                        size_t *bytes, smf_error *error) {
    if (!bytes)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "the place for the workspace's size is NULL");
    *bytes = 0;
    SMF_TRY(read_shape(op, given, shape, error));
    shape->rows = shape->rows ? shape->rows : op->plan->max_tokens;
    return SMF_OK;
}

smf_status smf_op_workspace_bytes(const smf_op *op, const smf_call_shape *given, size_t *bytes,
                                  smf_error *error) {
    smf_call_shape shape;
    SMF_TRY(begin_workspace_query(op, given, &shape, bytes, error));
    /* The routes' conditions are ignored, since a smaller call may meet one that this call does not. */
    for (const smf_bound_route *route = op->routes; route != op->routes_end; route++)
        if (route->min_rows <= shape.rows)
            SMF_TRY(cover_route(op, route, &shape, smf_min(shape.rows, route->max_rows), bytes, error));
    return SMF_OK;
}

smf_status smf_route_workspace_bytes(const smf_op *op, size_t index, const smf_call_shape *given,
                                     size_t *bytes, smf_error *error) {
    if (index == SMF_DISPATCH)
        return smf_op_workspace_bytes(op, given, bytes, error);
    smf_call_shape shape;
    const smf_bound_route *route = NULL;
    SMF_TRY(begin_workspace_query(op, given, &shape, bytes, error));
    SMF_TRY(smf_route_at(op, index, &route, error));
    return cover_route(op, route, &shape, shape.rows, bytes, error);
}
