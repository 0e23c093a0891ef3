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
    ASSERT_CONTAINS(output_of("smforge plan " LLAMA_PROFILE " --target b200 --strict"),
                    "note: served by mma.sync");
}
