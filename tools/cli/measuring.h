/* What the bench and tune commands share. */
#ifndef SMF_CLI_MEASURING_H
#define SMF_CLI_MEASURING_H

#include "bench/rig.h"
#include "cli/report.h"

/* clang-format off */
#define CLI_MEASURING_OPTIONS                                                                                \
    {.name = "op", .value = "LIST", .help = "only these operations; globs work"},                            \
    {.name = "device", .value = "cuda:N", .help = "which GPU, counting from 0 (default: cuda:0)"},           \
    {.name = "check-only", .help = "run and check every call without timing it; works with --sim"}
/* clang-format on */

/* Opens the rig that the options name. Close it whether or not this succeeds. */
smf_status cli_open_rig(const cli_call *call, smf_backend backend, int threads, bench_rig *rig,
                        smf_error *error);
void cli_show_case(size_t done, size_t total, const char *what);
/* Prints the report even after a failure, since what was measured is hard to repeat. Returns the first
 * failure.
 */
smf_status cli_print_measurements(const cli_call *call, json_object *report,
                                  void (*print_text)(json_object *report), smf_status status,
                                  smf_error *error);
/* The first line of a text report. */
void cli_print_rig(json_object *report);
/* A member with so many decimals, or "-" if it is missing. The text lives until the table is printed. */
const char *cli_figure(cli_table *table, json_object *object, const char *key, int decimals);

void cli_print_benchmark(json_object *report);

#endif
