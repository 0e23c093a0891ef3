#include "call.h"

#include "internal/calls.h"
#include "internal/support.h"

static const py_tensor absent;

/* Raises a failure of the library, whose messages name the operation. */
static bool succeeds(py_call *call, smf_status status) {
    if (status == SMF_OK)
        return true;
    py_context_raise(call->context, &call->error);
    call->failed = true;
    return false;
}

/* Raises a failure of the checks here, with the operation's name in front. */
static bool passes(py_call *call, smf_status status) {
    if (status != SMF_OK)
        smf_error_prefix(&call->error, "%s: ", call->desc->name);
    return succeeds(call, status);
}

void py_refuse(py_call *call, const char *format, ...) {
    if (call->failed)
        return;
    call->error = (smf_error){.status = SMF_ERROR_ARGUMENT};
    smf_text text = smf_text_over(call->error.message, sizeof call->error.message);
    va_list args;
    va_start(args, format);
    smf_text_vappend(&text, format, args);
    va_end(args);
    passes(call, SMF_ERROR_ARGUMENT);
}

/* The tensor whose library makes the outputs, and says which stream is current. */
static PyObject *first_tensor(const py_call *call) {
    return call->values[1];
}

bool py_begin(py_call *call, py_context *context, const py_signature *signature, PyObject *const *args,
              Py_ssize_t count, PyObject *keywords) {
    call->context = context;
    call->signature = signature;
    call->failed = false;
    call->tensor_count = call->leading.rank = 0;
    if (!py_match_arguments(signature, args, count, keywords, call->values))
        return false;
    call->op = py_find_op(context, call->values[0]);
    if (!call->op)
        return false;
    call->desc = call->op->details.desc;
    if (smf_kind_of(call->desc->kind) != signature->kind) {
        py_refuse(call, "it is no %s operation; call context.%s", signature->kind->name,
                  smf_op_kind_name(call->desc->kind));
        return false;
    }
    return py_find_stream(context, call->values[signature->count - 1], first_tensor(call), &call->stream);
}

static py_tensor *add_tensor(py_call *call, int parameter, bool is_written) {
    py_tensor *tensor = &call->tensors[call->tensor_count++];
    *tensor = absent;
    tensor->name = call->signature->parameters[parameter].name;
    tensor->object = call->values[parameter];
    tensor->is_written = is_written;
    return tensor;
}

static smf_status read_view(const py_call *call, py_tensor *tensor, const dl_tensor *view, uint64_t flags,
                            int alternative, const py_shape *shape, smf_error *error) {
    SMF_TRY(py_read_place(tensor, view, flags, call->context->cuda_ordinal, error));
    SMF_TRY(py_read_dtype(tensor, view, tensor->dtype, alternative, error));
    return py_read_layout(tensor, view, shape, error);
}

static bool take(py_call *call, py_tensor *tensor, int dtype, int alternative, const py_shape *shape) {
    dl_tensor view;
    uint64_t flags = 0;
    tensor->dtype = dtype;
    call->failed = !py_view(call->context, tensor, &call->stream, &view, &flags);
    py_joined_axes joined;
    bool has_rows = tensor == call->tensors || (tensor->created && !tensor->is_workspace);
    if (!call->failed && call->context->takes_leading_axes && has_rows)
        py_join_leading_axes(&view, shape->rank - shape->may_drop_head, &joined, &call->leading);
    return !call->failed &&
           passes(call, read_view(call, tensor, &view, flags, alternative, shape, &call->error));
}

static const py_tensor *use(py_call *call, py_tensor *tensor, int dtype, int alternative,
                            const py_shape *shape) {
    return take(call, tensor, dtype, alternative, shape) ? tensor : &absent;
}

const py_tensor *py_input(py_call *call, int parameter, int dtype, py_shape shape) {
    if (call->failed || !call->values[parameter])
        return &absent;
    return use(call, add_tensor(call, parameter, false), dtype, dtype, &shape);
}

const py_tensor *py_update(py_call *call, int parameter, int dtype, py_shape shape) {
    if (call->failed || !call->values[parameter])
        return &absent;
    return use(call, add_tensor(call, parameter, true), dtype, dtype, &shape);
}

static bool create(py_call *call, py_tensor *tensor, int dtype, const py_shape *shape) {
    py_shape whole = *shape;
    if (call->leading.rank > 0 && !tensor->is_workspace) {
        whole = call->leading;
        for (int axis = 1; axis < shape->rank; axis++)
            whole.sizes[whole.rank++] = shape->sizes[axis];
    }
    tensor->object = tensor->created =
        py_empty(call->context, tensor->name, first_tensor(call), &whole, dtype, &call->stream);
    call->failed = !tensor->created;
    return !call->failed;
}

const py_tensor *py_output(py_call *call, int parameter, int dtype, py_shape shape) {
    if (call->failed)
        return &absent;
    int usual = dtype ? dtype : (int)call->desc->output_dtype;
    py_tensor *tensor = add_tensor(call, parameter, true);
    if (!tensor->object && !create(call, tensor, usual, &shape))
        return &absent;
    return use(call, tensor, usual, dtype ? dtype : SMF_DTYPE_F32, &shape);
}

void py_clear_if_created(py_call *call, const py_tensor *output) {
    size_t bytes = output->created && !call->failed ? py_tensor_span(output) : 0;
    if (bytes > 0 && call->context->cuda_ordinal < 0)
        memset(output->data, 0, bytes);
    else if (bytes > 0)
        passes(call, PY_WITHOUT_GIL(smf_gpu_clear(call->context->context, output->data, bytes,
                                                  call->stream.handle, &call->error)));
}

const py_tensor *py_dense(py_call *call, const py_tensor *tensor) {
    if (!py_tensor_is_dense(tensor))
        py_refuse(call, "%s must be contiguous", tensor->name);
    return tensor;
}

smf_dtype py_dtype(py_call *call, int parameter) {
    PyObject *given = call->values[parameter];
    if (call->failed || !given)
        return SMF_DTYPE_DEFAULT;
    PyObject *name = PyUnicode_Check(given)
                         ? Py_NewRef(given)
                         : PyObject_CallFunctionObjArgs(call->context->dtype_text, given, NULL);
    const char *text = name ? PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
    smf_dtype dtype = SMF_DTYPE_DEFAULT;
    call->failed = !text || !passes(call, smf_dtype_parse(text, &dtype, &call->error));
    Py_XDECREF(name);
    return dtype;
}

int64_t py_integer(py_call *call, int parameter) {
    if (call->failed || !call->values[parameter])
        return 0;
    long long value = PyLong_AsLongLong(call->values[parameter]);
    call->failed = value == -1 && PyErr_Occurred();
    return value;
}

const py_tensor *py_workspace(py_call *call, int parameter, const smf_call_shape *shape, size_t *bytes) {
    bool is_on_cpu = call->context->cuda_ordinal < 0 && !py_stages_tensors(call->context);
    *bytes = 0;
    if (call->failed || ((is_on_cpu || shape->rows == 0) && !call->values[parameter]))
        return &absent;
    py_tensor *tensor = add_tensor(call, parameter, true);
    tensor->is_workspace = true;
    if (!tensor->object) {
        if (!succeeds(call, smf_op_workspace_bytes(call->op->op, shape, bytes, &call->error)) || *bytes == 0)
            return &absent;
        if (py_stages_tensors(call->context)) {
            passes(call, PY_WITHOUT_GIL(smf_memory_alloc(call->context->context, *bytes, &tensor->allocation,
                                                         &call->error)));
            tensor->address = tensor->allocation;
            return tensor;
        }
        if (!create(call, tensor, PY_BYTES, &PY_SHAPE((int64_t)*bytes)))
            return &absent;
    }
    if (take(call, tensor, PY_BYTES, PY_BYTES, &PY_SHAPE(PY_ANY)))
        *bytes = py_tensor_span(tensor);
    return tensor;
}

void py_place(py_call *call) {
    if (!call->failed && py_stages_tensors(call->context))
        passes(call, PY_WITHOUT_GIL(py_staging_place(call->context, call->tensors, (size_t)call->tensor_count,
                                                     &call->error)));
}

static smf_status launch(py_call *call, const void *args) {
    if (!py_stages_tensors(call->context))
        return smf_call_by_keywords(call->op->op, args, &call->error);
    size_t count = (size_t)call->tensor_count;
    smf_status status = py_staging_begin(call->context, call->tensors, count, &call->error);
    if (status == SMF_OK)
        status = smf_call_by_keywords(call->op->op, args, &call->error);
    return py_staging_end(call->context, call->tensors, count, status, &call->error);
}

void py_launch_call(py_call *call, const void *args) {
    if (call->failed)
        return;
    smf_status status = PY_WITHOUT_GIL(launch(call, args));
    /* The simulator reports a bad index after it has stored the other rows. */
    for (const py_tensor *tensor = call->tensors; tensor < call->tensors + call->tensor_count; tensor++)
        if (!call->failed && (tensor->is_changed || (tensor->is_written && status == SMF_OK)))
            call->failed = !py_mark_overwritten(call->context, tensor);
    if (!call->failed)
        succeeds(call, status);
}

void py_end(py_call *call) {
    py_release(call->context, call->tensors, (size_t)call->tensor_count);
}
