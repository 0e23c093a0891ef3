#include "read_only.h"

#include "internal/support.h"
#include "sim/control.h"

#include <stdlib.h>
#include <string.h>

smf_status py_read_elements(const dl_tensor *view, py_elements *elements, smf_error *error) {
    size_t element_bytes = (size_t)view->type.bits * view->type.lanes / 8;
    *elements = (py_elements){element_bytes, .axes = calloc((size_t)view->rank + 1, sizeof(py_axis))};
    if (!elements->axes)
        return SMF_FAIL_MEMORY(error);
    for (int axis = view->rank - 1; axis >= 0; axis--) {
        if (view->shape[axis] == 1)
            continue;
        size_t stride = view->strides ? (size_t)view->strides[axis] * element_bytes : elements->run_bytes;
        if (stride == elements->run_bytes)
            elements->run_bytes *= (size_t)view->shape[axis];
        else if (stride != 0)
            elements->axes[elements->axis_count++] = (py_axis){view->shape[axis], (int64_t)stride};
    }
    return SMF_OK;
}

/* Is any of the view's flags set? With `clears`, it clears them all instead. */
static bool scan(uint8_t *flags, const py_elements *elements, int axes, bool clears) {
    if (axes == 0 && clears)
        memset(flags, 0, elements->run_bytes);
    if (axes == 0)
        return !clears && memchr(flags, SMF_SIM_STORED, elements->run_bytes);
    const py_axis *axis = &elements->axes[axes - 1];
    for (int64_t i = 0; i < axis->count; i++)
        if (scan(flags + i * axis->stride_bytes, elements, axes - 1, clears))
            return true;
    return false;
}

static bool spans_meet(const py_tensor *a, const py_tensor *b) {
    uintptr_t first = (uintptr_t)a->data, second = (uintptr_t)b->data;
    return py_tensor_span(a) > 0 && first < second + py_tensor_span(b) && second < first + py_tensor_span(a);
}

/* A store belongs to a writable tensor's element, else to the read-only one's. One between elements belongs
 * to a writable tensor that spans it, else to the read-only one. */
static smf_status judge(const py_tensor *tensors, const py_elements *elements, size_t count, size_t suspect,
                        bool *is_forbidden, smf_error *error) {
    const py_tensor *read_only = &tensors[suspect];
    size_t span = py_tensor_span(read_only), margin = 0;
    for (const py_tensor *other = tensors; other < tensors + count; other++)
        if (other->is_written && spans_meet(other, read_only) && py_tensor_span(other) > margin)
            margin = py_tensor_span(other);
    uint8_t *room = calloc(span + 2 * margin, 1);
    if (!room)
        return SMF_FAIL_MEMORY(error);
    uint8_t *flags = memcpy(room + margin, read_only->stored, span);
    for (int by_span = 0; by_span <= 1 && !*is_forbidden; by_span++) {
        for (size_t i = 0; i < count; i++) {
            if (!tensors[i].is_written || !spans_meet(&tensors[i], read_only))
                continue;
            py_elements writable =
                by_span ? (py_elements){.run_bytes = py_tensor_span(&tensors[i])} : elements[i];
            scan(flags + ((char *)tensors[i].data - (char *)read_only->data), &writable, writable.axis_count,
                 true);
        }
        py_elements own = by_span ? (py_elements){.run_bytes = span} : elements[suspect];
        *is_forbidden = scan(flags, &own, own.axis_count, false);
    }
    free(room);
    return SMF_OK;
}

smf_status py_find_forbidden_store(const py_tensor *tensors, const py_elements *elements, size_t count,
                                   size_t *found, smf_error *error) {
    for (*found = 0; *found < count; ++*found) {
        const py_tensor *tensor = &tensors[*found];
        if (tensor->is_written || !tensor->stored ||
            !memchr(tensor->stored, SMF_SIM_STORED, py_tensor_span(tensor)))
            continue;
        bool is_forbidden = false;
        SMF_TRY(judge(tensors, elements, count, *found, &is_forbidden, error));
        if (is_forbidden)
            break;
    }
    return SMF_OK;
}
