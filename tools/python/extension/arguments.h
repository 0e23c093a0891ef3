/* Matching a launch's arguments to its parameters, without the tuple and the dict that PyArg_Parse needs. */
#ifndef SMF_PYTHON_ARGUMENTS_H
#define SMF_PYTHON_ARGUMENTS_H

#include "extension.h"

enum {
    PY_MAX_PARAMETERS = 16
};

/* The first parameter is the operation's name, and the last the stream. */
typedef struct py_signature {
    smf_op_kind kind;
    int required, positional; /* how many of the first parameters are that */
    int count;
    const char *names[PY_MAX_PARAMETERS];
} py_signature;

/* Fills values with borrowed references: NULL for an optional one that is absent or None. May raise. */
bool py_match_arguments(const py_signature *signature, PyObject *const *args, Py_ssize_t count,
                        PyObject *keywords, PyObject *values[PY_MAX_PARAMETERS]);

#endif
