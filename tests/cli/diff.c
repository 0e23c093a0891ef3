#include "cli/commands.h"

#define OPS "ops: [{name: small, gemm: {n: 64, k: 64}}]\n"
#define TOKENS "tokens: {max: 8}\n"

static void build_old(void) {
    write_small_profile();
    output_of("smforge build small.yaml -o old");
}

static const char *diff_to(const char *profile, const char *options) {
    scratch_file("new.yaml", profile);
    return output_of(
        test_text("smforge build new.yaml -o new >/dev/null && smforge diff old new %s", options));
}

TestSuite(diff, .init = build_old);

Test(diff, an_engine_is_identical_to_itself) {
    const char *report = output_of("smforge diff old old --fail-on any --json");
    cr_assert_str_eq(json_at(report, "/identical"), "true");
    cr_assert_str_eq(json_at(report, "/changes/0"), "(absent)");
    assert_refused("smforge diff old", 2, "second engine");
    assert_refused("smforge diff old old --fail-on bits", 2, "numerics, breaking or any");
}

Test(diff, another_tile_keeps_the_numerics) {
    const char *variant =
        json_at(output_of("smforge inspect old --json"), "/targets/0/ops/0/routes/0/variant");
    const char *report = diff_to(test_text("targets: [sm_89]\nexclude: [%s]\n" TOKENS OPS, variant),
                                 "--fail-on numerics --json");
    cr_assert_str_eq(json_at(report, "/identical"), "false");
    cr_assert_str_eq(json_at(report, "/numerics_changed"), "false");
    cr_assert_str_eq(json_at(report, "/changes/0/target"), "sm_89");
    cr_assert_str_eq(json_at(report, "/changes/0/op"), "small");
    cr_assert_str_eq(json_at(report, "/changes/0/before"), variant);
    cr_assert_str_eq(json_at(report, "/changes/0/what"), "route");
    cr_assert_str_eq(json_at(report, "/changes/0/rows"), "[ 1, 8 ]");
    cr_assert_str_eq(json_at(report, "/breaking"), "false");
    assert_refused("smforge diff old new --fail-on any", 1, "differ");
}

Test(diff, other_arithmetic_changes_them) {
    const char *text = diff_to(
        "targets: [sm_89]\nprefix_continuation_bit_exact: false\nexclude: ['*mma*']\n" TOKENS OPS, "");
    ASSERT_CONTAINS(text, "NUMERICS CHANGED");
    assert_refused("smforge diff old new --fail-on numerics", 1, "numerics");
    output_of("smforge diff old new --fail-on any --device cpu");
}

Test(diff, so_does_another_shape_or_type) {
    const char *report =
        diff_to("targets: [sm_89]\n" TOKENS "ops: [{name: small, gemm: {n: 64, k: 80}}]\n", "--json");
    cr_assert_str_eq(json_at(report, "/changes/0/what"), "k");
    cr_assert_str_eq(json_at(report, "/numerics_changed"), "true");
    ASSERT_CONTAINS(diff_to("targets: [sm_89]\ndtype: bf16\n" TOKENS OPS, ""), "f16 -> bf16");
}

Test(diff, a_new_target_is_judged_by_what_its_cards_ran_before) {
    const char *text = diff_to("targets: [sm_75, sm_89]\n" TOKENS OPS, "--fail-on numerics");
    ASSERT_CONTAINS(text, "does not run -> sm_75 cubin");
    /* Hopper ran Turing's PTX, whose k8 instruction rounds otherwise there than its own k16. */
    output_of("smforge build small.yaml --target 75 -o old");
    ASSERT_CONTAINS(diff_to("targets: [sm_75, sm_90]\n" TOKENS OPS, ""), "NUMERICS CHANGED");
    output_of("smforge diff old new --device t4 --fail-on any");
}

Test(diff, a_device_that_neither_engine_serves_is_not_passed_over) {
    const char *text = output_of("smforge diff old old --device t4");
    ASSERT_CONTAINS(text, "DOES NOT RUN on t4");
    cr_assert_null(strstr(text, "changes"), "%s", text);
    assert_refused("smforge diff old old --device t4 --fail-on any", 1, "do not run on every device");
}

Test(diff, what_the_old_engine_served_and_the_new_does_not_is_breaking) {
    static const struct {
        const char *profile, *change;
    } cases[] = {
        {"targets: [sm_89]\n" TOKENS "ops: [{name: other, gemm: {n: 64, k: 64}}]\n", "removed: small"},
        {"targets: [sm_89]\ntokens: {max: 7}\n" OPS, "8 -> 7"},
        {"targets: [cpu]\n" TOKENS OPS, "sm_89 cubin -> does not run"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const char *text = diff_to(cases[i].profile, "--fail-on numerics");
        ASSERT_CONTAINS(text, "Breaking changes");
        ASSERT_CONTAINS(text, cases[i].change);
        assert_refused("smforge diff old new --fail-on numerics,breaking", 1, "breaking");
        if (i > 0)
            output_of("smforge diff new old --fail-on numerics,breaking");
    }
}

#define DEEP "tokens: {max: 8}\nops: [{name: g, gemm: {n: 64, k: 512}}]\n"

static void build_from(const char *profile, const char *engine) {
    scratch_file("p.yaml", profile);
    output_of(test_text("smforge build p.yaml -o %s", engine));
}

Test(diff, cards_that_move_to_other_ptx_are_judged) {
    build_from("targets: [sm_75]\n" DEEP, "old");
    const char *text = diff_to("targets: [sm_75, sm_80]\n" DEEP, "--fail-on breaking");
    ASSERT_CONTAINS(text, "NUMERICS CHANGED");
    ASSERT_CONTAINS(text, "On h100 (sm_90), b200 (sm_100)");
    assert_refused("smforge diff old new --fail-on numerics", 1, "numerics");
    assert_refused("smforge diff new old --fail-on numerics", 1, "numerics");
    output_of("smforge diff old new --fail-on numerics --device t4,a100,l4");

    size_t lines = 0;
    for (const char *at = text; (at = strchr(at, '\n')); at++)
        lines++;
    cr_assert_leq(lines, 20, "%s", text);
}

Test(diff, cards_that_move_to_code_with_the_same_bits_raise_no_alarm) {
    build_from("targets: [sm_80]\n" DEEP, "old");
    ASSERT_CONTAINS(diff_to("targets: [sm_80, sm_86]\n" DEEP, "--fail-on numerics,breaking"),
                    "sm_80 cubin -> sm_86 cubin");
    output_of("smforge diff new old --fail-on numerics,breaking");
}

Test(diff, cards_that_ran_the_ptx_are_lost_with_it) {
    build_from("targets: sm_75\n" DEEP, "old");
    ASSERT_CONTAINS(diff_to("targets: sm_75\nptx: false\n" DEEP, "--fail-on numerics"),
                    "DOES NOT RUN on a100 (sm_80)");
    assert_refused("smforge diff old new --fail-on breaking", 1, "breaking");
    output_of("smforge diff new old --fail-on numerics,breaking");
}

Test(diff, ptx_that_no_card_loads_is_no_loss) {
    build_from("targets: [sm_75, sm_80]\n" DEEP, "old");
    diff_to("targets: [sm_75, sm_80]\noverrides: {sm_75: {ptx: false}}\n" DEEP,
            "--fail-on numerics,breaking");
}

Test(diff, the_newest_ptx_serves_cards_yet_to_come) {
    build_from("targets: sm_120\n" DEEP, "old");
    ASSERT_CONTAINS(diff_to("targets: sm_120\nptx: false\n" DEEP, ""),
                    "DOES NOT RUN on cards newer than this release");
}

static const char *requiring(const char *words) {
    scratch_file("k.cu", "extern \"C\" __global__ void k() {}\n");
    return test_text("targets: sm_75\nkernels: [{name: k, source: k.cu, require: '%s'}]\n", words);
}

Test(diff, a_requirement_loses_the_cards_and_machines_that_lack_it) {
    build_from(requiring("fp16"), "old");
    const char *text = diff_to(requiring("tensor_cores"), "");
    ASSERT_CONTAINS(text, "DOES NOT RUN on ");
    cr_assert_null(strstr(text, "t4 (sm_75)"), "%s", text);
    ASSERT_CONTAINS(output_of("smforge diff old new --json"), "\"gtx-1650\"");
    ASSERT_CONTAINS(diff_to(requiring("PersistentKernels"), ""), "when it drives a display; smforge check");
}
