#include "cli/compile.h"
#include "cli/messages.h"
#include "cli/metadata.h"
#include "cli/output.h"
#include "cli/plan_view.h"
#include "cli/profile.h"
#include "cli/report.h"
#include "cli/strict.h"
#include "internal/builder.h"
#include "internal/support.h"

static smf_status run(const cli_call *call, smf_error *error) {
    double started = smf_seconds_now();
    const char *path = NULL;
    smf_plan *plan = NULL;
    smf_engine *engine = NULL;
    SMF_TRY(cli_output_path(call, &path, error));
    SMF_TRY(cli_load_plan(call, &plan, error));
    /* Check the output path again, since the files that the profile names are now known. */
    smf_status status = cli_check_output(call, "output", error);
    if (status == SMF_OK)
        status = cli_check_strict_plan(call, plan, error);
    if (status == SMF_OK)
        status = cli_compile(call, plan, &engine, error);
    smf_plan_destroy(plan); /* the report can use its memory */
    if (status == SMF_OK)
        status = smf_engine_save(engine, path, error);
    if (status == SMF_OK) {
        cli_note("wrote %s in %.1f s", path, smf_seconds_now() - started);
        status = cli_print_report(call, smf_plan_document(smf_engine_plan(engine)), cli_print_summary, error);
    }
    smf_engine_close(engine);
    return status;
}

const cli_command cli_build_command = {
    .name = "build",
    .operand = "[PROFILE]",
    .summary = "Compile a profile's kernels into one engine file; needs NVRTC but no GPU.",
    .details = "--model and --target stand in for a profile, or override it.",
    .options = {{.name = "output", .value = "ENGINE", .help = "the file to write (required)", .letter = 'o'},
                CLI_COMPILE_OPTIONS,
                {.name = "every-variant",
                 .help = "keep every eligible variant, unranked: an engine for verify, not for serving"},
                CLI_METADATA_OPTION,
                CLI_STRICT_OPTION,
                CLI_PROFILE_OPTIONS},
    .run = run,
};
