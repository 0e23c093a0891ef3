/* The devices that --device, --fleet and --driver name. */
#ifndef SMF_CLI_FLEET_H
#define SMF_CLI_FLEET_H

#include "cli/cli.h"

#define CLI_DEVICE_OPTION                                                                                    \
    {                                                                                                        \
        .name = "device", .value = "LIST",                                                                   \
        .help = "cards, targets, saved probes or cpu; t4@535.183.01 sets one's driver"                       \
    }
#define CLI_FLEET_OPTION                                                                                     \
    {                                                                                                        \
        .name = "fleet", .value = "FILE",                                                                    \
        .help = "an inventory: nvidia-smi's CSV, a spreadsheet's, or a list of names"                        \
    }
#define CLI_DRIVER_OPTION                                                                                    \
    {                                                                                                        \
        .name = "driver", .value = "VERSION",                                                                \
        .help = "the others' driver, as 12.4 or 550 (default: as saved, else a recent one)"                  \
    }

/* The devices in list, which is as --device takes it or NULL, and then those of --fleet. Destroy the fleet
 * whether or not this succeeds. */
smf_status cli_read_fleet(const cli_call *call, const char *list, smf_fleet **fleet, smf_error *error);
/* Prints what was assumed about the devices, for commands whose reports do not say so. */
void cli_remark_on_fleet(const smf_fleet *fleet);

#endif
