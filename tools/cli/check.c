#include "cli/fleet.h"
#include "cli/junit.h"
#include "cli/output.h"
#include "cli/report.h"
#include "cli/strict.h"
#include "cli/values.h"
#include "internal/builder.h"
#include "internal/engines.h"
#include "internal/support.h"

#include <stdio.h>
#include <string.h>

static smf_status check(const cli_call *call, json_object **report, smf_error *error) {
    smf_fleet *fleet = NULL;
    smf_engine *engine = NULL;
    smf_status status = cli_read_fleet(call, cli_value(call, "device"), &fleet, error);
    if (status == SMF_OK)
        status = smf_engine_open(call->operand, &engine, error);
    if (status == SMF_OK)
        status = smf_check_document(fleet, engine, report, error);
    smf_engine_close(engine);
    smf_fleet_destroy(fleet);
    return status;
}

/* Devices given without a driver are assumed to have a recent one. Prints the oldest that serves all. */
static void print_assumed_driver(json_object *report) {
    int newest = 0;
    CLI_EACH(device, cli_member(report, "devices")) {
        int version = 0;
        if (!*cli_string(device, "driver_version") &&
            smf_cuda_version_parse(cli_string(device, "min_driver"), &version, NULL) == SMF_OK)
            newest = (int)smf_max(newest, version);
    }
    if (newest == 0)
        return;
    printf("\nWhere no driver was given, this assumes CUDA %s", smf_cuda_version_text(newest).text);
    if (smf_driver_release(newest))
        printf(" (release %d)", smf_driver_release(newest));
    puts(" or later; --driver checks another.");
}

typedef struct kernel_tally {
    char text[64];
} kernel_tally;

static kernel_tally tally_kernels(json_object *device) {
    size_t all = 0, ran = 0, only_as_ptx = 0;
    CLI_EACH(kernel, cli_member(device, "kernels")) {
        bool has_run = *cli_string(kernel, "ran_on");
        all++;
        ran += has_run;
        only_as_ptx += has_run && strcmp(cli_string(kernel, "ran_as"), cli_string(device, "via")) != 0;
    }
    kernel_tally tally = {""};
    if (all > 0)
        smf_format(tally.text, sizeof tally.text, "%zu of %zu%s", ran, all, only_as_ptx ? ", as PTX" : "");
    return tally;
}

static void print_text(json_object *report) {
    cli_table table = {0};
    cli_table_row(&table, "device\tdriver\truns\ttarget\tvia\tbit-exact\tkernels that a card has run");
    CLI_EACH(device, cli_member(report, "devices")) {
        const char *driver = cli_string(device, "driver_version");
        bool runs = cli_bool(device, "runs");
        cli_table_row(&table, "%s\t%s\t%s\t%s\t%s\t%s\t%s", cli_string(device, "device"),
                      *driver ? driver : "-", runs ? "yes" : "NO", cli_string(device, "target"),
                      cli_string(device, "via"),
                      !runs                                               ? ""
                      : cli_bool(device, "prefix_continuation_bit_exact") ? "yes"
                                                                          : "no",
                      tally_kernels(device).text);
    }
    cli_table_print(&table, "");
    print_assumed_driver(report);
    CLI_EACH(device, cli_member(report, "devices")) {
        if (!cli_bool(device, "runs"))
            printf("\n%s: %s\n", cli_string(device, "device"), cli_string(device, "reason"));
        CLI_EACH(warning, cli_member(device, "warnings")) {
            printf("\n%s: warning: %s\n", cli_string(device, "device"), json_object_get_string(warning));
        }
        CLI_EACH(note, cli_member(device, "notes")) {
            printf("\n%s: note: %s\n", cli_string(device, "device"), json_object_get_string(note));
        }
    }
}

static smf_status run(const cli_call *call, smf_error *error) {
    if (!cli_value(call, "device") && !cli_value(call, "fleet"))
        return SMF_FAIL(
            error, SMF_ERROR_ARGUMENT,
            "no device was given; add --device, as in --device t4,l4@550,prod.json, or --fleet FILE");
    SMF_TRY(cli_check_output(call, "junit", error));
    json_object *report = NULL;
    if (check(call, &report, error) != SMF_OK)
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
    .opens_no_driver = true,
    .summary = "Say whether an engine runs on each device and driver, and if not, what to change.",
    .details = "It needs no GPU, and applies the rules that the runtime binds with.",
    .options = {CLI_DEVICE_OPTION, CLI_FLEET_OPTION, CLI_DRIVER_OPTION, CLI_JUNIT_OPTION, CLI_STRICT_OPTION},
    .run = run,
};
