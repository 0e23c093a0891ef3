#include "base/escape.h"
#include "support/support.h"

static const char *escaped(const char *text) {
    char buffer[256];
    smf_text out = smf_text_over(buffer, sizeof buffer);
    smf_text_append_escaped(&out, text, strlen(text));
    cr_assert_leq(out.length, SMF_MAX_ESCAPED_BYTES * strlen(text));
    return test_text("%s", buffer);
}

Test(escape, controls_and_log_commands_are_spelled_out_once) {
    static const char *const cases[][2] = {
        {"a\033[2J\n::error::b", "a\\x1B[2J\\n::error::b"},
        {"\r\t\x7F", "\\x0D\\x09\\x7F"},
        {"\xC2\x85\xC2\x9B \x9B \xC3", "\\u0085\\u009B \\x9B \\xC3"},
        {"\xE2\x80\xAE\xE2\x80\xAC\xE2\x81\xA6\xE2\x81\xA9\xD8\x9C\xE2\x80\x8F\xE2\x80\xA8",
         "\\u202E\\u202C\\u2066\\u2069\\u061C\\u200F\\u2028"},
        {"::error::a", "\\x3A:error::a"},
        {" \u00A0::error::a", " \u00A0\\x3A:error::a"},
        {"a ##[error]b ###vso[c] ##teamcity[d]", "a \\x23#[error]b #\\x23#vso[c] \\x23#teamcity[d]"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        cr_expect_str_eq(escaped(cases[i][0]), cases[i][1]);
        cr_expect(smf_needs_escaping(cases[i][0]) && !smf_needs_escaping(cases[i][1]), "%s", cases[i][1]);
    }
}

Test(escape, ordinary_text_is_unchanged) {
    const char *text =
        "caf\u00E9 \u663E\u5361 \u05D0\u05D1 \U0001F469\u200D\U0001F4BB C:\\new cuda::std a##b 100%";
    cr_assert_str_eq(escaped(text), text);
}

Test(escape, only_the_format_of_an_error_breaks_its_lines) {
    smf_error error;
    smf_error_set(&error, SMF_ERROR_INPUT, "%s %d%%\n  %.*s", "a\n  b", 5, 3, "c\033de");
    smf_error_append(&error, "\n  %s", "::error::f");
    smf_error_prefix(&error, "%s: ", "g\n");
    smf_error_append_log(&error, "\t::h\033\n\n\t^\n");
    cr_assert_str_eq(error.message, "g\\n: a\\n  b 5%\n  c\\x1Bd\n  \\x3A:error::f\n  |  ::h\\x1B\n  |  ^");
}
