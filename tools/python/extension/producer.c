#include "producer.h"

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

/* The capsule is never marked as used, so releasing it hands the tensor back. */
static bool read_capsule(const py_tensor *tensor, dl_tensor *view, uint64_t *flags) {
    if (PyCapsule_IsValid(tensor->capsule, "dltensor")) {
        *view = *(const dl_tensor *)PyCapsule_GetPointer(tensor->capsule, "dltensor");
        return true;
    }
    const dl_versioned *versioned = PyCapsule_GetPointer(tensor->capsule, "dltensor_versioned");
    if (!versioned || versioned->major != DL_MAJOR) {
        PyErr_Clear();
        return PyErr_Format(PyExc_BufferError, "the __dlpack__ of %s gave no tensor of DLPack 0.x or 1.x",
                            tensor->name);
    }
    *view = versioned->tensor;
    *flags = versioned->flags;
    return true;
}

bool py_view(const py_context *context, py_tensor *tensor, void *stream, dl_tensor *view, uint64_t *flags) {
    *flags = 0;
    const dl_exchange *exchange = exchange_of(context, tensor->object);
    if (exchange && exchange->view) {
        if (exchange->view(tensor->object, view) == 0)
            return true;
        PyErr_Clear(); /* __dlpack__ gives the better reason */
    } else if (context->cuda_ordinal < 0) {
        tensor->capsule = export_plainly(context, tensor);
    }
    if (!tensor->capsule)
        tensor->capsule = PyObject_CallFunction(context->export, "sON", tensor->name, tensor->object,
                                                PyLong_FromVoidPtr(stream));
    return tensor->capsule && read_capsule(tensor, view, flags);
}

bool py_find_stream(const py_context *context, PyObject *named, PyObject *tensor, void **stream) {
    const dl_exchange *exchange = named ? NULL : exchange_of(context, tensor);
    if (exchange)
        return exchange->current_stream(DL_CUDA, context->cuda_ordinal, stream) == 0;
    PyObject *handle = named ? PyObject_CallFunctionObjArgs(context->stream_handle, named, NULL)
                             : PyObject_CallFunctionObjArgs(context->current_stream, tensor, NULL);
    *stream = handle ? PyLong_AsVoidPtr(handle) : NULL;
    Py_XDECREF(handle);
    return !PyErr_Occurred();
}

PyObject *py_empty(const py_context *context, const char *name, PyObject *like, const py_shape *shape,
                   int dtype, void *const *stream) {
    PyObject *sizes = PyTuple_New(shape->rank);
    for (int axis = 0; sizes && axis < shape->rank; axis++) {
        PyObject *size = PyLong_FromLongLong(shape->sizes[axis]);
        if (!size || PyTuple_SetItem(sizes, axis, size) < 0)
            Py_CLEAR(sizes);
    }
    if ((PyObject *)Py_TYPE(like) != context->numpy_array || dtype >= PY_INT32)
        return PyObject_CallFunction(context->empty, "sONsN", name, like, sizes, py_dtype_name(dtype),
                                     stream ? PyLong_FromVoidPtr(*stream) : Py_NewRef(Py_None));
    PyObject *type = PyTuple_GetItem(context->numpy_types, dtype);
    PyObject *array =
        sizes && type ? PyObject_CallFunctionObjArgs(context->numpy_empty, sizes, type, NULL) : NULL;
    Py_XDECREF(sizes);
    return array;
}
