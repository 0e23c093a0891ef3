/* --metadata, and what reports show of an engine's origin. */
#ifndef SMF_CLI_METADATA_H
#define SMF_CLI_METADATA_H

#include "cli/cli.h"

#define CLI_METADATA_OPTION                                                                                  \
    {                                                                                                        \
        .name = "metadata", .value = "KEY=VALUE", .repeats = true,                                           \
        .help = "record this in the engine, such as commit=9f2c1e0; once for each key"                       \
    }

/* Checks each --metadata, and sets it in the configuration unless that is NULL. */
smf_status cli_set_metadata(const cli_call *call, smf_config *config, smf_error *error);
/* Prints the name, the profile's digest and the metadata of a plan's report. */
void cli_print_origin(json_object *report);

#endif
