#include "cli/diff_view.h"
#include "cli/output.h"
#include "cli/plan_view.h"
#include "cli/report.h"

#include <string.h>

enum {
    MAX_CHANGES_SHOWN = 5
};

/* Parts have different targets by design, and "other" tells nothing. */
static bool explains_conflict(json_object *change) {
    const char *what = cli_string(change, "what");
    return !cli_change_is_on_devices(change) && strcmp(what, "target") != 0 && strcmp(what, "other") != 0;
}

static void append_changes(const smf_engine *first, const smf_engine *second, smf_error *error) {
    char *json = NULL;
    if (smf_engine_diff(first, second, NULL, NULL, &json, NULL) != SMF_OK)
        return;
    json_object *report = cli_parse_report(json);
    smf_arena arena = {0};
    size_t count = 0;
    CLI_EACH(change, cli_member(report, "changes"))
        if (explains_conflict(change) && ++count <= MAX_CHANGES_SHOWN)
            smf_error_append(error, "\n    %s", cli_change_text(change, " ", &arena));
    if (count > MAX_CHANGES_SHOWN)
        smf_error_append(error, "\n    and %zu more, which smforge diff lists", count - MAX_CHANGES_SHOWN);
    if (count == 0)
        smf_error_append(error, "\n    in no operation, but in a setting, an override, a kernel's source or "
                                "the release of smforge");
    smf_arena_release(&arena);
    json_object_put(report);
}

/* Finds the first two parts that do not go together, and says how they differ. */
static void explain_conflict(const cli_call *call, smf_engine *const *parts, smf_error *error) {
    for (size_t second = 1; second < call->operand_count; second++) {
        for (size_t first = 0; first < second; first++) {
            smf_engine *merged = NULL;
            smf_status status =
                smf_engine_merge((const smf_engine *[]){parts[first], parts[second]}, 2, &merged, NULL);
            smf_engine_close(merged);
            if (status != SMF_ERROR_INPUT)
                continue;
            smf_error_append(error, "\n  %s (part %zu) and %s (part %zu) differ:", call->operands[first],
                             first + 1, call->operands[second], second + 1);
            append_changes(parts[first], parts[second], error);
            return;
        }
    }
}

static smf_status merge_files(const cli_call *call, smf_engine **parts, smf_engine **merged,
                              smf_error *error) {
    for (size_t i = 0; i < call->operand_count; i++)
        SMF_TRY(smf_engine_open(call->operands[i], &parts[i], error));
    smf_status status =
        smf_engine_merge((const smf_engine *const *)parts, call->operand_count, merged, error);
    if (status == SMF_ERROR_INPUT)
        explain_conflict(call, parts, error);
    for (size_t i = 0; status == SMF_ERROR_UNSUPPORTED && i < call->operand_count; i++)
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
    .opens_no_driver = true,
    .summary = "Join engines that one profile gave for different targets.",
    .details = "The result has the same bytes as one build for all those targets.",
    .options = {{.name = "output", .value = "ENGINE", .help = "the file to write (required)", .letter = 'o'}},
    .run = run,
};
