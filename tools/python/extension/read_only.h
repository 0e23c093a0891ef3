/* Finding a user's kernel's stores to read-only arguments, on a simulated GPU. */
#ifndef SMF_PYTHON_READ_ONLY_H
#define SMF_PYTHON_READ_ONLY_H

#include "tensor.h"

typedef struct py_axis {
    int64_t count, stride_bytes;
} py_axis;

/* Which bytes of its span a view of any rank holds. A span alone cannot tell views that interleave apart. */
typedef struct py_elements {
    size_t run_bytes;
    py_axis *axes; /* innermost first; the caller's to free */
    int axis_count;
} py_elements;

/* For a view that py_read_as_bytes has accepted. */
smf_status py_read_elements(const dl_tensor *view, py_elements *elements, smf_error *error);
/* Gives in *found the index of a read-only tensor that was stored to, or count. Memory that the call also got
 * as a writable tensor is writable. */
smf_status py_find_forbidden_store(const py_tensor *tensors, const py_elements *elements, size_t count,
                                   size_t *found, smf_error *error);

#endif
