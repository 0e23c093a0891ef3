/* Saved probes. */
#ifndef SMF_CONFIG_DEVICE_JSON_H
#define SMF_CONFIG_DEVICE_JSON_H

#include "config/document/document.h"

#include <smforge/device.h>

enum {
    SMF_PROBE_FORMAT_VERSION = 1
};

/* The GPUs in a file that `smforge probe --json` wrote. There is at least one. */
typedef struct smf_saved_probe {
    smf_device_properties *gpus;
    int count;
    int selected;    /* the first GPU if the file selects none */
    smf_location at; /* where the list is in the file */
} smf_saved_probe;

/* The result lives in the arena. */
smf_status smf_saved_probe_load(const char *path, smf_arena *arena, smf_saved_probe *probe, smf_error *error);

#endif
