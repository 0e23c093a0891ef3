/* The module smforge._native, and its helpers. */
#include "extension.h"

#include "internal/support.h"

#include <string.h>

PyObject *py_import(const char *module, const char *name) {
    PyObject *imported = PyImport_ImportModule(module);
    PyObject *found = imported ? PyObject_GetAttrString(imported, name) : NULL;
    Py_XDECREF(imported);
    return found;
}

PyObject *py_raise(const smf_error *error) {
    PyObject *make = py_import("smforge._errors", "from_status");
    PyObject *exception =
        make ? PyObject_CallFunction(make, "iyi", error->status, error->message, error->driver_result) : NULL;
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
    Py_XDECREF(make);
    return NULL;
}

PyObject *py_take_text(char *text) {
    PyObject *result = PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
    smf_free(text);
    return result;
}

int py_optional_path(PyObject *object, void *bytes) {
    return object == Py_None ? 1 : PyUnicode_FSConverter(object, bytes);
}

const char *py_path(PyObject *bytes) {
    return bytes ? PyBytes_AsString(bytes) : NULL;
}

static int fill(PyObject *module) {
    PyMethodDef *const tables[] = {py_engine_functions, py_builder_functions, py_convert_functions,
                                   py_device_functions, py_fleet_functions,   py_format_functions,
                                   py_table_functions};
    for (size_t i = 0; i < SMF_COUNT_OF(tables); i++)
        if (PyModule_AddFunctions(module, tables[i]) < 0)
            return -1;
    PyObject *context_type = py_context_type();
    int result = PyModule_AddObjectRef(module, "Context", context_type);
    Py_XDECREF(context_type);
    return result < 0 ? result : PyModule_AddStringConstant(module, "version", smf_version());
}

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef_Slot slots[] = {{Py_mod_exec, (void *)fill}, {0}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "smforge._native", .m_slots = slots};
    return PyModuleDef_Init(&definition);
}
