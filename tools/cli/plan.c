#include "cli/plan_view.h"
#include "cli/profile.h"
#include "cli/report.h"
#include "cli/strict.h"
#include "cli/values.h"
#include "internal/builder.h"

static void print_plan(json_object *report) {
    cli_print_overview_of_plan(report);
    cli_print_routes(report);
}

static void print_explained_plan(json_object *report) {
    cli_print_overview_of_plan(report);
    cli_print_explained_routes(report);
}

/* The overview is of the whole plan, so --op leaves it out. */
static cli_view view_for(const cli_call *call) {
    if (cli_value(call, "op"))
        return cli_value(call, "explain") ? cli_print_explained_routes : cli_print_routes;
    return cli_value(call, "explain") ? print_explained_plan : print_plan;
}

static smf_status show(const cli_call *call, const smf_plan *plan, smf_error *error) {
    /* The failure lists the warnings, which is all that --quiet asks for. */
    if (call->quiet && !call->json)
        SMF_TRY(cli_check_strict_plan(call, plan, error));
    json_object *report = smf_plan_document(plan);
    smf_status status = cli_filter_plan(call, report, error);
    if (status != SMF_OK) {
        json_object_put(report);
        return status;
    }
    SMF_TRY(cli_print_report(call, report, view_for(call), error));
    return cli_check_strict_plan(call, plan, error);
}

static smf_status run(const cli_call *call, smf_error *error) {
    smf_plan *plan = NULL;
    SMF_TRY(cli_load_plan(call, &plan, error));
    smf_status status = show(call, plan, error);
    smf_plan_destroy(plan);
    return status;
}

const cli_command cli_plan_command = {
    .name = "plan",
    .operand = "[PROFILE]",
    .summary = "Show the kernels that a build would pick; needs neither NVRTC nor a GPU.",
    .details = "--model and --target stand in for a profile, or override it.",
    .options = {{.name = "explain", .help = "say why each other variant lost"},
                CLI_PLAN_OP_OPTION,
                CLI_STRICT_OPTION,
                CLI_PROFILE_OPTIONS},
    .run = run,
};
