#include "cli/report.h"
#include "cli/values.h"
#include "internal/support.h"

#include <stdio.h>
#include <string.h>

static void print_text(json_object *report) {
    if (cli_int(report, "removed_entries"))
        printf("removed %lld entries\n", cli_int(report, "removed_entries"));
    printf("%s: %lld entries, %.1f of %.1f MiB\n", cli_string(report, "folder"), cli_int(report, "entries"),
           cli_number(report, "bytes") / (1 << 20), cli_number(report, "limit_bytes") / (1 << 20));
}

static smf_status run(const cli_call *call, smf_error *error) {
    bool clears = strcmp(call->operand, "clear") == 0;
    if (!clears && strcmp(call->operand, "info") != 0)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "unknown action '%s'; give info or clear", call->operand);
    const char *folder = cli_value(call, "cache");
    smf_compile_cache_usage usage = {.struct_size = sizeof usage};
    SMF_TRY(smf_compile_cache_info(folder, &usage, error));
    uint64_t entries_before = usage.entries;
    if (clears) {
        SMF_TRY(smf_compile_cache_clear(folder, error));
        SMF_TRY(smf_compile_cache_info(folder, &usage, error));
    }
    bool failed = false;
    smf_json report = smf_json_report(&failed);
    smf_json_string(report, "folder", usage.folder);
    smf_json_integer(report, "entries", (int64_t)usage.entries);
    smf_json_integer(report, "bytes", (int64_t)usage.bytes);
    smf_json_integer(report, "limit_bytes", (int64_t)usage.limit_bytes);
    smf_json_integer(report, "removed_entries", clears ? (int64_t)entries_before : 0);
    return cli_print_report(call, smf_json_finish(report), print_text, error);
}

const cli_command cli_cache_command = {
    .name = "cache",
    .operand = "info|clear",
    .opens_no_driver = true,
    .summary = "Show or empty the compile cache.",
    .details = "It is in $SMFORGE_CACHE, else $XDG_CACHE_HOME/smforge, else ~/.cache/smforge.\n"
               "$SMFORGE_CACHE_LIMIT, such as 200M, bounds its size; the default is 1G.",
    .options = {{.name = "cache", .value = "DIR", .help = "the cache's folder"}},
    .run = run,
};
