/* The race, with the CPU backend as the device and contenders that misbehave. */
#include "bench/race.h"
#include "bench/bed.h"

static smf_engine *engine;
static bench_work work;
static bench_launcher launcher = {.route = SMF_DISPATCH};

static void create_work(const char *ops, bench_sizes sizes) {
    ASSERT_OK(bench_rig_open(
        &rig, &(bench_rig_options){.backend = SMF_BACKEND_CPU, .threads = 1, .check_only = true}, &error));
    engine = build_profile(small_profile("p.yaml", ops, ""));
    ASSERT_OK(bench_rig_bind(&rig, engine, SMF_CC_NONE, &rig.context, &error));
    launcher.op = smf_op_at(rig.context, 0);
    smf_op_details details = {.struct_size = sizeof details};
    ASSERT_OK(smf_op_info(launcher.op, NULL, &details, &error));
    ASSERT_OK(bench_work_create(&rig, details.desc, &sizes, &work, &error));
}

static void release(void) {
    bench_work_release(&rig, &work);
    smf_engine_close(engine);
    close_bed();
}

TestSuite(race, .fini = release);

/* Runs the engine on the altered work in *state. Without a state, it does nothing. */
static smf_status launch_changed(bench_rig *on, const void *state, const bench_work *given, int copy,
                                 smf_error *failure) {
    (void)given;
    return state ? bench_launch_op(on, &launcher, state, copy, failure) : SMF_OK;
}

static bench_contender race_alone(const bench_work *changed) {
    bench_contender contender = {.name = "x", .work = &work, .state = changed, .launch = launch_changed};
    ASSERT_OK(bench_race(&rig, &contender, 1, BENCH_COMPARE, &error));
    return contender;
}

static void assert_wrong(const bench_work *changed, const char *reason) {
    bench_contender contender = race_alone(changed);
    cr_assert_eq(contender.standing, BENCH_WRONG);
    cr_assert_null(bench_winner(&contender, 1));
    ASSERT_CONTAINS(contender.reason.message, reason);
}

Test(race, a_wrong_gemm_is_caught) {
    create_work(GEMM_OP, (bench_sizes){.rows = 9});
    cr_assert_eq(race_alone(&work).standing, BENCH_PASSED);
    assert_wrong(NULL, "row 0, column 0 is unwritten"); /* stale output must not pass */
    bench_work changed = work;
    changed.call.args.as_gemm.m--;
    assert_wrong(&changed, "row 8, column 0 is unwritten");
    changed.call.args.as_gemm.m++;
    changed.tensors[0] = work.tensors[1]; /* pass w in place of x */
    assert_wrong(&changed, "relative error");
}

Test(race, attention_that_misses_one_position_is_caught) {
    create_work(ATTENTION_OP, (bench_sizes){.groups = {{1, 8, 8}, {3, 1, 33}}, .page_size = 16});
    cr_assert_eq(race_alone(&work).standing, BENCH_PASSED);
    int32_t *last_length = (int32_t *)bench_operand(&work, "kv_lengths", 0) + work.call.shape.sequences - 1;
    --*last_length;
    assert_wrong(&work, "row 10 has a relative error");
}

Test(race, windows_and_soft_caps_are_understood) {
    create_work("  - {name: a, attention: {heads: 2, kv_heads: 2, head_dim: 64, window: 10, softcap: 1}}\n",
                (bench_sizes){.groups = {{2, 4, 40}}, .page_size = 3});
    cr_assert_eq(race_alone(&work).standing, BENCH_PASSED);
    cr_assert_eq(work.flops, 4.0 * 2 * 4 * 10 * 128);
    cr_assert_eq(work.bytes, 2.0 * 2 * (2 * 13 + 2 * 4) * 128);
}

Test(race, data_is_never_zero_and_repeats_as_the_host_expects) {
    create_work(GEMM_OP, (bench_sizes){.rows = 1});
    bench_tensor tensor;
    int64_t count = 3 * BENCH_PERIOD + 5, surprises = 0;
    ASSERT_OK(bench_tensor_random(&rig, SMF_DTYPE_FP8_E4M3, count, 1, &tensor, &error));
    for (int64_t i = 0; i < count; i++) {
        float value = 0;
        smf_convert_to_f32(SMF_DTYPE_FP8_E4M3, &value, tensor.memory + i, 1);
        surprises += value == 0 || value != *bench_tensor_values(&tensor, i);
    }
    smf_memory_free(rig.context, tensor.memory);
    cr_assert_eq(surprises, 0);
}

static char turns[32];

/* Records the contender's turn, and reports rounds of 7, 6, 5... seconds. */
static smf_status take_turn(const void *name, double *seconds, smf_error *failure) {
    (void)failure;
    size_t taken = strlen(turns), round = taken / 2;
    turns[taken] = *(const char *)name;
    *seconds = BENCH_MAX_ROUNDS - (double)round;
    return SMF_OK;
}

Test(race, rounds_alternate_and_the_median_counts) {
    bench_contender contenders[] = {{.name = "a", .state = "a", .time_round = take_turn},
                                    {.name = "b", .state = "b", .time_round = take_turn}};
    rig.threads = 1;
    ASSERT_OK(bench_race(&rig, contenders, 2, BENCH_COMPARE, &error));
    cr_assert_str_eq(turns, "ababababababab");
    cr_assert_eq(contenders[1].seconds, 4);
}
