/* Asking a tensor's own library for its memory, its current stream and new tensors. Each call may raise. */
#ifndef SMF_PYTHON_PRODUCER_H
#define SMF_PYTHON_PRODUCER_H

#include "context.h"

/* Describes tensor->object, for use on that stream. The view lasts until Python code runs again. */
bool py_view(const py_context *context, py_tensor *tensor, void *stream, dl_tensor *view, uint64_t *flags);
/* The stream that the caller named, else the current one of the tensor's library. */
bool py_find_stream(const py_context *context, PyObject *named, PyObject *tensor, void **stream);
/* A new tensor of the same library and device as another. stream is NULL for the current one. */
PyObject *py_empty(const py_context *context, const char *name, PyObject *like, const py_shape *shape,
                   int dtype, void *const *stream);

#endif
