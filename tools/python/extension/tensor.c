#include "tensor.h"

#include "internal/support.h"

#include <inttypes.h>
#include <string.h>

static const uint8_t dlpack_codes[] = {[SMF_ENCODING_INTEGER] = DL_INT,
                                       [SMF_ENCODING_IEEE] = DL_FLOAT,
                                       [SMF_ENCODING_BFLOAT] = DL_BFLOAT,
                                       [SMF_ENCODING_FINITE] = DL_FLOAT8_E4M3FN,
                                       [SMF_ENCODING_OPAQUE] = DL_UINT};

/* NumPy lacks these formats, so unsigned integers may hold their bits. */
static bool may_be_unsigned(int dtype) {
    const smf_number_format *format = smf_number_format_of(dtype);
    return format && (format->encoding == SMF_ENCODING_BFLOAT || format->encoding == SMF_ENCODING_FINITE);
}

const char *py_dtype_name(int dtype) {
    return dtype == PY_BYTES ? "uint8" : smf_number_format_of(dtype)->name;
}

static void append_device(smf_error *error, const dl_tensor *given) {
    if (given->device_type == DL_CPU || given->device_type == DL_CUDA_HOST)
        smf_error_append(error, "the host");
    else if (given->device_type == DL_CUDA)
        smf_error_append(error, "cuda:%d", given->device_id);
    else if (given->device_type == DL_CUDA_MANAGED) /* its device_id is always 0 */
        smf_error_append(error, "a GPU, in managed memory");
    else
        smf_error_append(error, "a device of DLPack type %d", given->device_type);
}

static smf_status check_device(const py_tensor *tensor, const dl_tensor *given, int cuda_ordinal,
                               smf_error *error) {
    int32_t type = given->device_type;
    if (cuda_ordinal < 0 ? type == DL_CPU || type == DL_CUDA_HOST
                         : (type == DL_CUDA && given->device_id == cuda_ordinal) || type == DL_CUDA_MANAGED)
        return SMF_OK;
    smf_error_set(error, SMF_ERROR_ARGUMENT, "%s is on ", tensor->name);
    append_device(error, given);
    smf_error_append(error, ", and must be on ");
    append_device(
        error, &(dl_tensor){.device_type = cuda_ordinal < 0 ? DL_CPU : DL_CUDA, .device_id = cuda_ordinal});
    smf_error_append(error, "; move it, or bind the engine to its device");
    return SMF_ERROR_ARGUMENT;
}

smf_status py_read_place(py_tensor *tensor, const dl_tensor *given, uint64_t flags, int cuda_ordinal,
                         smf_error *error) {
    SMF_TRY(check_device(tensor, given, cuda_ordinal, error));
    /* A copy is released when the call returns, which on a GPU is before the kernel has read it. */
    if (flags & DL_IS_COPIED && (tensor->is_written || cuda_ordinal >= 0))
        return SMF_FAIL(
            error, SMF_ERROR_ARGUMENT,
            "the library of %s gives only a temporary copy of it; pass a tensor that it can share",
            tensor->name);
    if (flags & DL_READ_ONLY && tensor->is_written)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "%s is read-only, and this call writes to it",
                        tensor->name);
    tensor->address = tensor->data = given->data ? (char *)given->data + given->byte_offset : NULL;
    return SMF_OK;
}

static bool has_dtype(dl_type type, int dtype) {
    if (dtype == PY_BYTES)
        return type.lanes == 1 && type.bits > 0 && type.bits % 8 == 0;
    const smf_number_format *format = smf_number_format_of(dtype);
    return type.lanes == 1 && type.bits == format->bits &&
           (type.code == dlpack_codes[format->encoding] || (type.code == DL_UINT && may_be_unsigned(dtype)));
}

static void append_type(smf_error *error, dl_type type) {
    static const char *const families[] = {
        [DL_INT] = "int",   [DL_UINT] = "uint",       [DL_FLOAT] = "f",         [DL_BFLOAT] = "bf",
        [DL_BOOL] = "bool", [DL_COMPLEX] = "complex", [DL_FLOAT8_E4M3FN] = "fp"};
    if (type.code < SMF_COUNT_OF(families) && families[type.code] && type.lanes == 1)
        smf_error_append(error, "%s%d", families[type.code], type.bits);
    else if (type.code == DL_FLOAT8_E5M2 && type.lanes == 1)
        smf_error_append(error, "E5M2");
    else
        smf_error_append(error, "of DLPack type %d (%d x %d bits)", type.code, type.lanes, type.bits);
}

smf_status py_read_dtype(py_tensor *tensor, const dl_tensor *given, int dtype, int alternative,
                         smf_error *error) {
    tensor->element_bytes = given->type.bits / 8;
    tensor->dtype = has_dtype(given->type, dtype) ? dtype : alternative;
    if (has_dtype(given->type, tensor->dtype))
        return SMF_OK;
    smf_error_set(error, SMF_ERROR_ARGUMENT, "%s is ", tensor->name);
    append_type(error, given->type);
    smf_error_append(error, ", and must be %s", py_dtype_name(dtype));
    if (alternative != dtype)
        smf_error_append(error, " or %s", py_dtype_name(alternative));
    if (may_be_unsigned(dtype))
        smf_error_append(error, "; in NumPy, pass smforge.from_f32(%s, \"%s\")", tensor->name,
                         py_dtype_name(dtype));
    return SMF_ERROR_ARGUMENT;
}

static void append_sizes(smf_error *error, const int64_t *sizes, int rank) {
    smf_error_append(error, "[");
    for (int axis = 0; axis < rank; axis++) {
        const char *separator = axis ? ", " : "";
        if (sizes[axis] == PY_ANY)
            smf_error_append(error, "%sany", separator);
        else
            smf_error_append(error, "%s%" PRId64, separator, sizes[axis]);
    }
    smf_error_append(error, "]");
}

static smf_status read_shape(py_tensor *tensor, const dl_tensor *given, const py_shape *wanted,
                             smf_error *error) {
    bool fits = given->rank == wanted->rank;
    for (int axis = 0; fits && axis < wanted->rank; axis++) {
        tensor->shape[axis] = given->shape[axis];
        fits = wanted->sizes[axis] == PY_ANY ? given->shape[axis] >= 0
                                             : wanted->sizes[axis] == given->shape[axis];
    }
    tensor->rank = wanted->rank;
    if (fits)
        return SMF_OK;
    smf_error_set(error, SMF_ERROR_ARGUMENT, "%s has shape ", tensor->name);
    append_sizes(error, given->shape, given->rank);
    smf_error_append(error, ", and must have ");
    append_sizes(error, wanted->sizes, wanted->rank);
    return SMF_ERROR_ARGUMENT;
}

static bool is_empty(const int64_t *sizes, int rank) {
    for (int axis = 0; axis < rank; axis++)
        if (sizes[axis] <= 0)
            return true;
    return false;
}

static smf_status check_extent(const py_tensor *tensor, int64_t size, int64_t stride, smf_error *error) {
    int64_t extent = 0;
    if (smf_checked_mul(size, stride, &extent) && extent <= SMF_MAX_EXTENT)
        return SMF_OK;
    return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                    "%s has an axis of %" PRId64 " with stride %" PRId64 ", which no memory holds",
                    tensor->name, size, stride);
}

void py_join_leading_axes(dl_tensor *view, int rank, py_joined_axes *joined, py_shape *leading) {
    int count = view->rank - rank + 1;
    if (count < 2 || count > SMF_MAX_RANK || !view->strides)
        return;
    int64_t rows = 1, stride = 0;
    for (int axis = count - 1; axis >= 0; rows *= view->shape[axis--]) {
        if (rows == 1)
            stride = view->strides[axis];
        else if (view->shape[axis] != 1 && view->strides[axis] != rows * stride)
            return;
    }
    leading->rank = count;
    memcpy(leading->sizes, view->shape, (size_t)count * sizeof rows);
    for (int axis = 0; axis < rank; axis++) {
        joined->shape[axis] = axis ? view->shape[count - 1 + axis] : rows;
        joined->strides[axis] = axis ? view->strides[count - 1 + axis] : stride;
    }
    view->rank = rank;
    view->shape = joined->shape;
    view->strides = joined->strides;
}

smf_status py_read_layout(py_tensor *tensor, const dl_tensor *given, const py_shape *wanted,
                          smf_error *error) {
    py_shape shape =
        wanted->may_drop_head && given->rank != wanted->rank ? py_without_heads(wanted) : *wanted;
    SMF_TRY(read_shape(tensor, given, &shape, error));
    if (is_empty(tensor->shape, tensor->rank))
        return SMF_OK;
    int64_t packed = 1;
    for (int axis = tensor->rank - 1; axis >= 0; packed *= tensor->shape[axis--]) {
        if (tensor->shape[axis] == 1)
            continue;
        SMF_TRY(check_extent(tensor, tensor->shape[axis], packed, error));
        int64_t stride = given->strides ? given->strides[axis] : packed;
        bool is_last = axis == tensor->rank - 1;
        if (is_last ? stride != 1 : stride < 1)
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                            "%s has stride %" PRId64 " on axis %d, and must have %s; check the order of its "
                            "axes (a weight is [n, k]), or pass a contiguous copy",
                            tensor->name, stride, axis, is_last ? "1" : "a positive one");
        SMF_TRY(check_extent(tensor, tensor->shape[axis], stride, error));
        tensor->strides[axis] = stride;
    }
    return SMF_OK;
}

smf_status py_read_as_bytes(py_tensor *tensor, const dl_tensor *given, smf_error *error) {
    int64_t bits = (int64_t)given->type.bits * given->type.lanes, span = !is_empty(given->shape, given->rank);
    if (bits % 8 != 0)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "%s has elements of %" PRId64 " bits; view it as bytes",
                        tensor->name, bits);
    for (int axis = given->rank - 1; span > 0 && axis >= 0; axis--) {
        int64_t stride = given->strides ? given->strides[axis] : span, steps = given->shape[axis] - 1;
        if (steps > 0 && stride < 0)
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                            "%s has a negative stride on axis %d; pass a contiguous copy", tensor->name,
                            axis);
        SMF_TRY(check_extent(tensor, steps, stride, error));
        span += steps * stride;
        SMF_TRY(check_extent(tensor, span, bits / 8, error));
    }
    tensor->rank = tensor->element_bytes = 1;
    tensor->shape[0] = span * (bits / 8);
    tensor->strides[0] = 1;
    return SMF_OK;
}

py_shape py_without_heads(const py_shape *shape) {
    py_shape shorter = {.rank = shape->rank - 1};
    memcpy(shorter.sizes, shape->sizes, sizeof shorter.sizes);
    shorter.sizes[shorter.rank - 1] = shape->sizes[shorter.rank];
    return shorter;
}

int64_t py_tensor_elements(const py_tensor *tensor) {
    int64_t elements = !is_empty(tensor->shape, tensor->rank);
    for (int axis = 0; axis < tensor->rank; axis++)
        elements *= tensor->shape[axis];
    return elements;
}

size_t py_tensor_span(const py_tensor *tensor) {
    if (py_tensor_elements(tensor) == 0)
        return 0;
    int64_t last = 0;
    for (int axis = 0; axis < tensor->rank; axis++)
        last += (tensor->shape[axis] - 1) * tensor->strides[axis];
    return (size_t)(last + 1) * (size_t)tensor->element_bytes;
}

bool py_tensor_is_dense(const py_tensor *tensor) {
    int64_t packed = 1;
    for (int axis = tensor->rank - 1; axis >= 0; packed *= tensor->shape[axis--])
        if (tensor->strides[axis] != 0 && tensor->strides[axis] != packed)
            return false;
    return true;
}
