/* The screen that plan opens with. */
#ifndef SMF_CLI_PLAN_OVERVIEW_H
#define SMF_CLI_PLAN_OVERVIEW_H

#include "cli/cli.h"

/* A line for each target and a verdict, however many operations and warnings there are. */
void cli_print_overview_of_plan(json_object *report);

#endif
