/* The report of diff as text. */
#ifndef SMF_CLI_DIFF_VIEW_H
#define SMF_CLI_DIFF_VIEW_H

#include "cli/cli.h"

void cli_print_diff(json_object *report);
/* Is the change about some devices, and not about a target's plan or the whole engine? */
bool cli_change_is_on_devices(json_object *change);
/* Its target, operation or kernel, what changed and how, with the separator between them. */
const char *cli_change_text(json_object *change, const char *separator, smf_arena *arena);

#endif
