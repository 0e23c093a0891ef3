#include "cli/compile.h"

#include "cli/messages.h"
#include "cli/strict.h"
#include "cli/values.h"
#include "internal/engines.h"

enum {
    MAX_JOBS = 1024
};

static void show_progress(const smf_build_progress *progress, void *user) {
    (void)user;
    cli_progress("[%zu/%zu] %s %s%s", progress->done, progress->total, smf_target_name(progress->target).text,
                 progress->kernel, progress->was_cached ? " (cached)" : "");
}

static void show_warning(const char *message, void *count) {
    cli_print_message("warning", message);
    ++*(size_t *)count;
}

static void show_note(const char *message, void *user) {
    (void)user;
    cli_note("smforge: note: %s", message);
}

smf_status cli_compile(const cli_call *call, const smf_plan *plan, smf_engine **engine, smf_error *error) {
    int64_t jobs = 0;
    size_t warnings = 0;
    SMF_TRY(cli_integer(call, "jobs", 1, MAX_JOBS, &jobs, error));
    smf_build_options options = {.struct_size = sizeof options,
                                 .jobs = (int)jobs,
                                 .cache_folder = cli_value(call, "cache"),
                                 .no_cache = cli_value(call, "no-cache") != NULL,
                                 .on_progress = show_progress,
                                 .on_warning = show_warning,
                                 .user = &warnings,
                                 .on_note = show_note};
    if (options.cache_folder && options.no_cache)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "--cache and --no-cache contradict each other; drop one");
    smf_status status = smf_build(plan, &options, engine, error);
    cli_progress_end();
    return status == SMF_OK ? cli_check_strict(call, warnings, error) : status;
}
