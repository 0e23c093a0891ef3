/* The devices that --device and --driver name. */
#ifndef SMF_CLI_FLEET_H
#define SMF_CLI_FLEET_H

#include "base/arena.h"
#include "cli/cli.h"

typedef struct cli_fleet_device {
    const char *label; /* as it was typed */
    const char *name;  /* without its driver */
    smf_device_properties properties;
} cli_fleet_device;

typedef struct cli_fleet {
    cli_fleet_device *devices;
    size_t count;
} cli_fleet;

#define CLI_FLEET_OPTIONS                                                                                    \
    {.name = "device",                                                                                       \
     .value = "LIST",                                                                                        \
     .help = "cards, targets, saved probes or cpu; t4@535.183.01 sets one's driver"},                        \
    {                                                                                                        \
        .name = "driver", .value = "VERSION",                                                                \
        .help = "the others' driver, as 12.4 or 550 (default: as saved, else a recent one)"                  \
    }

/* list is as --device takes it, or NULL for none. A saved probe stands for all of its GPUs. */
smf_status cli_read_fleet(const cli_call *call, const char *list, smf_arena *arena, cli_fleet *fleet,
                          smf_error *error);

#endif
