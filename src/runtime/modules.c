/* Loading a target's kernels into a CUDA context. All of it happens at bind, since the driver's lazy loading
 * may not run during a graph capture. */
#include "runtime/context.h"

#include "base/arithmetic.h"
#include "runtime/self_check/self_check.h"

#include <stdlib.h>

enum {
    JIT_LOG_BYTES = 1024
};

/* The properties may give fewer SMs than the device has, for a share of it such as a green context. */
static smf_status check_device(smf_context *context, smf_error *error) {
    const smf_driver *driver = context->driver;
    const smf_device_properties *device = &context->device;
    if (device->ordinal < 0 || device->ordinal >= driver->device_count)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "there is no CUDA device %d; the driver has %d",
                        device->ordinal, driver->device_count);
    static const CUdevice_attribute asked[] = {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                                               CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                                               CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT};
    int major = 0, minor = 0, sm_count = 0, *const answers[] = {&major, &minor, &sm_count};
    SMF_TRY(SMF_CU(driver, error, cuDeviceGet, &context->cuda_device, device->ordinal));
    for (size_t i = 0; i < SMF_COUNT_OF(asked); i++)
        SMF_TRY(SMF_CU(driver, error, cuDeviceGetAttribute, answers[i], asked[i], context->cuda_device));
    if (major != device->compute_capability_major || minor != device->compute_capability_minor ||
        device->sm_count < 1 || device->sm_count > sm_count)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "the properties given (%s, sm_%d, %d SMs) are not those of CUDA device %d (sm_%d%d, "
                        "%d SMs); take "
                        "them from smf_device_probe with the same driver",
                        device->name, (int)smf_device_cc(device), device->sm_count, device->ordinal, major,
                        minor, sm_count);
    return SMF_OK;
}

static smf_status choose_cuda_context(smf_context *context, smf_error *error) {
    const smf_driver *driver = context->driver;
    CUcontext chosen = NULL;
    CUdevice current_device = 0;
    SMF_TRY(smf_driver_current_context(driver, &chosen, &current_device, error));
    if (!chosen || current_device != context->cuda_device) {
        SMF_TRY(SMF_CU(driver, error, cuDevicePrimaryCtxRetain, &chosen, context->cuda_device));
        context->holds_primary = true;
    }
    context->cuda = chosen;
    return SMF_OK;
}

static void unload_kernel(const smf_driver *driver, smf_loaded_kernel *loaded) {
    if (loaded->module)
        driver->cuModuleUnload(loaded->module);
    loaded->module = NULL;
}

/* *result is the driver's last answer. */
static smf_status load_image(const smf_driver *driver, const char *image, smf_loaded_kernel *loaded,
                             CUresult *result, smf_error *error) {
    char log[JIT_LOG_BYTES + 1] = "";
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)(uintptr_t)JIT_LOG_BYTES};
    CUmodule module = NULL;
    const char *call = "cuModuleLoadDataEx";
    *result = driver->cuModuleLoadDataEx(&module, image, 2, options, values);
    if (*result == CUDA_SUCCESS) {
        loaded->module = module;
        call = "cuModuleGetFunction";
        *result = driver->cuModuleGetFunction(&loaded->function, module, smf_kernel_entry(loaded->plan));
    }
    smf_status status = smf_driver_check(driver, *result, call, error);
    if (status != SMF_OK) {
        unload_kernel(driver, loaded);
        if (log[0])
            smf_error_append(error, " (%s)", log);
    }
    return status;
}

static smf_status load_blob(const smf_driver *driver, const smf_blob *blob, smf_loaded_kernel *loaded,
                            CUresult *result, smf_error *error) {
    char *image = NULL;
    SMF_TRY(smf_blob_unpack(blob, &image, error));
    smf_status status = load_image(driver, image, loaded, result, error);
    free(image);
    return status;
}

/* Whether the image is at fault, rather than the device or the context. */
static bool is_refusal(CUresult result) {
    return result == CUDA_ERROR_NO_BINARY_FOR_GPU || result == CUDA_ERROR_INVALID_IMAGE ||
           result == CUDA_ERROR_INVALID_SOURCE || result == CUDA_ERROR_NOT_SUPPORTED ||
           result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION || result == CUDA_ERROR_INVALID_PTX;
}

/* Sets *used_ptx if it comes to that. */
static smf_status load_code(const smf_context *context, const smf_kernel *kernel, bool forbid_ptx,
                            smf_loaded_kernel *loaded, bool *used_ptx, smf_error *error) {
    CUresult result = CUDA_SUCCESS;
    if (context->binding.via == SMF_CODE_CUBIN) {
        smf_error failure; /* the caller hears of it only if PTX is no way out */
        smf_status status = load_blob(context->driver, &kernel->cubin, loaded, &result, &failure);
        if (status == SMF_OK)
            return SMF_OK;
        if (!is_refusal(result) || forbid_ptx || !kernel->ptx.bytes) {
            smf_error_copy(error, &failure);
            if (is_refusal(result))
                smf_error_append(error, "; the driver refuses the cubin, and %s",
                                 forbid_ptx ? "forbid_ptx rules out its PTX"
                                            : "the engine has no PTX; rebuild it without `ptx: false`");
            return status;
        }
    }
    *used_ptx = true;
    smf_status status = load_blob(context->driver, &kernel->ptx, loaded, &result, error);
    if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
        smf_error_append(error,
                         "; the PTX is newer than the driver: update that, or rebuild with min_driver: %s",
                         context->device.driver_version);
    return status;
}

static smf_status load_kernels(smf_context *context, bool forbid_ptx, smf_error *error) {
    bool used_ptx = false;
    for (size_t i = 0; i < context->target->kernel_count; i++) {
        const smf_kernel *kernel = &context->target->kernels[i];
        smf_loaded_kernel *loaded = &context->kernels[i];
        *loaded = (smf_loaded_kernel){.context = context, .plan = kernel};
        smf_status status = load_code(context, kernel, forbid_ptx, loaded, &used_ptx, error);
        if (status == SMF_OK && kernel->shared_bytes > 0)
            status = SMF_CU(context->driver, error, cuFuncSetAttribute, loaded->function,
                            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kernel->shared_bytes);
        if (status != SMF_OK) {
            smf_error_prefix(error, "cannot load the kernel %s of sm_%d on %s: ", kernel->name,
                             (int)context->target->cc, context->device.name);
            return status;
        }
    }
    if (used_ptx)
        context->binding.via = SMF_CODE_PTX;
    return SMF_OK;
}

static void unload_all(smf_context *context) {
    for (size_t i = 0; i < context->target->kernel_count; i++)
        unload_kernel(context->driver, &context->kernels[i]);
    smf_index_reports_destroy(context);
}

/* A stream that does not block neither waits for the caller's nor joins a capture. */
static smf_status load_and_check(smf_context *context, bool forbid_ptx, bool checks, smf_error *error) {
    SMF_TRY(load_kernels(context, forbid_ptx, error));
    CUstream stream = NULL;
    SMF_TRY(SMF_CU(context->driver, error, cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING));
    smf_status status = smf_index_reports_create(context, stream, error);
    if (status == SMF_OK && checks)
        status = smf_self_check_run(context, stream, error);
    context->driver->cuStreamDestroy_v2(stream);
    return status;
}

/* No call tells whether some stream is capturing a graph, and allocating would then end that capture. In the
 * relaxed mode it does not. Waiting for the whole device still would, so a failure unloads here. */
static smf_status load_beside_captures(smf_context *context, bool forbid_ptx, bool checks, smf_error *error) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    SMF_TRY(SMF_CU(context->driver, error, cuThreadExchangeStreamCaptureMode, &mode));
    smf_status status = load_and_check(context, forbid_ptx, checks, error);
    if (status != SMF_OK) {
        unload_all(context);
        context->cuda = NULL;
    }
    smf_status restored =
        SMF_CU(context->driver, status == SMF_OK ? error : NULL, cuThreadExchangeStreamCaptureMode, &mode);
    return status == SMF_OK ? restored : status;
}

smf_status smf_gpu_load(smf_context *context, smf_driver *driver, const smf_bind_options *options,
                        smf_error *error) {
    context->kernels =
        smf_arena_alloc(&context->arena, context->target->kernel_count, sizeof *context->kernels);
    if (!context->kernels)
        return SMF_FAIL_MEMORY(error);
    SMF_TRY(smf_driver_acquire(driver, &context->driver, error));
    bool checks = false;
    SMF_TRY(smf_self_check_is_wanted(context->driver, options->self_check, &checks, error));
    SMF_TRY(check_device(context, error));
    SMF_TRY(choose_cuda_context(context, error));
    bool pushed = false;
    SMF_TRY(smf_gpu_enter(context, &pushed, error));
    return smf_gpu_leave(context, pushed, load_beside_captures(context, options->forbid_ptx, checks, error),
                         error);
}

void smf_gpu_unload(smf_context *context) {
    bool pushed = false;
    if (context->cuda && smf_gpu_enter(context, &pushed, NULL) == SMF_OK) {
        context->driver->cuCtxSynchronize(); /* unloading is not promised to wait for the kernels */
        unload_all(context);
        smf_gpu_leave(context, pushed, SMF_OK, NULL);
    }
    if (context->holds_primary)
        context->driver->cuDevicePrimaryCtxRelease_v2(context->cuda_device);
    smf_driver_close(context->driver);
}
