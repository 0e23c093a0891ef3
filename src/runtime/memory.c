/* Memory on a context's device. */
#include "runtime/context.h"

#include <smforge/memory.h>

#include <stdlib.h>

/* Evaluates the call in the context's CUDA context, and returns from the enclosing function. */
#define RETURN_DRIVER_CALL(context, error, call)                                                             \
    do {                                                                                                     \
        bool pushed = false;                                                                                 \
        SMF_TRY(smf_gpu_enter(context, &pushed, error));                                                     \
        return smf_gpu_leave(context, pushed, call, error);                                                  \
    } while (0)

static CUdeviceptr address_of(const void *memory) {
    return (CUdeviceptr)(uintptr_t)memory;
}

/* cuMemFree is not promised to wait for the kernels that use the memory. */
static void free_on_gpu(const smf_context *context, void *memory) {
    bool pushed = false;
    if (smf_gpu_enter(context, &pushed, NULL) != SMF_OK)
        return;
    context->driver->cuCtxSynchronize();
    context->driver->cuMemFree_v2(address_of(memory));
    smf_gpu_leave(context, pushed, SMF_OK, NULL);
}

static smf_status allocate_on_gpu(const smf_context *context, size_t bytes, void **memory, smf_error *error) {
    bool pushed = false;
    SMF_TRY(smf_gpu_enter(context, &pushed, error));
    CUdeviceptr address = 0;
    smf_status status = smf_driver_check(context->driver, context->driver->cuMemAlloc_v2(&address, bytes),
                                         "cuMemAlloc", error);
    if (status == SMF_ERROR_MEMORY)
        smf_error_prefix(error, "%s has no room for %zu more bytes: ", context->device.name, bytes);
    smf_status left = smf_gpu_leave(context, pushed, status, error);
    if (left == SMF_OK)
        *memory = (void *)(uintptr_t)address;
    else if (status == SMF_OK)
        free_on_gpu(context, (void *)(uintptr_t)address);
    return left;
}

smf_status smf_memory_alloc(const smf_context *context, size_t bytes, void **memory, smf_error *error) {
    if (!context || !memory)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "smf_memory_alloc needs a context and a place for the pointer");
    *memory = NULL;
    if (bytes == 0)
        return SMF_OK;
    if (!context->cpu)
        return allocate_on_gpu(context, bytes, memory, error);
    if (bytes > PTRDIFF_MAX || posix_memalign(memory, SMF_WORKSPACE_ALIGNMENT, bytes) != 0)
        return SMF_FAIL(error, SMF_ERROR_MEMORY, "out of memory: the host has no room for %zu more bytes",
                        bytes);
    return SMF_OK;
}

void smf_memory_free(const smf_context *context, void *memory) {
    if (!context || !memory)
        return;
    if (context->cpu)
        free(memory);
    else
        free_on_gpu(context, memory);
}

/* From pageable memory, the copy returns once the bytes are staged. A non-blocking stream would overtake it.
 */
static smf_status upload(const smf_driver *driver, void *to, const void *from, size_t bytes,
                         smf_error *error) {
    SMF_TRY(SMF_CU(driver, error, cuMemcpyHtoD_v2, address_of(to), from, bytes));
    return SMF_CU(driver, error, cuStreamSynchronize, CU_STREAM_LEGACY);
}

static smf_status copy(const smf_context *context, void *to, const void *from, size_t bytes, bool is_upload,
                       smf_error *error) {
    if (!context || (bytes > 0 && (!to || !from)))
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "a copy needs a context, a destination and a source");
    if (bytes == 0)
        return SMF_OK;
    if (context->cpu) {
        memmove(to, from, bytes);
        return SMF_OK;
    }
    RETURN_DRIVER_CALL(context, error,
                       is_upload
                           ? upload(context->driver, to, from, bytes, error)
                           : SMF_CU(context->driver, error, cuMemcpyDtoH_v2, to, address_of(from), bytes));
}

smf_status smf_memory_upload(const smf_context *context, void *to_device, const void *from_host, size_t bytes,
                             smf_error *error) {
    return copy(context, to_device, from_host, bytes, true, error);
}

smf_status smf_memory_download(const smf_context *context, void *to_host, const void *from_device,
                               size_t bytes, smf_error *error) {
    return copy(context, to_host, from_device, bytes, false, error);
}

smf_status smf_gpu_clear(const smf_context *context, void *memory, size_t bytes, CUstream stream,
                         smf_error *error) {
    RETURN_DRIVER_CALL(context, error,
                       SMF_CU(context->driver, error, cuMemsetD8Async, address_of(memory), 0, bytes, stream));
}

static smf_status synchronize_gpu(const smf_context *context, smf_error *error) {
    SMF_TRY(
        smf_driver_check(context->driver, context->driver->cuCtxSynchronize(), "cuCtxSynchronize", error));
    return smf_index_reports_take(context, error);
}

smf_status smf_context_synchronize(const smf_context *context, smf_error *error) {
    if (!context)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "smf_context_synchronize needs a context");
    if (context->cpu)
        return SMF_OK;
    RETURN_DRIVER_CALL(context, error, synchronize_gpu(context, error));
}

smf_status smf_context_check_indices(const smf_context *context, smf_error *error) {
    if (!context)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "smf_context_check_indices needs a context");
    if (context->cpu)
        return SMF_OK;
    RETURN_DRIVER_CALL(context, error, smf_index_reports_take(context, error));
}
