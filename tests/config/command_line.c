/* The outside models and spellings, through the program itself. */
#include "config/document/document.h"
#include "settled.h"
#include "support/table.h"

static smf_error error;

static const char *targets_of(const char *arguments) {
    command_result result = run_command("smforge plan %s --json", arguments);
    if (result.status != 0) {
        cr_assert(result.status == 2 && *result.err, "%s: status %d", arguments, result.status);
        return "error";
    }
    smf_arena arena = {0};
    smf_node plan;
    ASSERT_OK(smf_json_parse(result.out, "output", "plan", &arena, &plan, &error));
    const smf_node *targets = smf_node_find(&plan, "targets");
    const char *names = "";
    for (size_t i = 0; i < targets->count; i++)
        names = test_text("%s%s%s", names, i ? " " : "", smf_node_find(&targets->items[i], "target")->text);
    smf_arena_release(&arena);
    return names;
}

Test(command_line, every_spelling_works_as_an_option_and_in_a_profile) {
    scratch_file("base.yaml", "targets: thor\nops: {name: a, quantize: {width: 8}}\n");
    for (table_row row = table_open("data/target-spellings.tsv"); table_next(&row);) {
        const char *input = table_cell(&row, "input"), *expected = table_cell(&row, "targets");
        cr_assert_str_eq(targets_of(test_text("base.yaml --target '%s'", input)), expected, "%s", input);
        scratch_file("p.yaml", test_text("targets: %s\nops: {name: a, quantize: {width: 8}}\n", input));
        cr_assert_str_eq(targets_of("p.yaml"), expected, "%s", input);
    }
}

/* What the config itself shows that no kernel computes, in the words of the refusal; or NULL. */
static const char *lacking_feature(const char *config) {
    return strstr(config, "\"alibi\": true") ? "ALiBi" : NULL;
}

Test(command_line, every_model_is_built_or_refused_by_name) {
    smf_arena arena = {0};
    smf_node all;
    ASSERT_OK(smf_json_load(shared_path("data/model-shapes.json"), "shapes", &arena, &all, &error));
    for (const smf_node *model = all.items; model < all.items + all.count; model++) {
        const char *path = shared_path(test_text("data/models/%s.json", model->key));
        const char *feature = lacking_feature(read_text_file(path));
        command_result plan = run_command("smforge plan --model '%s' --target 86", path);
        command_result build = run_command("smforge build --model '%s' --target cpu -o m.engine", path);
        bool is_other = smf_node_find(model, "other") && !strstr(read_text_file(path), "\"deepseek_v3\"") &&
                        !strstr(read_text_file(path), "\"nemotron_h\"");
        cr_assert_eq(plan.status, is_other ? 2 : 0, "%s: %s", model->key, plan.err);
        cr_assert_eq(build.status, is_other ? 2 : feature != NULL, "%s: %s", model->key, build.err);
        if (is_other) {
            ASSERT_CONTAINS(plan.err, "under ops:");
        } else if (feature) {
            ASSERT_CONTAINS(plan.out, feature);
            ASSERT_CONTAINS(build.err, feature);
        }
    }
    smf_arena_release(&arena);
}
