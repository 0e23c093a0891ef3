#include "verify/verify.h"
#include "cli/fleet.h"
#include "cli/messages.h"
#include "cli/output.h"
#include "cli/report.h"
#include "cli/simulator.h"
#include "cli/strict.h"
#include "cli/values.h"
#include "cli/verify_view.h"
#include "internal/builder.h"

#include <limits.h>

static void print_progress(const char *target, const char *op) {
    cli_progress("verifying %s %s", target, op);
}

static smf_status read_targets(const char *list, smf_arena *arena, verify_options *options,
                               smf_error *error) {
    if (!list)
        return SMF_OK;
    smf_targets *parsed = smf_arena_alloc(arena, 1, sizeof *parsed);
    smf_compute_capability *targets = smf_arena_alloc(arena, SMF_MAX_ARCHITECTURES, sizeof *targets);
    if (!parsed || !targets)
        return SMF_FAIL_MEMORY(error);
    SMF_TRY(smf_targets_parse(parsed, list, "", error));
    if (parsed->has_cpu)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "--target names GPU targets; for the CPU, use --on cpu");
    for (size_t i = 0; i < parsed->count; i++) {
        if (parsed->items[i].has_device)
            return SMF_FAIL(
                error, SMF_ERROR_ARGUMENT,
                "--target takes targets such as sm_%d; to verify what %s would load, give it to --device",
                (int)parsed->items[i].cc, parsed->items[i].device.name);
        targets[i] = parsed->items[i].cc;
    }
    options->targets = targets;
    options->target_count = parsed->is_current ? 1 : parsed->count;
    return parsed->is_current ? smf_compute_capability_resolve(NULL, SMF_CC_CURRENT, targets, error) : SMF_OK;
}

static smf_status read_ordinals(const cli_call *call, smf_arena *arena, verify_options *options,
                                smf_error *error) {
    smf_strings ordinals = {0};
    SMF_TRY(cli_list(call, "device", arena, &ordinals, error));
    verify_device *devices = smf_arena_alloc(arena, ordinals.count, sizeof *devices);
    if (!devices)
        return SMF_FAIL_MEMORY(error);
    for (size_t i = 0; i < ordinals.count; i++)
        devices[i].label = ordinals.items[i];
    options->devices = devices;
    options->device_count = ordinals.count;
    return SMF_OK;
}

static smf_status copy_fleet(const smf_fleet *fleet, bool names_driver, smf_arena *arena,
                             verify_options *options, smf_error *error) {
    verify_device *devices = smf_arena_alloc(arena, smf_fleet_count(fleet), sizeof *devices);
    if (!devices)
        return SMF_FAIL_MEMORY(error);
    for (size_t i = 0; i < smf_fleet_count(fleet); i++) {
        const smf_device_properties *device = smf_fleet_at(fleet, i);
        if (device->backend == SMF_BACKEND_CPU)
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "the CPU is not simulated; verify it with --on cpu");
        const char *name = smf_arena_strdup(arena, smf_fleet_name(fleet, i));
        /* The label goes into the command that repeats a failure. */
        const char *label = names_driver ? smf_arena_printf(arena, "%s@%s", name, device->driver_version)
                                         : smf_arena_strdup(arena, smf_fleet_label(fleet, i));
        devices[i] = (verify_device){label, name, *device};
    }
    options->devices = devices;
    options->device_count = smf_fleet_count(fleet);
    return SMF_OK;
}

static smf_status read_devices(const cli_call *call, smf_arena *arena, verify_options *options,
                               smf_error *error) {
    if (options->on != VERIFY_ON_SIM)
        return read_ordinals(call, arena, options, error);
    const char *list = cli_value(call, "device");
    smf_fleet *fleet = NULL;
    smf_status status = cli_read_fleet(call, list ? list : call->sim, &fleet, error);
    if (status == SMF_OK)
        status = copy_fleet(fleet, cli_value(call, "driver") != NULL, arena, options, error);
    smf_fleet_destroy(fleet);
    return status;
}

static smf_status read_options(const cli_call *call, smf_arena *arena, verify_options *options,
                               smf_error *error) {
    int64_t seed = 0;
    int on = VERIFY_ON_SIM; /* the choices of --on are in the order of verify_place */
    SMF_TRY(cli_choice(call, "on", &on, error));
    options->on = (verify_place)on;
    if (on != VERIFY_ON_SIM && cli_value(call, "driver"))
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "--driver applies to simulated devices; drop it or --on");
    SMF_TRY(cli_integer(call, "seed", 0, INT64_MAX, &seed, error));
    SMF_TRY(read_targets(cli_value(call, "target"), arena, options, error));
    SMF_TRY(cli_list(call, "op", arena, &options->ops, error));
    SMF_TRY(read_devices(call, arena, options, error));

    char simulator[PATH_MAX] = "";
    if (options->on != VERIFY_ON_CPU)
        SMF_TRY(cli_simulator_path(simulator, sizeof simulator, error));
    bool rehearses = call->sim && options->on == VERIFY_ON_GPU;
    options->seed = (uint64_t)seed;
    options->simulator_path = smf_arena_strdup(arena, simulator);
    options->command = smf_arena_printf(arena, "smforge%s%s verify %s", rehearses ? " --sim " : "",
                                        rehearses ? smf_shell_word(arena, call->sim) : "",
                                        smf_shell_word(arena, call->operand));
    options->on_progress = print_progress;
    return smf_arena_status(arena, error);
}

/* Whether the engine has only a CPU plan and no option asks for a GPU, so that verify runs on the CPU. */
static bool has_only_the_cpu(const cli_call *call, const smf_engine *engine) {
    return smf_engine_target_at(engine, 0) == SMF_CC_NONE && !cli_value(call, "on") &&
           !cli_value(call, "target") && !cli_value(call, "device") && !call->sim;
}

static smf_status check_strict(const cli_call *call, cli_verification_gaps gaps, smf_error *error) {
    if (cli_value(call, "strict") && gaps.unchecked_kernels > 0)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                        "--strict fails on a kernel that was not checked; list each that the report names "
                        "under unchecked_kernels in the profile and rebuild, or drop --strict");
    if (cli_value(call, "strict") && gaps.skipped_targets > 0)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                        "--strict fails on a target that was not run; give --target those that this device "
                        "can load, or drop --strict");
    return cli_check_strict(call, gaps.warnings, error);
}

static smf_status run(const cli_call *call, smf_error *error) {
    SMF_TRY(cli_check_output(call, "junit", error));
    SMF_SCOPED_ARENA(arena);
    verify_options options = {0};
    smf_engine *engine = NULL;
    json_object *report = NULL;
    smf_status status = read_options(call, &arena, &options, error);
    if (status == SMF_OK)
        status = smf_engine_open(call->operand, &engine, error);
    if (status == SMF_OK && has_only_the_cpu(call, engine))
        options.on = VERIFY_ON_CPU;
    if (status == SMF_OK)
        status = verify_engine(engine, &options, &report, error);
    cli_progress_end();
    smf_engine_close(engine);
    if (status != SMF_OK)
        return cli_junit_report_error(call, error);

    bool passed = cli_bool(report, "passed");
    cli_junit junit = {0};
    cli_verification_gaps gaps = cli_list_verification(report, call, &junit);
    smf_status written = cli_junit_finish(&junit, call, error);
    SMF_TRY(cli_print_report(call, report, cli_print_verification, error));
    SMF_TRY(written);
    return passed ? check_strict(call, gaps, error)
                  : SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "%s did not pass; the report says why",
                             call->operand);
}

const cli_command cli_verify_command = {
    .name = "verify",
    .operand = "ENGINE",
    .summary = "Check every kernel's accuracy and bit-exactness, with or without a GPU.",
    .details =
        "Runs the engine's own code through the runtime, against a double-precision reference, and compares\n"
        "prefill, chunks, decode and batches bit for bit in fp32. With --json, the simulator also gives\n"
        "each launch's counters. --on gpu takes every target that the card can load, adds the full\n"
        "shapes, and compares the card's GEMM bits with the simulator's.",
    .options =
        {
            {.name = "on", .value = "PLACE", .choices = "sim|gpu|cpu", .help = "where to run (default: sim)"},
            {.name = "target",
             .value = "LIST",
             .help = "only these targets of the engine, such as sm_86,sm_90"},
            {.name = "device",
             .value = "LIST",
             .help = "what these cards would load, such as l4@550,prod.json; cuda:N with --on gpu"},
            CLI_DRIVER_OPTION,
            {.name = "op", .value = "LIST", .help = "only these operations; globs work"},
            {.name = "seed",
             .value = "N",
             .help = "of the inputs, the pages and the order of warps (default: 0)"},
            CLI_JUNIT_OPTION,
            {.name = "strict", .help = "fail, with exit status 1, on any warning or unchecked kernel"},
        },
    .run = run,
};
