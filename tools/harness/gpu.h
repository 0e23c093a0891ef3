/* A GPU whose primary context stays current, so that it outlives the many bindings of a run. */
#ifndef SMF_HARNESS_GPU_H
#define SMF_HARNESS_GPU_H

#include "internal/calls.h"

/* Parses "1" or "cuda:1", as given to --device. NULL means device 0. */
smf_status harness_parse_ordinal(const char *text, int *ordinal, smf_error *error);

/* Whether the driver is the simulator. A NULL driver is not. */
bool harness_is_simulator(const smf_driver *driver);

/* A zeroed struct holds nothing. */
typedef struct harness_hold {
    const smf_driver *driver; /* NULL unless the context is held */
    CUdevice device;
} harness_hold;

smf_status harness_hold_context(harness_hold *hold, const smf_driver *driver, int ordinal, smf_error *error);
void harness_drop_context(harness_hold *hold);

/* Fills device memory with a byte, or host memory if the driver is NULL. */
smf_status harness_fill(const smf_driver *driver, void *memory, unsigned char byte, size_t bytes,
                        CUstream stream, smf_error *error);

#endif
