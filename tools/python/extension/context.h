/* smforge._native.Context. After binding, its members change only under the GIL. */
#ifndef SMF_PYTHON_CONTEXT_H
#define SMF_PYTHON_CONTEXT_H

#include "simulator.h"

typedef struct py_op {
    const smf_op *op;
    smf_op_details details;
} py_op;

typedef struct py_context {
    PyObject base;
    smf_context *context;
    int cuda_ordinal; /* -1 where tensors are on the host */
    py_simulator simulator;
    bool takes_leading_axes; /* several axes may count the first tensor's rows, and a created result has them
                                too */
    /* Once it is closed, the last method that still runs frees the device, and then unlocks `unfreed`. */
    bool is_closed;
    size_t running_methods;
    PyThread_type_lock unfreed;
    smf_error unreported;  /* what the last synchronisation said */
    bool has_raised_fault; /* a kernel's fault sticks, and closing does not raise it again */
    py_op *ops;
    PyObject *op_indices; /* by name */
    PyObject *exchanges;  /* by tensor type: the capsule of its table, or None */
    /* From smforge._tensors, which does what is too rare or too particular to one library for C. */
    PyObject *export, *empty, *stream_handle, *current_stream, *torch_of, *mark_overwritten, *dtype_text;
    PyObject *numpy_array, *numpy_empty, *numpy_types; /* the last by smf_dtype */
    /* What a call of __dlpack__ on the host takes. */
    PyObject *dlpack_name, *dlpack_args, *dlpack_keywords;
} py_context;

/* Do its host tensors get copied to a simulated GPU? */
static inline bool py_stages_tensors(const py_context *context) {
    return context->simulator.library != NULL;
}

/* Raises the error, with all that a simulator knows of it. Gives NULL. */
PyObject *py_context_raise(py_context *context, smf_error *error);
/* Raises and gives NULL if there is none of that name. */
const py_op *py_find_op(const py_context *context, PyObject *name);

/* The method that launches each kind of operation. */
PyObject *py_launch(py_context *context, smf_op_kind kind, PyObject *const *args, Py_ssize_t count,
                    PyObject *keywords);

PyObject *py_packed_bytes(py_context *context, PyObject *args);
PyObject *py_pack(py_context *context, PyObject *args);

/* The methods for users' own kernels. */
PyObject *py_kernel_names(py_context *context, PyObject *unused);
PyObject *py_describe_kernel(py_context *context, PyObject *args);
PyObject *py_launch_kernel(py_context *context, PyObject *args);

#endif
