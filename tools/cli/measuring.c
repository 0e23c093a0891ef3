#include "cli/measuring.h"

#include "cli/messages.h"
#include "cli/values.h"

#include <stdio.h>

smf_status cli_open_rig(const cli_call *call, smf_backend backend, int threads, bench_rig *rig,
                        smf_error *error) {
    int ordinal = 0;
    SMF_TRY(harness_parse_ordinal(cli_value(call, "device"), &ordinal, error));
    bench_rig_options options = {.backend = backend,
                                 .ordinal = ordinal,
                                 .threads = threads,
                                 .check_only = cli_value(call, "check-only") != NULL};
    return bench_rig_open(rig, &options, error);
}

void cli_show_case(size_t done, size_t total, const char *what) {
    cli_progress("[%zu/%zu] %s", done + 1, total, what);
}

smf_status cli_print_measurements(const cli_call *call, json_object *report,
                                  void (*print_text)(json_object *report), smf_status status,
                                  smf_error *error) {
    cli_progress_end();
    if (status == SMF_OK)
        return cli_print_report(call, report, print_text, error);
    if (cli_length(cli_member(report, "cases")) || cli_length(cli_member(report, "workloads")))
        cli_print_report(call, report, print_text, NULL);
    else
        json_object_put(report);
    return status;
}

void cli_print_rig(json_object *report) {
    printf("%s%s, ", cli_bool(report, "simulated") ? "simulated " : "", cli_string(report, "device_name"));
    if (cli_int(report, "threads"))
        printf("%lld thread%s", cli_int(report, "threads"), cli_int(report, "threads") == 1 ? "" : "s");
    else
        printf("driver %s, %s by %s", cli_string(report, "driver_version"), cli_string(report, "target"),
               cli_string(report, "via"));
    printf(", %s%s\n", cli_bool(report, "prefix_continuation_bit_exact") ? "bit-exact" : "not bit-exact",
           cli_bool(report, "timed") ? "" : "; checked, not timed");
}

const char *cli_figure(cli_table *table, json_object *object, const char *key, int decimals) {
    return cli_member(object, key)
               ? smf_arena_printf(&table->arena, "%.*f", decimals, cli_number(object, key))
               : "-";
}
