/* Files as people save them, and files past the limits. */
#include "base/arithmetic.h"
#include "base/file.h"
#include "config/limits.h"
#include "settled.h"

#include <iconv.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

#define MODEL "{\"model_type\": \"gpt2\", \"n_embd\": 128, \"n_head\": 2, \"vocab_size\": 9}"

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
    static const char *const encodings[] = {"UTF-8", "UTF-16LE", "UTF-16BE", "UTF-32LE", "UTF-32BE"};
    static const char *const marks[] = {"", "\xEF\xBB\xBF"}, *const line_ends[] = {"\n", "\r\n", "\r"};
    for (size_t i = 0; i < SMF_COUNT_OF(encodings) * SMF_COUNT_OF(marks) * SMF_COUNT_OF(line_ends); i++) {
        const char *encoding = encodings[i % 5], *mark = marks[i % 2], *end = line_ends[i % 3];
        save_as("modèle 1.json", encoding, test_text("%s%s%s", mark, MODEL, end));
        save_as("p.yaml", encoding,
                test_text("%sname: 名😀%stargets: 86%smodel: modèle 1.json%s", mark, end, end, end));
        smf_build_spec spec = {0};
        ASSERT_OK(settle_file(scratch_path("p.yaml"), &spec, &error));
        cr_assert_str_eq(spec.name, "名😀");
        cr_assert_eq(find_op(spec.targets, "qkv")->n, 384);
    }
}

Test(documents, other_bytes_are_refused_with_their_place) {
    assert_refused("name: é\n# caf\xE9\n", "profile.yaml:2:6: this byte is not valid UTF-8");
    assert_refused("name: a\x1B\n", "profile.yaml:1:8: control characters are not allowed");
    smf_build_spec spec;
    ASSERT_OK(smf_file_replace(scratch_path("p.yaml"), "SMF\0\1", 5, &error));
    ASSERT_FAILS(settle_file(scratch_path("p.yaml"), &spec, &error), SMF_ERROR_INPUT, "not a text file");
}

Test(documents, values_may_be_spelt_in_many_ways) {
    static const char *const profiles[] = {
        "targets: [sm_80]\ndtype: f16\ncontext: 8192\nptx: false\nrequire: [fp16]\n" ONE_OP,
        "targets: 8.0\ndtype: half\ncontext: 8_192\nptx: no\nrequire: fp16\n" ONE_OP,
        "\"targets\": '8.0'\ndtype: torch.float16\ncontext: \"8192\"\nptx: 'False'\nrequire:\n- "
        "FP16\n" ONE_OP,
        "%YAML 1.1\n---\ntargets:\t80 # A100\ndtype: FP16\ncontext: 8192.0\nptx: OFF\nrequire: fp16\n" ONE_OP
        "...\n---\n",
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

Test(documents, what_could_be_misread_is_refused_with_its_cause) {
    static const char *const cases[][2] = {
        {"ptx: no\nptx: yes\n", ":2:1: the key 'ptx' is repeated from line 1"},
        {"ptx: no\n---\nptx: yes\n", ":2:1: a second YAML document"},
        {"tokens:\n\tmax: 4\n",
         ":2:1: found character that cannot start any token; YAML does not allow tabs"},
        {"targets: [75, 80\nptx: no\n", "from line 1; close the bracket"},
        {"name:\xC2\xA0x\nptx: no\n", "no-break spaces"},
        {"ptx\xC2\xA0: no\n", "'ptx<no-break space>'"},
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

static const char *with_model(const char *json) {
    scratch_file("m.json", json);
    return "targets: 86\nmodel: m.json\n";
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
        {"{a: 1}", "a key in double quotes"},
        {"{\"a\": 12abc}", "m.json:1:7: not valid JSON: expected a value"},
        {"{\"a\": \"x\\u0000y\"}", "expected a value"},
        {"{\"a\": [1,", "cut short"},
        {MODEL MODEL, "text follows"},
        {"[]", "must be a mapping"},
        {" ", "is empty"},
        {"<!DOCTYPE html>", "web page"},
        {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++)
        assert_refused(with_model(cases[i][0]), cases[i][1]);
}

Test(documents, a_locale_with_decimal_commas_changes_nothing) {
    scratch_file("comma",
                 "LC_NUMERIC\ndecimal_point \"<U002C>\"\nthousands_sep \"\"\ngrouping -1\nEND LC_NUMERIC\n");
    scratch_file("map", "<code_set_name> X\nCHARMAP\n<U002C> \\x2c\nEND CHARMAP\n");
    run_command("localedef -c -f ./map -i ./comma ./xx_XX");
    setenv("LOCPATH", scratch_path(""), 1);
    bool is_set = setlocale(LC_NUMERIC, "xx_XX");
    /* While this is set, glibc's newlocale leaks. */
    unsetenv("LOCPATH");
    if (!is_set)
        cr_skip_test("localedef is missing");
    cr_assert_str_eq(test_text("%.1f", 0.5), "0,5");
    scratch_file("m.json", "{\"model_type\": \"granite\", \"hidden_size\": 8, \"num_attention_heads\": 1, "
                           "\"attention_multiplier\": 0.25}");
    smf_build_spec spec = settled(
        "targets: 8.6\nmodel: m.json\nops: {name: a, attention: {heads: 1, head_dim: 8, scale: 0.5}}\n");
    cr_assert(find_op(spec.targets, "a")->scale == 0.5 && find_op(spec.targets, "attention")->scale == 0.25);
    setlocale(LC_NUMERIC, "C");
}

/* Each # in the piece becomes the repeat's number. */
static const char *repeated(const char *before, const char *piece, int count) {
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    cr_assert_not_null(stream);
    fputs(before, stream);
    for (int i = 0; i < count; i++)
        for (const char *c = piece; *c; c++)
            *c == '#' ? fprintf(stream, "%d", i) : fputc(*c, stream);
    fclose(stream);
    const char *kept = test_text("%s", text);
    free(text);
    return kept;
}

#define NUMBERED_OP "  - {name: op#, gemm: {n: 16777216, k: 64}}\n"

Test(limits, the_most_operations_are_accepted) {
    cr_assert_eq(settled(repeated("targets: 86\nops:\n", NUMBERED_OP, SMF_LIMIT_OPS)).targets[0].op_count,
                 SMF_LIMIT_OPS);
    assert_refused(repeated("ops:\n", NUMBERED_OP, SMF_LIMIT_OPS + 1), "more than the limit of 1024");
}

Test(limits, a_profile_past_one_is_refused_by_name) {
    assert_refused(repeated("", "\n", SMF_LIMIT_YAML_BYTES + 1), "larger than the limit");
    assert_refused(repeated("ops: ", "[", 120000), ":1:37: nested deeper than the limit of 32");
    assert_refused(repeated("ops: [", "1,", SMF_LIMIT_VALUES), "limit of 200000 values");
    assert_refused(repeated("ops: [", "&a# 1,", SMF_LIMIT_ANCHORS + 1), "limit of 256 anchors");
    assert_refused(repeated("", "x-#: 1\n", SMF_LIMIT_YAML_KEYS + 1), "limit of 256 keys");
    assert_refused(repeated("", "%TAG !a#! b\n", 50000), "%TAG directives");
    assert_refused(repeated("targets:\n", "- h100 h100\n", SMF_LIMIT_LIST_ITEMS), "limit of 256 targets");
    assert_refused(repeated("require: ", "fp16 ", 100000), "limit of 127 bytes");
}

Test(limits, aliases_count_as_what_they_stand_for) {
    const char *bomb = "x-0: &a0 [1, 1, 1, 1]\n";
    for (int i = 1; i < 30; i++)
        bomb = test_text("%sx-%d: &a%d [*a%d, *a%d, *a%d]\n", bomb, i, i, i - 1, i - 1, i - 1);
    assert_refused(bomb, "with aliases expanded");
    assert_refused(repeated(repeated("x-a: &a ", "long", 100000), "\nx-#: *a", 100), "with aliases expanded");
}

Test(limits, a_model_config_past_one_is_refused_by_name) {
    assert_refused("targets: 86\nmodel: /dev/zero\n", "larger than the limit");
    assert_refused(with_model(repeated("", "{\"a\":", 100000)), "nested deeper");
    assert_refused(with_model(repeated("[", "{},", SMF_LIMIT_VALUES)), "limit of 200000 values");
}

/* Sanitizers give this test most of its force. */
Test(limits, damaged_files_give_a_plan_or_a_message_with_a_place) {
    static const char symbols[] = "[]{}:,&*!|-\"'#\\ \n\t0a.\xC3";
    const char *profile =
        "x-a: &a {dtype: f16}\ntargets: [8.6+PTX]\nmodel: m.json\noverrides: {86: {<<: *a}}\n"
        "tokens: {max: 64, opt: [1]}\n" ONE_OP;
    unsigned seed = 1;
    for (int round = 0; round < 2000; round++) {
        char *texts[] = {(char *)test_text("%s", profile), (char *)test_text("%s", MODEL)};
        char *damaged = texts[round % 2];
        size_t length = strlen(damaged);
        for (int change = 0; change <= round % 3; change++)
            damaged[(size_t)rand_r(&seed) % length] = symbols[(size_t)rand_r(&seed) % sizeof symbols];
        scratch_file("m.json", texts[1]);
        smf_build_spec spec;
        if (settle_file(scratch_file("p.yaml", texts[0]), &spec, &error) != SMF_OK)
            cr_assert(error.status == SMF_ERROR_INPUT &&
                          (strstr(error.message, "p.yaml:") || strstr(error.message, "m.json:")),
                      "%s", error.message);
    }
}
