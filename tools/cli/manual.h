/* What `smforge help` prints about the whole program, made from the commands' own descriptions. */
#ifndef SMF_CLI_MANUAL_H
#define SMF_CLI_MANUAL_H

#include "cli/cli.h"

#include <stdio.h>

/* The list of commands ends with NULL. */
void cli_print_overview(const cli_command *const *commands, FILE *out);
void cli_print_man_page(const cli_command *const *commands);
void cli_print_completion(const cli_command *const *commands);

#endif
