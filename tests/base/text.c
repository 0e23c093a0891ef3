#include "base/text.h"
#include "support/support.h"

Test(text, cut_text_still_counts) {
    char buffer[6];
    smf_text text = smf_text_over(buffer, sizeof buffer);
    smf_text_append_item(&text, ", ", "one");
    smf_text_append_item(&text, ", ", "two");
    smf_text_append(&text, "%d", 3);
    cr_assert_str_eq(buffer, "one, ");
    cr_assert_eq(text.length, 9);
}

static const char *suggest(const char *word) {
    static const char *const keys[] = {"targets", "model", "dtype", "prefix_continuation_bit_exact", "n"};
    smf_suggestion suggestion = {.word = word};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
        smf_suggestion_offer(&suggestion, keys[i]);
    return suggestion.best ? suggestion.best : "nothing";
}

Test(text, suggestions_are_near_or_absent) {
    cr_assert_str_eq(suggest("target"), "targets");
    cr_assert_str_eq(suggest("modle"), "model");
    cr_assert_str_eq(suggest("DTYPE"), "dtype");
    cr_assert_str_eq(suggest("bit_exact"), "prefix_continuation_bit_exact");
    cr_assert_str_eq(suggest("banana"), "nothing");
    cr_assert_str_eq(suggest("x"), "nothing");
}

Test(text, errors_gain_context_and_may_be_null) {
    smf_error error;
    cr_assert_eq(SMF_FAIL(&error, SMF_ERROR_INPUT, "k is %d", 0), SMF_ERROR_INPUT);
    smf_error_prefix(&error, "%s: ", "qkv");
    smf_error_append(&error, "; raise it");
    cr_assert_str_eq(error.message, "qkv: k is 0; raise it");
    cr_assert_str_eq(smf_status_name(error.status), "SMF_ERROR_INPUT");
    cr_assert_eq(SMF_FAIL_MEMORY(NULL), SMF_ERROR_MEMORY);
}
