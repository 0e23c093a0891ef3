/* Rounding between f32 and the types that NumPy lacks. The caller passes the addresses of dense arrays. */
#include "extension.h"

static PyObject *convert(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name = NULL;
    int widen = 0;
    unsigned long long narrow = 0, wide = 0;
    Py_ssize_t count = 0;
    if (!PyArg_ParseTuple(args, "spKKn", &name, &widen, &narrow, &wide, &count))
        return NULL;
    smf_dtype dtype = SMF_DTYPE_DEFAULT;
    smf_error error;
    if (smf_dtype_parse(name, &dtype, &error) != SMF_OK)
        return py_raise(&error);
    PyThreadState *released = PyEval_SaveThread();
    if (widen)
        smf_convert_to_f32(dtype, (float *)(uintptr_t)wide, (const void *)(uintptr_t)narrow, (size_t)count);
    else
        smf_convert_from_f32(dtype, (void *)(uintptr_t)narrow, (const float *)(uintptr_t)wide, (size_t)count);
    PyEval_RestoreThread(released);
    Py_RETURN_NONE;
}

/* The library's own spelling of a data type. */
static PyObject *dtype_name(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name = NULL;
    if (!PyArg_ParseTuple(args, "s", &name))
        return NULL;
    smf_dtype dtype = SMF_DTYPE_DEFAULT;
    smf_error error;
    if (smf_dtype_parse(name, &dtype, &error) != SMF_OK)
        return py_raise(&error);
    return PyUnicode_FromString(smf_dtype_name(dtype));
}

PyMethodDef py_convert_functions[] = {
    {"convert", convert, METH_VARARGS, NULL},
    {"dtype_name", dtype_name, METH_VARARGS, NULL},
    {0},
};
