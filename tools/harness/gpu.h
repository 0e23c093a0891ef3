/* A GPU whose primary context stays current, so that it outlives the many bindings of a run. */
#ifndef SMF_HARNESS_GPU_H
#define SMF_HARNESS_GPU_H

#include "internal/calls.h"

/* "1" or "cuda:1", as given to --device. NULL is 0. */
smf_status harness_parse_ordinal(const char *text, int *ordinal, smf_error *error);

/* False for NULL. */
bool harness_is_simulator(const smf_driver *driver);

/* Zeroed, it holds nothing. */
typedef struct harness_hold {
    const smf_driver *driver; /* NULL unless the context is held */
    CUdevice device;
} harness_hold;

smf_status harness_hold_context(harness_hold *hold, const smf_driver *driver, int ordinal, smf_error *error);
void harness_drop_context(harness_hold *hold);

/* Sets device memory, or without a driver the host's. */
smf_status harness_fill(const smf_driver *driver, void *memory, unsigned char byte, size_t bytes,
                        CUstream stream, smf_error *error);

#endif
