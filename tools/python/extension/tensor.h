/* A caller's tensor, checked against what an operation wants of it. */
#ifndef SMF_PYTHON_TENSOR_H
#define SMF_PYTHON_TENSOR_H

#include "extension.h"

#include "dlpack.h"

#include "internal/engines.h"

enum {
    PY_ANY = -1,               /* in place of an axis's size: any size will do */
    PY_BYTES = SMF_FORMAT_END, /* in place of a format's number: any type will do */
};

typedef struct py_shape {
    int rank;
    int64_t sizes[2 * SMF_MAX_RANK]; /* with room for leading axes */
    bool may_drop_head;              /* [tokens, width] will do for [tokens, 1, width] */
} py_shape;

#define PY_SHAPE(...)                                                                                        \
    ((py_shape){.rank = sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), .sizes = {__VA_ARGS__}})

typedef struct py_tensor {
    const char *name;
    PyObject *object; /* borrowed; NULL if the caller gave none */
    void *data;
    void *address; /* what the library gets: data, or its copy on a simulated device */
    int dtype;
    int element_bytes;
    int rank;
    int64_t shape[SMF_MAX_RANK];
    int64_t strides[SMF_MAX_RANK]; /* 0, the library's "densely packed", where no step is ever taken */
    bool is_written, is_workspace;
    const uint8_t *stored; /* on a simulated device: a flag for each byte, which a store sets */
    bool is_changed;       /* on a simulated device: stored bytes have come back */

    /* What a call releases at its end. */
    PyObject *capsule, *created;
    dl_versioned *owned;
    void *allocation;
} py_tensor;

typedef struct py_joined_axes {
    int64_t shape[SMF_MAX_RANK], strides[SMF_MAX_RANK];
} py_joined_axes;

/* Lowers a view to that rank by joining its first axes, which it gives in *leading. The view then points into
 * *joined. It does nothing where that would take a copy, or to more than SMF_MAX_RANK axes. */
void py_join_leading_axes(dl_tensor *view, int rank, py_joined_axes *joined, py_shape *leading);

/* Each of these fails with a message that starts with the tensor's name. */

/* Records where its first element is. */
smf_status py_read_place(py_tensor *tensor, const dl_tensor *given, uint64_t flags, int cuda_ordinal,
                         smf_error *error);
/* Accepts dtype or alternative, and records which it is. */
smf_status py_read_dtype(py_tensor *tensor, const dl_tensor *given, int dtype, int alternative,
                         smf_error *error);
/* Records the shape and the strides. */
smf_status py_read_layout(py_tensor *tensor, const dl_tensor *given, const py_shape *wanted,
                          smf_error *error);
/* Takes a tensor of any type and rank as the bytes from its first element to its last. */
smf_status py_read_as_bytes(py_tensor *tensor, const dl_tensor *given, smf_error *error);

/* "f16", "int32" and so on. */
const char *py_dtype_name(int dtype);
/* The shape without the axis before its last. */
py_shape py_without_heads(const py_shape *shape);
int64_t py_tensor_elements(const py_tensor *tensor);
/* Bytes from its first element to the end of its last. */
size_t py_tensor_span(const py_tensor *tensor);
bool py_tensor_is_dense(const py_tensor *tensor);

#endif
