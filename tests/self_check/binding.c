/* When the check runs, and what it leaves alone. */
#include "self_check/fixture.h"

#include <pthread.h>
#include <stdlib.h>

#define CUDA(name, ...) ((__typeof__(name) *)dlsym(driver->library, #name))(__VA_ARGS__)

static smf_engine *sound, *wrong;

static void set_up(void) {
    static const fault lost_page = {"every token in the first page", "cache_write_*",
                                    "cache_write/cache_write.cu", "u32\\(slot\\) / page_size",
                                    .replacement = "0"};
    use_card("a100");
    sound = build_profile(
        "targets: sm_80\ndtype: f16\nops: [{name: op, cache_write: {kv_heads: 2, head_dim: 64}}]\n");
    wrong = plant(sound, &lost_page);
}

static void tear_down(void) {
    smf_engine_close(sound);
    smf_engine_close(wrong);
}

TestSuite(binding, .init = set_up, .fini = tear_down);

static bool checks(smf_self_check option) {
    smf_context *context = NULL;
    sim.clear_log();
    ASSERT_OK(bind_with(sound, option, &context));
    smf_context_destroy(context);
    return launch_count() > 0;
}

Test(binding, the_option_wins_over_the_variable_and_that_over_the_driver) {
    cr_expect_not(checks(SMF_SELF_CHECK_DEFAULT));
    cr_expect(checks(SMF_SELF_CHECK_ON));
    setenv("SMFORGE_SELF_CHECK", "1", 1);
    cr_expect(checks(SMF_SELF_CHECK_DEFAULT));
    cr_expect_not(checks(SMF_SELF_CHECK_OFF));

    driver->is_hardware = true;
    setenv("SMFORGE_SELF_CHECK", "0", 1);
    cr_expect_not(checks(SMF_SELF_CHECK_DEFAULT));
    cr_expect(checks(SMF_SELF_CHECK_ON));
    unsetenv("SMFORGE_SELF_CHECK");
    cr_expect(checks(SMF_SELF_CHECK_DEFAULT));

    smf_context *context = NULL;
    ASSERT_FAILS(bind_with(sound, (smf_self_check)7, &context), SMF_ERROR_ARGUMENT, "self_check is 7");
    setenv("SMFORGE_SELF_CHECK", "no", 1);
    ASSERT_FAILS(bind_with(sound, SMF_SELF_CHECK_DEFAULT, &context), SMF_ERROR_ARGUMENT, "set it to 1 or 0");
}

Test(binding, verify_reports_a_wrong_kernel_itself) {
    setenv("SMFORGE_SELF_CHECK", "1", 1);
    json_object *report = verify_with(wrong, (verify_options){0});
    cr_expect_not(cli_bool(report, "passed"));
    cr_expect(cli_bool(find_check(report, "bind"), "passed"), "%s", failures_of(report));
    json_object_put(report);
}

typedef struct attempt {
    smf_context *context;
    smf_status of_sound, of_wrong;
} attempt;

static void *bind_both(void *result) {
    attempt *made = result;
    smf_context *refused = NULL;
    made->of_sound = bind_with(sound, SMF_SELF_CHECK_ON, &made->context);
    made->of_wrong = bind_with(wrong, SMF_SELF_CHECK_ON, &refused);
    return NULL;
}

static void expect_capture_intact(unsigned stream_flags, bool in_other_thread) {
    CUstream stream = NULL;
    CUgraph graph = NULL;
    CUgraphExec runnable = NULL;
    attempt made = {0};
    pthread_t thread;
    cr_assert_eq(CUDA(cuStreamCreate, &stream, stream_flags), CUDA_SUCCESS);
    cr_assert_eq(CUDA(cuStreamBeginCapture_v2, stream, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
    if (in_other_thread)
        cr_assert(pthread_create(&thread, NULL, bind_both, &made) == 0 && pthread_join(thread, NULL) == 0);
    else
        bind_both(&made);
    cr_assert_eq(CUDA(cuStreamEndCapture, stream, &graph), CUDA_SUCCESS, "%s", sim.last_error());
    cr_expect_eq(made.of_sound, SMF_OK);
    cr_expect_neq(made.of_wrong, SMF_OK);

    sim.clear_log();
    cr_assert_eq(CUDA(cuGraphInstantiateWithFlags, &runnable, graph, 0), CUDA_SUCCESS);
    cr_assert_eq(CUDA(cuGraphLaunch, runnable, stream), CUDA_SUCCESS);
    cr_expect_eq(launch_count(), 0, "the graph holds a launch of the check");
    smf_context_destroy(made.context);
}

Test(binding, a_capture_stays_whole_and_empty) {
    CUcontext primary = NULL;
    cr_assert_eq(CUDA(cuDevicePrimaryCtxRetain, &primary, 0), CUDA_SUCCESS);
    cr_assert_eq(CUDA(cuCtxPushCurrent_v2, primary), CUDA_SUCCESS);
    for (int i = 0; i < 4; i++)
        expect_capture_intact(i % 2 ? CU_STREAM_NON_BLOCKING : CU_STREAM_DEFAULT, i / 2);
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    cr_assert_eq(CUDA(cuThreadExchangeStreamCaptureMode, &mode), CUDA_SUCCESS);
    cr_expect_eq(mode, CU_STREAM_CAPTURE_MODE_GLOBAL, "the thread's mode was not put back");
}

#define TINY_LIMITS(tokens, context)                                                                         \
    "targets: sm_80\ndtype: f32\ntokens: {max: " tokens "}\ncontext: " context "\nops:\n"                    \
    "  - {name: gemm, gemm: {n: 1, k: 1}}\n  - {name: attention, attention: {heads: 1, head_dim: 1}}\n"

Test(slow_binding, the_smallest_engine_passes) {
    use_card("a100");
    smf_engine *engine = build_profile(TINY_LIMITS("1", "1"));
    ASSERT_OK(check_engine(engine));
    cr_expect_gt(launch_count(), 0);
    smf_engine_close(engine);
}
