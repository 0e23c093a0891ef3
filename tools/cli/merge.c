#include "cli/diff_view.h"
#include "cli/messages.h"
#include "cli/metadata.h"
#include "cli/output.h"
#include "cli/plan_view.h"
#include "cli/report.h"
#include "cli/values.h"
#include "internal/builder.h"
#include "internal/engines.h"

#include <string.h>

enum {
    MAX_CHANGES_SHOWN = 5
};

/* Parts have different targets by design, and a change of kind "other" explains nothing. */
static bool explains_conflict(json_object *change) {
    const char *what = cli_string(change, "what");
    return !cli_change_is_on_devices(change) && strcmp(what, "target") != 0 && strcmp(what, "other") != 0;
}

static void append_changes(const smf_engine *first, const smf_engine *second, smf_error *error) {
    json_object *report = NULL;
    if (smf_diff_document(first, second, NULL, NULL, &report, NULL) != SMF_OK)
        return;
    SMF_SCOPED_ARENA(arena);
    size_t count = 0;
    CLI_EACH(change, cli_member(report, "changes"))
        if (explains_conflict(change) && ++count <= MAX_CHANGES_SHOWN)
            smf_error_append(error, "\n    %s", cli_change_text(change, " ", &arena));
    if (count > MAX_CHANGES_SHOWN)
        smf_error_append(error, "\n    and %zu more, which smforge diff lists", count - MAX_CHANGES_SHOWN);
    if (count == 0)
        smf_error_append(error,
                         "\n    in no operation, but in a setting, an override, a kernel's source, the "
                         "timings or the release of smforge");
    json_object_put(report);
}

/* Finds the first two parts whose plans do not go together, and says how they differ. */
static bool explain_conflict(const cli_call *call, smf_engine *const *parts, smf_error *error) {
    for (size_t second = 1; second < call->operand_count; second++) {
        for (size_t first = 0; first < second; first++) {
            if (smf_check_parts_agree(parts[first], parts[second], NULL) != SMF_ERROR_INPUT)
                continue;
            smf_error_append(error, "\n  %s (part %zu) and %s (part %zu) differ:", call->operands[first],
                             first + 1, call->operands[second], second + 1);
            append_changes(parts[first], parts[second], error);
            return true;
        }
    }
    return false;
}

static smf_status read_targets(const char *list, smf_targets *targets, smf_error *error) {
    SMF_TRY(smf_targets_parse(targets, list, "", error));
    if (targets->is_current)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "name the parts' targets; merge looks at no GPU");
    return SMF_OK;
}

static smf_status check_cards(const smf_targets *targets, const smf_engine *merged, smf_error *error) {
    for (const smf_target *target = targets->items; target < targets->items + targets->count; target++) {
        if (!target->has_device)
            continue;
        const char *card = smf_engine_target(merged, target->cc)->device_name;
        if (!card || strcmp(card, target->device.name) != 0)
            return SMF_FAIL(error, SMF_ERROR_INPUT,
                            "--target names %s, and the part for sm_%d was planned for %s; build it for that "
                            "card, or name only its target",
                            target->device.name, (int)target->cc, card ? card : "another card");
    }
    return SMF_OK;
}

static void note_left_out(const smf_engine *part, const smf_engine *merged) {
    const smf_provenance *provenance = &smf_engine_plan(part)->provenance;
    for (size_t i = 0; i < provenance->absent_target_count; i++)
        if (!smf_engine_target(merged, provenance->absent_targets[i].cc))
            cli_note(
                "smforge: note: sm_%d is left out of 'all', since it needs a newer NVRTC than the parts have",
                (int)provenance->absent_targets[i].cc);
}

static smf_status merge_files(const cli_call *call, smf_engine **parts, smf_engine **merged,
                              smf_error *error) {
    const char *list = cli_value(call, "target");
    smf_targets targets = {0};
    if (list)
        SMF_TRY(smf_prefix_failure(read_targets(list, &targets, error), error, "--target: "));
    SMF_TRY(cli_set_metadata(call, NULL, error));
    for (size_t i = 0; i < call->operand_count; i++)
        SMF_TRY(smf_engine_open(call->operands[i], &parts[i], error));

    smf_parts opened = {(const smf_engine *const *)parts, call->operand_count};
    smf_compute_capability wanted[SMF_MAX_ARCHITECTURES];
    size_t wanted_count = 0;
    for (const smf_target *target = targets.items; target < targets.items + targets.count; target++)
        if (!target->is_optional || !smf_parts_predate(opened, target->cc))
            wanted[wanted_count++] = target->cc;
    smf_merge_options options = {.struct_size = sizeof options,
                                 .targets = list ? wanted : NULL,
                                 .target_count = wanted_count,
                                 .metadata = call->repeated,
                                 .metadata_count = call->repeated_count};
    smf_status status = smf_engine_merge_with_options(opened.items, opened.count, &options, merged, error);
    if (status == SMF_OK && !list)
        note_left_out(parts[0], *merged);
    if (status == SMF_OK)
        return check_cards(&targets, *merged, error);
    if (status == SMF_ERROR_MEMORY || (status == SMF_ERROR_INPUT && explain_conflict(call, parts, error)))
        return status;
    for (size_t i = 0; i < call->operand_count; i++)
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
        status = cli_print_report(call, smf_plan_document(smf_engine_plan(merged)), cli_print_summary, error);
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
    .details = "The result has the same bytes as one build of the profile.",
    .options = {{.name = "output", .value = "ENGINE", .help = "the file to write (required)", .letter = 'o'},
                {.name = "target",
                 .value = "LIST",
                 .help = "the targets that the parts must hold (default: the profile's)"},
                CLI_METADATA_OPTION},
    .run = run,
};
