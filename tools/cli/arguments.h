/* Reading a command line, and the help that describes it. */
#ifndef SMF_CLI_ARGUMENTS_H
#define SMF_CLI_ARGUMENTS_H

#include "cli/cli.h"

typedef enum cli_request {
    CLI_RUN,
    CLI_HELP,
    CLI_VERSION
} cli_request;

/* Consumes words up to the NULL that ends them, or up to the command's name if call has no command yet. */
smf_status cli_parse(char ***words, cli_call *call, cli_request *request, smf_error *error);
void cli_print_help(const cli_command *command);

#endif
