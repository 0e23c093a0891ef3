/* The rules for operands of one call that lie in the same memory. */
#include "runtime/call.h"
#include "runtime/regions.h"

#include <inttypes.h>

const char *smf_operand_name(const smf_op *op, const smf_frame *frame, size_t index) {
    if (index == op->shapes.count)
        return "workspace";
    const smf_operand *operand = &op->kind->operands[index];
    if (operand->presence == SMF_IN_PLACE_BY_DEFAULT) {
        const smf_operand *input = smf_operand_replaced(op->kind, operand);
        if (frame->slots[smf_slot_of(&input->pointer)] == frame->slots[smf_slot_of(&operand->pointer)])
            operand = input;
    }
    return frame->names_keywords ? smf_operand_keyword(operand) : operand->pointer.name;
}

static const smf_bound_operand *bound_at(const smf_op *op, const smf_frame *frame, size_t index) {
    return index < op->shapes.count ? &op->operands[frame->slots[SMF_SLOT_IS_F32]][index] : NULL;
}

/* Returns the memory that an operand covers. A NULL operand stands for the workspace. */
static smf_region region_of(const smf_frame *frame, const smf_bound_operand *bound) {
    const int64_t *slots = frame->slots;
    if (!bound)
        return (smf_region){(const void *)slots[SMF_SLOT_WORKSPACE],
                            .row_bytes = smf_workspace_extent(frame)};
    const smf_operand_slots *at = &bound->slots;
    smf_region region = {.data = (const void *)slots[at->pointer]};
    int64_t width = slots[bound->width];
    for (int axis = 0; axis < at->rank - 1; axis++) {
        if (at->is_strided)
            region.axes[axis] =
                (smf_axis){slots[at->shape[axis]], smf_bytes_of(bound->format, slots[at->strides[axis]])};
        else
            width *= slots[at->shape[axis]];
    }
    region.row_bytes = smf_bytes_of(bound->format, width);
    return region;
}

static smf_status check_in_place(const smf_op *op, const smf_frame *frame, const smf_bound_operand *input,
                                 const smf_bound_operand *output, smf_error *error) {
    const smf_operand *replaced = input->slots.operand, *own = output->slots.operand;
    const char *name = frame->names_keywords ? smf_operand_keyword(own) : own->pointer.name;
    if (output->format != input->format)
        return SMF_REFUSE(op, error, "a result in %s cannot replace %s, which is %s; give %s its own memory",
                          output->format->name, replaced->pointer.name, input->format->name, name);
    const int64_t *slots = frame->slots;
    for (int axis = output->slots.rank - 2; axis >= 0; axis--) {
        int64_t stride = slots[output->slots.strides[axis]], other = slots[input->slots.strides[axis]];
        if (slots[output->slots.shape[axis]] > 1 && stride != other)
            return SMF_REFUSE(
                op, error, "%s replaces %s, so %s must equal %s; they are %" PRId64 " and %" PRId64, name,
                replaced->pointer.name, own->strides[axis].name, replaced->strides[axis].name, stride, other);
    }
    return SMF_OK;
}

static bool is_cache(const smf_bound_operand *bound) {
    return bound && bound->slots.operand->role == SMF_WRITTEN_BY_PAGE;
}

smf_status smf_check_aliasing(const smf_op *op, const smf_frame *frame, size_t first, size_t second,
                              smf_error *error) {
    const smf_bound_operand *other = bound_at(op, frame, first), *written = bound_at(op, frame, second);
    smf_region a = region_of(frame, written), b = region_of(frame, other);
    int group = written ? written->slots.operand->in_place_group : 0;
    if (group && group == other->slots.operand->in_place_group && a.data == b.data)
        return check_in_place(op, frame, other, written, error);
    if (is_cache(written) && is_cache(other) && a.axes[0].stride_bytes == b.axes[0].stride_bytes)
        a.axes[0].count = b.axes[0].count = 1;
    smf_overlap overlap = smf_regions_overlap(&a, &b);
    if (overlap == SMF_APART)
        return SMF_OK;
    /* If both operands are written, the message names the first. */
    bool blames_first = other->is_written && other->slots.operand->role != SMF_UPDATED;
    const char *name = smf_operand_name(op, frame, blames_first ? first : second);
    const char *other_name = smf_operand_name(op, frame, blames_first ? second : first);
    if (overlap == SMF_OVERLAPPING)
        return SMF_REFUSE(op, error, "%s overlaps %s, and this call writes to it; give it its own memory",
                          name, other_name);
    return SMF_REFUSE(op, error,
                      "%s lies among the rows of %s, with strides too unlike to show that they share no "
                      "byte; give it its own memory, or the same strides",
                      name, other_name);
}
