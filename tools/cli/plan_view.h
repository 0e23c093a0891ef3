/* A plan as plan, inspect and build show it. */
#ifndef SMF_CLI_PLAN_VIEW_H
#define SMF_CLI_PLAN_VIEW_H

#include "cli/cli.h"

/* The library's JSON report; NULL without memory. */
json_object *cli_plan_report(const smf_plan *plan);

/* Every route. */
void cli_print_routes(json_object *report);
/* The same, with the tensor-core rule's answer and why each other variant lost. */
void cli_print_explained_routes(json_object *report);
/* A line for each operation. */
void cli_print_summary(json_object *report);

#endif
