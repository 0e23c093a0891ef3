/* Advice about targets and shapes is read from the output, and followed. tests/engine/cures.c does the same
 * for each refusal of a card or a driver. */
#include "cli/commands.h"

#include <stdlib.h>

TestSuite(advice, .init = write_small_profile);

/* The word that follows a phrase of the advice. */
static const char *word_after(const char *text, const char *phrase) {
    ASSERT_CONTAINS(text, phrase);
    const char *word = strstr(text, phrase) + strlen(phrase);
    return test_text("%.*s", (int)strcspn(word, " \n\";'"), word);
}

Test(advice, current_names_the_targets_of_the_other_gpus) {
    command_result result =
        run_command("smforge --sim rtx-5090,rtx-4090 build small.yaml --target native -o e --strict");
    cr_assert_eq(result.status, 1);
    const char *targets = word_after(result.err, "to serve them too, target ");
    cr_assert_str_eq(targets, "sm_120,sm_89");
    output_of(test_text("smforge build small.yaml --target %s -o e --strict", targets));
    output_of("smforge check e --device rtx-5090,rtx-4090 --strict");
    output_of("smforge --sim rtx-3090,rtx-4090,a10,gtx-1080 plan small.yaml --target native --strict");
}

Test(advice, a_card_without_tensor_cores_can_join_the_targets) {
    output_of("smforge build small.yaml --target t4 -o e");
    ASSERT_CONTAINS(output_of("smforge check e --device T1000"), "in targets (gtx-1650,");
    output_of(
        "smforge build small.yaml --target t4,gtx-1650 -o e && smforge check e --device T1000,t4 --strict");
}

static const char *scale_in(const char *attention, const char **warning) {
    scratch_file("h.yaml", test_text("ops: [{name: a, attention: {heads: 16, %s}}]\n", attention));
    const char *plan = output_of("smforge plan h.yaml --target sm_80 --json");
    *warning = json_at(plan, "/targets/0/warnings/0");
    return test_text("%a", (double)strtof(json_at(plan, "/targets/0/ops/0/scale"), NULL));
}

Test(advice, a_padded_head_keeps_its_scale) {
    const char *warning = NULL, *before = scale_in("head_dim: 72", &warning);
    const char *padded = test_text("head_dim: %s, scale: %s", word_after(warning, "pad head_dim to "),
                                   word_after(warning, "keep scale: "));
    ASSERT_CONTAINS(padded, "head_dim: 80, scale: 0.117851");
    cr_assert_str_eq(scale_in(padded, &warning), before);
    cr_assert_str_eq(warning, "(absent)");
}

Test(advice, the_types_that_a_slow_plan_names_are_fast) {
    const char *warning =
        json_at(output_of("smforge plan small.yaml --target 75 --dtype f32 --json"), "/targets/0/warnings/0");
    cr_assert_null(strstr(warning, "bf16"), "%s", warning);
    output_of(test_text("smforge plan small.yaml --target 75 --strict --dtype %s",
                        word_after(warning, "set dtype to ")));

    output_of("echo 'dtype: bf16' >>small.yaml");
    warning = json_at(output_of("smforge plan small.yaml --target 75 --json"), "/targets/0/warnings/0");
    const char *start = strstr(warning, "overrides: ");
    cr_assert_not_null(start, "%s", warning);
    output_of(test_text(
        "sed -i s/sm_89/sm_75/ small.yaml && echo '%.*s' >>small.yaml && smforge plan small.yaml --strict",
        (int)strcspn(start, ","), start));
}

Test(advice, a_suggested_or_fuller_name_is_accepted) {
    const char *typo = run_command("smforge plan small.yaml --target rtx-4009").err;
    output_of(test_text("smforge plan small.yaml --target %s", word_after(typo, "did you mean '")));
    const char *choices = run_command("smforge plan small.yaml --target 'RTX 4000'").err;
    output_of(test_text("smforge plan small.yaml --target %s", word_after(choices, "write one of ")));
    const char *fuller = word_after(output_of("smforge --sim Orin probe"), "such as ");
    cr_assert_null(strstr(output_of(test_text("smforge --sim %s probe", fuller)), "assumed"));
    const char *nearest = run_command("smforge plan small.yaml --target sm_106").err;
    output_of(test_text("smforge plan small.yaml --target %s", word_after(nearest, "the nearest is ")));
}

Test(advice, a_name_is_suggested_only_where_it_is_accepted) {
    static const char *const cases[][3] = {
        {"plan small.yaml --target", "Hoper", "did you mean '"},
        {"plan small.yaml --target", "7", "as in "},
        {"plan small.yaml --target", "13", "the nearest is "},
        {"plan small.yaml --target", "smm_86", "did you mean '"},
        {"check e --device", "Hopper", "such as "},
        {"check e --device", "rtx-490", "did you mean '"},
    };
    output_of("smforge build small.yaml -o e");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const char *refusal = run_command("smforge %s %s", cases[i][0], cases[i][1]).err;
        output_of(test_text("smforge %s %s", cases[i][0], word_after(refusal, cases[i][2])));
    }
    cr_assert_null(strstr(run_command("smforge check e --device Hoper").err, "did you mean"));
}

Test(advice, a_warning_of_check_goes_once_its_target_is_added) {
    output_of("smforge build small.yaml -o e");
    const char *target = word_after(output_of("smforge check e --device H200"), "; add ");
    output_of(test_text(
        "smforge build small.yaml --target 89,%s -o e && smforge check e --device H200 --strict", target));
}

Test(advice, the_flag_that_a_refusal_names_works) {
    static const char *const cases[][3] = {
        {"verify e --target l4", "give it to --device", "verify e --device l4"},
        {"verify e --target cpu", "use --on cpu", "verify e --on cpu"},
        {"verify e --device cpu", "with --on cpu", "verify e --on cpu"},
        {"--sim l4 bench e", "add --check-only", "--sim l4 bench e --check-only"},
        {"check e --fleet saved.json", "(--device)", "check e --device saved.json"},
        {"check e --driver 580", "add --device", "check e --driver 580 --device l4"},
        {"plan small.yaml --target 8.0a --strict", "drop the a", "plan small.yaml --target 8.0 --strict"},
        {"plan e", "smforge inspect", "inspect e"},
    };
    output_of("smforge build small.yaml -o e && smforge --sim l4 probe --json >saved.json");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        ASSERT_CONTAINS(run_command("smforge %s", cases[i][0]).err, cases[i][1]);
        output_of(test_text("smforge %s", cases[i][2]));
    }
}
