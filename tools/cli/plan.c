#include "cli/plan_view.h"

static smf_status run(const cli_call *call, smf_error *error) {
    smf_plan *plan = NULL;
    SMF_TRY(cli_load_plan(call, &plan, error));
    json_object *report = cli_plan_report(plan);
    smf_plan_destroy(plan);
    return cli_print_report(
        call, report, cli_value(call, "explain") ? cli_print_explained_routes : cli_print_routes, error);
}

const cli_command cli_plan_command = {
    .name = "plan",
    .operand = "[PROFILE]",
    .summary = "Show the kernels that a build would pick; needs neither NVRTC nor a GPU.",
    .details = "--model and --target stand in for a profile, or override it.",
    .options = {{.name = "explain", .help = "say why each other variant lost"}, CLI_PROFILE_OPTIONS},
    .run = run,
};
