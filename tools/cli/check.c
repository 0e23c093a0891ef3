#include "base/text.h"
#include "cli/fleet.h"
#include "cli/junit.h"
#include "cli/report.h"
#include "config/json_writer.h"

#include <stdio.h>

static void check_device(smf_json out, const smf_engine *engine, const cli_fleet_device *device) {
    smf_binding binding = {.struct_size = sizeof binding};
    smf_error refusal = {0};
    bool runs = smf_engine_check(engine, &device->properties, NULL, &binding, &refusal) == SMF_OK;
    char target[16] = "";
    if (runs && binding.via == SMF_CODE_CPU)
        smf_format(target, sizeof target, "cpu");
    else if (runs)
        smf_compute_capability_format(binding.target, target, sizeof target);
    smf_json_string(out, "device", device->label);
    smf_json_string(out, "name", device->properties.name);
    smf_json_string(out, "driver", device->properties.driver_version);
    smf_json_bool(out, "runs", runs);
    smf_json_string(out, "target", target);
    smf_json_string(out, "via", runs ? smf_code_form_name(binding.via) : "");
    smf_json_string(out, "reason", refusal.message);
    smf_json_bool(out, "prefix_continuation_bit_exact", binding.prefix_continuation_bit_exact);
    smf_json warnings = smf_json_array(out, "warnings");
    if (binding.warning[0])
        smf_json_string(warnings, NULL, binding.warning);
}

static smf_status make_report(const cli_call *call, json_object **report, smf_error *error) {
    smf_arena arena = {0};
    cli_fleet fleet = {0};
    smf_engine *engine = NULL;
    smf_status status = cli_read_fleet(call, cli_value(call, "device"), &arena, &fleet, error);
    if (status == SMF_OK)
        status = smf_engine_open(call->operand, &engine, error);
    if (status == SMF_OK) {
        bool failed = false;
        smf_json root = smf_json_root(&failed), devices = smf_json_array(root, "devices");
        for (size_t i = 0; i < fleet.count; i++)
            check_device(smf_json_object(devices, NULL), engine, &fleet.devices[i]);
        *report = smf_json_finish(root);
    }
    smf_engine_close(engine);
    smf_arena_release(&arena);
    return status;
}

static void print_text(json_object *report) {
    cli_table table = {0};
    cli_table_row(&table, "device\tdriver\truns\ttarget\tvia\tbit-exact");
    CLI_EACH(device, cli_member(report, "devices")) {
        const char *driver = cli_string(device, "driver");
        bool runs = cli_bool(device, "runs");
        cli_table_row(&table, "%s\t%s\t%s\t%s\t%s\t%s", cli_string(device, "device"), *driver ? driver : "-",
                      runs ? "yes" : "NO", cli_string(device, "target"), cli_string(device, "via"),
                      !runs                                               ? ""
                      : cli_bool(device, "prefix_continuation_bit_exact") ? "yes"
                                                                          : "no");
    }
    cli_table_print(&table, "");
    CLI_EACH(device, cli_member(report, "devices")) {
        if (!cli_bool(device, "runs"))
            printf("\n%s: %s\n", cli_string(device, "device"), cli_string(device, "reason"));
        CLI_EACH(warning, cli_member(device, "warnings")) {
            printf("\n%s: warning: %s\n", cli_string(device, "device"), json_object_get_string(warning));
        }
    }
}

static smf_status run(const cli_call *call, smf_error *error) {
    if (!cli_value(call, "device"))
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "no device was given; add --device, as in --device t4,l4@550,prod.json");
    SMF_TRY(cli_check_output(call, "junit", error));
    json_object *report = NULL;
    if (make_report(call, &report, error) != SMF_OK)
        return cli_junit_report_error(call, error);

    size_t refused = 0, warnings = 0;
    cli_junit junit = {0};
    CLI_EACH(device, cli_member(report, "devices")) {
        const char *name = cli_string(device, "device");
        bool runs = cli_bool(device, "runs");
        refused += !runs;
        cli_junit_add(&junit, (cli_junit_case){"check", name, runs ? CLI_PASSED : CLI_FAILED,
                                               cli_string(device, "reason")});
        CLI_EACH(warning, cli_member(device, "warnings")) {
            warnings++;
            cli_junit_add_warning(&junit, call, "check", name, json_object_get_string(warning));
        }
    }
    smf_status written = cli_junit_finish(&junit, call, error);
    SMF_TRY(cli_print_report(call, report, print_text, error));
    SMF_TRY(written);
    if (refused > 0)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                        "%s does not run on %zu of the devices; the report says what to change",
                        call->operand, refused);
    return cli_check_strict(call, warnings, error);
}

const cli_command cli_check_command = {
    .name = "check",
    .operand = "ENGINE",
    .summary = "Say whether an engine runs on each device and driver, and if not, what to change.",
    .details = "It needs no GPU, and applies the rules that the runtime binds with.",
    .options = {CLI_FLEET_OPTIONS, CLI_JUNIT_OPTION, CLI_STRICT_OPTION},
    .run = run,
};
