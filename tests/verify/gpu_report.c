/* tools/gpu-report, rehearsed against the simulator. */
#include "cli/commands.h"
#include "verify/engines.h"

#define PACK "'" SMF_SOURCE_DIR "/tools/gpu-report' --build '" SMF_BINARY_DIR "' "
#define TINY                                                                                                 \
    "dtype: f16\ntokens: {max: 16}\nops: [{name: op, gemm: {n: 32, k: 64}}, {name: other, gemm: {n: 16, k: " \
    "32}}]\n"

static json_object *job_named(json_object *report, const char *name) {
    CLI_EACH(job, cli_member(report, "jobs"))
        if (strcmp(cli_string(job, "name"), name) == 0)
            return job;
    cr_assert_fail("the report has no job %s", name);
    return NULL;
}

static void expect_status(json_object *report, const char *name, const char *status) {
    json_object *job = job_named(report, name);
    cr_expect_str_eq(cli_string(job, "status"), status, "%s is not %s: %.1500s", name, status,
                     json_object_to_json_string(job));
}

static json_object *run_pack(const char *command, int status) {
    command_result result = run_command("%s -o out.json", command);
    cr_assert_eq(result.status, status, "%s: %s", command, result.err);
    return parse_json(read_text_file(scratch_path("out.json")));
}

static void save_faulty_engines(void) {
    /* A store keeps the simulator from seeing that the loop makes no progress. */
    static const fault hang = {
        "an endless loop",
        "gemm_fold_*",
        "gemm/fold.cu",
        "let_later_kernels_start\\(\\);",
        "for (int i = 0; k > 0; ++i) { if (threadIdx.x + blockIdx.x == 0) *(volatile short *)y = i; }",
        NULL,
        NULL};
    static const fault stray = {
        "a wild read", "gemm_fold_*", "gemm/fold.cuh", "parts\\[", "parts[(1 << 20) + ", NULL, NULL};
    smf_engine *sound = build_variants("targets: sm_80\n" SMALL_GEMM, "gemm_mma_*_splitk");
    save_engine(plant(sound, &hang), "hangs.engine");
    save_engine(plant(sound, &stray), "faults.engine");
    smf_engine_close(sound);
}

Test(slow_gpu_report, carries_on_past_a_failing_and_a_hanging_kernel) {
    scratch_file("tiny.yaml", "targets: [sm_80, sm_120]\n" TINY);
    save_faulty_engines();
    output_of("mkdir kit && touch kit/conform.py && " PACK
              "--profile tiny.yaml --engine hangs.engine --engine faults.engine "
              "--conformance kit pack && rm -r pack/conformance && mv pack 'moved pack'");
    cr_expect_str_eq(output_of("LD_LIBRARY_PATH='moved pack/lib' ldd 'moved pack'/bin/* | grep '=>' | "
                               "grep -Ev 'moved pack/lib|lib(c|m|dl|rt|pthread)\\.so' || true"),
                     "");

    json_object *report =
        run_pack("'moved pack/run' --sim a100 --job-limit 10 --jobs 2 --steps probe,conformance,verify", 1);
    cr_expect(cli_bool(report, "complete") && cli_bool(report, "simulated") && !cli_bool(report, "passed"));
    expect_status(report, "probe", "passed");
    expect_status(report, "conformance", "skipped");
    expect_status(report, "verify/01-tiny/sm_80", "passed");
    expect_status(report, "verify/01-tiny/sm_120", "skipped");
    expect_status(report, "verify/02-hangs/sm_80", "timed_out");
    expect_status(report, "verify/02-hangs/sm_80/op", "timed_out");
    expect_status(report, "verify/03-faults/sm_80", "failed");
    expect_status(report, "verify/03-faults/sm_80/op", "failed");
    cr_expect_gt(
        cli_int(find_check(cli_member(job_named(report, "verify/01-tiny/sm_80"), "report"), "simulator_bits"),
                "compared"),
        0);
    ASSERT_CONTAINS(failures_of(cli_member(job_named(report, "verify/03-faults/sm_80"), "report")),
                    "gemm_fold");
    json_object_put(report);

    report = run_pack("timeout --preserve-status 3 'moved pack/run' --sim a100 --only '*hangs*'", 1);
    cr_expect_not(cli_bool(report, "complete"));
    json_object_put(report);
    report = run_pack(NO_DRIVER "'moved pack/run' --steps probe,bench,tune", 1);
    expect_status(report, "probe", "failed");
    ASSERT_CONTAINS(cli_string(job_named(report, "bench"), "stderr"), "absent.so");
    ASSERT_CONTAINS(cli_string(job_named(report, "tune"), "stderr"), "absent.so");
    json_object_put(report);
}

Test(slow_gpu_report, a_whole_run_passes_with_the_conformance_kit) {
    const char *kit = shared_path("conformance");
    scratch_file("tiny.yaml", "targets: [sm_75]\n" TINY);
    output_of(test_text("mkdir -p kit/ptx && cp '%s/conform.py' kit && cp '%s'/ptx/sm??_gemm_f16.* kit/ptx",
                        kit, kit));
    output_of(PACK "--profile tiny.yaml --conformance kit pack");
    json_object *report = run_pack("pack/run --sim t4", 0);
    cr_expect(cli_bool(report, "passed"));
    expect_status(report, "conformance/ptx/sm75_gemm_f16", "passed");
    expect_status(report, "conformance/ptx/sm80_gemm_f16", "skipped");
    expect_status(report, "verify/01-tiny/sm_75", "passed");
    expect_status(report, "bench", "passed");
    expect_status(report, "tune", "passed");
    json_object_put(report);
}

Test(gpu_report, bad_usage_is_refused_and_loses_nothing) {
    assert_refused("mkdir mine && echo keep >mine/file && " PACK "mine", 2, "not an earlier pack");
    cr_expect_str_eq(read_text_file(scratch_path("mine/file")), "keep\n");
    assert_refused(PACK "--profile absent.yaml", 2, "absent.yaml is not a file");
    assert_refused(PACK "--conformance mine", 2, "no conform.py");
    assert_refused(PACK "--profile", 2, "needs a value");
    assert_refused("'" SMF_SOURCE_DIR "/tools/verify/report/run' --steps prob", 2, "unknown step 'prob'");
    assert_refused("'" SMF_SOURCE_DIR "/tools/verify/report/run' --jobs 0", 2, "positive number");
}
