/* Asking a tensor's own library for its memory, its current stream and new tensors. Each call may raise. */
#ifndef SMF_PYTHON_PRODUCER_H
#define SMF_PYTHON_PRODUCER_H

#include "context.h"

/* Where a launch goes. On the host, it is all zeros. */
typedef struct py_stream {
    void *handle;
    bool is_named;             /* by the caller */
    const dl_exchange *source; /* the table that gave it, or NULL */
} py_stream;

/* The stream that the caller named, else the current one of the tensor's library. Either may be NULL. */
bool py_find_stream(const py_context *context, PyObject *named, PyObject *tensor, py_stream *stream);
/* Describes tensor->object, for use on that stream. The view lasts until Python code runs again. */
bool py_view(const py_context *context, py_tensor *tensor, const py_stream *stream, dl_tensor *view,
             uint64_t *flags);
/* Tells the tensor's library that a launch writes to it, so that autograd notices a stale saved tensor. */
bool py_mark_overwritten(const py_context *context, const py_tensor *tensor);
/* Hands back what the tensors hold, and keeps any exception. */
void py_release(const py_context *context, const py_tensor *tensors, size_t count);
/* A new tensor of the same library and device as another, for use on that stream. */
PyObject *py_empty(const py_context *context, const char *name, PyObject *like, const py_shape *shape,
                   int dtype, const py_stream *stream);

#endif
