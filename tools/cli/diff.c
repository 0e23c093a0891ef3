#include "cli/diff_view.h"
#include "cli/fleet.h"
#include "cli/report.h"
#include "cli/values.h"
#include "internal/builder.h"

/* These bits are in the order of the choices of --fail-on. */
enum {
    ON_NUMERICS = 1 << 0,
    ON_BREAKING = 1 << 1,
    ON_ANY = 1 << 2,
};

static smf_status compare(const cli_call *call, smf_diff_summary *summary, json_object **report,
                          smf_error *error) {
    smf_fleet *fleet = NULL;
    smf_engine *engines[2] = {0};
    smf_status status = cli_read_fleet(call, cli_value(call, "device"), &fleet, error);
    if (status == SMF_OK)
        cli_remark_on_fleet(fleet);
    for (size_t i = 0; i < 2 && status == SMF_OK; i++)
        status = smf_engine_open(call->operands[i], &engines[i], error);
    if (status == SMF_OK)
        status = smf_diff_document(engines[0], engines[1], fleet, summary, report, error);
    smf_engine_close(engines[0]);
    smf_engine_close(engines[1]);
    smf_fleet_destroy(fleet);
    return status;
}

static smf_status run(const cli_call *call, smf_error *error) {
    if (call->operand_count != 2)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "the second engine is missing; see smforge diff --help");
    unsigned fail_on = 0;
    SMF_TRY(cli_choices(call, "fail-on", &fail_on, error));
    smf_diff_summary summary = {.struct_size = sizeof summary};
    json_object *report = NULL;
    SMF_TRY(compare(call, &summary, &report, error));
    SMF_TRY(cli_print_report(call, report, cli_print_diff, error));

    const char *any = summary.identical ? "the engines do not run on every device" : "the engines differ";
    const char *failure =
        (fail_on & ON_NUMERICS) && summary.numerics_changed ? "the engines differ in their numerics"
        : (fail_on & ON_BREAKING) && summary.breaking       ? "the new engine has breaking changes"
        : (fail_on & ON_ANY) && summary.change_count > 0    ? any
                                                            : NULL;
    return failure ? SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "%s; the report says how", failure) : SMF_OK;
}

const cli_command cli_diff_command = {
    .name = "diff",
    .operand = "OLD NEW",
    .max_operands = 2,
    .opens_no_driver = true,
    .summary = "Show what changed between two engines, and whether outputs will.",
    .details = "It judges every known card on every driver; with --device or --fleet, only those devices.",
    .options = {CLI_DEVICE_OPTION,
                CLI_FLEET_OPTION,
                CLI_DRIVER_OPTION,
                {.name = "fail-on",
                 .value = "LIST",
                 .choices = "numerics|breaking|any",
                 .help = "exit with 1 on such changes"}},
    .run = run,
};
