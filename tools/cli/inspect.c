#include "cli/plan_view.h"

static smf_status run(const cli_call *call, smf_error *error) {
    smf_engine *engine = NULL;
    SMF_TRY(smf_engine_open(call->operand, &engine, error));
    const char *folder = cli_value(call, "extract");
    smf_status status = folder ? smf_engine_extract(engine, folder, error) : SMF_OK;
    if (status == SMF_OK)
        status = cli_print_report(call, cli_plan_report(smf_engine_plan(engine)),
                                  cli_value(call, "explain") ? cli_print_explained_routes : cli_print_routes,
                                  error);
    smf_engine_close(engine);
    return status;
}

const cli_command cli_inspect_command = {
    .name = "inspect",
    .operand = "ENGINE",
    .summary = "Show an engine's routes and kernels.",
    .options = {{.name = "explain", .help = "say why each other variant lost"},
                {.name = "extract", .value = "DIR", .help = "write DIR/TARGET/KERNEL.cubin and .ptx"}},
    .run = run,
};
