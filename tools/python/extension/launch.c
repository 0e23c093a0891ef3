/* The method of Context for every kind of operation. It takes each operand as the kind's table describes it,
 * and reads the call's sizes and strides off the tensors. */
#include "call.h"

#include "internal/calls.h"
#include "internal/support.h"

typedef struct launch {
    py_call call;
    const smf_kind *kind;
    const smf_shapes *shapes;
    smf_any_args args;
    int64_t slots[SMF_SLOTS];
    bool is_known[SMF_VARIABLE_SLOTS]; /* a tensor has given this size or stride */
    smf_dtype out_dtype;
    const py_tensor *tensors[SMF_MAX_OPERANDS];
} launch;

static void set_member(launch *made, const smf_member *member, const void *value) {
    memcpy((char *)&made->args + member->offset, value, member->size);
}

static int64_t *argument_in(launch *made, smf_slot slot) {
    return (int64_t *)&made->args + (slot - SMF_SLOT_ARGS);
}

static PyObject *given(const launch *made, const smf_operand *operand) {
    return made->call.values[made->call.signature->operands[operand - made->kind->operands]];
}

static void start(launch *made) {
    made->kind = made->call.signature->kind;
    made->shapes = smf_op_shapes(made->call.op->op);
    memset(&made->args, 0, made->kind->args_size);
    memcpy(&made->args, &made->kind->args_size, sizeof(size_t));
    memset(made->is_known, 0, sizeof made->is_known);
    for (const smf_size *size = made->kind->sizes; size->member.name; size++)
        made->slots[smf_slot_of(&size->member)] = 1;
    /* A shape may depend on which operands a call has. */
    for (const smf_operand *operand = made->kind->operands; operand->pointer.name; operand++)
        made->slots[smf_slot_of(&operand->pointer)] = given(made, operand) != NULL;
    made->out_dtype =
        made->call.signature->out_dtype ? py_dtype(&made->call, made->call.signature->out_dtype) : 0;
}

/* The first tensor with an axis of some size may have any there. The tensors after it must agree. */
static py_shape wanted_shape(launch *made, const smf_operand_slots *at) {
    /* A shape may divide by a count. The library refuses one of 0 by its name. */
    for (const smf_size *size = made->kind->sizes; size->member.name; size++)
        if (size->role == SMF_SIZE_COUNT && made->slots[smf_slot_of(&size->member)] == 0)
            made->slots[smf_slot_of(&size->member)] = 1;
    smf_program_run(&made->shapes->program, made->slots);
    py_shape shape = {.rank = at->rank};
    for (int axis = 0; axis < at->rank; axis++) {
        smf_slot slot = at->shape[axis];
        shape.sizes[axis] = slot >= SMF_VARIABLE_SLOTS ? made->slots[slot]
                            : made->is_known[slot]     ? *argument_in(made, slot)
                                                       : PY_ANY;
    }
    if (at->operand->has_spare_columns)
        shape.sizes[at->rank - 1] = PY_ANY;
    shape.may_drop_head = at->operand->may_drop_heads && shape.sizes[at->rank - 2] == 1;
    return shape;
}

static bool is_replaced_by_default(const launch *made, const smf_operand *input) {
    for (const smf_operand *output = input + 1; input->in_place_group && output->pointer.name; output++)
        if (output->presence == SMF_IN_PLACE_BY_DEFAULT && output->in_place_group == input->in_place_group &&
            !given(made, output))
            return true;
    return false;
}

/* The first result settles the type of the others, and a created one has the rank of the first tensor. */
static const py_tensor *take_output(launch *made, const smf_operand *operand, int parameter, int format,
                                    py_shape shape) {
    bool is_result = operand->format == SMF_RESULT_TYPE;
    if (shape.may_drop_head && made->tensors[0] && made->tensors[0]->rank < made->shapes->operands[0].rank)
        shape = py_without_heads(&shape);
    const py_tensor *output =
        py_output(&made->call, parameter, is_result ? (int)made->out_dtype : format, shape);
    if (is_result)
        made->out_dtype = output->dtype;
    if (operand->skips_padding)
        py_clear_if_created(&made->call, output);
    return output;
}

static void refuse_missing(launch *made, const char *condition) {
    char buffer[PY_DOC_BYTES];
    smf_text names = smf_text_over(buffer, sizeof buffer);
    for (const smf_operand *operand = made->kind->operands; operand->pointer.name; operand++)
        if (operand->only_if && strcmp(operand->only_if, condition) == 0)
            smf_text_append_item(&names, " and ", smf_operand_keyword(operand));
    py_refuse(&made->call, "it has %s, so give %s", condition, buffer);
}

/* Packed weights come as a smforge.Packed, in the place of dense ones. */
static void open_weights(launch *made, const smf_operand *operand, int parameter) {
    PyObject **value = &made->call.values[parameter];
    bool is_packed =
        PyTuple_Check(*value) && PyTuple_Size(*value) == 2 && PyIndex_Check(PyTuple_GetItem(*value, 1));
    if (is_packed != (operand->format == SMF_FORMAT_PACKED)) {
        py_refuse(&made->call,
                  is_packed ? "its weights are not quantised; give a tensor, or build it with a weight_format"
                            : "its weights are quantised; give what context.pack returns as w");
    } else if (is_packed) {
        uint64_t layout = PyLong_AsUnsignedLongLongMask(PyTuple_GetItem(*value, 1));
        if (layout == UINT64_MAX)
            PyErr_Clear(); /* a tensor that is no integer, which is then refused as no layout */
        set_member(made, &made->kind->packed_layout, &layout);
        *value = PyTuple_GetItem(*value, 0);
        /* The layout is checked before the size, since it says more about what is wrong. */
        smf_error problem;
        if (made->kind->prepare(made->call.desc, &made->args, &problem) != SMF_OK)
            py_refuse(&made->call, "%s", problem.message);
    }
}

static const py_tensor *take(launch *made, const smf_operand_slots *at) {
    const smf_operand *operand = at->operand;
    int parameter = made->call.signature->operands[operand - made->kind->operands];
    if (smf_operand_is_weights(operand) && !at->is_allowed)
        return NULL;
    if (smf_operand_is_weights(operand))
        open_weights(made, operand, parameter);
    bool is_required = operand->presence == SMF_REQUIRED && at->is_allowed;
    if (!given(made, operand) && !(is_required && operand->role == SMF_WRITTEN)) {
        if (is_required)
            refuse_missing(made, operand->only_if);
        return NULL;
    }
    int format = smf_operand_format(operand, made->call.desc, SMF_DTYPE_DEFAULT)->number;
    py_shape shape = wanted_shape(made, at);
    if (py_is_returned(operand))
        return take_output(made, operand, parameter, format, shape);
    bool is_written = operand->role != SMF_READ || is_replaced_by_default(made, operand);
    return (is_written ? py_update : py_input)(&made->call, parameter, format, shape);
}

static const py_tensor *first_with_stride(const launch *made, smf_slot stride) {
    size_t index = 0;
    while (!made->tensors[index] || made->shapes->operands[index].strides[0] != stride)
        index++;
    return made->tensors[index];
}

/* A tensor without its axis of heads has only the axes before that. */
static void read_sizes_and_strides(launch *made, const smf_operand_slots *at, const py_tensor *tensor) {
    int axes = tensor->rank == at->rank ? at->rank : at->rank - 2;
    if (!at->is_strided)
        py_dense(&made->call, tensor);
    else if (made->is_known[at->strides[0]] && *argument_in(made, at->strides[0]) != tensor->strides[0])
        py_refuse(&made->call, "%s and %s must have the same row stride",
                  first_with_stride(made, at->strides[0])->name, tensor->name);
    for (int axis = 0; axis < axes; axis++) {
        if (at->shape[axis] < SMF_VARIABLE_SLOTS) {
            made->is_known[at->shape[axis]] = true;
            *argument_in(made, at->shape[axis]) = tensor->shape[axis];
            made->slots[at->shape[axis]] = tensor->shape[axis];
        }
        if (at->is_strided && axis < at->rank - 1) {
            made->is_known[at->strides[axis]] = true;
            *argument_in(made, at->strides[axis]) = tensor->strides[axis];
        }
    }
}

static void take_arguments(launch *made) {
    py_call *call = &made->call;
    for (size_t i = 0; i < made->shapes->count; i++) {
        made->tensors[i] = call->failed ? NULL : take(made, &made->shapes->operands[i]);
        if (made->tensors[i] && !call->failed)
            read_sizes_and_strides(made, &made->shapes->operands[i], made->tensors[i]);
    }
    for (int i = call->signature->positional; i < call->signature->count; i++)
        if (call->signature->parameters[i].bound)
            set_member(made, &call->signature->parameters[i].bound->member, &(int64_t){py_integer(call, i)});
    set_member(made, &made->kind->out_dtype, &made->out_dtype);
    set_member(made, &made->kind->stream, (const void *)&call->stream.handle);
}

static int64_t *size_in(const launch *made, smf_any_args *args, const char *name) {
    return (int64_t *)((char *)args + smf_size_named(made->kind, name)->member.offset);
}

/* The library sees only the block table's stride, which is more than its width in a slice. */
static void bound_by_block_table(launch *made, const py_tensor *table) {
    int64_t *stride = size_in(made, &made->args, "table_stride"),
            *bound = size_in(made, &made->args, "max_kv_len");
    int64_t limit = made->call.op->details.max_context;
    *stride = *stride ? *stride : table->shape[1];
    if (*bound <= limit)
        *bound = smf_min(*bound ? *bound : limit, table->shape[1] * *size_in(made, &made->args, "page_size"));
}

/* A simulated device's tables are on the host too, so a bad one can be refused at once, as on the CPU. */
static void check_simulated_batch(launch *made) {
    if (!py_stages_tensors(made->call.context))
        return;
    smf_any_args batch = made->args;
    int64_t *longest_query = size_in(made, &batch, "max_query_len");
    if (*size_in(made, &batch, "page_size") < 1 || *longest_query < 0 ||
        *size_in(made, &batch, "max_kv_len") < 0)
        return; /* the library names those */
    for (size_t i = 0; i < made->shapes->count; i++)
        if (made->tensors[i])
            memcpy((char *)&batch + made->kind->operands[i].pointer.offset,
                   (const void *)&made->tensors[i]->data, sizeof(void *));
    *longest_query = *longest_query ? *longest_query : *size_in(made, &batch, "tokens");
    smf_error problem;
    if (smf_cpu_check_indices(made->call.desc, &batch, &problem) != SMF_OK)
        py_refuse(&made->call, "%s", problem.message);
}

static const py_tensor *take_workspace(launch *made) {
    smf_call_shape shape = {.struct_size = sizeof shape};
    for (const smf_size *size = made->kind->sizes; size->member.name; size++)
        memcpy((char *)&shape + size->in_shape.offset, argument_in(made, smf_slot_of(&size->member)),
               size->in_shape.size);
    size_t bytes = 0;
    const py_tensor *workspace = py_workspace(&made->call, made->call.signature->workspace, &shape, &bytes);
    set_member(made, &made->kind->workspace_bytes, &bytes);
    return workspace;
}

static void place_and_launch(launch *made) {
    for (size_t i = 0; i < made->shapes->count; i++) {
        if (made->kind->operands[i].has_spare_columns) {
            bound_by_block_table(made, made->tensors[i]);
            check_simulated_batch(made);
        }
    }
    const py_tensor *workspace = made->kind->workspace.name ? take_workspace(made) : NULL;
    py_place(&made->call);
    if (workspace)
        set_member(made, &made->kind->workspace, (const void *)&workspace->address);
    for (size_t i = 0; i < made->shapes->count; i++)
        if (made->tensors[i])
            set_member(made, &made->kind->operands[i].pointer, (const void *)&made->tensors[i]->address);
    py_launch_call(&made->call, &made->args);
}

/* None, the one output, or a tuple of them. */
static PyObject *result_of(const launch *made) {
    PyObject *outputs[SMF_MAX_OPERANDS];
    Py_ssize_t count = 0;
    for (const smf_operand *operand = made->kind->operands; operand->pointer.name; operand++) {
        const py_tensor *tensor = made->tensors[operand - made->kind->operands];
        if (py_is_returned(operand))
            outputs[count++] =
                tensor ? tensor->object : given(made, smf_operand_replaced(made->kind, operand));
    }
    if (count < 2)
        return Py_NewRef(count ? outputs[0] : Py_None);
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple && i < count; i++)
        PyTuple_SetItem(tuple, i, Py_NewRef(outputs[i]));
    return tuple;
}

PyObject *py_launch(py_context *context, smf_op_kind kind, PyObject *const *args, Py_ssize_t count,
                    PyObject *keywords) {
    launch made;
    if (!py_begin(&made.call, context, py_signature_of(kind), args, count, keywords))
        return NULL;
    start(&made);
    take_arguments(&made);
    if (!made.call.failed)
        place_and_launch(&made);
    PyObject *result = made.call.failed ? NULL : result_of(&made);
    py_end(&made.call);
    return result;
}
