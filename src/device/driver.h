/* The Driver API entry points that smforge uses, by their symbols in the CUDA 12.0 ABI. */
#ifndef SMF_DEVICE_DRIVER_H
#define SMF_DEVICE_DRIVER_H

#include <smforge/device.h>

#include <cuda.h>
#include <stdatomic.h>

/* clang-format off */
#define SMF_DRIVER_ENTRY_POINTS(X) \
    X(cuInit) X(cuDriverGetVersion) X(cuGetErrorName) X(cuGetErrorString) X(cuDeviceGetCount) \
    X(cuDeviceGet) X(cuDeviceGetName) X(cuDeviceGetAttribute) X(cuDeviceTotalMem_v2) \
    X(cuDeviceCanAccessPeer) X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease_v2) \
    X(cuCtxGetCurrent) X(cuCtxGetDevice) X(cuCtxPushCurrent_v2) X(cuCtxPopCurrent_v2) X(cuCtxSynchronize) \
    X(cuModuleLoadDataEx) X(cuModuleUnload) X(cuModuleGetFunction) X(cuFuncSetAttribute) X(cuMemAlloc_v2) \
    X(cuMemFree_v2) X(cuMemcpyHtoD_v2) X(cuMemcpyDtoH_v2) X(cuMemsetD8Async) X(cuLaunchKernel) \
    X(cuLaunchKernelEx) X(cuTensorMapEncodeTiled) X(cuPointerGetAttribute) X(cuStreamSynchronize) \
    X(cuStreamCreate) X(cuStreamDestroy_v2) X(cuMemcpyHtoDAsync_v2) X(cuMemcpyDtoHAsync_v2) \
    X(cuThreadExchangeStreamCaptureMode)
/* clang-format on */

struct smf_driver {
    void *library;
    atomic_int references;
    int version; /* 13000 is CUDA 13.0 */
    int device_count;
    bool is_hardware; /* a library that only imitates a GPU says so by exporting smf_sim_reset */
#define SMF_DRIVER_FIELD(name) __typeof__(name) *(name);
    SMF_DRIVER_ENTRY_POINTS(SMF_DRIVER_FIELD)
#undef SMF_DRIVER_FIELD
};

/* Another reference to given, or the default driver if that is NULL. Either way, close it. */
smf_status smf_driver_acquire(smf_driver *given, smf_driver **driver, smf_error *error);
/* SMF_OK for CUDA_SUCCESS; else an error that names the call, the driver's code and any cure. */
smf_status smf_driver_check(const smf_driver *driver, CUresult result, const char *call, smf_error *error);
/* The calling thread's current context and its device. NULL if there is none that can be used. */
smf_status smf_driver_current_context(const smf_driver *driver, CUcontext *context, CUdevice *device,
                                      smf_error *error);
/* The ordinal of that device, else 0. */
smf_status smf_driver_current_device(const smf_driver *driver, int *ordinal, smf_error *error);

#define SMF_CU(driver, error, name, ...) smf_driver_check(driver, (driver)->name(__VA_ARGS__), #name, error)

#endif
