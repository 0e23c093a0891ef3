/* Text from outside stays text in all that the program prints. */
#include "cli/commands.h"

#include "engine/engine.h"

#define ODD "odd\033[2J\x7F\xC2\x9B\xE2\x80\xAE\xE2\x80\xAC\r\n  forged\n::error::hi ##[error]"
#define ODD_IN_JSON "odd\\u001b[2J\\u007f\\u009b\\u202e\\u202c\\r\\n  forged\\n::error::hi ##[error]"
#define CARD "'" ODD ".json'"
#define ENGINE "'" ODD ".engine'"

static void assert_is_text(const char *command, const char *output) {
    static const char *const forbidden[] = {"\033", "\x7F", "\r", "\xC2\x9B", "\xE2\x80\xAC", "##["};
    for (size_t i = 0; i < sizeof forbidden / sizeof *forbidden; i++)
        cr_expect_null(strstr(output, forbidden[i]), "%s: %s", command, output);
    for (const char *line = output; *line; line += strcspn(line, "\n")) {
        line += strspn(line, "\n ");
        cr_expect(strncmp(line, "::", 2) != 0 && strncmp(line, "forged", 6) != 0, "%s: %s", command, output);
    }
}

static void assert_escapes(const char *command, int status) {
    command_result result = run_command("smforge %s", command);
    cr_assert_eq(result.status, status, "%s: %s", command, result.err);
    cr_expect(strstr(result.out, "odd") || strstr(result.err, "odd"), "%s shows no such text", command);
    assert_is_text(command, result.out);
    assert_is_text(command, result.err);
}

static void write_card(const char *file) {
    scratch_file(file, "{\"format_version\": 1, \"selected\": 0, \"devices\": [{\"backend\": \"cuda\", "
                       "\"properties\": {\"name\": \"" ODD_IN_JSON "\", \"compute_capability_major\": 8, "
                       "\"compute_capability_minor\": 9, \"sm_count\": 58}}]}");
}

Test(escaping, every_command_escapes_the_names_of_cards_and_files) {
    static const struct {
        const char *command;
        int status;
    } calls[] = {
        {"plan small.yaml --target card.json --explain", 0},
        {"build small.yaml --target card.json -o " ENGINE, 0},
        {"inspect " ENGINE, 0},
        {"merge " ENGINE " -o merged", 0},
        {"probe --sim card.json", 0},
        {"probe --sim card.json --require unified_memory,peer_access --backend cuda", 1},
        {"check " ENGINE " --device t4,card.json", 1},
        {"check " ENGINE " --device ::error::odd.json", 0},
        {"diff plain " ENGINE, 0},
        {"verify " ENGINE " --device card.json", 0},
        {"bench " ENGINE " --sim card.json --check-only --no-peers --rows 1", 0},
        {"cache info --cache " CARD, 0},
        {"plan " CARD, 2},
        {"inspect " CARD, 2},
        {"targets --" CARD, 2},
        {CARD, 2},
    };
    write_small_profile();
    write_card("card.json");
    write_card("::error::odd.json");
    output_of("smforge build small.yaml -o plain");
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        assert_escapes(calls[i].command, calls[i].status);
        assert_escapes(test_text("%s --json", calls[i].command), calls[i].status);
    }
    assert_is_text("pages", output_of("smforge inspect " ENGINE " -q --html page && smforge check " ENGINE
                                      " -q --device card.json --junit xml && cat page xml"));
}

Test(escaping, text_that_an_engine_stores_is_escaped) {
    smf_error error;
    smf_engine *plain = NULL, *odd = NULL;
    write_small_profile();
    output_of("smforge build small.yaml -o plain");
    ASSERT_OK(smf_engine_open(scratch_path("plain"), &plain, &error));
    smf_plan plan = *smf_engine_plan(plain);
    smf_target_plan target = plan.targets[0];
    smf_op_plan op = target.ops[0];
    op.tensor_core_rule = ODD;
    op.rejections = &(smf_rejection){ODD, ODD};
    op.rejection_count = 1;
    target.ops = &op;
    target.warnings = (smf_strings){(const char *[]){ODD}, 1};
    plan.targets = &target;
    plan.name = ODD;
    ASSERT_OK(smf_engine_from_plan(&plan, &odd, &error));
    ASSERT_OK(smf_engine_save(odd, scratch_path("e"), &error));
    smf_engine_close(odd);
    smf_engine_close(plain);
    assert_escapes("inspect e --explain", 0);
    assert_escapes("inspect e --quiet", 0);
    assert_escapes("inspect e --html /dev/stdout", 0);
    assert_escapes("merge e -o merged", 0);
}

Test(escaping, json_keeps_every_value) {
    write_small_profile();
    write_card("card.json");
    cr_assert_str_eq(
        json_at(output_of("smforge plan small.yaml --target card.json --json"), "/targets/0/device_name"),
        ODD);
}

Test(escaping, a_compiler_log_keeps_its_lines_behind_a_margin) {
    scratch_file("p.yaml", "targets: sm_75\nkernels: [{name: k, source: k.cu}]\n");
    scratch_file("k.cu", "#pragma message(\"odd\\033[2J\\n::error::hi\")\n"
                         "extern \"C\" __global__ void k() {\n  int odd; // \xC2\x9B ##[error]\n}\n");
    assert_escapes("build p.yaml -o e", 0);
    scratch_file("k.cu", "::error::odd // \xC2\x9B\nstatic_assert(false, \"\\033\\n::error::hi\");\n");
    assert_escapes("build p.yaml -o e", 2);
    assert_refused("smforge build p.yaml -o e", 2, "\n  | k.cu(1): error");
}

Test(escaping, the_simulator_escapes_its_own_messages) {
    assert_is_text("sim", run_command("SMFORGE_SIM_FAIL=" CARD " smforge --sim t4 probe").err);
    assert_refused("SMFORGE_SIM_FAIL=" CARD " smforge --sim t4 probe; true", 0, "smforge-sim: ");
}

/* A new command is covered as long as it prints through a report and messages.h. */
Test(escaping, no_other_source_writes_to_standard_error) {
    cr_assert_str_eq(output_of("cd '" SMF_SOURCE_DIR "' && grep -rE '\\b(stderr|perror|dprintf)\\b' src "
                               "tools/cli tools/sim tools/verify tools/harness --include='*.[ch]' | "
                               "grep -v -e cli_print_overview | cut -d: -f1 | LC_ALL=C sort -u"),
                     "tools/cli/messages.c\ntools/sim/driver/log.c\n");
}
