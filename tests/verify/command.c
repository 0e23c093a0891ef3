/* smforge verify as a user runs it. */
#include "cli/commands.h"
#include "verify/engines.h"

#define SM_80 "targets: sm_80\ndtype: f16\n"
/* A copy of the library is a driver apart from the simulator, as a real one would be. */
#define ON_CARD(device)                                                                                      \
    "cp '" SIMULATOR_PATH "' card.so && SMFORGE_DRIVER=./card.so SMFORGE_SIM_DEVICES=" device " "
#define ONE_TILE "gemm_mma_*_splitk"

static const fault wrong_bias = {"the bias of the row",
                                 "gemm_fold_*",
                                 "gemm/epilogue.cuh",
                                 "p\\.bias\\[min\\(place\\(i\\)\\.y",
                                 "p.bias[min(place(i).x",
                                 NULL,
                                 NULL};

static json_object *report_of(const char *command, int status) {
    command_result result = run_command("%s --json", command);
    cr_assert_eq(result.status, status, "%s: %s%.3000s", command, result.err, result.out);
    return parse_json(result.out);
}

static const char *at(json_object *report, const char *pointer) {
    json_object *value = NULL;
    cr_assert_eq(json_pointer_get(report, pointer, &value), 0, "the report has no %s", pointer);
    return json_object_get_string(value);
}

static void expect_counters(json_object *report) {
    json_object *target = json_object_array_get_idx(cli_member(report, "targets"), 0);
    size_t found = 0;
    CLI_EACH(launch, cli_member(target, "launches")) {
        json_object *counters = cli_member(launch, "counters");
        if (!matches(cli_string(launch, "call"), "n=200 k=2048 m=1,") ||
            !matches(cli_string(launch, "kernel"), "^gemm_mma"))
            continue;
        found++;
        cr_expect_geq(cli_int(counters, "global_read_bytes"), 200 * 2048 * 2);
        cr_expect_geq(cli_int(counters, "global_read_sectors") * 32, cli_int(counters, "global_read_bytes"));
        cr_expect_geq(cli_int(counters, "mma_products"), 200 * 2048);
        cr_expect_eq(cli_int(counters, "mma_instructions") + cli_int(counters, "other_instructions"),
                     cli_int(counters, "instructions"));
        cr_expect_not_null(cli_member(counters, "shared_bank_conflicts"));
    }
    cr_expect_eq(found, 1);
}

Test(command, reports_checks_coverage_and_counters_as_simulated) {
    save_engine(build_variants(SM_80 SMALL_GEMM, ONE_TILE), "a.engine");
    const char *text = output_of("smforge verify a.engine");
    cr_expect(matches(text, "sm_80 +simulated NVIDIA A100.* 2/2 .* recorded +passed"), "%s", text);
    ASSERT_CONTAINS(text, "Passed (simulated)");

    json_object *report = report_of("smforge verify a.engine", 0);
    cr_expect_str_eq(at(report, "/passed"), "true");
    cr_expect_str_eq(at(report, "/on"), "sim");
    cr_expect_str_eq(at(report, "/simulated"), "true");
    cr_expect_str_eq(at(report, "/targets/0/target"), "sm_80");
    cr_expect_str_eq(at(report, "/targets/0/checks/0/op"), "op");
    cr_expect(matches(at(report, "/targets/0/coverage/ops/0/narrowed_to/0"), "^n=[0-9]+ k=[0-9]+$"));
    const char *const checks[] = {"bind",
                                  "execution",
                                  "guards",
                                  "accuracy",
                                  "exact_integers",
                                  "rounded_output",
                                  "prefill_decode_bits",
                                  "chunked_prefill_bits",
                                  "batch_bits",
                                  "route_bits",
                                  "schedule_bits",
                                  "coverage"};
    for (size_t i = 0; i < sizeof checks / sizeof checks[0]; i++)
        cr_expect_gt(cli_int(find_check(report, checks[i]), "compared"), 0, "%s compared nothing", checks[i]);
    expect_counters(report);

    json_object *again = report_of("SMFORGE_SIM_THREADS=1 smforge verify a.engine", 0);
    json_object *reseeded = report_of("smforge verify a.engine --seed 7", 0);
    cr_expect(json_object_equal(report, again));
    cr_expect_not(json_object_equal(cli_member(report, "targets"), cli_member(reseeded, "targets")));
    json_object_put(report);
    json_object_put(again);
    json_object_put(reseeded);
}

Test(command, a_failure_names_its_element_and_a_command_that_repeats_it) {
    smf_engine *sound = build_variants(SM_80 SMALL_GEMM, ONE_TILE);
    save_engine(plant(sound, &wrong_bias), "it's.engine");
    smf_engine_close(sound);
    command_result first = run_command("smforge verify \"it's.engine\" --device l4 --seed 5");
    cr_assert_eq(first.status, 1);
    cr_expect(matches(first.out, "FAILED sm_80 op: accuracy.*y\\[0, 1\\] \\(token 0\\) is [-0-9.e]+, not "),
              "%s", first.out);
    const char *repeat = strstr(first.out, "repeat: ") + strlen("repeat: ");
    repeat = test_text("%.*s", (int)strcspn(repeat, "\n"), repeat);
    cr_expect_str_eq(repeat,
                     "smforge verify 'it'\\''s.engine' --on sim --target sm_80 --device l4 --op op --seed 5");
    command_result second = run_command("%s", repeat);
    cr_expect_eq(second.status, 1);
    cr_expect_str_eq(strstr(second.out, "FAILED sm_80"), strstr(first.out, "FAILED sm_80"));
}

/* Recordings cover an H100's 16-bit mma.sync, but not the fp8 one that it emulates. */
Test(command, evidence_is_that_of_the_instruction_and_not_of_x) {
    save_engine(build_variants("targets: sm_89\ndtype: bf16\ntokens: {max: 4}\nops: [{name: op, gemm: "
                               "{n: 16, k: 128, weight_format: fp8, activation_scales: token}}]\n",
                               "gemm_mma_*"),
                "a.engine");
    json_object *report = report_of("smforge verify a.engine --device l4,h100", 0);
    cr_expect_str_eq(at(report, "/targets/0/rounding_evidence"), "recorded");
    cr_expect_str_eq(at(report, "/targets/1/rounding_evidence"), "assumed");
    json_object_put(report);
}

Test(command, device_checks_what_that_card_would_load) {
    save_engine(build_variants(SM_80 SMALL_GEMM, ONE_TILE), "a.engine");
    json_object *report = report_of("smforge verify a.engine --device rtx-3090,rtx-5090,t4", 1);
    cr_expect_str_eq(at(report, "/targets/0/passed"), "true");
    cr_expect_str_eq(at(report, "/targets/0/real_device_via"), "cubin");
    cr_expect_str_eq(at(report, "/targets/1/passed"), "true");
    cr_expect_str_eq(at(report, "/targets/1/real_device_via"), "ptx");
    cr_expect_str_neq(at(report, "/targets/1/rounding_evidence"), "recorded");
    cr_expect_str_eq(at(report, "/targets/2/passed"), "false");
    ASSERT_CONTAINS(at(report, "/targets/2/checks/0/first_failure"), "sm_75");
    json_object *targets = cli_member(report, "targets");
    json_object_object_foreach(json_object_array_get_idx(targets, 0), key, value)
        cr_expect(json_object_is_type(cli_member(json_object_array_get_idx(targets, 2), key),
                                      json_object_get_type(value)),
                  "a target that does not bind has no %s", key);
    json_object_put(report);
    assert_refused("smforge --sim t4 verify a.engine", 1, "did not pass");
}

Test(command, on_gpu_is_rehearsed_with_the_simulator_as_the_driver) {
    save_engine(build_variants(SM_80 SMALL_GEMM, ONE_TILE), "a.engine");
    json_object *report = report_of("smforge --sim t4,h100 verify a.engine --on gpu --device cuda:1", 0);
    cr_expect_str_eq(at(report, "/on"), "sim");
    cr_expect_str_eq(at(report, "/simulated"), "true");
    cr_expect_gt(cli_int(find_check(report, "simulator_bits"), "compared"), 0);
    json_object_put(report);

    report = report_of(ON_CARD("l4") "smforge verify a.engine --on gpu", 0);
    cr_expect_gt(cli_int(find_check(report, "simulator_bits"), "compared"), 0);
    json_object_put(report);

    report = report_of("smforge --sim t4 verify a.engine --on gpu", 1);
    ASSERT_CONTAINS(at(report, "/skipped/0/reason"), "sm_75");
    json_object_put(report);
    assert_refused(NO_DRIVER "smforge verify a.engine --on gpu", 3, "absent.so");
    assert_refused("smforge --sim h100 verify a.engine --on gpu --device l4", 2, "ordinals");
}

Test(command, a_card_whose_bits_are_not_the_simulators_fails) {
    /* The card below has 3 SMs, and the simulator's model of it more. */
    static const fault card_only = {
        "another order on one card",
        "gemm_fold_*",
        "gemm/fold.cuh",
        "int segment = 0; segment < segments; \\+\\+segment",
        "int i = 0, sms = [] { int count; asm(\"mov.u32 %0, %%nsmid;\" : \"=r\"(count)); return count; }(), "
        "segment = sms == 3 ? segments - 1 : 0; i < segments; ++i, segment += sms == 3 ? -1 : 1",
        NULL,
        NULL};
    smf_engine *sound = build_variants(SM_80 SMALL_GEMM, ONE_TILE);
    save_engine(plant(sound, &card_only), "a.engine");
    smf_engine_close(sound);
    json_object *report =
        report_of(ON_CARD("a100") "SMFORGE_SIM_SM_COUNT=3 smforge verify a.engine --on gpu", 1);
    cr_expect(matches(failures_of(report), "^\nsimulator_bits: [^\n]*, simulated\\]$"), "%s",
              failures_of(report));
    json_object_put(report);
}

Test(command, refuses_what_it_cannot_verify) {
    save_engine(build_variants(SM_80 "ptx: false\n" SMALL_GEMM, ONE_TILE), "a.engine");
    assert_refused("smforge verify a.engine", 1, "sm_80 has no PTX");
    assert_refused("smforge verify a.engine --device a100", 1, "without 'ptx: false'");
    assert_refused("smforge verify a.engine --target sm_86", 2, "no target sm_86; it has sm_80");
    assert_refused("smforge verify a.engine --on cpu --op opp", 2, "did you mean 'op'");
    assert_refused("smforge verify a.engine --on cpu --op 'q*'", 2, "no operation 'q*'");
    assert_refused("smforge verify a.engine --target a100", 2, "give it to --device");
    assert_refused("smforge verify a.engine --on cpu --target sm_80", 2, "no --target");
    assert_refused("smforge verify a.engine --on tpu", 2, "sim, gpu or cpu");
    assert_refused("smforge verify a.engine --op a,,b", 2, "empty entry");
    assert_refused("smforge verify a.engine --device rtx-3091", 2, "rtx-3090");
    assert_refused("smforge verify a.engine --seed -1", 2, "--seed");
    assert_refused("smforge verify absent.engine", 2, "absent.engine");
    cr_expect(matches(output_of("smforge verify a.engine --on cpu --op 'o*'"), "cpu .*passed.*Passed\\."));
}

Test(command, an_engine_for_the_cpu_alone_is_verified_there) {
    scratch_file("p.yaml", "targets: cpu\n" SMALL_GEMM);
    output_of("smforge build p.yaml -o a.engine");
    cr_expect_str_eq(json_at(output_of("smforge verify a.engine --json"), "/on"), "cpu");
    assert_refused("smforge verify a.engine --on sim", 1, "no GPU target; verify it with --on cpu");
}
