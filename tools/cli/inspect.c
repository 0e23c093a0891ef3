#include "cli/metadata.h"
#include "cli/output.h"
#include "cli/plan_view.h"
#include "cli/report.h"
#include "cli/values.h"
#include "internal/builder.h"

static void print_engine(json_object *report) {
    cli_print_origin(report);
    cli_print_routes(report);
}

static void print_explained_engine(json_object *report) {
    cli_print_origin(report);
    cli_print_explained_routes(report);
}

static smf_status run(const cli_call *call, smf_error *error) {
    smf_engine *engine = NULL;
    SMF_TRY(cli_check_output(call, "html", error));
    SMF_TRY(smf_engine_open(call->operand, &engine, error));
    const char *folder = cli_value(call, "extract"), *page = cli_value(call, "html");
    json_object *report = smf_plan_document(smf_engine_plan(engine));
    smf_status status = cli_filter_plan(call, report, error);
    if (status == SMF_OK && folder)
        status = smf_engine_extract(engine, folder, error);
    smf_engine_close(engine);
    if (status == SMF_OK && page)
        status = cli_save_plan_page(report, page, error);
    if (status == SMF_OK)
        return cli_print_report(call, report,
                                cli_value(call, "explain") ? print_explained_engine : print_engine, error);
    json_object_put(report);
    return status;
}

const cli_command cli_inspect_command = {
    .name = "inspect",
    .operand = "ENGINE",
    .opens_no_driver = true,
    .summary = "Show an engine's routes and kernels.",
    .options = {{.name = "explain", .help = "say why each other variant lost"},
                CLI_PLAN_OP_OPTION,
                {.name = "html",
                 .value = "FILE",
                 .help = "also write one page with the routes, kernels and reasons"},
                {.name = "extract", .value = "DIR", .help = "write DIR/TARGET/KERNEL.cubin and .ptx"}},
    .run = run,
};
