/* Asking a tensor's own library for its memory and its current stream. Both calls may raise. */
#ifndef SMF_PYTHON_PRODUCER_H
#define SMF_PYTHON_PRODUCER_H

#include "context.h"

/* Describes tensor->object, for use on that stream. The view lasts until Python code runs again. */
bool py_view(const py_context *context, py_tensor *tensor, void *stream, dl_tensor *view, uint64_t *flags);
/* The stream that the caller named, else the current one of the tensor's library. */
bool py_find_stream(const py_context *context, PyObject *named, PyObject *tensor, void **stream);

#endif
