#include "producer.h"

#include "internal/support.h"

#define EXCHANGE_NAME "dlpack_exchange_api"

/* NULL for a type without a table of our major version. Failing to find an attribute is slow, hence the
 * cache. */
static const dl_exchange *exchange_of(const py_context *context, PyObject *tensor) {
    PyObject *type = (PyObject *)Py_TYPE(tensor);
    PyObject *known = PyDict_GetItem(context->exchanges, type);
    if (!known) {
        PyObject *found = PyObject_GetAttrString(type, "__dlpack_c_exchange_api__");
        PyErr_Clear();
        known = PyCapsule_IsValid(found, EXCHANGE_NAME) ? found : Py_None;
        if (PyDict_SetItem(context->exchanges, type, known) < 0) {
            PyErr_Clear();
            known = Py_None;
        }
        Py_XDECREF(found);
    }
    const dl_exchange *exchange = known == Py_None ? NULL : PyCapsule_GetPointer(known, EXCHANGE_NAME);
    while (exchange && exchange->major != DL_MAJOR)
        exchange = exchange->older;
    return exchange;
}

/* A capsule, or NULL where that takes more care than one plain call. */
static PyObject *export_plainly(const py_context *context, const py_tensor *tensor) {
    PyObject *capsule = NULL;
    if (tensor->created) { /* it is not read-only, so the quicker form without a version will do */
        capsule = PyObject_CallMethodObjArgs(tensor->object, context->dlpack_name, NULL);
    } else {
        PyObject *method = PyObject_GetAttr(tensor->object, context->dlpack_name);
        capsule = method ? PyObject_Call(method, context->dlpack_args, context->dlpack_keywords) : NULL;
        Py_XDECREF(method);
    }
    if (!capsule)
        PyErr_Clear();
    return capsule;
}

static bool read_versioned(const py_tensor *tensor, const dl_versioned *versioned, dl_tensor *view,
                           uint64_t *flags) {
    if (!versioned || versioned->major != DL_MAJOR) {
        smf_error error;
        smf_error_set(&error, SMF_ERROR_ARGUMENT, "the library of %s gave no tensor of DLPack 0.x or 1.x",
                      tensor->name);
        PyErr_Clear();
        return py_raise(&error);
    }
    *view = versioned->tensor;
    *flags = versioned->flags;
    return true;
}

/* The capsule is never marked as used, so its own destructor calls the deleter. */
static bool read_capsule(const py_tensor *tensor, dl_tensor *view, uint64_t *flags) {
    if (!PyCapsule_IsValid(tensor->capsule, "dltensor"))
        return read_versioned(tensor, PyCapsule_GetPointer(tensor->capsule, "dltensor_versioned"), view,
                              flags);
    *view = *(const dl_tensor *)PyCapsule_GetPointer(tensor->capsule, "dltensor");
    return true;
}

/* A table orders nothing, so it serves only where the launch goes to its library's current stream. PyTorch
 * leaves the order of other streams to its users. */
static bool needs_no_ordering(const py_context *context, const dl_exchange *exchange, PyObject *tensor,
                              const py_stream *stream) {
    void *current = NULL;
    if (context->cuda_ordinal < 0 || exchange == stream->source ||
        (exchange->current_stream(DL_CUDA, context->cuda_ordinal, &current) == 0 &&
         current == stream->handle))
        return true;
    PyErr_Clear();
    PyObject *torch = stream->is_named ? PyObject_CallFunctionObjArgs(context->torch_of, tensor, NULL) : NULL;
    bool is_torchs = torch && torch != Py_None;
    Py_XDECREF(torch);
    PyErr_Clear();
    return is_torchs;
}

bool py_view(const py_context *context, py_tensor *tensor, const py_stream *stream, dl_tensor *view,
             uint64_t *flags) {
    *flags = 0;
    const dl_exchange *exchange = exchange_of(context, tensor->object);
    if (exchange && needs_no_ordering(context, exchange, tensor->object, stream)) {
        /* The quicker view has no flags, so it cannot say that a tensor is read-only. */
        bool needs_flags = !exchange->view || (tensor->is_written && !tensor->created);
        if (needs_flags && exchange->export_owned(tensor->object, &tensor->owned) == 0)
            return read_versioned(tensor, tensor->owned, view, flags);
        if (!needs_flags && exchange->view(tensor->object, view) == 0)
            return true;
        tensor->owned = NULL;
        PyErr_Clear(); /* __dlpack__ gives the better reason */
    } else if (context->cuda_ordinal < 0) {
        tensor->capsule = export_plainly(context, tensor);
    }
    if (!tensor->capsule)
        tensor->capsule = PyObject_CallFunction(context->export, "sONi", tensor->name, tensor->object,
                                                PyLong_FromVoidPtr(stream->handle), stream->is_named);
    return tensor->capsule && read_capsule(tensor, view, flags);
}

bool py_mark_overwritten(const py_context *context, const py_tensor *tensor) {
    if (!tensor->object || tensor->created || (PyObject *)Py_TYPE(tensor->object) == context->numpy_array)
        return true;
    PyObject *result = PyObject_CallFunctionObjArgs(context->mark_overwritten, tensor->object, NULL);
    Py_XDECREF(result);
    return result != NULL;
}

void py_release(const py_context *context, const py_tensor *tensors, size_t count) {
    PyObject *type = NULL, *exception = NULL, *traceback = NULL;
    PyErr_Fetch(&type, &exception, &traceback); /* a deleter may run Python code */
    for (const py_tensor *tensor = tensors; tensor < tensors + count; tensor++) {
        if (tensor->owned && tensor->owned->deleter)
            tensor->owned->deleter(tensor->owned);
        Py_XDECREF(tensor->capsule);
        Py_XDECREF(tensor->created);
        if (tensor->allocation) {
            PyThreadState *released = PyEval_SaveThread();
            smf_memory_free(context->context, tensor->allocation);
            PyEval_RestoreThread(released);
        }
    }
    PyErr_Restore(type, exception, traceback);
}

static bool ask_for_handle(PyObject *function, PyObject *argument, void **handle) {
    PyObject *number = PyObject_CallFunctionObjArgs(function, argument, NULL);
    *handle = number ? PyLong_AsVoidPtr(number) : NULL;
    Py_XDECREF(number);
    return !PyErr_Occurred();
}

bool py_find_stream(const py_context *context, PyObject *named, PyObject *tensor, py_stream *stream) {
    *stream = (py_stream){0};
    void *handle = NULL;
    if (named && !ask_for_handle(context->stream_handle, named, &handle))
        return false;
    /* Elsewhere a call is finished when it returns, which is in order with any stream. */
    if (context->cuda_ordinal < 0)
        return true;
    *stream = (py_stream){handle, .is_named = named != NULL};
    if (named || !tensor)
        return true;
    stream->source = exchange_of(context, tensor);
    return stream->source
               ? stream->source->current_stream(DL_CUDA, context->cuda_ordinal, &stream->handle) == 0
               : ask_for_handle(context->current_stream, tensor, &stream->handle);
}

PyObject *py_empty(const py_context *context, const char *name, PyObject *like, const py_shape *shape,
                   int dtype, const py_stream *stream) {
    PyObject *sizes = PyTuple_New(shape->rank);
    for (int axis = 0; sizes && axis < shape->rank; axis++) {
        PyObject *size = PyLong_FromLongLong(shape->sizes[axis]);
        if (!size || PyTuple_SetItem(sizes, axis, size) < 0)
            Py_CLEAR(sizes);
    }
    if ((PyObject *)Py_TYPE(like) != context->numpy_array || !smf_is_dtype(dtype))
        return PyObject_CallFunction(context->empty, "sONsN", name, like, sizes, py_dtype_name(dtype),
                                     stream->is_named ? PyLong_FromVoidPtr(stream->handle)
                                                      : Py_NewRef(Py_None));
    PyObject *type = PyTuple_GetItem(context->numpy_types, dtype);
    PyObject *array =
        sizes && type ? PyObject_CallFunctionObjArgs(context->numpy_empty, sizes, type, NULL) : NULL;
    Py_XDECREF(sizes);
    return array;
}
