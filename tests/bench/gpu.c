/* The GPU paths of bench and tune. */
#include "bench/bed.h"
#include "bench/race.h"

TestSuite(gpu, .init = open_simulated_rig, .fini = close_bed);

static smf_context *bind_profile(const char *name, const char *ops, const char *more) {
    smf_engine *engine = build_profile(small_profile(name, ops, more));
    smf_context *context = NULL;
    ASSERT_OK(bench_rig_bind(&rig, engine, SMF_CC_NONE, &context, &error));
    smf_engine_close(engine);
    return context;
}

static double one_millisecond(const char *kernel) {
    (void)kernel;
    return 1e-3;
}

Test(gpu, bench_replays_graphs_and_divides_by_their_calls) {
    rig.context = bind_profile("on.yaml", GEMM_OP ATTENTION_OP, "");
    smf_context *other = bind_profile("off.yaml", GEMM_OP, "");
    use_clock(one_millisecond);
    bench_options options = {.choice = {.sections = 1 << BENCH_GEMM | 1 << BENCH_MIXED,
                                        .rows = (int64_t[]){3},
                                        .row_count = 1,
                                        .page_size = 16},
                             .other = other};
    bench_results results = {0};
    ASSERT_OK(bench_run(&rig, &options, &results, &error));
    smf_context_destroy(other);
    arena = results.arena;

    const bench_case *gemm = &results.cases.items[0], *mixed = &results.cases.items[1];
    cr_assert_float_eq(results.copy_rate, 1e9, 1e3);
    cr_assert_float_eq(gemm->seconds, 1e-3, 1e-9);
    cr_assert_float_eq(gemm->other_engine_seconds, 1e-3, 1e-9);
    cr_assert_str_eq(mixed->baseline, "parts apart");
    cr_assert(mixed->seconds >= 1e-3 && mixed->baseline_seconds > 1.99e-3 &&
              mixed->other_engine_seconds == 0);
    cr_assert(!results.compares_exactness);
    ASSERT_CONTAINS(results.notes.items[1], "attention: the other engine has no operation");
}

static int copies_seen[64], launches;

static smf_status note_copy(bench_rig *on, const void *launcher, const bench_work *work, int copy,
                            smf_error *failure) {
    copies_seen[launches++] = copy;
    return bench_launch_op(on, launcher, work, copy, failure);
}

static double tenth_of_a_millisecond(const char *kernel) {
    return one_millisecond(kernel) / 10;
}

Test(gpu, a_round_is_captured_once_and_rotates_through_more_than_the_cache) {
    rig.context = bind_profile("p.yaml", GEMM_OP, "");
    use_clock(tenth_of_a_millisecond);
    bench_launcher launcher = {smf_op_at(rig.context, 0), SMF_DISPATCH};
    bench_work work;
    ASSERT_OK(bench_work_create(&rig, &smf_op_plan_of(launcher.op)->desc, &(bench_sizes){.rows = 1}, &work,
                                &error));
    ASSERT_OK(bench_launcher_reserve(&rig, &launcher, &work, &error));
    bench_contender contender = {.name = "x", .work = &work, .state = &launcher, .launch = note_copy};
    ASSERT_OK(bench_race(&rig, &contender, 1, BENCH_COMPARE, &error));
    cr_assert(work.copies * work.bytes >= 3.0 * (double)rig.device.l2_cache_bytes);
    bench_work_release(&rig, &work);
    const int expected[] = {0, 1, 1, /* the check and two rough times, then the graph */ 0, 1, 0, 1, 0, 1};
    cr_assert_eq(launches, 9);
    cr_assert_arr_eq(copies_seen, expected, sizeof expected);
}

static const char *favourite;

static double favouring(const char *kernel) {
    return strcmp(kernel, favourite) == 0 ? 1e-3 : 1.2e-3;
}

static const smf_op_plan *plan_of(const smf_context *context) {
    return smf_op_plan_of(smf_op_at(context, 0));
}

/* Tunes the profile with a clock that favours a variant that the cost model does not. */
static json_object *tune_against_the_model(const smf_context *untuned) {
    smf_config *config = NULL;
    smf_build_spec spec;
    smf_plan *plan = NULL;
    smf_engine *engine = NULL;
    ASSERT_OK(smf_config_load(small_profile("p.yaml", GEMM_OP, "timings: t.json"), &config, &error));
    ASSERT_OK(smf_config_settle(config, rig.driver, &arena, &spec, &error));
    ASSERT_OK(tune_plan(&rig, &(smf_strings){0}, &spec, &arena, &plan, &error));
    ASSERT_OK(smf_build(plan, NULL, &engine, &error));
    ASSERT_OK(bench_rig_bind(&rig, engine, SMF_CC_NONE, &rig.context, &error));
    const smf_op_plan *every = plan_of(rig.context);
    for (const smf_route *route = every->routes; route < every->routes + every->route_count; route++)
        if (!favourite && strcmp(route->variant, plan_of(untuned)->routes[0].variant) != 0 && !route->when)
            favourite = route->variant;
    use_clock(favouring);

    bool failed;
    smf_json report = smf_json_root(&failed);
    smf_timings timings = {0};
    ASSERT_OK(tune_run(&rig, spec.targets, NULL, &arena, &timings, report, &error));
    cr_assert_eq(timings.count,
                 every->route_count * json_object_array_length(json_at(report.node, "/workloads")));
    ASSERT_OK(smf_timings_save(scratch_path("t.json"), &timings, &error));
    smf_engine_close(engine);
    smf_plan_destroy(plan);
    smf_config_destroy(config);
    return smf_json_finish(report);
}

static void multiply_in_f32(const smf_context *context, const bench_work *work, float y[16 * 40]) {
    bench_launcher launcher = {smf_op_at(context, 0), SMF_DISPATCH};
    ASSERT_OK(bench_launcher_reserve(&rig, &launcher, work, &error));
    smf_gemm_args args = {.struct_size = sizeof args,
                          .m = 16,
                          .x = bench_operand(work, "x", 0),
                          .w = bench_operand(work, "w", 0),
                          .out_dtype = SMF_DTYPE_F32,
                          .workspace = rig.workspace,
                          .workspace_bytes = rig.workspace_bytes};
    ASSERT_OK(smf_memory_alloc(context, sizeof(float[16 * 40]), &args.y, &error));
    ASSERT_OK(smf_gemm(launcher.op, &args, &error));
    ASSERT_OK(smf_memory_download(context, y, args.y, sizeof(float[16 * 40]), &error));
    smf_memory_free(context, args.y);
}

Test(gpu, timings_change_the_routes_but_not_the_bits) {
    smf_context *untuned = bind_profile("untuned.yaml", GEMM_OP, "");
    json_object *report = tune_against_the_model(untuned);
    cr_assert_str_eq(json_object_get_string(json_at(report, "/workloads/0/fastest/variant")), favourite);
    cr_assert_eq(json_object_get_double(json_at(report, "/worst_model_pick_slowdown")), 1.2);
    json_object_put(report);

    smf_context *tuned = bind_profile("tuned.yaml", GEMM_OP, "timings: t.json");
    cr_assert_eq(plan_of(tuned)->route_count, 1);
    cr_assert_str_eq(plan_of(tuned)->routes[0].variant, favourite);
    cr_assert(smf_numerics_agree(&plan_of(tuned)->routes[0].numerics, &plan_of(untuned)->routes[0].numerics,
                                 SMF_DTYPE_BF16, SMF_CC_SM86));
    bench_work work;
    float before[16 * 40], after[16 * 40];
    ASSERT_OK(bench_work_create(&rig, &plan_of(tuned)->desc, &(bench_sizes){.rows = 16}, &work, &error));
    multiply_in_f32(untuned, &work, before);
    multiply_in_f32(tuned, &work, after);
    cr_assert_arr_eq(before, after, sizeof before);
    bench_work_release(&rig, &work);
    smf_context_destroy(tuned);
    smf_context_destroy(untuned);
}

Test(gpu, tuning_again_replaces_only_the_same_target_and_shape) {
    smf_timing old[] = {{SMF_CC_SM86, "", "a", {.rows = 1}, "gone", 1},
                        {SMF_CC_SM86, "", "b", {.rows = 1}, "v", 2},
                        {SMF_CC_SM90, "", "a", {.rows = 1}, "v", 3}};
    smf_timings timings = {0};
    ASSERT_OK(
        smf_timings_add(&timings, &arena, &(smf_timing){SMF_CC_SM86, "", "a", {.rows = 8}, "v", 4}, &error));
    ASSERT_OK(tune_keep_earlier(&(smf_timings){old, 3}, &arena, &timings, &error));
    cr_assert(timings.count == 3 && timings.items[1].seconds == 2 && timings.items[2].seconds == 3);
}
