/* Each entry point has the prototype that a CUDA 12.0 driver gives its symbol, whichever cuda.h is used. */
#include "device/driver.h"
#include "support/support.h"

#include <cudaTypedefs.h>
#include <dlfcn.h>
#include <unistd.h>

/* X(name, its symbol's suffix, the release that brought that form) */
/* clang-format off */
#define FORMS(X) \
    X(cuInit, , 2000) X(cuDriverGetVersion, , 2020) X(cuGetErrorName, , 6000) \
    X(cuGetErrorString, , 6000) X(cuDeviceGetCount, , 2000) X(cuDeviceGet, , 2000) \
    X(cuDeviceGetName, , 2000) X(cuDeviceGetAttribute, , 2000) X(cuDeviceTotalMem, _v2, 3020) \
    X(cuDeviceCanAccessPeer, , 4000) X(cuDevicePrimaryCtxRetain, , 7000) \
    X(cuDevicePrimaryCtxRelease, _v2, 11000) X(cuCtxGetCurrent, , 4000) X(cuCtxGetDevice, , 2000) \
    X(cuCtxPushCurrent, _v2, 4000) X(cuCtxPopCurrent, _v2, 4000) X(cuCtxSynchronize, , 2000) \
    X(cuModuleLoadDataEx, , 2010) X(cuModuleUnload, , 2000) X(cuModuleGetFunction, , 2000) \
    X(cuFuncSetAttribute, , 9000) X(cuMemAlloc, _v2, 3020) X(cuMemFree, _v2, 3020) \
    X(cuMemcpyHtoD, _v2, 3020) X(cuMemcpyDtoH, _v2, 3020) X(cuMemsetD8Async, , 3020) \
    X(cuLaunchKernel, , 4000) X(cuLaunchKernelEx, , 11060) X(cuTensorMapEncodeTiled, , 12000) \
    X(cuPointerGetAttribute, , 4000) X(cuStreamSynchronize, , 2000) X(cuStreamCreate, , 2000) \
    X(cuStreamDestroy, _v2, 4000) X(cuMemcpyHtoDAsync, _v2, 3020) X(cuMemcpyDtoHAsync, _v2, 3020) \
    X(cuThreadExchangeStreamCaptureMode, , 10010)
/* clang-format on */

Test(entry_points, none_is_newer_than_the_oldest_driver) {
    size_t checked = 0, used = 0;
#define CHECK(name, suffix, release)                                                                         \
    _Static_assert(                                                                                          \
        __builtin_types_compatible_p(__typeof__((smf_driver){0}.name##suffix), PFN_##name##_v##release) &&   \
            (release) <= 12000,                                                                              \
        #name);                                                                                              \
    checked++;
    FORMS(CHECK)
#define COUNT(name) used++;
    SMF_DRIVER_ENTRY_POINTS(COUNT)
    cr_assert_eq(checked, used, "list the new entry point here too");
}

Test(entry_points, nvidias_library_stays_loaded_once_it_has_started) {
    smf_error error;
    smf_driver *driver = NULL;
    use_simulator("t4");
    ASSERT_OK(smf_driver_open(NULL, &driver, &error));
    smf_driver_close(driver);
    cr_assert_null(dlopen(SIMULATOR_PATH, RTLD_NOW | RTLD_NOLOAD));

    cr_assert_eq(symlink(SIMULATOR_PATH, scratch_path("libcuda.so.1")), 0);
    ASSERT_OK(smf_driver_open(scratch_path("libcuda.so.1"), &driver, &error));
    smf_driver_close(driver);
    cr_assert_not_null(dlopen(SIMULATOR_PATH, RTLD_NOW | RTLD_NOLOAD));
}
