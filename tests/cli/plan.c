#include "cli/commands.h"

Test(plan, json_has_the_documented_fields_without_nvrtc_or_a_driver) {
    const char *plan = output_of(NO_DRIVER "SMFORGE_NVRTC=./absent.so smforge plan " LLAMA_PROFILE " --json");
    cr_assert_str_eq(json_at(plan, "/targets/0/ops/0/dtype"), "f16");
    cr_assert_str_eq(json_at(plan, "/targets/2/target"), "sm_86");
    cr_assert_str_eq(json_at(plan, "/targets/2/prefix_continuation_bit_exact"), "true");
    cr_assert_str_eq(json_at(plan, "/targets/2/ops/0/name"), "qkv");
    cr_assert_str_eq(json_at(plan, "/targets/2/ops/0/dtype"), "bf16");
    cr_assert_str_eq(json_at(plan, "/targets/2/ops/0/n"), "6144");
    cr_assert_str_eq(json_at(plan, "/targets/2/ops/0/routes/0/rows/0"), "1");
    cr_assert_str_eq(json_at(plan, "/targets/2/ops/0/routes/0/tensor_cores"), "true");
    cr_assert_str_eq(json_at(plan, "/targets/6"), "(absent)");
    cr_assert_str_eq(json_at(plan, "/cpu/ops/0/dtype"), "bf16");
}

Test(plan, explain_gives_each_kind_of_reason) {
    const char *text = output_of("smforge plan " LLAMA_PROFILE " --target 8.6 --explain");
    ASSERT_CONTAINS(text, "smf_can_use_tensor_cores(m=16, n=6144, k=4096) = true");
    ASSERT_CONTAINS(text, "which sm_86 lacks");
    ASSERT_CONTAINS(text, "of shared memory, 101376 allowed");
    ASSERT_CONTAINS(text, "prefix_continuation_bit_exact requires");
    ASSERT_CONTAINS(text, "of the estimated time of");
}

Test(plan, options_stand_in_for_a_profile) {
    const char *plan = output_of("smforge plan --json --model='" SMF_SOURCE_DIR
                                 "/configs/models/llama-3-8b.json' --target L4 --dtype half");
    cr_assert_str_eq(json_at(plan, "/targets/0/target"), "sm_89");
    cr_assert_str_eq(json_at(plan, "/targets/0/ops/0/dtype"), "f16");
}

Test(plan, current_is_the_drivers_device) {
    cr_assert_str_eq(
        json_at(output_of("smforge --sim rtx-3090 plan " LLAMA_PROFILE " --target current --json"),
                "/targets/0/target"),
        "sm_86");
    assert_refused(NO_DRIVER "smforge plan " LLAMA_PROFILE " --target current", 3, "absent.so");
}

Test(plan, strict_turns_warnings_into_failure) {
    output_of("smforge plan " LLAMA_PROFILE " --strict");
    output_of("smforge plan " LLAMA_PROFILE " --target gtx-1650");
    assert_refused("smforge plan " LLAMA_PROFILE " --target gtx-1650 --strict", 1, "has no tensor cores");
    assert_refused("smforge build " LLAMA_PROFILE " --target gtx-1650 --strict -o e", 1,
                   "has no tensor cores");
}

Test(plan, datacentre_blackwell_says_what_serves_it_and_passes_strict) {
    scratch_file("p.yaml", "ops: [{name: dense, gemm: {n: 64, k: 64}}, "
                           "{name: packed, gemm: {n: 64, k: 64, weight_format: int4}}]");
    ASSERT_CONTAINS(output_of("smforge plan p.yaml --target b200 --strict"),
                    "note: served by mma.sync, well below the peak of tcgen05 in prefill: packed\n");
    ASSERT_CONTAINS(output_of("smforge plan p.yaml --target vr200 --strict"), "in prefill: dense, packed\n");
}

Test(plan, opens_with_a_summary_that_fits_a_screen) {
    const char *summary = output_of("smforge plan " LLAMA_PROFILE " --target all --explain | sed '/^$/,$d'");
    size_t lines = 0;
    for (const char *line = summary; *line; line += strcspn(line, "\n") + 1, lines++)
        cr_expect_leq(strcspn(line, "\n"), 100, "%s", line);
    cr_assert_leq(lines, 24);
    ASSERT_CONTAINS(summary, "\n  sm_120 ");
    ASSERT_CONTAINS(summary, "\n  cpu ");

    write_small_profile();
    cr_assert_str_eq(
        output_of("smforge plan small.yaml --target gtx-1650 | sed '/^$/,$d' | tr -s ' ' | cut -d' ' -f1-9"),
        "engine: 1 operation for 1 GPU target and the\n"
        " target types kernels tensor cores bit-exact planned for\n"
        " sm_75 f16 1 0 of 1 yes NVIDIA\n"
        " cpu f16 - yes\n"
        "1 warning on 1 target, below; --strict fails on\n");
}

Test(plan, op_narrows_the_report_of_plan_and_inspect) {
    scratch_file("k.cu", "extern \"C\" __global__ void mine() {}\n");
    scratch_file("p.yaml", "targets: sm_89\ntokens: 8\nkernels: {name: mine, source: k.cu}\n"
                           "ops: [{name: first, gemm: {n: 64, k: 64}}, {name: second, norm: {width: 64}}]\n");
    output_of("smforge build p.yaml -o e");
    static const char *const commands[] = {"plan p.yaml", "inspect e"};
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        const char *text = output_of(test_text("smforge %s --explain --op 'f*'", commands[i]));
        ASSERT_CONTAINS(text, "not gemm_");
        cr_expect(!strstr(text, "second") && !strstr(text, "norm") && !strstr(text, "mine"), "%s", text);
        const char *json = output_of(test_text("smforge %s --op second,mine --json", commands[i]));
        cr_expect_str_eq(json_at(json, "/cpu/ops/0/name"), "second");
        cr_expect(strstr(json, "\"mine\"") && !strstr(json, "gemm"), "%s", json);
        assert_refused(test_text("smforge %s --explain --op frist", commands[i]), 2, "did you mean 'first'");
    }
}

Test(plan, strict_covers_the_whole_plan_under_op_and_quiet) {
    command_result result =
        run_command("smforge plan " LLAMA_PROFILE " --target gtx-1650 --op '*norm*' --strict -q");
    cr_assert(result.status == 1 && !*result.out);
    ASSERT_CONTAINS(result.err, "has no tensor cores");
    assert_refused("smforge plan " LLAMA_PROFILE " --target gtx-1650 --op '*norm*' --strict", 1,
                   "has no tensor cores");
}
