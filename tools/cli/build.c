#include "base/system.h"
#include "cli/plan_view.h"

#include <stdio.h>
#include <unistd.h>

enum {
    MAX_JOBS = 1024
};

/* One line that rewrites itself on a terminal, and in a log a line for each kernel. */
static void show_progress(const smf_build_progress *progress, void *user) {
    (void)user;
    char target[16];
    smf_compute_capability_format(progress->target, target, sizeof target);
    bool rewrites = isatty(STDERR_FILENO);
    fprintf(stderr, "%s[%zu/%zu] %s %s%s%s", rewrites ? "\r\033[K" : "", progress->done, progress->total,
            target, progress->kernel, progress->was_cached ? " (cached)" : "",
            rewrites && progress->done < progress->total ? "" : "\n");
}

static void show_warning(const char *message, void *count) {
    fprintf(stderr, "smforge: warning: %s\n", message);
    ++*(size_t *)count;
}

smf_status cli_build(const cli_call *call, const smf_plan *plan, smf_engine **engine, smf_error *error) {
    int64_t jobs = 0;
    size_t warnings = 0;
    SMF_TRY(cli_integer(call, "jobs", 1, MAX_JOBS, &jobs, error));
    smf_build_options options = {.struct_size = sizeof options,
                                 .jobs = (int)jobs,
                                 .cache_folder = cli_value(call, "cache"),
                                 .no_cache = cli_value(call, "no-cache") != NULL,
                                 .on_progress = show_progress,
                                 .on_warning = show_warning,
                                 .user = &warnings};
    if (options.cache_folder && options.no_cache)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "--cache and --no-cache contradict each other; drop one");
    smf_status status = smf_build(plan, &options, engine, error);
    if (status != SMF_OK && isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
    return status == SMF_OK ? cli_check_strict(call, warnings, error) : status;
}

static smf_status run(const cli_call *call, smf_error *error) {
    double started = smf_seconds_now();
    const char *path = NULL;
    smf_plan *plan = NULL;
    smf_engine *engine = NULL;
    SMF_TRY(cli_output_path(call, &path, error));
    SMF_TRY(cli_load_plan(call, &plan, error));
    smf_status status = cli_check_strict_plan(call, plan, error);
    if (status == SMF_OK)
        status = cli_build(call, plan, &engine, error);
    if (status == SMF_OK)
        status = smf_engine_save(engine, path, error);
    if (status == SMF_OK) {
        fprintf(stderr, "wrote %s in %.1f s\n", path, smf_seconds_now() - started);
        status = cli_print_report(call, cli_plan_report(smf_engine_plan(engine)), cli_print_summary, error);
    }
    smf_engine_close(engine);
    smf_plan_destroy(plan);
    return status;
}

const cli_command cli_build_command = {
    .name = "build",
    .operand = "[PROFILE]",
    .summary = "Compile a profile's kernels into one engine file; needs NVRTC but no GPU.",
    .details = "--model and --target stand in for a profile, or override it.",
    .options = {{.name = "output", .value = "ENGINE", .help = "the file to write (required)", .letter = 'o'},
                {.name = "jobs",
                 .value = "N",
                 .help = "compilations at a time (default: one for each CPU)",
                 .letter = 'j'},
                {.name = "every-variant",
                 .help = "keep every eligible variant, unranked: an engine for verify, not for serving"},
                {.name = "cache",
                 .value = "DIR",
                 .help = "the compile cache's folder; see smforge cache --help"},
                {.name = "no-cache", .help = "neither read nor write the cache"},
                CLI_STRICT_OPTION,
                CLI_PROFILE_OPTIONS},
    .run = run,
};
