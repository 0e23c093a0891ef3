/* A forwarder for every entry point in the runtime's list. */
#include "device/driver.h"
#include "base/arithmetic.h"
#include "faults/inject/fault.h"

#include <string.h>

/* The list has no prototypes. Each entry point takes at most twelve integers or pointers, and the calling
 * conventions of Linux let a function be passed more of those than it reads. */
#define PARAMETERS                                                                                           \
    uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f, uintptr_t g, uintptr_t h,  \
        uintptr_t i, uintptr_t j, uintptr_t k, uintptr_t l
#define ARGUMENTS a, b, c, d, e, f, g, h, i, j, k, l
typedef CUresult entry_point(PARAMETERS);

/* By the start of their names. */
static const struct {
    holding what;
    const char *takes, *gives_back;
} pairs[] = {
    {HELD_RETAINS, "cuDevicePrimaryCtxRetain", "cuDevicePrimaryCtxRelease"},
    {HELD_PUSHES, "cuCtxPushCurrent", "cuCtxPopCurrent"},
    {HELD_STREAMS, "cuStreamCreate", "cuStreamDestroy"},
    {HELD_MODULES, "cuModuleLoad", "cuModuleUnload"},
    {HELD_DEVICE_MEMORY, "cuMemAlloc", "cuMemFree"},
};

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static CUresult planned_result(const char *name) {
    CUresult result = fault_strikes(FAULT_DRIVER, name)          ? CUDA_ERROR_UNKNOWN
                      : fault_strikes(FAULT_DEVICE_MEMORY, name) ? CUDA_ERROR_OUT_OF_MEMORY
                                                                 : CUDA_SUCCESS;
    if (result != CUDA_SUCCESS)
        trial.refused_entries +=
            starts_with(name, "cuCtxGetCurrent") || starts_with(name, "cuCtxPushCurrent");
    return result;
}

/* A call that gives something back takes effect even when it fails, since nobody could do better than try. */
static CUresult forward(const char *name, entry_point *real, PARAMETERS) {
    size_t pair = 0;
    while (pair < SMF_COUNT_OF(pairs) && !starts_with(name, pairs[pair].takes) &&
           !starts_with(name, pairs[pair].gives_back))
        pair++;
    bool gives_back = pair < SMF_COUNT_OF(pairs) && starts_with(name, pairs[pair].gives_back);
    CUresult planned = planned_result(name), result = planned;
    if (planned == CUDA_SUCCESS || gives_back)
        UNWATCHED(result = real(ARGUMENTS));
    if (pair < SMF_COUNT_OF(pairs) && result == CUDA_SUCCESS)
        note_held(pairs[pair].what, gives_back ? -1 : 1);
    return planned == CUDA_SUCCESS ? result : planned;
}

#define FORWARDER(name)                                                                                      \
    static entry_point *real_##name;                                                                         \
    static CUresult forward_##name(PARAMETERS) {                                                             \
        return forward(#name, real_##name, ARGUMENTS);                                                       \
    }
SMF_DRIVER_ENTRY_POINTS(FORWARDER)

static const struct {
    const char *name;
    entry_point **real, *forwarder;
} entry_points[] = {
#define ROW(name) {#name, &real_##name, forward_##name},
    SMF_DRIVER_ENTRY_POINTS(ROW)};

void *driver_forwarder(const char *wanted, void *function) {
    for (size_t i = 0; i < SMF_COUNT_OF(entry_points); i++) {
        if (strcmp(entry_points[i].name, wanted) == 0) {
            *entry_points[i].real = (entry_point *)function;
            return (void *)entry_points[i].forwarder;
        }
    }
    return NULL;
}
