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
