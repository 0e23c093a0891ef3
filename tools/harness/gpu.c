#include "harness/gpu.h"

#include "internal/support.h"
#include "sim/control.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_ORDINAL_DIGITS = 6
};

smf_status harness_parse_ordinal(const char *text, int *ordinal, smf_error *error) {
    static const char prefix[] = "cuda:";
    const char *digits = !text ? "0" : text + (strncmp(text, prefix, strlen(prefix)) ? 0 : strlen(prefix));
    size_t length = strspn(digits, "0123456789");
    if (length == 0 || length > MAX_ORDINAL_DIGITS || digits[length])
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "on a GPU, --device takes ordinals such as cuda:0 or 1, not '%s'", text);
    *ordinal = (int)strtol(digits, NULL, 10);
    return SMF_OK;
}

bool harness_is_simulator(const smf_driver *driver) {
    smf_sim_control control;
    return driver && smf_sim_control_load(driver->library, &control);
}

smf_status harness_hold_context(harness_hold *hold, const smf_driver *driver, int ordinal, smf_error *error) {
    CUcontext context = NULL;
    SMF_TRY(SMF_CU(driver, error, cuDeviceGet, &hold->device, ordinal));
    SMF_TRY(SMF_CU(driver, error, cuDevicePrimaryCtxRetain, &context, hold->device));
    smf_status status = SMF_CU(driver, error, cuCtxPushCurrent_v2, context);
    if (status == SMF_OK)
        hold->driver = driver;
    else
        driver->cuDevicePrimaryCtxRelease_v2(hold->device);
    return status;
}

void harness_drop_context(harness_hold *hold) {
    if (!hold->driver)
        return;
    CUcontext context = NULL;
    hold->driver->cuCtxPopCurrent_v2(&context);
    hold->driver->cuDevicePrimaryCtxRelease_v2(hold->device);
    hold->driver = NULL;
}

smf_status harness_fill(const smf_driver *driver, void *memory, unsigned char byte, size_t bytes,
                        CUstream stream, smf_error *error) {
    if (bytes == 0)
        return SMF_OK;
    if (driver)
        return SMF_CU(driver, error, cuMemsetD8Async, (CUdeviceptr)memory, byte, bytes, stream);
    memset(memory, byte, bytes);
    return SMF_OK;
}
