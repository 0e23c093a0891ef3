/* A plan as plan, inspect and build show it. */
#ifndef SMF_CLI_PLAN_VIEW_H
#define SMF_CLI_PLAN_VIEW_H

#include "cli/cli.h"

/* A report's GPU targets, or the CPU where there is none; NULL past the last. */
json_object *cli_target_at(json_object *report, size_t index);

#define CLI_EACH_TARGET(target, report)                                                                      \
    for (size_t target##_index = 0; cli_target_at(report, target##_index); target##_index++)                 \
        for (json_object * (target) = cli_target_at(report, target##_index); target; (target) = NULL)

/* Of parts of that report: "n=6144 k=4096", and "bit-exact" or "not bit-exact". */
cli_label cli_shape_of(json_object *op);
const char *cli_exactness_of(json_object *item);

smf_status cli_save_plan_page(json_object *report, const char *path, smf_error *error);
/* Every route. */
void cli_print_routes(json_object *report);
/* The same, with the tensor-core rule's answer and why each other variant lost. */
void cli_print_explained_routes(json_object *report);
/* A line for each operation. */
void cli_print_summary(json_object *report);

/* A line for each target and a verdict, however many operations and warnings there are. */
void cli_print_overview_of_plan(json_object *report);

#define CLI_PLAN_OP_OPTION                                                                                   \
    { .name = "op", .value = "LIST", .help = "show only these operations and kernels of yours; globs work" }

/* With --op, drops the other operations and the kernels that only they launch. Warnings and flags still speak
 * for the whole plan. Fails for a name that matches nothing. */
smf_status cli_filter_plan(const cli_call *call, json_object *report, smf_error *error);

#endif
