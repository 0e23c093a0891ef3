/* Files as people save them. */
#include "base/arithmetic.h"
#include "base/file.h"
#include "config/document/source.h"
#include "config/timings.h"
#include "settled.h"

#include <smforge/builder.h>

#include <ctype.h>
#include <iconv.h>
#include <locale.h>
#include <stdlib.h>

#define MARK "\xEF\xBB\xBF"

static smf_error error;

static void save_as(const char *name, const char *encoding, const char *text) {
    char bytes[1024], *from = (char *)text, *to = bytes;
    size_t left = strlen(text), room = sizeof bytes;
    iconv_t converter = iconv_open(encoding, "UTF-8");
    cr_assert_eq(iconv(converter, &from, &left, &to, &room), 0);
    iconv_close(converter);
    ASSERT_OK(smf_file_replace(scratch_path(name), bytes, (size_t)(to - bytes), &error));
}

Test(documents, unicode_encodings_and_line_ends_read_alike) {
    static const char *const forms[][2] = {
        {"UTF-8", ""}, {"UTF-8", MARK}, {"UTF-16LE", MARK}, {"UTF-16BE", MARK}};
    static const char *const line_ends[] = {"\n", "\r\n", "\r"};
    static const char probe[] =
        "{\"devices\": {\"backend\": \"cuda\", \"properties\": {\"name\": \"é\", \"sm_count\": "
        "\"1_0\", \"compute_capability_major\": 8, \"compute_capability_minor\": 6}}}";
    static const char timings[] =
        "{\"format\": \"smforge-timings\", \"measurements\": {\"target\": 8.6, \"rows\": 1, "
        "\"device_name\": \"é\", \"shape\": \"s\", \"microseconds\": {\"v\": \"0.5\"}}}";
    for (size_t i = 0; i < SMF_COUNT_OF(forms) * SMF_COUNT_OF(line_ends); i++) {
        const char *encoding = forms[i % 4][0], *mark = forms[i % 4][1], *end = line_ends[i % 3];
        save_as("modèle 1.json", encoding, test_text("%s%s%s", mark, TINY_MODEL, end));
        save_as("carte à 1.json", encoding, test_text("%s%s%s", mark, probe, end));
        save_as("durées 1.json", encoding, test_text("%s%s%s", mark, timings, end));
        save_as(
            "p.yaml", encoding,
            test_text("%sname: 名😀%stargets: carte à 1.json%smodel: modèle 1.json%stimings: durées 1.json",
                      mark, end, end, end));
        smf_build_spec spec = {0};
        ASSERT_OK(settle_file(scratch_path("p.yaml"), &spec, &error));
        cr_assert_str_eq(spec.name, "名😀");
        cr_assert_eq(find_op(spec.targets, "qkv")->n, 384);
        cr_assert(strcmp(spec.targets->device.name, "é") == 0 && spec.targets->device.sm_count == 10);
        smf_arena arena = {0};
        const smf_timings *read = NULL;
        ASSERT_OK(smf_timings_load(spec.targets->timings_path, &arena, &read, &error));
        cr_assert(read->count == 1 && read->items->seconds == 0.5e-6);
        smf_arena_release(&arena);
    }
}

Test(documents, control_characters_reach_the_formats_that_allow_them) {
    static const char *const encodings[] = {"UTF-8", "UTF-16LE", "UTF-16BE"};
    static const char source[] = "\f// \x7F \x1B \xC2\x80\n";
    for (size_t i = 0; i <= SMF_COUNT_OF(encodings); i++) {
        save_as("k.cu", encodings[i % 3], test_text("%s%s", i < 3 ? MARK : "", source));
        char *text = NULL;
        ASSERT_OK(
            smf_source_read((smf_source){.name = scratch_path("k.cu")}, "CUDA source", 99, &text, &error));
        cr_assert_str_eq(text, source);
        free(text);
    }
}

/* Runs the command that starts with "f=" and ends at a backtick, with the encoding filled in. */
static int follow_step(const char *text, const char *encoding) {
    const char *start = strstr(text, "`f=");
    cr_assert_not_null(start, "%s", text);
    const char *blank = strstr(start, "ENCODING"), *rest = blank + strlen("ENCODING");
    scratch_file("step", test_text("%.*s%s%.*s", (int)(blank - start - 1), start + 1, encoding,
                                   (int)strcspn(rest, "`"), rest));
    return run_command("bash step").status;
}

#define ACCENTED "name: café\ntargets: cpu\n" ONE_OP

Test(documents, the_printed_command_converts_a_refused_file_and_keeps_the_original) {
    static const struct {
        const char *encoding, *mark, *name;
    } cases[] = {
        {"UTF-16LE", "", "p.yaml"},
        {"UTF-16BE", "", "l'été $(touch ran) `touch ran`.yaml"},
        {"UTF-32", "", "a\n\033[2J\xFF'\\7;touch ran"},
        {"UTF-32BE", MARK, "-t.yaml"},
        {"UTF-32LE", "", "##[error].yaml"},
        {"ISO-8859-1", "", "*"},
        {"WINDOWS-1252", "", "~"},
    };
    scratch_file("clean.yaml", ACCENTED);
    command_result clean = run_command("smforge plan clean.yaml --json");
    ASSERT_CONTAINS(clean.out, "café");
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        setenv("NAME", cases[i].name, 1);
        save_as(cases[i].name, cases[i].encoding, test_text("%s%s", cases[i].mark, ACCENTED));
        command_result refusal = run_command("cp -- \"$NAME\" saved; smforge plan -- \"$NAME\"");
        cr_assert_eq(refusal.status, 2, "%s", refusal.err);
        cr_assert_neq(follow_step(refusal.err, "ENCODING"), 0);
        cr_assert_eq(run_command("cmp -- saved \"$NAME\"").status, 0, "a failed conversion changed the file");
        cr_assert_eq(follow_step(refusal.err, cases[i].encoding), 0, "%s", refusal.err);
        cr_assert_str_eq(run_command("smforge plan --json -- \"$NAME\"").out, clean.out, "%s", refusal.err);
        cr_assert_eq(run_command("cmp -- saved \"$NAME.~1~\" && ! test -e ran").status, 0, "%s", refusal.err);
    }
}

Test(documents, the_printed_command_follows_a_link_keeps_the_mode_and_spares_a_pipe) {
    save_as("real.yaml", "UTF-32", ACCENTED);
    command_result refusal = run_command("chmod 600 real.yaml; ln -s real.yaml p.yaml; smforge plan p.yaml");
    ASSERT_CONTAINS(run_command("cat p.yaml | smforge plan /dev/stdin").err, "`iconv -f ENCODING -t UTF-8`");
    cr_assert_eq(follow_step(refusal.err, "UTF-32"), 0);
    cr_assert_str_eq(read_text_file(scratch_path("real.yaml")), ACCENTED);
    cr_assert_str_eq(run_command("stat -c %%A real.yaml p.yaml").out, "-rw-------\nlrwxrwxrwx\n");
}

Test(documents, the_changelog_gives_the_same_conversion) {
    save_as("FILE", "UTF-32", ACCENTED);
    cr_assert_eq(follow_step(read_text_file(SMF_SOURCE_DIR "/CHANGELOG.md"), "UTF-32"), 0);
    cr_assert_str_eq(read_text_file(scratch_path("FILE")), ACCENTED);
}

Test(documents, other_bytes_are_refused_with_their_place) {
    assert_refused("name: é\n# caf\xE9\n", "profile.yaml:2:6: this is not text in UTF-8");
    assert_refused("name: a\x1B\n", "profile.yaml:1:8: control characters are not allowed");
    smf_build_spec spec;
    ASSERT_OK(smf_file_replace(scratch_path("p.yaml"), "SMF\0\1", 5, &error));
    ASSERT_FAILS(settle_file(scratch_path("p.yaml"), &spec, &error), SMF_ERROR_INPUT,
                 "p.yaml:1:4: this is not text");
}

Test(documents, values_may_be_spelt_in_many_ways) {
    static const char *const profiles[] = {
        "targets: [sm_80]\ndtype: f16\ncontext: 8192\nptx: false\nrequire: [fp16]\n" ONE_OP,
        "targets: 8.0\ndtype: half\ncontext: 8_192\nptx: no\nrequire: fp16\n" ONE_OP,
        "\"targets\": '8.0'\ndtype: torch.float16\ncontext: \"8192\"\nptx: 'False'\nrequire:\n- "
        "FP16\n" ONE_OP,
        "%YAML 1.1\n---\ntargets:\t80 # A100\ndtype: FP16\ncontext: 8192.0\nptx: OFF\nrequire: fp16\n" ONE_OP
        "...\n---\n",
        "\t\ntargets: 80\n\t\r\ndtype: 'f16'\n \t# note\ncontext: 8192\nptx: no\nrequire: fp16\n" ONE_OP "\t",
        "x-a: &a {context: 1, ptx: false}\nx-b: &b {ptx: true, require: fp16}\ncontext: !!int 0x2000\n"
        "<<: [*a, *b]\nx-t: &t 80\ntargets: [*t]\noverrides:\nexclude: ~\n" ONE_OP,
    };
    for (size_t i = 0; i < SMF_COUNT_OF(profiles); i++) {
        const smf_target_spec *target = settled(profiles[i]).targets;
        cr_assert(target->cc == SMF_CC_SM80 && target->ops[0].input_dtype == SMF_DTYPE_F16 &&
                      target->max_context == 8192 && !target->keep_ptx && target->require.require_fp16,
                  "%s", profiles[i]);
    }
}

Test(documents, one_text_may_hold_several_patterns) {
    smf_build_spec spec = settled("targets: 86\nexclude: ['*wgmma*, *tma*', '*_s[2,3];x [y']\n" ONE_OP);
    cr_assert_str_eq(joined(&spec.targets->exclude), "*wgmma*\n*tma*\n*_s[2,3]\nx\n[y\n");
    const char *many = "x";
    for (int i = 0; i < 32; i++)
        many = test_text("%s, 'a b c d e f g h'", many);
    assert_refused(test_text("exclude: [%s]\n", many), "limit of 256 patterns");
}

Test(documents, what_could_be_misread_is_refused_with_its_cause) {
    static const char *const cases[][2] = {
        {"ptx: no\nptx: yes\n", ":2:1: the key 'ptx' is repeated from line 1"},
        {"ptx: no\n---\nptx: yes\n", ":2:1: a second YAML document"},
        {"tokens:\n\tmax: 4\n",
         ":2:1: found character that cannot start any token; YAML does not allow tabs"},
        {"targets: [75, 80\nptx: no\n", "from line 1; close the bracket"},
        {"name:\xC2\xA0x\nptx: no\n", "no-break spaces"},
        {"ptx\xC2\xA0: no\n", "'ptx<no-break space>'"},
        {"tokens:\n\xC2\xA0\xC2\xA0max: 4\n", ":2:1: this line is indented with no-break spaces"},
        {"ptx: no\r\n\xEF\xBB\xBFname: x\n", ":2:1: this line starts with an invisible byte order mark"},
        {"tokens.max: 4096\n", "write 'tokens: {max: ...}'"},
        {"```yaml\nptx: no\n```\n", "Markdown fence"},
        {"model: {{ path }}\n", "render the file first"},
        {"model: !include a.yaml\n", "the tag !include"},
        {"exclude: [*_s2]\n", "quote the value"},
        {"ops: &a [*a]\n", "no complete anchor"},
        {"<<: 4\n", "<< must be a mapping"},
        {"name: \"a\\0b\"\n", "NUL character"},
        {"context: 0100\n", "two ways"},
        {"context: 8.000\n", "two ways"},
        {"context: 8,192\n", "not '8,192'"},
        {"context: 8.5\n", "whole number"},
        {"context: 18446744073709551617\n", "whole number"},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
}

Test(documents, json_may_have_comments_infinity_escapes_and_quoted_numbers) {
    smf_build_spec spec =
        settled(with_model("// mine\n{\"model_\\u0074ype\": \"gpt2\", /* \" */ \"n_embd\": \"128\",\n"
                           "\t\"a\": [Infinity, -Infinity, NaN, \"\\\"}\", {}], \"n_head\": 2.0,\n"
                           "\"n_head\": 2.0, \"a\": 1,}"));
    cr_assert_eq(find_op(spec.targets, "attention")->head_dim, 64);
}

Test(documents, broken_json_is_refused_with_its_place) {
    static const char *const cases[][2] = {
        {"{\"é\": 1\r\n \"b\": 2}", "m.json:2:2: not valid JSON: expected ',' or '}'"},
        {"{\"é\" 1}", "m.json:1:6: not valid JSON: expected ':'"},
        {"{a: 1,\r\n\"b\": 2}", "a key in double quotes at 'a: 1,'"},
        {"{\"a\": 12abc}", "m.json:1:7: not valid JSON: expected a value"},
        {"{\"a\": \"x\\u0000y\"}", "expected a value"},
        {"{\"a\": [1,", "cut short"},
        {TINY_MODEL TINY_MODEL, "text follows"},
        {"[]", "must be a mapping"},
        {" ", "is empty"},
        {"<!DOCTYPE html>", "web page"},
        {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++)
        assert_refused(with_model(cases[i][0]), cases[i][1]);
}

/* Returns all the text produced from files whose numbers have fractions and whose words have an i. */
static const char *everything_read_and_written(void) {
    smf_device_properties card = smf_device_properties_default();
    smf_config *config = NULL;
    smf_plan *plan = NULL;
    char *plan_json = NULL, *probe_json = NULL;
    ASSERT_OK(smf_device_describe("NVIDIA ORIN", &card, &error));
    ASSERT_OK(smf_devices_to_json(&card, 1, 0, &probe_json, &error));
    scratch_file("orin.JSON", probe_json);
    smf_timing timing = {SMF_CC_SM75, "T4", "shape", {.rows = 1}, "variant", 2.5e-6};
    ASSERT_OK(smf_timings_save(scratch_path("t.json"), &(smf_timings){&timing, 1}, &error));
    scratch_file("m.json", "{\"model_type\": \"granite\", \"hidden_size\": 8, \"num_attention_heads\": 1, "
                           "\"attention_multiplier\": 0.25, \"limit\": [Infinity, -Infinity, NaN]}");
    ASSERT_OK(smf_config_load(
        scratch_file("p.yaml", "targets: [TURING, orin.JSON, 8.6-VIRTUAL]\nmodel: m.json\ndtype: SINGLE\n"
                               "require: INT64\nmin_driver: 12.4\ntimings: t.json\nops:\n"
                               "- {name: a, attention: {heads: 1, head_dim: 8, scale: 0.5, softcap: 1.5}}\n"
                               "- {name: b, activation: {width: 8, function: SILU}}\n"),
        &config, &error));
    ASSERT_OK(smf_plan_create(config, NULL, &plan, &error));
    ASSERT_OK(smf_plan_to_json(plan, &plan_json, &error));
    const char *all = test_text("%s%s%s", plan_json, probe_json, read_text_file(scratch_path("t.json")));
    smf_free(plan_json);
    smf_free(probe_json);
    smf_plan_destroy(plan);
    smf_config_destroy(config);
    return all;
}

/* Turkish has decimal commas, and its I is not the capital of i. Its collation would take seconds to make. */
Test(documents, a_host_programs_locale_changes_nothing) {
    const char *expected = everything_read_and_written();
    ASSERT_CONTAINS(expected, "\"scale\": 0.25");
    scratch_file("turkish",
                 "LC_CTYPE\ncopy \"tr_TR\"\nEND LC_CTYPE\nLC_NUMERIC\ncopy \"tr_TR\"\nEND LC_NUMERIC\n");
    run_command("localedef -c -f ISO-8859-9 -i ./turkish ./xx_XX");
    setenv("LOCPATH", scratch_path(""), 1);
    bool is_set = setlocale(LC_NUMERIC, "xx_XX") && setlocale(LC_CTYPE, "xx_XX");
    /* While this is set, glibc's newlocale leaks. */
    unsetenv("LOCPATH");
    if (!is_set)
        cr_skip_test("localedef or its sources are missing");
    cr_assert_str_eq(test_text("%.1f", 0.5), "0,5");
    cr_assert_neq(tolower('I'), 'i');
    cr_assert_str_eq(everything_read_and_written(), expected);
    setlocale(LC_ALL, "C");
}

Test(documents, a_timing_file_of_a_later_release_keeps_what_this_one_does_not_know) {
    const char *path = scratch_file(
        "t.json",
        "{\"format\": \"smforge-timings\", \"format_version\": 1, \"new\": {}, \"measurements\": [{"
        "\"target\": \"sm_130\", \"device_name\": \"X\", \"shape\": \"s\", \"rows\": 1, \"new\": 1, "
        "\"microseconds\": {\"v\": 1}}, {\"target\": \"sm_88\", \"device_name\": \"X\", \"shape\": \"s\", "
        "\"rows\": 1, \"microseconds\": {\"v\": 1}}]}");
    smf_arena arena = {0};
    const smf_timings *read = NULL;
    ASSERT_OK(smf_timings_load(path, &arena, &read, &error));
    ASSERT_OK(smf_timings_save(path, &(smf_timings){read->items, read->count}, &error));
    ASSERT_CONTAINS(read_text_file(path), "\"sm_130\"");
    ASSERT_CONTAINS(read_text_file(path), "\"sm_88\"");
    smf_arena_release(&arena);
}
