/* Which targets are verified on which machines. */
#include "verify/target.h"

#include "internal/builder.h"
#include "internal/engines.h"

#include <string.h>

typedef struct verification {
    const smf_engine *engine;
    const smf_plan *plan;
    const verify_options *options;
    smf_json targets, skipped;
    bool passed, simulated;
    size_t verified;
} verification;

static bool is_selected(const verify_options *options, const smf_target_plan *target) {
    for (size_t i = 0; i < options->target_count; i++)
        if (options->targets[i] == target->cc)
            return true;
    return options->target_count == 0;
}

static smf_status check_targets(const smf_engine *engine, const verify_options *options, smf_error *error) {
    const smf_plan *plan = smf_engine_plan(engine);
    for (size_t i = 0; i < options->target_count; i++) {
        if (smf_engine_target(engine, options->targets[i]))
            continue;
        smf_error_set(error, SMF_ERROR_ARGUMENT, "the engine has no target %s; it has",
                      smf_target_name(options->targets[i]).text);
        for (size_t j = 0; j < plan->target_count; j++)
            smf_error_append(error, "%s %s", j ? "," : "", smf_target_name(plan->targets[j].cc).text);
        return SMF_ERROR_ARGUMENT;
    }
    return SMF_OK;
}

static smf_status check_ops(const smf_target_plan *target, const verify_options *options, smf_error *error) {
    SMF_SCOPED_ARENA(arena);
    smf_strings names = {0};
    for (size_t i = 0; i < target->op_count; i++)
        smf_strings_add(&names, &arena, "%s", target->ops[i].desc.name);
    return arena.failed ? SMF_FAIL_MEMORY(error) : harness_check_patterns(&options->ops, &names, error);
}

static smf_status check_ptx(const smf_target_plan *target, smf_error *error) {
    if (verify_target_has_ptx(target))
        return SMF_OK;
    return SMF_FAIL(
        error, SMF_ERROR_UNSUPPORTED,
        "%s has no PTX, and the simulator cannot run cubins; build the engine without 'ptx: false', "
        "or verify it on a real card with --on gpu",
        smf_target_name(target->cc).text);
}

static smf_status run_target(verification *run, verify_machine *machine, const smf_target_plan *target,
                             const char *device, smf_error *error) {
    if (target)
        SMF_TRY(check_ops(target, run->options, error));
    if (target && machine->simulated)
        SMF_TRY(check_ptx(target, error));
    run->simulated |= machine->simulated;
    run->verified++;
    verify_subject subject = {run->engine, run->options, machine, target, device};
    return verify_target(&subject, run->targets, &run->passed, error);
}

static smf_status run_what_device_loads(verification *run, verify_machine *machine,
                                        const verify_device *device, smf_error *error) {
    smf_binding binding = {.struct_size = sizeof binding};
    if (smf_engine_check(run->engine, &device->properties, NULL, &binding, NULL) == SMF_OK)
        return run_target(run, machine, smf_engine_target(run->engine, binding.target), device->label, error);
    /* The simulator's driver is always recent, so use the named device to report why it cannot load. */
    machine->device = device->properties;
    return run_target(run, machine, NULL, device->label, error);
}

/* A target that the device cannot load is skipped, and fails the run only if it was asked for. */
static smf_status run_loadable_targets(verification *run, verify_machine *machine, const char *device,
                                       smf_error *error) {
    size_t verified_before = run->verified;
    for (const smf_target_plan *target = run->plan->targets;
         target < run->plan->targets + run->plan->target_count; target++) {
        if (!is_selected(run->options, target))
            continue;
        smf_bind_options options = {.struct_size = sizeof options, .target = target->cc};
        smf_error refusal;
        if (smf_engine_check(run->engine, &machine->device, &options, NULL, &refusal) == SMF_OK) {
            SMF_TRY(run_target(run, machine, target, device, error));
            continue;
        }
        smf_json skipped = smf_json_object(run->skipped, NULL);
        smf_json_string(skipped, "target", smf_target_name(target->cc).text);
        smf_json_string(skipped, "device_name", machine->device.name);
        smf_json_string(skipped, "reason", refusal.message);
        run->passed &= run->options->target_count == 0;
    }
    run->passed &= run->verified > verified_before;
    run->simulated |= machine->simulated;
    return SMF_OK;
}

static smf_status run_on_simulated_device(verification *run, const verify_device *device,
                                          const smf_target_plan *target, smf_error *error) {
    verify_machine machine;
    smf_status status =
        verify_machine_open_sim(&machine, run->options->simulator_path, device->name, run->engine, error);
    if (status == SMF_OK && target)
        status = run_target(run, &machine, target, NULL, error);
    else if (status == SMF_OK && run->options->target_count)
        status = run_loadable_targets(run, &machine, device->label, error);
    else if (status == SMF_OK)
        status = run_what_device_loads(run, &machine, device, error);
    verify_machine_close(&machine);
    return status;
}

/* Returns the card that the target was planned for if the catalogue has it, else its typical one. */
static const char *card_to_simulate(const smf_target_plan *target, const char *target_name) {
    const char *name = target->device_name;
    smf_device_properties card = smf_device_properties_default();
    bool is_known = name && !smf_is_probe_path(name) && !strchr(name, ',') &&
                    smf_device_describe(name, &card, NULL) == SMF_OK && smf_device_cc(&card) == target->cc;
    return is_known ? name : target_name;
}

/* Missing PTX is refused before any long work. */
static smf_status run_on_simulator(verification *run, smf_error *error) {
    const smf_target_plan *first = run->plan->targets, *end = first + run->plan->target_count;
    for (size_t i = 0; i < run->options->device_count; i++)
        SMF_TRY(run_on_simulated_device(run, &run->options->devices[i], NULL, error));
    if (run->options->device_count)
        return SMF_OK;
    for (const smf_target_plan *target = first; target < end; target++)
        if (is_selected(run->options, target))
            SMF_TRY(check_ptx(target, error));
    for (const smf_target_plan *target = first; target < end; target++)
        if (is_selected(run->options, target))
            SMF_TRY(run_on_simulated_device(
                run, &(verify_device){.name = card_to_simulate(target, smf_target_name(target->cc).text)},
                target, error));
    return SMF_OK;
}

/* Runs on the CPU, or on the GPU that device names, which is the first one for NULL. */
static smf_status run_on_hardware(verification *run, const char *device, smf_error *error) {
    bool is_cpu = run->options->on == VERIFY_ON_CPU;
    int ordinal = 0;
    SMF_TRY(harness_parse_ordinal(device, &ordinal, error));
    verify_machine machine;
    smf_status status = verify_machine_open(&machine, is_cpu, ordinal, error);
    if (status == SMF_OK)
        status = is_cpu ? run_target(run, &machine, &run->plan->cpu, NULL, error)
                        : run_loadable_targets(run, &machine, device, error);
    verify_machine_close(&machine);
    return status;
}

static smf_status run_everywhere(verification *run, smf_error *error) {
    const verify_options *options = run->options;
    if (options->on == VERIFY_ON_CPU && (options->target_count || options->device_count))
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "an engine has one plan for the CPU, so --on cpu takes no --target or --device");
    if (options->on == VERIFY_ON_CPU)
        return run_on_hardware(run, NULL, error);
    SMF_TRY(check_targets(run->engine, options, error));
    if (run->plan->target_count == 0)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                        "the engine has no GPU target; verify it with --on cpu");
    if (options->on == VERIFY_ON_SIM)
        return run_on_simulator(run, error);
    for (size_t i = 0; i < options->device_count; i++)
        SMF_TRY(run_on_hardware(run, options->devices[i].label, error));
    return options->device_count ? SMF_OK : run_on_hardware(run, NULL, error);
}

smf_status verify_engine(const smf_engine *engine, const verify_options *options, json_object **report,
                         smf_error *error) {
    bool failed = false;
    smf_json root = smf_json_report(&failed);
    /* These three are set again at the end. Adding them now puts them first in the report. */
    smf_json_bool(root, "passed", false);
    smf_json_bool(root, "simulated", false);
    smf_json_string(root, "on", verify_place_name(options->on));
    smf_json_integer(root, "seed", (int64_t)options->seed);
    verification run = {
        .engine = engine, .plan = smf_engine_plan(engine), .options = options, .passed = true};
    run.skipped = smf_json_array(root, "skipped");
    run.targets = smf_json_array(root, "targets");

    smf_status status = run_everywhere(&run, error);
    smf_json_bool(root, "passed", run.passed);
    smf_json_bool(root, "simulated", run.simulated);
    smf_json_string(root, "on", verify_place_name(run.simulated ? VERIFY_ON_SIM : options->on));
    return smf_json_hand_over(root, status, report, error);
}
