/* Devices by name: from the catalogue, as a target's typical card, or from a saved probe. */
#ifndef SMF_CONFIG_CATALOGUE_H
#define SMF_CONFIG_CATALOGUE_H

#include "internal/builder.h"

#include <smforge/config.h>

typedef struct smf_described {
    smf_device_properties device;
    char assumed[SMF_CARD_REMARK_BYTES]; /* what the name left open, or empty */
} smf_described;

/* Does what smf_device_describe does, and also returns what else is known about the card. */
smf_status smf_describe(const char *name, smf_card_hint hint, smf_described *described, smf_error *error);

#endif
