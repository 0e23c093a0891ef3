/* The formats of a checkpoint's modules, from its config. */
#include "extension.h"

#include "internal/builder.h"
#include "internal/engines.h"

/* The keys of a profile's gemm, or None for dense weights. */
static PyObject *gemm_keys(smf_module_format format) {
    if (!format.weights)
        return Py_BuildValue("");
    return Py_BuildValue("{s:s,s:i,s:O,s:O,s:s}", "weight_format", smf_weight_format_names[format.weights],
                         "group_size", (int)format.group_size, "zero_points",
                         format.zero_points ? Py_True : Py_False, "act_order",
                         format.act_order ? Py_True : Py_False, "activation_scales",
                         smf_activation_scales_names[format.activations]);
}

/* The queries borrow their texts from the tuple, which no other thread can change. */
static PyObject *answer(smf_source source, PyObject *modules, smf_module_query *queries) {
    Py_ssize_t count = PyTuple_Size(modules);
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *pair = PyTuple_GetItem(modules, i);
        if (!PyTuple_Check(pair))
            return PyErr_Format(PyExc_TypeError, "a module is a tuple of its name and its class's name");
        if (!PyArg_ParseTuple(pair, "ss:module_formats", &queries[i].name, &queries[i].class_name))
            return NULL;
    }
    smf_checkpoint_facts facts;
    smf_error error;
    if (PY_WITHOUT_GIL(smf_query_module_formats(source, queries, (size_t)count, &facts, &error)) != SMF_OK)
        return py_raise(&error);
    PyObject *formats = PyList_New(count);
    for (Py_ssize_t i = 0; formats && i < count; i++) {
        PyObject *keys = gemm_keys(queries[i].format);
        if (!keys || PyList_SetItem(formats, i, keys) != 0)
            Py_CLEAR(formats);
    }
    return formats ? Py_BuildValue("{s:N,s:z,s:z,s:O}", "formats", formats, "method", facts.method,
                                   "checkpoint_format", facts.checkpoint_format, "fp8_cache",
                                   facts.has_fp8_cache ? Py_True : Py_False)
                   : NULL;
}

static PyObject *module_formats(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *config = NULL, *given = NULL, *path = NULL;
    if (!PyArg_ParseTuple(args, "OO:module_formats", &config, &given))
        return NULL;
    smf_source source = {.name = "config.json"};
    if (PyBytes_Check(config)) {
        source.bytes = PyBytes_AsString(config);
        source.size = (size_t)PyBytes_Size(config);
    } else if (PyUnicode_FSConverter(config, &path)) {
        source.name = PyBytes_AsString(path);
    } else {
        return NULL;
    }
    PyObject *modules = PySequence_Tuple(given), *result = NULL;
    if (modules) {
        smf_module_query *queries = PyMem_Calloc((size_t)PyTuple_Size(modules) + 1, sizeof *queries);
        result = queries ? answer(source, modules, queries) : PyErr_NoMemory();
        PyMem_Free(queries);
    }
    Py_XDECREF(modules);
    Py_XDECREF(path);
    return result;
}

static PyObject *quantisation_files(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    Py_ssize_t count = 0;
    while (smf_quantisation_file_at((size_t)count))
        count++;
    PyObject *names = PyTuple_New(count);
    for (Py_ssize_t i = 0; names && i < count; i++) {
        PyObject *name = PyUnicode_FromString(smf_quantisation_file_at((size_t)i));
        if (!name || PyTuple_SetItem(names, i, name) != 0)
            Py_CLEAR(names);
    }
    return names;
}

PyMethodDef py_format_functions[] = {{"module_formats", module_formats, METH_VARARGS, NULL},
                                     {"quantisation_files", quantisation_files, METH_NOARGS, NULL},
                                     {0}};
