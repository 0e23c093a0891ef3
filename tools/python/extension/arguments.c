#include "arguments.h"

#include <string.h>

static bool match_keyword(const py_signature *signature, PyObject *keyword, PyObject *value,
                          PyObject **values) {
    const char *text = PyUnicode_AsUTF8AndSize(keyword, NULL);
    if (!text)
        return false;
    int index = signature->count - 1;
    while (index >= 0 && (*text != *signature->names[index] || strcmp(text, signature->names[index]) != 0))
        index--;
    if (index < 0 || values[index])
        return PyErr_Format(PyExc_TypeError, "%s() got %s argument '%s'", smf_op_kind_name(signature->kind),
                            index < 0 ? "an unexpected keyword" : "multiple values for", text);
    values[index] = value;
    return true;
}

bool py_match_arguments(const py_signature *signature, PyObject *const *args, Py_ssize_t count,
                        PyObject *keywords, PyObject *values[PY_MAX_PARAMETERS]) {
    if (count > signature->positional)
        return PyErr_Format(PyExc_TypeError, "%s() takes at most %d positional arguments, and got %zd",
                            smf_op_kind_name(signature->kind), signature->positional, count);
    for (int i = 0; i < signature->count; i++)
        values[i] = i < count ? args[i] : NULL;
    for (Py_ssize_t i = keywords ? PyTuple_Size(keywords) : 0; i-- > 0;)
        if (!match_keyword(signature, PyTuple_GetItem(keywords, i), args[count + i], values))
            return false;
    for (int i = 0; i < signature->count; i++) {
        if (values[i] == Py_None)
            values[i] = NULL;
        if (!values[i] && i < signature->required)
            return PyErr_Format(PyExc_TypeError, "%s() needs the argument '%s'",
                                smf_op_kind_name(signature->kind), signature->names[i]);
    }
    return true;
}
