/* The call checker. It follows the kind's tables of sizes and operands, as binding compiled them. */
#include "runtime/call.h"

#include "base/arithmetic.h"

#include <inttypes.h>

static SMF_COLD smf_status refuse_size(const smf_op *op, const char *name, int64_t value, int64_t limit,
                                       const char *key, smf_error *error) {
    if (value < 0)
        return SMF_REFUSE(op, error, "%s is %" PRId64 ", and may not be negative", name, value);
    return SMF_REFUSE(op, error,
                      "%s is %" PRId64 ", past the engine's limit of %" PRId64
                      "; make a smaller call, or raise %s in the profile and rebuild",
                      name, value, limit, key);
}

smf_status smf_check_size(const smf_op *op, const char *name, int64_t value, int64_t limit, const char *key,
                          smf_error *error) {
    return (uint64_t)value <= (uint64_t)limit ? SMF_OK : refuse_size(op, name, value, limit, key, error);
}

/* Lowers an optional bound to the most that the call can hold. A bound of 0 means that none was given. */
static void tighten(int64_t *bound, int64_t most) {
    *bound = *bound == 0 ? most : smf_min(*bound, most);
}

static smf_status settle_size(const smf_op *op, const smf_size *size, smf_frame *frame, smf_error *error) {
    const char *name = size->member.name;
    int64_t *value = smf_frame_member(frame, &size->member);
    switch (size->role) {
    case SMF_SIZE_ROWS: return smf_check_size(op, name, *value, op->plan->max_tokens, "tokens.max", error);
    case SMF_SIZE_COUNT:
        if (*value < 1 || *value > INT32_MAX)
            return SMF_REFUSE(op, error, "%s is %" PRId64 ", and must be from 1 to %d", name, *value,
                              INT32_MAX);
        break;
    case SMF_SIZE_ROWS_BOUND:
        SMF_TRY(smf_check_size(op, name, *value, INT64_MAX, "tokens.max", error));
        tighten(value, frame->slots[op->rows]);
        break;
    case SMF_SIZE_CONTEXT_BOUND:
        SMF_TRY(smf_check_size(op, name, *value, op->plan->max_context, "context", error));
        tighten(value, op->plan->max_context);
        break;
    }
    return SMF_OK;
}

static smf_status settle_out_dtype(const smf_op *op, smf_frame *frame, smf_error *error) {
    smf_dtype own = op->plan->desc.output_dtype, *dtype = smf_frame_member(frame, &op->kind->out_dtype);
    if (*dtype == SMF_DTYPE_DEFAULT)
        *dtype = own;
    else if (*dtype != own && *dtype != SMF_DTYPE_F32)
        return SMF_REFUSE(op, error, "out_dtype is %s; give the operation's output type, %s, or f32",
                          smf_dtype_name(*dtype), smf_dtype_name(own));
    frame->slots[SMF_SLOT_IS_F32] = *dtype == SMF_DTYPE_F32;
    return SMF_OK;
}

smf_status smf_check_sizes(const smf_op *op, smf_frame *frame, bool *is_empty, smf_error *error) {
    const smf_kind *kind = op->kind;
    for (const smf_size *size = kind->sizes; size->member.name; size++) {
        SMF_TRY(settle_size(op, size, frame, error));
        if (*(const int64_t *)smf_frame_member(frame, &size->member) == 0) {
            *is_empty = true;
            return SMF_OK;
        }
    }
    frame->slots[SMF_SLOT_IS_F32] = false;
    if (kind->out_dtype.name)
        SMF_TRY(settle_out_dtype(op, frame, error));
    if (kind->prepare && kind->prepare(&op->plan->desc, smf_frame_args(frame), error) != SMF_OK) {
        smf_error_prefix(error, "%s: ", op->plan->desc.name);
        return SMF_ERROR_ARGUMENT;
    }
    /* The sizes are below 2^31 now, so no shape overflows. */
    smf_program_run(&op->shapes.program, frame->slots);
    frame->slots[SMF_SLOT_WORKSPACE] = kind->workspace.name ? frame->slots[smf_slot_of(&kind->workspace)] : 0;
    frame->workspace_bytes =
        kind->workspace.name ? (size_t)frame->slots[smf_slot_of(&kind->workspace_bytes)] : 0;
    return SMF_OK;
}

static SMF_COLD smf_status refuse_stride(const smf_op *op, const smf_bound_operand *bound, int axis,
                                         int64_t stride, const int64_t *slots, smf_error *error) {
    const smf_operand_slots *at = &bound->slots;
    int64_t least = slots[at->shape[at->rank - 1]], most = SMF_MAX_EXTENT / slots[at->shape[axis]];
    smf_explain_call(op, error, "%s is %" PRId64 ", and must be ", at->operand->strides[axis].name, stride);
    if (stride < least)
        smf_error_append(error, "at least %" PRId64 " elements, or 0 for densely packed", least);
    else if (stride > most)
        smf_error_append(error, "at most %" PRId64 " elements, or offsets could overflow", most);
    else
        smf_error_append(error, "a multiple of %" PRId64 " elements to keep every row aligned",
                         bound->stride_mask + 1);
    return SMF_ERROR_ARGUMENT;
}

/* Validates the strides and replaces each 0 by the packed stride. Sets *span to the extent in elements. */
SMF_INLINE smf_status settle_strides(const smf_op *op, const smf_bound_operand *bound, int64_t *slots,
                                     int64_t *span, smf_error *error) {
    const smf_operand_slots *at = &bound->slots;
    int64_t width = slots[bound->width], packed = width;
    *span = width;
    for (int64_t axis = bound->last_outer_axis; axis >= 0; axis--) {
        if (!at->is_strided) {
            *span *= slots[at->shape[axis]];
            continue;
        }
        int64_t stride = slots[at->strides[axis]] ? slots[at->strides[axis]] : packed;
        if (stride < width || (stride & bound->stride_mask) != 0 ||
            !smf_checked_mul(stride, slots[at->shape[axis]], &packed) || packed > SMF_MAX_EXTENT)
            return refuse_stride(op, bound, (int)axis, stride, slots, error);
        slots[at->strides[axis]] = stride;
        *span += packed - stride;
    }
    return SMF_OK;
}

smf_status smf_pack_strides(const smf_op *op, smf_frame *frame, smf_error *error) {
    const smf_bound_operand *operands = op->operands[frame->slots[SMF_SLOT_IS_F32]];
    int64_t span = 0;
    for (size_t i = 0; i < op->shapes.count; i++)
        SMF_TRY(settle_strides(op, &operands[i], frame->slots, &span, error));
    return SMF_OK;
}

/* Refuses a written operand that overlaps itself: each stride must cover the span of the shorter ones. */
static smf_status check_rows_apart(const smf_op *op, const smf_frame *frame, size_t index, smf_error *error) {
    const smf_operand_slots *at = &op->shapes.operands[index];
    const int64_t *slots = frame->slots;
    for (int i = at->rank - 2; i >= 0; i--) {
        int64_t stride = slots[at->strides[i]], span = slots[at->shape[at->rank - 1]];
        for (int j = 0; j < at->rank - 1; j++)
            if (slots[at->strides[j]] < stride || (slots[at->strides[j]] == stride && j > i))
                span += (slots[at->shape[j]] - 1) * slots[at->strides[j]];
        if (slots[at->shape[i]] > 1 && span > stride)
            return SMF_REFUSE(
                op, error,
                "with %s %" PRId64 ", rows of %s overlap; what it steps over spans %" PRId64 " elements",
                at->operand->strides[i].name, stride,
                frame->names_keywords ? smf_operand_keyword(at->operand) : at->operand->pointer.name, span);
    }
    return SMF_OK;
}

smf_status smf_refuse_address(const smf_op *op, const char *name, uintptr_t address, uintptr_t mask,
                              smf_error *error) {
    return SMF_REFUSE(op, error, "%s is at %p, and must be aligned to %zu bytes", name, (void *)address,
                      (size_t)mask + 1);
}

static SMF_COLD smf_status refuse_pointer(const smf_op *op, const smf_frame *frame,
                                          const smf_bound_operand *bound, smf_error *error) {
    const char *name = smf_operand_name(op, frame, bound->index);
    uintptr_t address = (uintptr_t)frame->slots[bound->slots.pointer];
    if (!bound->slots.is_allowed)
        return SMF_REFUSE(op, error, "%s", bound->slots.operand->refusal);
    return address ? smf_refuse_address(op, name, address, bound->pointer_mask, error)
                   : SMF_REFUSE(op, error, "%s is NULL", name);
}

/* A caller need not state a tensor's type, but one that it states must be the operation's own. */
static smf_status check_stated_dtypes(const smf_op *op, smf_frame *frame, smf_error *error) {
    for (const smf_stated_dtype *own = op->stated_dtypes; own->member; own++) {
        smf_dtype stated = *(const smf_dtype *)smf_frame_member(frame, own->member);
        if (stated != SMF_DTYPE_DEFAULT && stated != own->dtype)
            return SMF_REFUSE(op, error,
                              "%s is %s, but on %s this engine takes %s; convert the tensors to the types in "
                              "smf_op_details.desc, or build the engine for %s there",
                              own->member->name, smf_dtype_name(stated), op->context->device.name,
                              smf_dtype_name(own->dtype), smf_dtype_name(stated));
    }
    return SMF_OK;
}

static void take_place_of_input(const smf_op *op, const smf_operand_slots *output, int64_t *slots) {
    const smf_operand_slots *input =
        &op->shapes.operands[smf_operand_replaced(op->kind, output->operand) - op->kind->operands];
    slots[output->pointer] = slots[input->pointer];
    for (int axis = 0; output->is_strided && axis < output->rank - 1; axis++)
        slots[output->strides[axis]] = slots[input->strides[axis]];
}

/* The addresses from an operand's first byte to its last. */
typedef struct range {
    uintptr_t start, end;
    size_t index;
} range;

/* Checks a new address range against the earlier ones. Only ranges that intersect need the exact test. */
SMF_INLINE smf_status check_against(const smf_op *op, const smf_frame *frame, const range *first,
                                    const range *end, range added, smf_error *error) {
    for (const range *other = first; other != end; other++)
        if (added.start < other->end && other->start < added.end)
            SMF_TRY(smf_check_aliasing(op, frame, other->index, added.index, error));
    return SMF_OK;
}

smf_status smf_check_operands(const smf_op *op, smf_frame *frame, smf_error *error) {
    SMF_TRY(check_stated_dtypes(op, frame, error));
    int64_t *slots = frame->slots;
    const smf_bound_operand *bound = op->operands[slots[SMF_SLOT_IS_F32]];
    range ranges[SMF_MAX_OPERANDS], *end = ranges;
    for (const smf_bound_operand *last = bound + op->shapes.count; bound != last; bound++) {
        if (!slots[bound->slots.pointer]) {
            if (bound->presence == SMF_OPTIONAL)
                continue;
            if (bound->presence == SMF_REQUIRED)
                return refuse_pointer(op, frame, bound, error);
            take_place_of_input(op, &bound->slots, slots);
        }
        uintptr_t start = (uintptr_t)slots[bound->slots.pointer];
        if (start & bound->pointer_mask)
            return refuse_pointer(op, frame, bound, error);
        int64_t span = 0;
        SMF_TRY(settle_strides(op, bound, slots, &span, error));
        range own = {start, start + (uintptr_t)smf_bytes_of(bound->format, span), bound->index};
        if (bound->is_written) {
            if (bound->last_outer_axis > 0 && bound->slots.is_strided)
                SMF_TRY(check_rows_apart(op, frame, bound->index, error));
            SMF_TRY(check_against(op, frame, ranges, end, own, error));
        }
        *end++ = own;
    }
    /* The whole workspace counts, whether or not this call's route needs it. The CPU uses none. */
    uintptr_t workspace = (uintptr_t)slots[SMF_SLOT_WORKSPACE];
    if (!workspace || !frame->workspace_bytes || op->context->cpu)
        return SMF_OK;
    range lent = {workspace, workspace + (uintptr_t)smf_workspace_extent(frame), op->shapes.count};
    return check_against(op, frame, ranges, end, lent, error);
}
