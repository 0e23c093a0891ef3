#include "device/driver.h"

#include "base/arithmetic.h"
#include "base/error.h"
#include "target/cuda_version.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *symbol;
    size_t offset;
} entry_points[] = {
#define ENTRY_POINT(name) {#name, offsetof(smf_driver, name)},
    SMF_DRIVER_ENTRY_POINTS(ENTRY_POINT)
#undef ENTRY_POINT
};

static const char no_device[] = "found no CUDA device; check `nvidia-smi`, CUDA_VISIBLE_DEVICES and, in a "
                                "container, that it was started with a GPU";
static const char mismatch[] = "does not match the NVIDIA kernel module; reboot after a driver upgrade, and "
                               "take any compat folder out of LD_LIBRARY_PATH";

/* Why a driver that loads may still refuse to start. Each text follows the library's name. */
static const struct {
    CUresult result;
    const char *text;
} start_failures[] = {
    {CUDA_ERROR_STUB_LIBRARY,
     "is the toolkit's stub, which only serves for linking; install the NVIDIA driver, "
     "and take the stubs folder out of LD_LIBRARY_PATH"},
    {CUDA_ERROR_NO_DEVICE, no_device},
    {CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, mismatch},
    {CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE, mismatch},
    {CUDA_ERROR_SYSTEM_NOT_READY, "is not ready; on a machine with NVSwitch, start nvidia-fabricmanager"},
};

static smf_status check_start(const smf_driver *driver, const char *path, CUresult result, const char *call,
                              smf_error *error) {
    for (size_t i = 0; i < SMF_COUNT_OF(start_failures); i++)
        if (start_failures[i].result == result) {
            smf_error_set(error, SMF_ERROR_DRIVER, "the CUDA driver %s %s", path, start_failures[i].text);
            if (error)
                error->driver_result = (int32_t)result;
            return SMF_ERROR_DRIVER;
        }
    smf_status status = smf_driver_check(driver, result, call, error);
    return smf_prefix_failure(status, error, "the CUDA driver %s did not start: ", path);
}

/* Returns the first symbol that the library lacks, or NULL. */
static const char *load_entry_points(smf_driver *driver) {
    const char *missing = NULL;
    for (size_t i = 0; i < SMF_COUNT_OF(entry_points); i++) {
        void *address = dlsym(driver->library, entry_points[i].symbol);
        memcpy((char *)driver + entry_points[i].offset, (const void *)&address, sizeof address);
        if (!address && !missing)
            missing = entry_points[i].symbol;
    }
    return missing;
}

/* A stub and an old driver may lack symbols too, so that complaint comes last. */
static smf_status start(smf_driver *driver, const char *path, smf_error *error) {
    const char *missing = load_entry_points(driver);
    driver->is_hardware = !dlsym(driver->library, "smf_sim_reset");
    if (driver->cuDriverGetVersion) {
        CUresult result = driver->cuDriverGetVersion(&driver->version);
        SMF_TRY(check_start(driver, path, result, "cuDriverGetVersion", error));
        if (driver->version < SMF_OLDEST_DRIVER)
            return SMF_FAIL(
                error, SMF_ERROR_DRIVER,
                "the CUDA driver %s is too old: it supports CUDA %s, and smforge needs %s; upgrade "
                "to driver %d or newer",
                path, smf_cuda_version_text(driver->version).text,
                smf_cuda_version_text(SMF_OLDEST_DRIVER).text, smf_driver_release(SMF_OLDEST_DRIVER));
    }
    if (driver->cuInit)
        SMF_TRY(check_start(driver, path, driver->cuInit(0), "cuInit", error));
    if (missing)
        return SMF_FAIL(
            error, SMF_ERROR_DRIVER,
            "%s is not a CUDA driver: it lacks %s; point SMFORGE_DRIVER at libcuda.so.1, or unset it", path,
            missing);
    CUresult result = driver->cuDeviceGetCount(&driver->device_count);
    if (result == CUDA_SUCCESS && driver->device_count <= 0)
        result = CUDA_ERROR_NO_DEVICE;
    return check_start(driver, path, result, "cuDeviceGetCount", error);
}

/* No call undoes cuInit, so NVIDIA's library stays loaded for the threads and handlers that it has set up. */
static int loader_flags(const char *path) {
    static const char nvidias[] = "libcuda.so";
    const char *slash = strrchr(path, '/');
    bool stays = strncmp(slash ? slash + 1 : path, nvidias, sizeof nvidias - 1) == 0;
    return RTLD_NOW | RTLD_LOCAL | (stays ? RTLD_NODELETE : 0);
}

smf_status smf_driver_open(const char *path, smf_driver **driver, smf_error *error) {
    if (!driver)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "smf_driver_open needs a place for the driver");
    *driver = NULL;
    if (!path || !*path)
        path = secure_getenv("SMFORGE_DRIVER");
    if (!path || !*path)
        path = "libcuda.so.1";

    smf_driver *opened = calloc(1, sizeof *opened);
    if (!opened)
        return SMF_FAIL_MEMORY(error);
    atomic_init(&opened->references, 1);
    opened->library = dlopen(path, loader_flags(path));
    smf_status status = opened->library
                            ? start(opened, path, error)
                            : SMF_FAIL(error, SMF_ERROR_DRIVER,
                                       "no CUDA driver was found (%s); install the NVIDIA driver, or set "
                                       "SMFORGE_DRIVER to its library",
                                       dlerror());
    if (status == SMF_OK)
        *driver = opened;
    else
        smf_driver_close(opened);
    return status;
}

smf_status smf_driver_acquire(smf_driver *given, smf_driver **driver, smf_error *error) {
    if (!given)
        return smf_driver_open(NULL, driver, error);
    atomic_fetch_add(&given->references, 1);
    *driver = given;
    return SMF_OK;
}

void smf_driver_close(smf_driver *driver) {
    if (!driver || atomic_fetch_sub(&driver->references, 1) > 1)
        return;
    if (driver->library)
        dlclose(driver->library);
    free(driver);
}

int smf_device_count(const smf_driver *driver) {
    if (driver)
        return driver->device_count;
    smf_driver *opened = NULL;
    int count = smf_driver_open(NULL, &opened, NULL) == SMF_OK ? opened->device_count : 0;
    smf_driver_close(opened);
    return count;
}

smf_status smf_driver_current_context(const smf_driver *driver, CUcontext *context, CUdevice *device,
                                      smf_error *error) {
    SMF_TRY(SMF_CU(driver, error, cuCtxGetCurrent, context));
    CUresult result = *context ? driver->cuCtxGetDevice(device) : CUDA_SUCCESS;
    /* Releasing or resetting a context, or destroying it in another thread, leaves it current. */
    if (result != CUDA_ERROR_CONTEXT_IS_DESTROYED && result != CUDA_ERROR_INVALID_CONTEXT)
        return smf_driver_check(driver, result, "cuCtxGetDevice", error);
    *context = NULL;
    return SMF_OK;
}

smf_status smf_driver_current_device(const smf_driver *driver, int *ordinal, smf_error *error) {
    *ordinal = 0;
    CUcontext context = NULL;
    CUdevice current = 0;
    SMF_TRY(smf_driver_current_context(driver, &context, &current, error));
    if (!context)
        return SMF_OK;
    /* A CUdevice is a handle, which need not equal its ordinal. */
    for (int i = 0; i < driver->device_count; i++) {
        CUdevice device = 0;
        SMF_TRY(SMF_CU(driver, error, cuDeviceGet, &device, i));
        if (device == current) {
            *ordinal = i;
            return SMF_OK;
        }
    }
    return SMF_FAIL(error, SMF_ERROR_DRIVER,
                    "the current CUDA context belongs to none of the driver's devices");
}
