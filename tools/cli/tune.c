#include "bench/tune.h"
#include "cli/compile.h"
#include "cli/measuring.h"
#include "cli/messages.h"
#include "cli/output.h"
#include "cli/profile.h"
#include "cli/values.h"
#include "internal/support.h"

#include <stdio.h>
#include <sys/stat.h>

static void print_comparison(json_object *report) {
    cli_table table = {0};
    cli_table_row(&table, "op\tsizes\tfastest\tus\tthe cost model's pick\tus\testimate\tslowdown");
    CLI_EACH(item, cli_member(report, "workloads")) {
        json_object *fastest = cli_member(item, "fastest"), *pick = cli_member(item, "model_pick");
        cli_table_row(&table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s", cli_string(item, "op"),
                      cli_string(item, "sizes"), fastest ? cli_string(fastest, "variant") : "not measured",
                      cli_figure(&table, fastest, "microseconds", 1), cli_string(pick, "variant"),
                      cli_figure(&table, pick, "microseconds", 1),
                      cli_figure(&table, pick, "estimated_microseconds", 1),
                      cli_figure(&table, item, "model_pick_slowdown", 2));
    }
    cli_table_print(&table, "  ");
    if (cli_member(report, "geometric_mean_model_pick_slowdown"))
        printf(
            "the cost model's picks take %.3f times as long as the fastest on average, and %.2f at worst\n",
            cli_number(report, "geometric_mean_model_pick_slowdown"),
            cli_number(report, "worst_model_pick_slowdown"));
}

static void print_text(json_object *report) {
    cli_print_rig(report);
    if (cli_bool(report, "timed"))
        print_comparison(report);
    size_t right = 0;
    CLI_EACH(item, cli_member(report, "workloads")) {
        CLI_EACH(variant, cli_member(item, "variants")) {
            right += cli_bool(variant, "passed");
            if (!cli_bool(variant, "passed"))
                printf("wrong: %s, %s: %s: %s\n", cli_string(item, "op"), cli_string(item, "sizes"),
                       cli_string(variant, "variant"), cli_string(variant, "reason"));
        }
    }
    printf("%zu right results on %zu workloads\n", right, cli_length(cli_member(report, "workloads")));
}

/* The resources that a run must release. */
typedef struct holdings {
    smf_arena arena;
    const char *path; /* NULL with --check-only */
    const smf_timings *earlier;
    smf_strings ops;
    smf_config *config;
    smf_build_spec spec;
    smf_plan *plan;
    smf_engine *engine;
    bench_rig rig;
} holdings;

static smf_status read_output(const cli_call *call, holdings *held, smf_error *error) {
    if (cli_value(call, "check-only"))
        return cli_value(call, "output")
                   ? SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                              "--check-only times nothing, so it writes no file; drop -o")
                   : SMF_OK;
    SMF_TRY(cli_output_path(call, &held->path, error));
    struct stat file;
    if (stat(held->path, &file) != 0 || !S_ISREG(file.st_mode) || file.st_size == 0)
        return SMF_OK;
    smf_status status = smf_timings_load(held->path, &held->arena, &held->earlier, error);
    if (status != SMF_OK)
        smf_error_append(error, ", and adds only to those: remove this file, or give -o another name");
    return status;
}

static smf_status prepare(const cli_call *call, holdings *held, smf_error *error) {
    SMF_TRY(read_output(call, held, error));
    SMF_TRY(cli_list(call, "op", &held->arena, &held->ops, error));
    SMF_TRY(cli_load_config(call, &held->config, error));
    SMF_TRY(cli_open_rig(call, SMF_BACKEND_CUDA, 0, &held->rig, error));
    SMF_TRY(smf_config_settle(held->config, held->rig.driver, &held->arena, &held->spec, error));
    SMF_TRY(tune_plan(&held->rig, &held->ops, &held->spec, &held->arena, &held->plan, error));
    if (held->path)
        SMF_TRY(smf_watches_check(held->path, "timing file", error));
    SMF_TRY(cli_compile(call, held->plan, &held->engine, error));
    return bench_rig_bind(&held->rig, held->engine, SMF_CC_NONE, &held->rig.context, error);
}

static smf_status save(holdings *held, smf_timings *timings, smf_error *error) {
    if (held->earlier)
        SMF_TRY(tune_keep_earlier(held->earlier, &held->arena, timings, error));
    SMF_TRY(smf_timings_save(held->path, timings, error));
    cli_note("wrote %s; name it in the profile with timings:", held->path);
    return SMF_OK;
}

static smf_status measure(const cli_call *call, holdings *held, smf_error *error) {
    bool failed;
    smf_json report = smf_json_report(&failed);
    smf_timings timings = {0};
    bench_report_rig(&held->rig, report);
    smf_status status =
        tune_run(&held->rig, held->spec.targets, cli_show_case, &held->arena, &timings, report, error);
    cli_progress_end();
    if (status == SMF_OK && held->path)
        status = save(held, &timings, error);
    smf_json_bool(report, "passed", status == SMF_OK);
    return cli_print_measurements(call, smf_json_finish(report), print_text, status, error);
}

static smf_status run(const cli_call *call, smf_error *error) {
    holdings held = {0};
    smf_status status = prepare(call, &held, error);
    if (status == SMF_OK)
        status = measure(call, &held, error);
    bench_rig_close(&held.rig);
    smf_engine_close(held.engine);
    smf_plan_destroy(held.plan);
    smf_config_destroy(held.config);
    smf_arena_release(&held.arena);
    return status;
}

const cli_command cli_tune_command = {
    .name = "tune",
    .operand = "[PROFILE]",
    .writes_json = true,
    .summary = "Time every eligible variant on this GPU, and write a timing file for later builds.",
    .details =
        "A profile names the file with timings:, and then builds from it without a GPU. With\n"
        "bit-exactness on, timings change routes but never bits. An existing timing file keeps what it\n"
        "holds for other targets and shapes.",
    .options = {{.name = "output", .value = "TIMINGS", .help = "the file to write or add to", .letter = 'o'},
                CLI_COMPILE_OPTIONS,
                CLI_MEASURING_OPTIONS,
                CLI_PROFILE_OPTIONS},
    .run = run,
};
