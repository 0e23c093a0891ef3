#include "compile/build.h"
#include "support/support.h"
#include "support/toy_plan.h"

#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define KERNEL(body) "extern \"C\" __global__ void SMF_ENTRY(float *p, long long n) {" body "}"

static smf_error error;
static smf_engine *engine;
static smf_build_options options = {.struct_size = sizeof options, .no_cache = true};

static void close_engine(void) {
    smf_engine_close(engine);
    engine = NULL;
}

TestSuite(build, .fini = close_engine);

static smf_status build(const smf_plan *plan, const char *source) {
    const smf_embedded_file sources[] = {{"toy.cu", source, 0}, {"tile/size.h", "#define SIZE 100", 0}, {0}};
    close_engine();
    return smf_build_from_sources(plan, sources, &options, &engine, &error);
}

Test(build, kernels_get_their_images_and_resources) {
    smf_plan *plan = TOY_PLAN(SMF_CC_SM75, SMF_CC_SM90);
    const char *define = "FACTOR=1.5f";
    plan->targets[0].keep_ptx = false;
    plan->targets[0].kernels->defines = plan->targets[1].kernels->defines = (smf_strings){&define, 1};
    plan->targets[1].kernels->architecture_specific = true;
    ASSERT_OK(build(
        plan,
        "#include \"tile/size.h\"\n" KERNEL(
            "__shared__ float s[SIZE]; s[threadIdx.x] = p[n]; __syncthreads(); *p = s[n] * FACTOR + p[1];")));
    cr_assert_eq(plan->targets->kernels->registers, 0, "the caller's plan is left alone");

    const smf_target_plan *targets = smf_engine_plan(engine)->targets;
    for (const smf_target_plan *target = targets; target < targets + 2; target++) {
        cr_assert(target->nvrtc_version >= 12000 && strlen(target->nvrtc_build_id) >= 16);
        cr_assert(target->kernels->registers >= 4 && target->kernels->registers <= 32);
        cr_assert_eq(target->kernels->static_shared_bytes, 400);
    }
    char *ptx = NULL;
    ASSERT_FAILS(smf_blob_unpack(&targets[0].kernels->ptx, &ptx, &error), SMF_ERROR_ARGUMENT,
                 "does not hold");
    ASSERT_OK(smf_blob_unpack(&targets[1].kernels->ptx, &ptx, &error));
    ASSERT_CONTAINS(ptx, ".target sm_90a");
    cr_assert(strstr(ptx, "mul.rn.f32") && !strstr(ptx, "fma"), "nothing is contracted");
    free(ptx);
}

static void count_progress(const smf_build_progress *progress, void *user) {
    size_t *calls = user;
    *calls += progress->done == *calls + 1 && progress->total == 4 && strcmp(progress->kernel, "store") == 0;
}

Test(build, the_bytes_do_not_depend_on_jobs_folder_or_locale) {
    void *bytes[2];
    size_t sizes[2];
    for (int run = 0; run < 2; run++) {
        size_t calls = 0;
        options.jobs = run ? 4 : 1, options.on_progress = count_progress, options.user = &calls;
        ASSERT_OK(build(TOY_PLAN(SMF_CC_SM75, SMF_CC_SM80, SMF_CC_SM86, SMF_CC_SM90),
                        "#include \"tile/size.h\"\n" KERNEL("p[n] = SIZE * 0.25f;")));
        ASSERT_OK(smf_engine_to_memory(engine, &bytes[run], &sizes[run], &error));
        cr_assert_eq(calls, 4);
        run_command("mkdir -p tile && echo '#define SIZE 7' >tile/size.h");
        cr_assert(chdir(scratch_path("")) == 0 && setlocale(LC_ALL, "C.UTF-8"));
    }
    cr_assert_eq(sizes[0], sizes[1]);
    cr_assert_arr_eq(bytes[0], bytes[1], sizes[0]);
    smf_free(bytes[0]);
    smf_free(bytes[1]);
}

Test(build, a_kernel_that_breaks_its_promises_fails_by_name) {
    smf_plan *plan = TOY_PLAN(SMF_CC_SM80);
    ASSERT_FAILS(
        build(plan, KERNEL("float a[64] = {}; for (int i = 0; i < n; i++) a[int(p[i])]++; *p = a[n];")),
        SMF_ERROR_COMPILER, "kernel store for sm_80: it spills or keeps arrays on the stack (256 bytes");
    ASSERT_FAILS(
        build(plan,
              "extern \"C\" __global__ void __launch_bounds__(1024, 2) SMF_ENTRY(volatile float *p, int n) {"
              "float a[64]; for (int i = 0; i < 64; i++) a[i] = p[i];"
              "for (int i = 0; i < 64; i++) p[n + i] = a[i]; }"),
        SMF_ERROR_COMPILER, "bytes spill stores");
    ASSERT_FAILS(build(plan, "extern \"C\" __global__ void SMF_ENTRY(int, int, int) {}"), SMF_ERROR_COMPILER,
                 "it has 3 parameters, but the route few passes 2");
    ASSERT_FAILS(build(plan, "__global__ void SMF_ENTRY(int, int) {}"), SMF_ERROR_COMPILER,
                 "no entry point store");
    plan->targets->kernels->shared_bytes = 166912;
    ASSERT_FAILS(
        build(plan, KERNEL("__shared__ float s[4]; s[threadIdx.x] = *p; __syncthreads(); *p = s[n];")),
        SMF_ERROR_COMPILER, "needs 166928 B of shared memory, 166912 allowed");
    plan->targets->kernels->register_budget = 2;
    ASSERT_FAILS(build(plan, KERNEL("p[n] = 1;")), SMF_ERROR_COMPILER, "past its budget of 2");
}

Test(build, serialised_wgmma_fails) {
    smf_plan *plan = TOY_PLAN(SMF_CC_SM90);
    plan->targets->kernels->architecture_specific = true;
    /* The accumulator is touched while the instructions are in flight. */
    const char *source =
        KERNEL("float a = 0, b = 0, c = 0, d = 0; asm volatile(\"wgmma.fence.sync.aligned;\");"
               "for (int i = 0; i < 2; i++) { a *= p[i];"
               "asm volatile(\"wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, %4, %4, 1, "
               "1, 1, 0, 0;\""
               ": \"+f\"(a), \"+f\"(b), \"+f\"(c), \"+f\"(d) : \"l\"(n)); }"
               "asm volatile(\"wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;\"); *p = a "
               "+ b + c + d;");
    ASSERT_FAILS(build(plan, source), SMF_ERROR_COMPILER, "ptxas serialised its wgmma instructions");
}

Test(build, the_earliest_failure_is_the_one_reported) {
    options.jobs = 3;
    ASSERT_FAILS(build(TOY_PLAN(SMF_CC_SM75, SMF_CC_SM80, SMF_CC_SM86),
                       "#if __CUDA_ARCH__ > 750\n#error too new\n#endif\n" KERNEL("")),
                 SMF_ERROR_COMPILER, "kernel store for sm_80: NVRTC");
    ASSERT_CONTAINS(error.message, "toy.cu(2)");
}

Test(build, bad_requests_are_refused) {
    smf_plan *plan = TOY_PLAN(SMF_CC_SM80);
    ASSERT_FAILS(smf_build(plan, NULL, &engine, &error), SMF_ERROR_UNSUPPORTED, "no kernel source toy.cu");
    const char *unsupported[] = {"ALiBi has no kernel", "nor have attention sinks"};
    plan->unsupported = (smf_strings){unsupported, 2};
    ASSERT_FAILS(build(plan, ""), SMF_ERROR_UNSUPPORTED, ": ALiBi has no kernel; nor have attention sinks");
    options.jobs = -1;
    ASSERT_FAILS(build(plan, ""), SMF_ERROR_ARGUMENT, "jobs is -1");
    ASSERT_FAILS(build(NULL, ""), SMF_ERROR_ARGUMENT, "needs a plan");
}

static void on_signal(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
}

Test(build, signal_handlers_and_the_locale_are_left_as_found) {
    struct sigaction ours = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART}, after;
    cr_assert(sigaction(SIGINT, &ours, NULL) == 0 && sigaction(SIGTERM, &ours, NULL) == 0);
    cr_assert_not_null(setlocale(LC_NUMERIC, "C.UTF-8"));
    for (int run = 0; run < 2; run++) {
        ASSERT_OK(build(TOY_PLAN(SMF_CC_SM80), KERNEL("p[n] = 0.5f;")));
        sigset_t blocked;
        cr_assert(sigaction(run ? SIGINT : SIGTERM, NULL, &after) == 0 &&
                  sigprocmask(SIG_BLOCK, NULL, &blocked) == 0);
        cr_assert(after.sa_sigaction == on_signal && (after.sa_flags & ours.sa_flags) == ours.sa_flags);
        cr_assert_not(sigismember(&blocked, SIGINT));
        cr_assert_str_eq(setlocale(LC_NUMERIC, NULL), "C.UTF-8");
    }
}
