#include "cli/report.h"
#include "internal/builder.h"
#include "internal/support.h"

#include <stdio.h>

static void print_text(json_object *report) {
    cli_table table = {0};
    cli_table_row(&table, "target\tfamily\tplanned for\tshared KiB\tNVRTC\tfeatures");
    CLI_EACH(target, cli_member(report, "targets")) {
        char buffer[256];
        smf_text features = smf_text_over(buffer, sizeof buffer);
        CLI_EACH(feature, cli_member(target, "features")) {
            smf_text_append_item(&features, ", ", json_object_get_string(feature));
        }
        cli_table_row(&table, "%s\t%s\t%s\t%lld\t%s+\t%s", cli_string(target, "target"),
                      cli_string(target, "family"), cli_string(target, "typical_device"),
                      cli_int(target, "shared_memory_optin_bytes") / 1024, cli_string(target, "min_nvrtc"),
                      buffer);
    }
    cli_table_print(&table, "");
    putchar('\n');
    cli_table_row(&table, "device\tname\ttarget\tSMs\tGiB\tGB/s\ttensor TFLOP/s\tfigures");
    CLI_EACH(device, cli_member(report, "devices")) {
        const char *target = cli_string(device, "target");
        char rate[32] = "none";
        if (cli_bool(device, "has_tensor_cores"))
            smf_format(rate, sizeof rate, "%.0f", cli_number(device, "tensor_flops_per_second") / 1e12);
        cli_table_row(&table, "%s\t%s\t%s\t%lld\t%.0f\t%.0f\t%s\t%s", cli_string(device, "device"),
                      cli_string(device, "device_name"), *target ? target : "none",
                      cli_int(device, "sm_count"), cli_number(device, "total_memory_bytes") / (1 << 30),
                      cli_number(device, "memory_bandwidth_bytes_per_second") / 1e9, rate,
                      *cli_string(device, "assumed") ? "partly assumed" : "");
    }
    cli_table_print(&table, "");
}

static smf_status run(const cli_call *call, smf_error *error) {
    json_object *report = NULL;
    SMF_TRY(smf_catalogue_document(&report, error));
    return cli_print_report(call, report, print_text, error);
}

const cli_command cli_targets_command = {
    .name = "targets",
    .opens_no_driver = true,
    .summary = "List the known targets and devices.",
    .details = "Either kind of name works in a profile's targets, in --target and in --sim.",
    .run = run,
};
