#include "cli/plan_view.h"

static smf_status merge_files(const cli_call *call, smf_engine **parts, smf_engine **merged,
                              smf_error *error) {
    for (size_t i = 0; i < call->operand_count; i++)
        SMF_TRY(smf_engine_open(call->operands[i], &parts[i], error));
    smf_status status =
        smf_engine_merge((const smf_engine *const *)parts, call->operand_count, merged, error);
    for (size_t i = 0; status != SMF_OK && i < call->operand_count; i++)
        smf_error_append(error, "\n  part %zu: %s", i + 1, call->operands[i]);
    return status;
}

static smf_status run(const cli_call *call, smf_error *error) {
    const char *path = NULL;
    SMF_TRY(cli_output_path(call, &path, error));
    smf_engine *parts[CLI_MAX_OPERANDS] = {0}, *merged = NULL;
    smf_status status = merge_files(call, parts, &merged, error);
    if (status == SMF_OK)
        status = smf_engine_save(merged, path, error);
    if (status == SMF_OK)
        status = cli_print_report(call, cli_plan_report(smf_engine_plan(merged)), cli_print_summary, error);
    for (size_t i = 0; i < call->operand_count; i++)
        smf_engine_close(parts[i]);
    smf_engine_close(merged);
    return status;
}

const cli_command cli_merge_command = {
    .name = "merge",
    .operand = "PART...",
    .max_operands = CLI_MAX_OPERANDS,
    .summary = "Join engines that one profile gave for different targets.",
    .details = "The result has the same bytes as one build for all those targets.",
    .options = {{.name = "output", .value = "ENGINE", .help = "the file to write (required)", .letter = 'o'}},
    .run = run,
};
