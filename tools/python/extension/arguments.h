/* The parameters of each kind's method, which follow from its tables, and matching a call's arguments to them
 * without the tuple and the dict that PyArg_Parse needs. */
#ifndef SMF_PYTHON_ARGUMENTS_H
#define SMF_PYTHON_ARGUMENTS_H

#include "extension.h"

#include "internal/engines.h"

enum {
    PY_MAX_PARAMETERS = SMF_MAX_OPERANDS + 8,
    PY_DOC_BYTES = 1024,
};

typedef struct py_parameter {
    const char *name;
    const smf_operand *operand; /* at most one of these two is set */
    const smf_size *bound;
} py_parameter;

/* The first parameter is the operation's name, the second a tensor, and the last the stream. */
typedef struct py_signature {
    const smf_kind *kind;
    int required, positional; /* how many of the first parameters are that */
    int count;
    py_parameter parameters[PY_MAX_PARAMETERS];
    /* The index of each operand's parameter, and of these two; 0 if the kind has none. */
    int operands[SMF_MAX_OPERANDS], out_dtype, workspace;
    char doc[PY_DOC_BYTES]; /* inspect.signature reads its start */
} py_signature;

/* Call it with the GIL. */
const py_signature *py_signature_of(smf_op_kind kind);

/* An output that the method returns. If the caller gives none, it is created, or is the input that it
 * replaces. */
static inline bool py_is_returned(const smf_operand *operand) {
    return operand->role == SMF_WRITTEN && operand->presence != SMF_OPTIONAL;
}

/* Fills values with borrowed references: NULL for an optional one that is absent or None. May raise. */
bool py_match_arguments(const py_signature *signature, PyObject *const *args, Py_ssize_t count,
                        PyObject *keywords, PyObject *values[PY_MAX_PARAMETERS]);

#endif
