#include "harness/call.h"

#include <assert.h>

enum {
    USUAL_PAGE_SIZE = 16
};

static void *member_of(const smf_any_args *args, const smf_member *member) {
    return (char *)args + member->offset;
}

/* Does nothing for a member that the kind lacks. */
static void set_member(smf_any_args *args, const smf_member *member, const void *value) {
    memcpy(member_of(args, member), value, member->size);
}

void harness_call_start(harness_call *call, const smf_op_desc *desc, smf_call_shape shape) {
    *call = (harness_call){.kind = smf_kind_of(desc->kind), .desc = *desc, .shape = shape};
    memset(&call->args, 0, sizeof call->args);
    memcpy(&call->args, &call->kind->args_size, sizeof(size_t));
    call->shape.struct_size = sizeof shape;
    shape.page_size = shape.page_size ? shape.page_size : USUAL_PAGE_SIZE;
    for (const smf_size *size = call->kind->sizes; size->member.name; size++) {
        int64_t value =
            size->in_shape.name ? *(const int64_t *)((const char *)&shape + size->in_shape.offset) : 1;
        set_member(&call->args, &size->member, value ? &value : &shape.rows);
    }
}

int64_t *harness_size(const harness_call *call, const char *name) {
    return member_of(&call->args, &smf_size_named(call->kind, name)->member);
}

uint32_t harness_usual_options(const smf_kind *kind) {
    uint32_t options = 0;
    for (const smf_operand *operand = kind->operands; operand->pointer.name; operand++)
        options |= (uint32_t)(operand->is_positional && !operand->only_if) << (operand - kind->operands);
    return options;
}

const harness_tensor *harness_tensor_of(const harness_call *call, const char *name) {
    const harness_tensor *tensor = call->tensors;
    for (; strcmp(tensor->operand->pointer.name, name) != 0; tensor++)
        assert(tensor + 1 < call->tensors + call->count);
    return tensor;
}

static void store_strides(harness_call *call, const harness_tensor *tensor) {
    for (int axis = 0; axis < tensor->rank - 1; axis++)
        set_member(&call->args, &tensor->operand->strides[axis], &tensor->strides[axis]);
}

static void pack(harness_tensor *tensor, const int64_t *gaps, bool heads_outermost) {
    int64_t packed = tensor->shape[tensor->rank - 1];
    tensor->strides[tensor->rank - 1] = 1;
    for (int place = tensor->rank - 2; place >= 0; place--) {
        int axis = heads_outermost && tensor->rank == SMF_MAX_RANK && place > 0 ? 3 - place : place;
        tensor->strides[axis] = packed + (gaps ? gaps[axis] : 0);
        packed = tensor->strides[axis] * tensor->shape[axis];
    }
}

static void measure(harness_call *call, harness_tensor *tensor, const smf_operand_slots *at,
                    const int64_t *slots) {
    tensor->rank = at->rank;
    tensor->is_per_token = at->shape[0] == smf_slot_of(&call->kind->sizes[0].member);
    tensor->parts = 1;
    for (int axis = 0; axis < at->rank; axis++) {
        tensor->shape[axis] = slots[at->shape[axis]];
        tensor->parts *= axis > 0 && axis < at->rank - 1 ? tensor->shape[axis] : 1;
    }
    tensor->rows = tensor->shape[0];
    tensor->width = at->rank > 1 ? tensor->shape[at->rank - 1] : 1;
    pack(tensor, NULL, false);
    if (tensor->is_present)
        store_strides(call, tensor);
}

void harness_set_layout(harness_call *call, uint64_t layout) {
    set_member(&call->args, &call->kind->packed_layout, &layout);
}

smf_status harness_call_lay_out(harness_call *call, uint32_t options, smf_error *error) {
    SMF_SCOPED_ARENA(arena);
    smf_shapes shapes;
    smf_scope scope = smf_scope_of(&call->desc, 0);
    SMF_TRY(smf_shapes_compile(call->kind, &scope, &arena, &shapes, error));
    int64_t slots[SMF_SLOTS];
    memcpy(slots + SMF_SLOT_ARGS, &call->args, sizeof call->args);
    call->count = shapes.count;
    for (size_t i = 0; i < shapes.count; i++) {
        const smf_operand *operand = shapes.operands[i].operand;
        bool is_present =
            shapes.operands[i].is_allowed && (operand->presence != SMF_OPTIONAL || options >> i & 1);
        is_present &= operand->presence != SMF_NULLABLE || options != HARNESS_FEWEST_OPERANDS;
        call->tensors[i] = (harness_tensor){
            operand, smf_operand_format(operand, &call->desc, SMF_DTYPE_DEFAULT), .is_present = is_present};
        slots[shapes.operands[i].pointer] = is_present; /* shapes may depend on its presence */
    }
    smf_program_run(&shapes.program, slots);
    for (size_t i = 0; i < shapes.count; i++)
        measure(call, &call->tensors[i], &shapes.operands[i], slots);
    if (call->desc.weight_format)
        harness_set_layout(call, smf_packed_layout_id(&call->desc));
    return SMF_OK;
}

void harness_call_spread(harness_call *call, const harness_tensor *tensor,
                         const int64_t gaps[SMF_MAX_RANK - 1], bool heads_outermost) {
    size_t stride = tensor->operand->strides[0].offset;
    HARNESS_EACH(sharer, call) {
        if (stride && sharer->operand->strides[0].offset == stride && sharer->is_present) {
            pack(sharer, gaps, heads_outermost);
            store_strides(call, sharer);
        }
    }
}

int64_t harness_part_offset(const harness_tensor *tensor, int64_t part) {
    if (tensor->rank < SMF_MAX_RANK)
        return tensor->rank == 3 ? part * tensor->strides[1] : 0;
    return part / tensor->shape[2] * tensor->strides[1] + part % tensor->shape[2] * tensor->strides[2];
}

int64_t harness_span(const harness_tensor *tensor) {
    return (tensor->rows - 1) * tensor->strides[0] + harness_part_offset(tensor, tensor->parts - 1) +
           tensor->width;
}

void harness_widen(const harness_tensor *tensor, float *to, const void *from, size_t count) {
    if (!harness_holds_indices(tensor)) {
        tensor->format->to_f32(to, from, count);
        return;
    }
    assert(tensor->format->number == SMF_FORMAT_INT32);
    for (size_t i = 0; i < count; i++) {
        int32_t index = 0;
        memcpy(&index, (const char *)from + i * sizeof index, sizeof index);
        to[i] = (float)index;
    }
}

void harness_store_index(const harness_tensor *tensor, void *memory, int64_t i, int64_t value) {
    if (tensor->format->number == SMF_FORMAT_INT64)
        memcpy((char *)memory + (size_t)i * sizeof value, &value, sizeof value);
    else
        memcpy((char *)memory + (size_t)i * sizeof(int32_t), &(int32_t){(int32_t)value}, sizeof(int32_t));
}

void harness_place(smf_any_args *args, const harness_tensor *tensor, const void *address) {
    set_member(args, &tensor->operand->pointer, (const void *)&address);
}

void harness_place_in_place(const harness_call *call, smf_any_args *args, const harness_tensor *output,
                            void *address) {
    const smf_operand *input = smf_operand_replaced(call->kind, output->operand);
    set_member(args, &input->pointer, (const void *)&address);
    for (int axis = 0; axis < output->rank - 1; axis++)
        set_member(args, &input->strides[axis], &output->strides[axis]);
    harness_place(args, output, output->operand->presence == SMF_IN_PLACE_BY_DEFAULT ? NULL : address);
}

smf_status harness_call_launch(const smf_op *op, smf_any_args *args, const harness_launch *launch,
                               smf_error *error) {
    const smf_kind *kind = smf_kind_of(smf_op_plan_of(op)->desc.kind);
    set_member(args, &kind->out_dtype, &launch->out_dtype);
    set_member(args, &kind->workspace, (const void *)&launch->workspace);
    set_member(args, &kind->workspace_bytes, &launch->workspace_bytes);
    set_member(args, &kind->stream, (const void *)&launch->stream);
    return smf_call_on_route(op, launch->route, args, error);
}
