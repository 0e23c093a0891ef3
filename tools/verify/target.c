
#include "verify/target.h"

#include <smforge/runtime.h>

#include <inttypes.h>

const char *verify_place_name(verify_place place) {
    static const char *const names[] = {
        [VERIFY_ON_SIM] = "sim", [VERIFY_ON_GPU] = "gpu", [VERIFY_ON_CPU] = "cpu"};
    return names[place];
}

bool verify_target_has_ptx(const smf_target_plan *target) {
    for (size_t i = 0; i < target->kernel_count; i++)
        if (!target->kernels[i].ptx.bytes)
            return false;
    return true;
}

static const char *option(smf_arena *arena, const char *name, const char *value) {
    return value ? smf_arena_printf(arena, " --%s %s", name, smf_shell_word(arena, value)) : "";
}

void verify_target_report(verify_target_run *run, const verify_results *results, const char *op) {
    const verify_subject *subject = run->subject;
    const verify_options *options = subject->options;
    smf_arena *arena = &run->arena;
    bool names_target = subject->target && options->on != VERIFY_ON_CPU;
    const char *repeat = smf_arena_printf(
        arena, "%s --on %s%s%s%s --seed %" PRIu64, options->command, verify_place_name(options->on),
        option(arena, "target", names_target ? smf_target_name(subject->target->cc).text : NULL),
        option(arena, "device", subject->device_option), option(arena, "op", op), options->seed);
    run->passed &= verify_results_write(results, op ? op : "", repeat, run->checks);
}

/* Names the weakest evidence that the simulator has for the rounding of the target's tensor cores. */
static const char *rounding_evidence(const verify_subject *subject) {
    static const char *const names[] = {
        [SMF_SIM_ROUNDING_NONE] = "ieee",
        [SMF_SIM_ROUNDING_ASSUMED] = "assumed",
        [SMF_SIM_ROUNDING_PUBLISHED] = "published",
        [SMF_SIM_ROUNDING_RECORDED] = "recorded",
    };
    const smf_target_plan *target = subject->target;
    smf_sim_rounding weakest = SMF_SIM_ROUNDING_NONE;
    for (const smf_op_plan *op = target->ops; op < target->ops + target->op_count; op++) {
        for (size_t i = 0; i < op->route_count; i++) {
            smf_sim_rounding evidence =
                verify_machine_rounding(subject->machine, &op->routes[i].numerics, op->desc.input_dtype);
            if (evidence != SMF_SIM_ROUNDING_NONE && (weakest == SMF_SIM_ROUNDING_NONE || evidence < weakest))
                weakest = evidence;
        }
    }
    return names[weakest];
}

/* Binds the unchanged engine, which loads every kernel. *promised is what a real card would load. */
static smf_status bind_engine(const verify_subject *subject, smf_binding *promised, smf_binding *loaded,
                              smf_error *error) {
    const verify_machine *machine = subject->machine;
    smf_bind_options options = {.struct_size = sizeof options,
                                .target = subject->target ? subject->target->cc : SMF_CC_NONE,
                                .self_check = SMF_SELF_CHECK_OFF};
    smf_context *context = NULL;
    SMF_TRY(smf_engine_check(subject->engine, &machine->device, &options, promised, error));
    SMF_TRY(
        smf_context_create(subject->engine, machine->driver, &machine->device, &options, &context, error));
    *loaded = smf_context_binding(context);
    smf_context_destroy(context);
    return SMF_OK;
}

/* Returns whether the engine binds. */
static bool check_binding(const verify_subject *subject, verify_results *results, smf_json out) {
    smf_binding promised = {.struct_size = sizeof promised}, loaded = promised;
    smf_error error = {0};
    bool is_bound = bind_engine(subject, &promised, &loaded, &error) == SMF_OK && subject->target;
    bool is_simulated = is_bound && subject->machine->simulated;
    results->tallies[VERIFY_BIND].compared++;
    if (!is_bound)
        VERIFY_FAIL(results, VERIFY_BIND, "%s", error.message);
    smf_json_string(out, "via", smf_code_form_name(loaded.via));
    smf_json_string(out, "real_device_via", smf_code_form_name((is_simulated ? promised : loaded).via));
    smf_json_bool(out, "prefix_continuation_bit_exact", loaded.prefix_continuation_bit_exact);
    smf_json_string(out, "rounding_evidence", is_simulated ? rounding_evidence(subject) : "");
    return is_bound;
}

static smf_status run_operations(verify_target_run *run, verify_results *results, smf_json kernels,
                                 smf_error *error) {
    const verify_subject *subject = run->subject;
    const smf_target_plan *target = subject->target;
    smf_status status =
        subject->machine->driver ? verify_watch_start(subject->machine->driver, error) : SMF_OK;
    for (size_t i = 0; status == SMF_OK && i < target->op_count; i++) {
        if (!harness_is_chosen(&subject->options->ops, target->ops[i].desc.name))
            continue;
        if (subject->options->on_progress)
            subject->options->on_progress(smf_target_name(target->cc).text, target->ops[i].desc.name);
        status = verify_operation(run, &target->ops[i], error);
    }
    if (status == SMF_OK)
        verify_check_kernels_ran(subject, results, kernels);
    verify_watch_stop();
    return status;
}

/* Lists the user's kernels as unchecked, since only their authors know what they should compute. */
static void list_custom_kernels(const smf_plan *plan, const smf_target_plan *target, smf_json coverage) {
    smf_json unchecked = smf_json_array(coverage, "unchecked_kernels"),
             exempt = smf_json_array(coverage, "exempt_kernels");
    for (size_t i = 0; target && i < target->kernel_count; i++) {
        const char *name = target->kernels[i].name;
        if (!smf_kernel_is_custom(&target->kernels[i]))
            continue;
        smf_json_string(unchecked, NULL, name);
        if (smf_strings_contain(&plan->unchecked_kernels, name))
            smf_json_string(exempt, NULL, name);
    }
}

smf_status verify_target(const verify_subject *subject, smf_json targets, bool *passed, smf_error *error) {
    verify_target_run run = {.subject = subject, .passed = true};
    verify_results results = {.arena = &run.arena};
    smf_json out = smf_json_object(targets, NULL);
    smf_json_string(out, "target", subject->target ? smf_target_name(subject->target->cc).text : "");
    smf_json_string(out, "device_name", subject->machine->device.name);
    smf_json_bool(out, "simulated", subject->machine->simulated);
    bool is_bound = check_binding(subject, &results, out);

    run.checks = smf_json_array(out, "checks");
    smf_json coverage = smf_json_object(out, "coverage"), kernels = smf_json_array(coverage, "kernels");
    run.op_coverage = smf_json_array(coverage, "ops");
    const smf_plan *plan = smf_engine_plan(subject->engine);
    list_custom_kernels(plan,
                        subject->target == &plan->cpu && plan->target_count ? plan->targets : subject->target,
                        coverage);
    run.launches = smf_json_array(out, "launches");
    smf_status status = is_bound ? run_operations(&run, &results, kernels, error) : SMF_OK;
    verify_target_report(&run, &results, NULL);
    smf_json_strings(out, "warnings", &run.warnings);
    smf_json_bool(out, "passed", run.passed);
    *passed &= run.passed;

    if (status == SMF_OK)
        status = smf_arena_status(&run.arena, error);
    smf_arena_release(&run.arena);
    return status;
}
