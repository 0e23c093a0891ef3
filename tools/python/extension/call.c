#include "call.h"

#include "producer.h"

#include "base/text.h"

static const py_tensor absent;

/* For a status of the library, whose messages name the operation. */
static bool succeeds(py_call *call, smf_status status) {
    if (status == SMF_OK)
        return true;
    py_simulator_explain(&call->context->simulator, &call->error);
    py_raise(&call->error);
    call->failed = true;
    return false;
}

/* For a status of our own checks. */
static bool passes(py_call *call, smf_status status) {
    if (status != SMF_OK)
        smf_error_prefix(&call->error, "%s: ", call->desc->name);
    return succeeds(call, status);
}

void py_refuse(py_call *call, const char *format, ...) {
    if (call->failed)
        return;
    smf_text text = smf_text_over(call->error.message, sizeof call->error.message);
    va_list args;
    va_start(args, format);
    smf_text_vappend(&text, format, args);
    va_end(args);
    passes(call, call->error.status = SMF_ERROR_ARGUMENT);
}

static PyObject *named_stream(const py_call *call) {
    return call->values[call->signature->count - 1];
}

/* The tensor whose library makes the outputs, and says which stream is current. */
static PyObject *first_tensor(const py_call *call) {
    return call->values[1];
}

bool py_begin(py_call *call, const py_context *context, const py_signature *signature, PyObject *const *args,
              Py_ssize_t count, PyObject *keywords) {
    call->context = context;
    call->signature = signature;
    call->failed = false;
    call->stream = NULL;
    call->tensor_count = 0;
    if (!py_match_arguments(signature, args, count, keywords, call->values))
        return false;
    call->op = py_find_op(context, call->values[0]);
    if (!call->op)
        return false;
    call->desc = call->op->details.desc;
    if (call->desc->kind != signature->kind) {
        py_refuse(call, "it is no %s operation; call context.%s", smf_op_kind_name(signature->kind),
                  smf_op_kind_name(call->desc->kind));
        return false;
    }
    /* Elsewhere a call is finished when it returns, which is in order with any stream. */
    return context->cuda_ordinal < 0 ||
           py_find_stream(context, named_stream(call), first_tensor(call), &call->stream);
}

static py_tensor *add_tensor(py_call *call, int parameter, bool is_written) {
    py_tensor *tensor = &call->tensors[call->tensor_count++];
    *tensor = absent;
    tensor->name = call->signature->names[parameter];
    tensor->object = call->values[parameter];
    tensor->is_written = is_written;
    return tensor;
}

static smf_status read_view(const py_call *call, py_tensor *tensor, const dl_tensor *view, uint64_t flags,
                            int alternative, const py_shape *shape, smf_error *error) {
    SMF_TRY(py_check_device(tensor, view, call->context->cuda_ordinal, error));
    SMF_TRY(py_read_dtype(tensor, view, tensor->dtype, alternative, error));
    SMF_TRY(py_read_layout(tensor, view, shape, error));
    if (tensor->is_written && flags & (DL_READ_ONLY | DL_IS_COPIED))
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "%s is read-only, and this call writes to it",
                        tensor->name);
    tensor->address = tensor->data = view->data ? (char *)view->data + view->byte_offset : NULL;
    return SMF_OK;
}

static bool take(py_call *call, py_tensor *tensor, int dtype, int alternative, const py_shape *shape) {
    dl_tensor view;
    uint64_t flags = 0;
    tensor->dtype = dtype;
    call->failed = !py_view(call->context, tensor, call->stream, &view, &flags);
    return !call->failed &&
           passes(call, read_view(call, tensor, &view, flags, alternative, shape, &call->error));
}

/* Tensors that start at one place share a copy, so that the library sees an operation in place. */
static bool stage(py_call *call, py_tensor *tensor) {
    for (const py_tensor *other = call->tensors; other < tensor; other++)
        if (other->data == tensor->data && py_tensor_span(other) >= py_tensor_span(tensor)) {
            tensor->address = other->address;
            return true;
        }
    return passes(call, PY_WITHOUT_GIL(py_simulator_upload(call->context->context, tensor, &call->error)));
}

static const py_tensor *use(py_call *call, py_tensor *tensor, int dtype, int alternative,
                            const py_shape *shape) {
    bool is_ready =
        take(call, tensor, dtype, alternative, shape) && (!py_is_simulated(call) || stage(call, tensor));
    return is_ready ? tensor : &absent;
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
    bool is_on_named_stream = call->context->cuda_ordinal >= 0 && named_stream(call);
    tensor->object = tensor->created = py_empty(call->context, tensor->name, first_tensor(call), shape, dtype,
                                                is_on_named_stream ? &call->stream : NULL);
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

void *py_workspace(py_call *call, int parameter, const smf_call_shape *shape, size_t *bytes) {
    bool is_on_cpu = call->context->cuda_ordinal < 0 && !py_is_simulated(call);
    *bytes = 0;
    if (call->failed || (is_on_cpu && !call->values[parameter]))
        return NULL;
    py_tensor *tensor = add_tensor(call, parameter, true);
    if (!tensor->object) {
        if (!succeeds(call, smf_op_workspace_bytes(call->op->op, shape, bytes, &call->error)) || *bytes == 0)
            return NULL;
        if (!py_is_simulated(call) && !create(call, tensor, PY_BYTES, &PY_SHAPE((int64_t)*bytes)))
            return NULL;
    }
    if (tensor->object && take(call, tensor, PY_BYTES, PY_BYTES, &PY_SHAPE(PY_ANY)))
        *bytes = py_tensor_span(tensor);
    if (call->failed || !py_is_simulated(call))
        return tensor->address;
    /* A host array gives only the size: nobody needs the contents, and NumPy aligns to less. */
    tensor->is_written = false;
    passes(call, PY_WITHOUT_GIL(
                     smf_memory_alloc(call->context->context, *bytes, &tensor->allocation, &call->error)));
    return tensor->allocation;
}

static smf_status copy_back(py_call *call) {
    for (const py_tensor *tensor = call->tensors; tensor < call->tensors + call->tensor_count; tensor++)
        if (tensor->is_written)
            SMF_TRY(py_simulator_download(call->context->context, tensor, &call->error));
    return SMF_OK;
}

void py_launched(py_call *call, smf_status status) {
    if (succeeds(call, status) && py_is_simulated(call))
        passes(call, PY_WITHOUT_GIL(copy_back(call)));
}

static void release(const py_call *call, const py_tensor *tensor) {
    Py_XDECREF(tensor->capsule);
    Py_XDECREF(tensor->created);
    if (!tensor->allocation)
        return;
    PyThreadState *released = PyEval_SaveThread();
    smf_memory_free(call->context->context, tensor->allocation);
    PyEval_RestoreThread(released);
}

PyObject *py_end(py_call *call, const py_tensor *first, const py_tensor *second) {
    PyObject *result = NULL, *type = NULL, *exception = NULL, *traceback = NULL;
    if (call->failed)
        PyErr_Fetch(&type, &exception, &traceback); /* a capsule's destructor may run Python code */
    else if (second)
        result = PyTuple_Pack(2, first->object, second->object);
    else
        result = Py_NewRef(first ? first->object : Py_None);
    for (int i = 0; i < call->tensor_count; i++)
        release(call, &call->tensors[i]);
    if (call->failed)
        PyErr_Restore(type, exception, traceback);
    return result;
}
