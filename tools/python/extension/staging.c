#include "staging.h"

#include "internal/calls.h"
#include "internal/support.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* A copy keeps its place within this many bytes, so that it is refused where a GPU would refuse it. */
    KEPT_ALIGNMENT = 16,
    DOWNLOAD_BYTES = 8192,
};

static uintptr_t start_of(const py_tensor *tensor) {
    return (uintptr_t)tensor->data;
}

static int by_address(const void *a, const void *b) {
    uintptr_t left = start_of(*(py_tensor *const *)a), right = start_of(*(py_tensor *const *)b);
    return (left > right) - (left < right);
}

/* NumPy aligns to less than a workspace needs, so its group moves to suit it where that misaligns no tensor.
 */
static size_t offset_in_allocation(py_tensor *const *group, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (group[i]->is_workspace && (count == 1 || start_of(group[i]) % KEPT_ALIGNMENT == 0))
            return (start_of(group[0]) - start_of(group[i])) % SMF_WORKSPACE_ALIGNMENT;
    return start_of(group[0]) % KEPT_ALIGNMENT;
}

/* The first tensors of a sorted list whose spans join up get one allocation. Gives their number in *count. */
static smf_status place_group(const smf_context *context, py_tensor *const *sorted, size_t *count,
                              smf_error *error) {
    uintptr_t start = start_of(sorted[0]), end = start + py_tensor_span(sorted[0]);
    size_t members = 1;
    for (; members < *count && start_of(sorted[members]) < end; members++) {
        uintptr_t own_end = start_of(sorted[members]) + py_tensor_span(sorted[members]);
        end = own_end > end ? own_end : end;
    }
    *count = members;
    size_t offset = offset_in_allocation(sorted, members);
    SMF_TRY(smf_memory_alloc(context, offset + (end - start), &sorted[0]->allocation, error));
    for (size_t i = 0; i < members; i++)
        sorted[i]->address = (char *)sorted[0]->allocation + offset + (start_of(sorted[i]) - start);
    return SMF_OK;
}

smf_status py_staging_place(const py_context *context, py_tensor *tensors, size_t count, smf_error *error) {
    py_tensor **sorted = (py_tensor **)calloc(count + 1, sizeof(void *));
    if (!sorted)
        return SMF_FAIL_MEMORY(error);
    size_t wanted = 0;
    for (py_tensor *tensor = tensors; tensor < tensors + count; tensor++)
        if (py_tensor_span(tensor) > 0)
            sorted[wanted++] = tensor;
    qsort((void *)sorted, wanted, sizeof(void *), by_address);
    smf_status status = SMF_OK;
    for (size_t placed = 0, members = 0; status == SMF_OK && placed < wanted; placed += members) {
        members = wanted - placed;
        status = place_group(context->context, sorted + placed, &members, error);
    }
    free((void *)sorted);
    return status;
}

/* Nobody needs what a workspace holds, before a call or after it. */
static size_t copied_bytes(const py_tensor *tensor) {
    return tensor->is_workspace ? 0 : py_tensor_span(tensor);
}

smf_status py_staging_begin(py_context *context, py_tensor *tensors, size_t count, smf_error *error) {
    PyThread_acquire_lock(context->simulator.in_use, WAIT_LOCK);
    for (const py_tensor *tensor = tensors; tensor < tensors + count; tensor++)
        SMF_TRY(
            smf_memory_upload(context->context, tensor->address, tensor->data, copied_bytes(tensor), error));
    for (py_tensor *tensor = tensors; tensor < tensors + count; tensor++)
        if (copied_bytes(tensor) > 0 &&
            !(tensor->stored = context->simulator.control.track_stores((uintptr_t)tensor->address)))
            return SMF_FAIL_MEMORY(error);
    return SMF_OK;
}

/* Many short runs cost one call of the driver. */
static smf_status download_piece(const smf_context *context, const py_tensor *tensor, size_t first,
                                 size_t bytes, smf_error *error) {
    char piece[DOWNLOAD_BYTES];
    SMF_TRY(smf_memory_download(context, piece, (char *)tensor->address + first, bytes, error));
    const uint8_t *stored = tensor->stored + first;
    for (size_t at = 0; at < bytes; at++) {
        if (!stored[at])
            continue;
        size_t run = strnlen((const char *)stored + at, bytes - at);
        memcpy((char *)tensor->data + first + at, piece + at, run);
        at += run;
    }
    return SMF_OK;
}

static smf_status download(const smf_context *context, py_tensor *tensor, smf_error *error) {
    size_t span = copied_bytes(tensor), at = 0;
    for (const uint8_t *next; at < span && (next = memchr(tensor->stored + at, SMF_SIM_STORED, span - at));) {
        size_t first = (size_t)(next - tensor->stored);
        at = span - first > DOWNLOAD_BYTES ? first + DOWNLOAD_BYTES : span;
        tensor->is_changed = true;
        SMF_TRY(download_piece(context, tensor, first, at - first, error));
    }
    return SMF_OK;
}

smf_status py_staging_end(py_context *context, py_tensor *tensors, size_t count, smf_status status,
                          smf_error *error) {
    for (py_tensor *tensor = tensors; status == SMF_OK && tensor < tensors + count; tensor++)
        if (tensor->is_written)
            status = download(context->context, tensor, error);
    /* Under the lock, so that each thread gets its own call's report. */
    if (status == SMF_OK)
        status = smf_context_check_indices(context->context, error);
    PyThread_release_lock(context->simulator.in_use);
    return status;
}
