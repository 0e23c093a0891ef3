/* Loading, saving and describing engines. */
#include "extension.h"

#define CAPSULE_NAME "smforge.engine"

static void close_engine(PyObject *capsule) {
    smf_engine_close(PyCapsule_GetPointer(capsule, CAPSULE_NAME));
}

PyObject *py_wrap_engine(smf_engine *engine) {
    PyObject *capsule = PyCapsule_New(engine, CAPSULE_NAME, close_engine);
    if (!capsule)
        smf_engine_close(engine);
    return capsule;
}

int py_unwrap_engine(PyObject *capsule, void *engine) {
    *(smf_engine **)engine = PyCapsule_GetPointer(capsule, CAPSULE_NAME);
    return *(smf_engine **)engine != NULL;
}

static PyObject *open_engine(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *path = NULL;
    if (!PyArg_ParseTuple(args, "O&", PyUnicode_FSConverter, &path))
        return NULL;
    const char *text = py_path(path);
    smf_engine *engine = NULL;
    smf_error error;
    smf_status status = PY_WITHOUT_GIL(smf_engine_open(text, &engine, &error));
    Py_DECREF(path);
    return status == SMF_OK ? py_wrap_engine(engine) : py_raise(&error);
}

static PyObject *from_bytes(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *bytes = NULL;
    Py_ssize_t size = 0;
    if (!PyArg_ParseTuple(args, "y#", &bytes, &size))
        return NULL;
    smf_engine *engine = NULL;
    smf_error error;
    smf_status status = PY_WITHOUT_GIL(smf_engine_from_memory(bytes, (size_t)size, &engine, &error));
    return status == SMF_OK ? py_wrap_engine(engine) : py_raise(&error);
}

static PyObject *save(PyObject *Py_UNUSED(module), PyObject *args) {
    smf_engine *engine = NULL;
    PyObject *path = NULL;
    if (!PyArg_ParseTuple(args, "O&O&", py_unwrap_engine, &engine, PyUnicode_FSConverter, &path))
        return NULL;
    const char *text = py_path(path);
    smf_error error;
    smf_status status = PY_WITHOUT_GIL(smf_engine_save(engine, text, &error));
    Py_DECREF(path);
    return status == SMF_OK ? Py_NewRef(Py_None) : py_raise(&error);
}

static PyObject *to_bytes(PyObject *Py_UNUSED(module), PyObject *capsule) {
    smf_engine *engine = NULL;
    if (!py_unwrap_engine(capsule, &engine))
        return NULL;
    void *bytes = NULL;
    size_t size = 0;
    smf_error error;
    if (PY_WITHOUT_GIL(smf_engine_to_memory(engine, &bytes, &size, &error)) != SMF_OK)
        return py_raise(&error);
    PyObject *result = PyBytes_FromStringAndSize(bytes, (Py_ssize_t)size);
    smf_free(bytes);
    return result;
}

static PyObject *plan_json(PyObject *Py_UNUSED(module), PyObject *capsule) {
    smf_engine *engine = NULL;
    if (!py_unwrap_engine(capsule, &engine))
        return NULL;
    char *json = NULL;
    smf_error error;
    smf_status status = PY_WITHOUT_GIL(smf_plan_to_json(smf_engine_plan(engine), &json, &error));
    return status == SMF_OK ? py_take_text(json) : py_raise(&error);
}

PyMethodDef py_engine_functions[] = {
    {"open_engine", open_engine, METH_VARARGS, NULL},
    {"from_bytes", from_bytes, METH_VARARGS, NULL},
    {"save", save, METH_VARARGS, NULL},
    {"to_bytes", to_bytes, METH_O, NULL},
    {"plan_json", plan_json, METH_O, NULL},
    {0},
};
