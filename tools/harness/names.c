#include "harness/names.h"

#include <fnmatch.h>

bool harness_is_chosen(const smf_strings *patterns, const char *op) {
    for (size_t i = 0; i < patterns->count; i++)
        if (fnmatch(patterns->items[i], op, 0) == 0)
            return true;
    return patterns->count == 0;
}

static smf_status check_pattern(const char *pattern, const smf_strings *ops, smf_error *error) {
    smf_suggestion suggestion = {.word = pattern};
    for (size_t i = 0; i < ops->count; i++) {
        if (fnmatch(pattern, ops->items[i], 0) == 0)
            return SMF_OK;
        smf_suggestion_offer(&suggestion, ops->items[i]);
    }
    smf_error_set(error, SMF_ERROR_ARGUMENT, "--op: there is no operation '%s'; ", pattern);
    if (suggestion.best)
        smf_error_append(error, "did you mean '%s'?", suggestion.best);
    else
        smf_error_append(error, "smforge plan and smforge inspect list them");
    return SMF_ERROR_ARGUMENT;
}

smf_status harness_check_patterns(const smf_strings *patterns, const smf_strings *ops, smf_error *error) {
    for (size_t i = 0; i < patterns->count; i++)
        SMF_TRY(check_pattern(patterns->items[i], ops, error));
    return SMF_OK;
}
