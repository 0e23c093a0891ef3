#include "bench/tune.h"

#include "bench/race.h"
#include "harness/names.h"
#include "internal/support.h"

#include <math.h>
#include <string.h>

/* A variant is skipped if its estimate is both this many times the best one and longer than this. */
#define HOPELESS_RATIO 2
#define HOPELESS_SECONDS 1e-3

typedef struct tuner {
    bench_rig *rig;
    const smf_target_spec *target;
    bench_progress *on_progress;
    smf_arena *arena;
    smf_timings *timings;
    smf_json workloads;
    size_t done, total, raced; /* counts of workloads; `raced` had a right result */
    size_t wrong;
    double slowdown_logarithms, worst_slowdown; /* of the cost model's pick against the fastest */
} tuner;

/* One operation's workloads, and room for a race of all its variants. */
typedef struct op_tuning {
    const smf_op *op;
    const smf_op_plan *plan;
    char shape[SMF_TIMINGS_SHAPE_SIZE];
    smf_workload workloads[SMF_MAX_WORKLOADS];
    size_t workload_count;
    bench_launcher *launchers;
    bench_contender *contenders;
    double *estimates; /* by route */
    size_t count;
} op_tuning;

static bool has_shape_of(const smf_target_spec *target, const smf_op_desc *op) {
    char shape[SMF_TIMINGS_SHAPE_SIZE], other[SMF_TIMINGS_SHAPE_SIZE];
    smf_timings_shape(op, shape);
    for (size_t i = 0; i < target->op_count; i++) {
        smf_timings_shape(&target->ops[i], other);
        if (strcmp(shape, other) == 0)
            return true;
    }
    return false;
}

/* Operations of one shape share their timings, so only the first stays. */
static smf_status keep_tuned_ops(smf_target_spec *target, const smf_strings *patterns, smf_arena *arena,
                                 smf_error *error) {
    smf_strings names = {0};
    size_t listed = target->op_count;
    target->op_count = 0;
    for (const smf_op_desc *op = target->ops; op < target->ops + listed; op++) {
        smf_workload workloads[SMF_MAX_WORKLOADS];
        smf_strings_add(&names, arena, "%s", op->name);
        if (harness_is_chosen(patterns, op->name) && smf_plan_workloads(target, op, workloads) > 0 &&
            !has_shape_of(target, op))
            target->ops[target->op_count++] = *op;
    }
    SMF_TRY(smf_arena_status(arena, error));
    SMF_TRY(harness_check_patterns(patterns, &names, error));
    if (target->op_count > 0)
        return SMF_OK;
    return SMF_FAIL(
        error, SMF_ERROR_ARGUMENT,
        "there is nothing to tune: only GEMM and attention have variants to rank, and %s has neither",
        patterns->count ? "--op" : "the profile");
}

smf_status tune_plan(const bench_rig *rig, const smf_strings *ops, smf_build_spec *spec, smf_arena *arena,
                     smf_plan **plan, smf_error *error) {
    const smf_architecture *serving = smf_architecture_serving(smf_device_cc(&rig->device));
    smf_compute_capability cc = serving ? serving->cc : smf_device_cc(&rig->device);
    for (size_t i = 0; i < spec->target_count; i++) {
        if (spec->targets[i].cc != cc)
            continue;
        spec->targets += i;
        spec->target_count = 1;
        spec->targets->timings_path = NULL; /* it may be the file that is about to be written */
        spec->targets->keep_ptx |= rig->is_simulated;
        spec->custom_kernels.count = 0;
        SMF_TRY(keep_tuned_ops(spec->targets, ops, arena, error));
        return smf_plan_from_spec(spec, SMF_PLAN_EVERY_VARIANT, plan, error);
    }
    return SMF_FAIL(
        error, SMF_ERROR_UNSUPPORTED,
        "%s is %s, which is not among the profile's targets; add it there, or pass --target current",
        rig->device.name, smf_target_name(cc).text);
}

smf_status tune_keep_earlier(const smf_timings *earlier, smf_arena *arena, smf_timings *timings,
                             smf_error *error) {
    size_t new_count = timings->count;
    for (size_t i = 0; i < earlier->count; i++) {
        const smf_timing *old = &earlier->items[i];
        bool is_replaced = false;
        for (size_t j = 0; j < new_count && !is_replaced; j++)
            is_replaced = timings->items[j].cc == old->cc && strcmp(timings->items[j].shape, old->shape) == 0;
        if (!is_replaced)
            SMF_TRY(smf_timings_add(timings, arena, old, error));
    }
    return SMF_OK;
}

/* Converts a workload to sizes. If the rows do not divide evenly, some sequences get one token more. */
static bench_sizes sizes_of(const smf_workload *workload) {
    if (workload->sequences == 0)
        return (bench_sizes){.rows = workload->rows};
    int64_t query_len = workload->rows / workload->sequences, longer = workload->rows % workload->sequences;
    bench_sizes sizes = {.groups = {{workload->sequences - longer, query_len, workload->kv_len}},
                         .page_size = workload->page_size};
    if (longer)
        sizes.groups[1] = (bench_group){longer, query_len + 1, workload->kv_len};
    return sizes;
}

static smf_status enter_variants(tuner *tune, op_tuning *op, const smf_workload *workload,
                                 const bench_work *work, smf_error *error) {
    double best = INFINITY; /* among unconditional routes, so that one of those always runs */
    for (size_t i = 0; i < op->plan->route_count; i++) {
        op->estimates[i] =
            smf_plan_estimate(tune->target, &op->plan->desc, op->plan->routes[i].variant, workload);
        if (!op->plan->routes[i].when)
            best = fmin(best, op->estimates[i]);
    }
    op->count = 0;
    for (size_t i = 0; i < op->plan->route_count; i++) {
        if (op->estimates[i] > fmax(HOPELESS_RATIO * best, HOPELESS_SECONDS))
            continue;
        op->launchers[i] = (bench_launcher){.op = op->op, .route = i};
        SMF_TRY(bench_launcher_reserve(tune->rig, &op->launchers[i], work, error));
        op->contenders[op->count++] = (bench_contender){.name = op->plan->routes[i].variant,
                                                        .work = work,
                                                        .state = &op->launchers[i],
                                                        .launch = bench_launch_op};
    }
    return SMF_OK;
}

static double estimate_of(const op_tuning *op, const bench_contender *contender) {
    return op->estimates[((const bench_launcher *)contender->state)->route];
}

static void report_variant(const op_tuning *op, const bench_contender *contender, smf_json object) {
    smf_json_string(object, "variant", contender->name);
    smf_json_bool(object, "passed", contender->standing == BENCH_PASSED);
    smf_json_string(object, "reason", contender->standing == BENCH_PASSED ? "" : contender->reason.message);
    bench_report_figure(object, "microseconds", contender->seconds * 1e6);
    bench_report_figure(object, "estimated_microseconds", estimate_of(op, contender) * 1e6);
}

static void report_comparison(tuner *tune, const op_tuning *op, const bench_contender *fastest,
                              const bench_contender *pick, smf_json object) {
    double slowdown = pick->seconds / fastest->seconds;
    report_variant(op, fastest, smf_json_object(object, "fastest"));
    report_variant(op, pick, smf_json_object(object, "model_pick"));
    bench_report_figure(object, "model_pick_slowdown", slowdown);
    tune->slowdown_logarithms += log(slowdown);
    tune->worst_slowdown = fmax(tune->worst_slowdown, slowdown);
}

static void report_race(tuner *tune, const op_tuning *op, const bench_sizes *sizes) {
    smf_json object = smf_json_object(tune->workloads, NULL);
    bench_report_call(op->plan->desc.name, sizes, object);
    smf_json variants = smf_json_array(object, "variants");
    const bench_contender *pick = NULL, *best = bench_winner(op->contenders, op->count);
    for (const bench_contender *next = op->contenders; next < op->contenders + op->count; next++) {
        if (next->standing != BENCH_DECLINED)
            report_variant(op, next, smf_json_object(variants, NULL));
        if (next->standing == BENCH_PASSED && (!pick || estimate_of(op, next) < estimate_of(op, pick)))
            pick = next;
        tune->wrong += next->standing == BENCH_WRONG;
    }
    tune->raced += pick != NULL;
    if (pick && !tune->rig->check_only) {
        report_comparison(tune, op, best, pick, object);
        return;
    }
    bench_report_null(object, "fastest");
    bench_report_null(object, "model_pick");
    bench_report_null(object, "model_pick_slowdown");
}

static smf_status keep_timings(tuner *tune, const op_tuning *op, const smf_workload *workload,
                               smf_error *error) {
    smf_timing timing = {
        .cc = tune->target->cc, .device = tune->rig->device.name, .shape = op->shape, .workload = *workload};
    for (size_t i = 0; i < op->count; i++) {
        timing.variant = op->contenders[i].name;
        timing.seconds = op->contenders[i].seconds;
        if (timing.seconds > 0)
            SMF_TRY(smf_timings_add(tune->timings, tune->arena, &timing, error));
    }
    return SMF_OK;
}

static smf_status tune_workload(tuner *tune, op_tuning *op, const smf_workload *workload, smf_error *error) {
    bench_sizes sizes = sizes_of(workload);
    char sizes_text[96], what[256];
    bench_sizes_format(&sizes, sizes_text, sizeof sizes_text);
    smf_format(what, sizeof what, "%s, %s", op->plan->desc.name, sizes_text);
    if (tune->on_progress)
        tune->on_progress(tune->done++, tune->total, what);
    bench_work work;
    smf_status status = bench_work_create(tune->rig, &op->plan->desc, &sizes, &work, error);
    if (status == SMF_OK)
        status = enter_variants(tune, op, workload, &work, error);
    if (status == SMF_OK)
        status = bench_race(tune->rig, op->contenders, op->count, BENCH_SELECT, error);
    bench_work_release(tune->rig, &work);
    if (status == SMF_ERROR_MEMORY) /* too large for this card: the planner keeps to its estimates there */
        op->count = 0;
    else
        SMF_TRY(smf_prefix_failure(status, error, "%s: ", what));
    report_race(tune, op, &sizes);
    return keep_timings(tune, op, workload, error);
}

static smf_status prepare_op(tuner *tune, op_tuning *op, size_t index, smf_error *error) {
    op->op = smf_op_at(tune->rig->context, index);
    op->plan = smf_op_plan_of(op->op);
    smf_timings_shape(&op->plan->desc, op->shape);
    op->workload_count = smf_plan_workloads(tune->target, &op->plan->desc, op->workloads);
    tune->total += op->workload_count;
    op->launchers = smf_arena_alloc(tune->arena, op->plan->route_count, sizeof *op->launchers);
    op->contenders = smf_arena_alloc(tune->arena, op->plan->route_count, sizeof *op->contenders);
    op->estimates = smf_arena_alloc(tune->arena, op->plan->route_count, sizeof *op->estimates);
    return smf_arena_status(tune->arena, error);
}

smf_status tune_run(bench_rig *rig, const smf_target_spec *target, bench_progress *on_progress,
                    smf_arena *arena, smf_timings *timings, smf_json report, smf_error *error) {
    tuner tune = {.rig = rig,
                  .target = target,
                  .on_progress = on_progress,
                  .arena = arena,
                  .timings = timings,
                  .workloads = smf_json_array(report, "workloads")};
    size_t op_count = smf_op_count(rig->context);
    op_tuning *ops = smf_arena_alloc(arena, op_count, sizeof *ops);
    if (!ops)
        return SMF_FAIL_MEMORY(error);
    for (size_t i = 0; i < op_count; i++)
        SMF_TRY(prepare_op(&tune, &ops[i], i, error));
    for (op_tuning *op = ops; op < ops + op_count; op++)
        for (size_t i = 0; i < op->workload_count; i++)
            SMF_TRY(tune_workload(&tune, op, &op->workloads[i], error));
    bench_report_figure(report, "geometric_mean_model_pick_slowdown",
                        rig->check_only ? 0 : exp(tune.slowdown_logarithms / (double)tune.raced));
    bench_report_figure(report, "worst_model_pick_slowdown", tune.worst_slowdown);
    if (tune.wrong)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                        "%zu results were wrong; name their variants under exclude: and tune again",
                        tune.wrong);
    return tune.raced ? SMF_OK
                      : SMF_FAIL(error, SMF_ERROR_MEMORY, "no workload fits into the device's free memory");
}
