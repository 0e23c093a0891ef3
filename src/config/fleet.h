/* Adding single devices to a fleet. */
#ifndef SMF_CONFIG_FLEET_H
#define SMF_CONFIG_FLEET_H

#include "internal/builder.h"

typedef struct smf_fleet_entry {
    const char *name;           /* a card, a target, a saved probe or "cpu" */
    const char *driver;         /* NULL, or this entry's driver, which goes into its label */
    const char *default_driver; /* NULL, or the driver for entries that name none */
    smf_card_hint hint;         /* a compute capability here lets the name be an unknown card's */
    bool expects_driver;        /* an entry without a driver gets a note */
    bool skips_repeats;
} smf_fleet_entry;

smf_status smf_fleet_add_entry(smf_fleet *fleet, const smf_fleet_entry *entry, smf_error *error);
/* Drops the devices after the first count. */
void smf_fleet_truncate(smf_fleet *fleet, size_t count);

#endif
