/* Verifying one operation of a target. */
#include "verify/target.h"

#include "internal/support.h"
#include "verify/trial.h"

#include <math.h>

/* GEMM and attention have cases of their own. The cases of every other kind follow from its tables. */
static const verify_kind *kind_of(smf_op_kind kind) {
    if (kind == SMF_OP_GROUPED_GEMM)
        return &verify_grouped_kind;
    if (kind == SMF_OP_CONVOLUTION || kind == SMF_OP_RECURRENCE)
        return &verify_recurrent_kind;
    if (kind == SMF_OP_LATENT_ATTENTION || kind == SMF_OP_INDEXER)
        return &verify_latent_kind;
    return kind == SMF_OP_GEMM        ? &verify_gemm_kind
           : kind == SMF_OP_ATTENTION ? &verify_attention_kind
                                      : &verify_rows_kind;
}

/* These budgets keep the checks of an operation's real shapes to a second or two. */
static verify_budget budget_of(const verify_machine *machine) {
    if (machine->simulated)
        return (verify_budget){
            .products = 4e9, .bytes = 256e6, .can_sample = true, .sm_count = machine->device.sm_count};
    if (!machine->driver)
        return (verify_budget){.products = 2e10, .bytes = 512e6};
    return (verify_budget){.products = INFINITY, .bytes = (double)machine->device.total_memory_bytes / 8};
}

static smf_status run_cases(const verify_subject *subject, verify_op_run *run, const verify_machine *machine,
                            bool as_reference, smf_error *error) {
    verify_rig rig;
    smf_status status =
        verify_rig_open(&rig, machine, smf_engine_plan(subject->engine), subject->target, &run->cases, error);
    for (size_t i = 0; status == SMF_OK && i < run->cases.count; i++)
        if (!as_reference || run->cases.items[i].on_simulator)
            status = verify_trial_run(run, &rig, &run->cases.items[i], as_reference, error);
    verify_rig_close(&rig);
    return status;
}

static bool is_simulator(const verify_machine *machine, const char *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
    if (library)
        dlclose(library);
    return library == machine->driver->library;
}

static bool has_cases_for_the_simulator(const verify_cases *cases) {
    for (size_t i = 0; i < cases->count; i++)
        if (cases->items[i].on_simulator)
            return true;
    return false;
}

static smf_status compare_with_simulator(const verify_subject *subject, verify_op_run *run,
                                         smf_error *error) {
    const smf_architecture *architecture = smf_architecture_find(smf_device_cc(&subject->machine->device));
    if (!architecture || !verify_target_has_ptx(subject->target)) {
        smf_strings_add(&run->cases.left_out, run->cases.arena, "the comparison with the simulator, which %s",
                        architecture ? "needs the PTX" : "has no model of this GPU");
        return SMF_OK;
    }
    /* In a rehearsal the driver is the simulator, and a process can have it only once. */
    if (is_simulator(subject->machine, subject->options->simulator_path))
        return run_cases(subject, run, subject->machine, true, error);
    verify_machine twin;
    smf_status status = verify_machine_open_sim(&twin, subject->options->simulator_path, architecture->name,
                                                subject->engine, error);
    if (status == SMF_OK)
        status = run_cases(subject, run, &twin, true, error);
    verify_machine_close(&twin);
    return status;
}

static void check_routes_taken(verify_op_run *run) {
    const smf_op_plan *op = run->cases.op;
    for (size_t i = 0; i < op->route_count; i++) {
        bool taken = false;
        for (size_t j = 0; j < op->route_count; j++)
            taken |= run->routes_taken[j] && strcmp(op->routes[j].variant, op->routes[i].variant) == 0;
        run->results.tallies[VERIFY_COVERAGE].compared++;
        if (!taken)
            VERIFY_FAIL(&run->results, VERIFY_COVERAGE, "no case meets the condition of %s: %s",
                        op->routes[i].variant, op->routes[i].when ? op->routes[i].when : "none");
    }
}

static smf_status run_checks(const verify_subject *subject, verify_op_run *run, smf_error *error) {
    smf_status status = run_cases(subject, run, subject->machine, false, error);
    verify_check stage = VERIFY_EXECUTION;
    if (status == SMF_OK && subject->options->on == VERIFY_ON_GPU &&
        has_cases_for_the_simulator(&run->cases)) {
        stage = VERIFY_SIMULATOR_BITS;
        status = compare_with_simulator(subject, run, error);
    }
    if (status == SMF_OK)
        check_routes_taken(run);
    if (status == SMF_OK || status == SMF_ERROR_MEMORY)
        return status;

    VERIFY_FAIL(&run->results, stage, "%s", error->message);
    /* A GPU may stay lost until the process ends. Later operations then fail with the driver's reason. */
    (void)verify_machine_recover(subject->machine, error);
    return SMF_OK;
}

static void write_coverage(const verify_op_run *run, smf_json list) {
    const verify_cases *cases = &run->cases;
    smf_json out = smf_json_object(list, NULL);
    smf_json_string(out, "op", cases->op->desc.name);
    smf_json_integer(out, "calls", run->calls);
    smf_json_integer(out, "real_shape_calls", run->real_shape_calls);
    smf_json_integer(out, "sampled_block_calls", run->sampled_calls);
    smf_json narrowed = smf_json_array(out, "narrowed_to");
    for (size_t i = 0; i < cases->shape_count; i++) {
        char buffer[64];
        smf_text text = smf_text_over(buffer, sizeof buffer);
        run->kind->describe_shape(&cases->shapes[i].desc, &text);
        if (!cases->shapes[i].is_real && !cases->shapes[i].lender)
            smf_json_string(narrowed, NULL, buffer);
    }
    smf_json_strings(out, "left_out", &cases->left_out);
}

smf_status verify_operation(verify_target_run *target, const smf_op_plan *op, smf_error *error) {
    const verify_subject *subject = target->subject;
    SMF_SCOPED_ARENA(arena);
    verify_op_run run = {
        .kind = kind_of(op->desc.kind),
        .cases = {.arena = &arena,
                  .target = subject->target,
                  .op = op,
                  .runs_on = smf_device_cc(&subject->machine->device),
                  .budget = budget_of(subject->machine),
                  .target_arena = &target->arena,
                  .done = &target->done},
        .pools = {.arena = &arena,
                  .seed = subject->options->seed,
                  .longest_row =
                      smf_max(smf_max(op->desc.k, op->desc.experts ? op->desc.n : 0), VERIFY_WINDOW)},
        .results = {.arena = &arena},
        .launches = target->launches,
        .warnings = &target->warnings,
        .routes_taken = smf_arena_alloc(&arena, op->route_count, sizeof(bool)),
    };
    size_t done_before = target->done.count;
    run.kind->list_cases(&run.cases);
    SMF_TRY(smf_arena_status(&arena, error));
    SMF_TRY(run_checks(subject, &run, error));
    if (run.results.tallies[VERIFY_EXECUTION].failures.count)
        target->done.count = done_before; /* so that an equal operation repeats the edge cases */
    verify_target_report(target, &run.results, op->desc.name);
    write_coverage(&run, target->op_coverage);
    return smf_arena_status(&arena, error);
}
