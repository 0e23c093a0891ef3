/* Counting each kernel's launches as they reach the driver, so that coverage is observed, not inferred. */
#include "verify/machine.h"

#include "internal/support.h"

#include <json.h>

static struct {
    smf_driver *driver;
    __typeof__(cuModuleGetFunction) *get_function;
    __typeof__(cuLaunchKernel) *launch;
    __typeof__(cuLaunchKernelEx) *launch_ex;
    json_object *names;    /* by function handle */
    json_object *launches; /* by name */
} watch;

typedef struct handle_key {
    char text[24];
} handle_key;

static handle_key key_of(CUfunction function) {
    handle_key key;
    smf_format(key.text, sizeof key.text, "%p", (void *)function);
    return key;
}

static CUresult remember(json_object *map, const char *key, json_object *value) {
    if (value && json_object_object_add(map, key, value) == 0)
        return CUDA_SUCCESS;
    json_object_put(value);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult count(CUfunction function, CUresult result) {
    const char *name = json_object_get_string(json_object_object_get(watch.names, key_of(function).text));
    CUresult counted =
        name ? remember(watch.launches, name, json_object_new_int64(verify_watch_launches(name) + 1))
             : CUDA_SUCCESS;
    return result == CUDA_SUCCESS ? counted : result;
}

static CUresult get_function(CUfunction *function, CUmodule module, const char *name) {
    CUresult result = watch.get_function(function, module, name);
    if (result != CUDA_SUCCESS)
        return result;
    return remember(watch.names, key_of(*function).text, json_object_new_string(name));
}

static CUresult launch(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                       unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                       CUstream stream, void **parameters, void **extra) {
    return count(function, watch.launch(function, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                                        shared_bytes, stream, parameters, extra));
}

static CUresult launch_ex(const CUlaunchConfig *config, CUfunction function, void **parameters,
                          void **extra) {
    return count(function, watch.launch_ex(config, function, parameters, extra));
}

smf_status verify_watch_start(smf_driver *driver, smf_error *error) {
    watch.driver = driver;
    watch.get_function = driver->cuModuleGetFunction;
    watch.launch = driver->cuLaunchKernel;
    watch.launch_ex = driver->cuLaunchKernelEx;
    driver->cuModuleGetFunction = get_function;
    driver->cuLaunchKernel = launch;
    driver->cuLaunchKernelEx = launch_ex;
    watch.names = json_object_new_object();
    watch.launches = json_object_new_object();
    return watch.names && watch.launches ? SMF_OK : SMF_FAIL_MEMORY(error);
}

int64_t verify_watch_launches(const char *kernel) {
    return json_object_get_int64(json_object_object_get(watch.launches, kernel));
}

void verify_watch_stop(void) {
    if (!watch.driver)
        return;
    watch.driver->cuModuleGetFunction = watch.get_function;
    watch.driver->cuLaunchKernel = watch.launch;
    watch.driver->cuLaunchKernelEx = watch.launch_ex;
    json_object_put(watch.names);
    json_object_put(watch.launches);
    watch.driver = NULL;
    watch.names = watch.launches = NULL;
}
