/* --op for plan and inspect: a plan's report, narrowed to some operations. */
#ifndef SMF_CLI_PLAN_FILTER_H
#define SMF_CLI_PLAN_FILTER_H

#include "cli/cli.h"

#define CLI_PLAN_OP_OPTION                                                                                   \
    { .name = "op", .value = "LIST", .help = "show only these operations and kernels of yours; globs work" }

/* With --op, drops the other operations and the kernels that only they launch. Warnings and flags still speak
 * for the whole plan. Fails for a name that matches nothing. */
smf_status cli_filter_plan(const cli_call *call, json_object *report, smf_error *error);

#endif
