/* What the files of smforge._native share. It uses only Python's stable ABI. */
#ifndef SMF_PYTHON_EXTENSION_H
#define SMF_PYTHON_EXTENSION_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <smforge/smforge.h>

/* Evaluates a call into the library, and lets other threads run meanwhile. */
#define PY_WITHOUT_GIL(call)                                                                                 \
    __extension__({                                                                                          \
        PyThreadState *released = PyEval_SaveThread();                                                       \
        smf_status unlocked_status = (call);                                                                 \
        PyEval_RestoreThread(released);                                                                      \
        unlocked_status;                                                                                     \
    })

/* A function of any calling convention, as a method table holds it. */
#define PY_METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* A new reference to an attribute of one of the package's modules. */
PyObject *py_import(const char *module, const char *name);
/* Raises the exception that stands for the error's status. Gives NULL. */
PyObject *py_raise(const smf_error *error);
/* Frees text that the library returned, and gives it as a str. */
PyObject *py_take_text(char *text);
/* A converter for "O&": a path or None to a new reference to bytes, or NULL. */
int py_optional_path(PyObject *object, void *bytes);
/* The text of such bytes, or NULL. */
const char *py_path(PyObject *bytes);

/* Python holds an engine as a capsule, which closes it. */
PyObject *py_wrap_engine(smf_engine *engine);
/* A converter for "O&". */
int py_unwrap_engine(PyObject *capsule, void *engine);

extern PyMethodDef py_engine_functions[], py_builder_functions[], py_convert_functions[],
    py_device_functions[], py_fleet_functions[], py_format_functions[], py_table_functions[];
PyObject *py_context_type(void);

#endif
