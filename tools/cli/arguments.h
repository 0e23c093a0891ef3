/* Reading a command line, and the help that describes it. */
#ifndef SMF_CLI_ARGUMENTS_H
#define SMF_CLI_ARGUMENTS_H

#include "cli/cli.h"

#include <stdio.h>

typedef enum cli_request {
    CLI_RUN,
    CLI_HELP,
    CLI_VERSION
} cli_request;

/* Consumes words up to the NULL that ends them, or up to the command's name if call has no command yet. */
smf_status cli_parse(char ***words, cli_call *call, cli_request *request, smf_error *error);
/* The command's own options, if there is a command, then the common ones, then NULL. */
const cli_option *cli_option_at(const cli_command *command, size_t index);
/* "-o, --output ENGINE" */
size_t cli_format_option(const cli_option *option, char *buffer, size_t size);
void cli_print_help(const cli_command *command);

/* The list of commands ends with NULL. */
void cli_print_overview(const cli_command *const *commands, FILE *out);
void cli_print_man_page(const cli_command *const *commands);
void cli_print_completion(const cli_command *const *commands);

#endif
