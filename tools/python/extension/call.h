/* One launch from Python: its tensors, its stream and its workspace.
 * After a failure, which has raised, every step does nothing and gives an empty tensor. Only the first
 * failure is reported. Parameters go by their index in the signature. */
#ifndef SMF_PYTHON_CALL_H
#define SMF_PYTHON_CALL_H

#include "arguments.h"
#include "producer.h"
#include "staging.h"

#include "internal/support.h"

typedef struct py_call {
    py_context *context;
    const py_signature *signature;
    const py_op *op;
    const smf_op_desc *desc;
    bool failed;
    py_stream stream;
    PyObject *values[PY_MAX_PARAMETERS];
    py_shape leading; /* the axes that count the first tensor's rows; of rank 0 unless there are several */
    int tensor_count;
    py_tensor tensors[PY_MAX_PARAMETERS];
    smf_error error;
} py_call;

/* If this fails there is nothing to end. */
bool py_begin(py_call *call, py_context *context, const py_signature *signature, PyObject *const *args,
              Py_ssize_t count, PyObject *keywords);
/* Raises ArgumentError, unless the call has failed already. */
void py_refuse(py_call *call, const char *format, ...) SMF_PRINTF(2);

/* An absent tensor is empty, and has no address. */
const py_tensor *py_input(py_call *call, int parameter, int dtype, py_shape shape);
/* The same, for a tensor that the call writes to. */
const py_tensor *py_update(py_call *call, int parameter, int dtype, py_shape shape);
/* An absent one is created. Its type is the one asked for; if that is 0, the operation's or the given f32. */
const py_tensor *py_output(py_call *call, int parameter, int dtype, py_shape shape);
/* For an output of which a launch may leave rows unwritten: fills it with zeros if the call created it. */
void py_clear_if_created(py_call *call, const py_tensor *output);
/* For tensors that the library takes without strides. Gives the tensor. */
const py_tensor *py_dense(py_call *call, const py_tensor *tensor);
/* Both give 0 for an absent argument. */
smf_dtype py_dtype(py_call *call, int parameter);
int64_t py_integer(py_call *call, int parameter);
/* The caller's, else one that serves a call of that shape. */
const py_tensor *py_workspace(py_call *call, int parameter, const smf_call_shape *shape, size_t *bytes);
/* Settles every tensor's address. It comes after the last tensor, since any two may share memory. */
void py_place(py_call *call);

/* Makes the call without the GIL. args is the struct of the operation's kind. */
void py_launch_call(py_call *call, const void *args);
/* Releases all that the call holds. */
void py_end(py_call *call);

#endif
