#include "cli/fleet.h"
#include "cli/report.h"
#include "engine/engine.h"
#include "plan/changes.h"

#include <stdio.h>
#include <string.h>

#define DOES_NOT_RUN "does not run"

typedef struct comparison {
    smf_engine *before, *after;
    smf_changes changes;
} comparison;

static const char *name_of(smf_arena *arena, smf_compute_capability cc) {
    return cc == SMF_CC_NONE ? "cpu" : smf_arena_printf(arena, "sm_%d", (int)cc);
}

/* The plan that the device would bind, or NULL; *code says how. */
static const smf_target_plan *bind_to(const smf_engine *engine, const smf_device_properties *device,
                                      smf_arena *arena, const char **code) {
    smf_binding binding = {.struct_size = sizeof binding};
    if (smf_engine_check(engine, device, NULL, &binding, NULL) != SMF_OK) {
        *code = DOES_NOT_RUN;
        return NULL;
    }
    *code = smf_arena_printf(arena, "%s %s", name_of(arena, binding.target), smf_code_form_name(binding.via));
    return smf_engine_target(engine, binding.target);
}

static void compare_on_device(comparison *pair, const smf_device_properties *device, const char *label) {
    smf_changes *changes = &pair->changes;
    smf_change binding = {.what = "binding"};
    const smf_target_plan *before = bind_to(pair->before, device, changes->arena, &binding.before);
    const smf_target_plan *after = bind_to(pair->after, device, changes->arena, &binding.after);
    smf_compute_capability cc = device->backend == SMF_BACKEND_CPU ? SMF_CC_NONE : smf_device_cc(device);
    changes->target = name_of(changes->arena, cc);
    changes->device = label;
    if (strcmp(binding.before, binding.after) != 0 || !after)
        smf_add_change(changes, binding);
    if (before && after)
        smf_compare_plans(changes, before, after, cc);
}

/* A card whose target came or went may run another target's code, and so give other bits. */
static smf_status compare_target(comparison *pair, smf_compute_capability cc, smf_error *error) {
    const smf_target_plan *before = smf_engine_target(pair->before, cc),
                          *after = smf_engine_target(pair->after, cc);
    smf_changes *changes = &pair->changes;
    changes->target = name_of(changes->arena, cc);
    changes->device = NULL;
    if (before && after) {
        smf_compare_plans(changes, before, after, cc);
        return SMF_OK;
    }
    smf_add_change(changes, (smf_change){.what = "target",
                                         .before = before ? changes->target : NULL,
                                         .after = after ? changes->target : NULL});
    const smf_architecture *architecture = smf_architecture_find(cc);
    if (architecture) {
        smf_device_properties typical = smf_device_properties_default();
        SMF_TRY(smf_device_describe(architecture->typical_device, &typical, error));
        compare_on_device(pair, &typical, architecture->typical_device);
    }
    return SMF_OK;
}

static smf_status compare_every_target(comparison *pair, smf_error *error) {
    const smf_plan *before = smf_engine_plan(pair->before), *after = smf_engine_plan(pair->after);
    for (size_t i = 0; i < after->target_count; i++)
        SMF_TRY(compare_target(pair, after->targets[i].cc, error));
    for (size_t i = 0; i < before->target_count; i++)
        if (!smf_engine_target(pair->after, before->targets[i].cc))
            SMF_TRY(compare_target(pair, before->targets[i].cc, error));
    SMF_TRY(compare_target(pair, SMF_CC_NONE, error));
    pair->changes.target = NULL;
    if (strcmp(before->name, after->name) != 0)
        smf_add_change(&pair->changes,
                       (smf_change){.what = "name", .before = before->name, .after = after->name});
    if (pair->changes.count == 0 && !smf_engine_equal(pair->before, pair->after))
        smf_add_change(
            &pair->changes,
            (smf_change){.what = "launch arguments, notes or profile settings that pick no other kernel"});
    return SMF_OK;
}

static smf_status compare(const cli_call *call, comparison *pair, smf_error *error) {
    cli_fleet fleet = {0};
    SMF_TRY(cli_read_fleet(call, cli_value(call, "device"), pair->changes.arena, &fleet, error));
    SMF_TRY(smf_engine_open(call->operands[0], &pair->before, error));
    SMF_TRY(smf_engine_open(call->operands[1], &pair->after, error));
    for (size_t i = 0; i < fleet.count; i++)
        compare_on_device(pair, &fleet.devices[i].properties, fleet.devices[i].label);
    if (fleet.count == 0)
        SMF_TRY(compare_every_target(pair, error));
    return smf_arena_status(pair->changes.arena, error);
}

static void print_changes(json_object *report, bool of_numerics) {
    cli_table table = {0};
    CLI_EACH(change, cli_member(report, "changes")) {
        if (cli_bool(change, "numerics_changed") != of_numerics)
            continue;
        const char *device = cli_string(change, "device"), *before = cli_string(change, "before"),
                   *after = cli_string(change, "after");
        cli_table_row(&table, "%s\t%s\t%s\t%s%s%s%s", *device ? device : cli_string(change, "target"),
                      cli_string(change, "op"), cli_string(change, "what"),
                      *before && !*after ? "removed: " : "", before,
                      *after ? *before ? " -> " : "added: " : "", after);
    }
    if (table.rows.count > 0)
        printf("\n%s:\n", of_numerics ? "Changes to numerics" : "Other changes");
    cli_table_print(&table, "  ");
}

static void print_text(json_object *report) {
    puts(cli_bool(report, "identical") ? "The engines are identical."
         : cli_bool(report, "numerics_changed")
             ? "NUMERICS CHANGED: outputs will differ."
             : "Numerics are unchanged: calls that both engines accept give the same bits.");
    CLI_EACH(change, cli_member(report, "changes")) {
        if (strcmp(cli_string(change, "after"), DOES_NOT_RUN) == 0)
            printf("The new engine DOES NOT RUN on %s; smforge check says why.\n",
                   cli_string(change, "device"));
    }
    print_changes(report, true);
    print_changes(report, false);
}

static smf_status run(const cli_call *call, smf_error *error) {
    const char *fail_on = cli_value(call, "fail-on");
    if (call->operand_count != 2)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "the second engine is missing; see smforge diff --help");
    if (fail_on && strcmp(fail_on, "numerics") != 0 && strcmp(fail_on, "any") != 0)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "--fail-on is '%s'; give numerics or any", fail_on);

    smf_arena arena = {0};
    bool failed = false;
    smf_json root = smf_json_root(&failed);
    comparison pair = {.changes = {.arena = &arena, .list = smf_json_array(root, "changes")}};
    smf_status status = compare(call, &pair, error);
    if (status == SMF_OK) {
        smf_json_bool(root, "identical", smf_engine_equal(pair.before, pair.after));
        smf_json_bool(root, "numerics_changed", pair.changes.numerics_changed);
        status = cli_print_report(call, smf_json_finish(root), print_text, error);
    } else {
        json_object_put(root.node);
    }
    smf_engine_close(pair.before);
    smf_engine_close(pair.after);
    smf_arena_release(&arena);
    if (status == SMF_OK && fail_on &&
        (strcmp(fail_on, "any") == 0 ? pair.changes.count > 0 : pair.changes.numerics_changed))
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "the engines differ%s; the report says how",
                        pair.changes.numerics_changed ? " in their numerics" : "");
    return status;
}

const cli_command cli_diff_command = {
    .name = "diff",
    .operand = "OLD NEW",
    .max_operands = 2,
    .summary = "Show what changed between two engines, and whether outputs will.",
    .details = "With --device, it compares the code that those devices would run.",
    .options = {CLI_FLEET_OPTIONS,
                {.name = "fail-on",
                 .value = "WHAT",
                 .help = "exit with 1 on a change of numerics, or on any"}},
    .run = run,
};
