/* Data types as people write them. */
#include "base/text.h"
#include "config/config.h"
#include "formats/formats.h"
#include "target/spelling.h"

#include <string.h>

enum {
    SPELLING_BYTES = 32,
    LIST_BYTES = 128,
};

smf_status smf_dtype_parse(const char *text, smf_dtype *dtype, smf_error *error) {
    static const char torch[] = "torch.";
    SMF_REQUIRE_ARGUMENTS(text && dtype);
    const char *name = strncmp(text, torch, sizeof torch - 1) == 0 ? text + sizeof torch - 1 : text;
    smf_suggestion suggestion = {.word = name};
    char best[SPELLING_BYTES] = "", all[LIST_BYTES];
    smf_text names = smf_text_over(all, sizeof all);
    for (int number = 0; number < SMF_FORMAT_END; number++) {
        if (!smf_is_dtype(number))
            continue;
        smf_text_append_item(&names, ", ", smf_dtype_name(number));
        const char *spellings = smf_number_format_of(number)->spellings;
        for (char spelling[SPELLING_BYTES]; smf_next_word(&spellings, spelling, sizeof spelling);) {
            if (smf_same_name(name, spelling)) {
                *dtype = number;
                return SMF_OK;
            }
            smf_suggestion_offer(&suggestion, spelling);
            if (suggestion.best == spelling)
                suggestion.best = memcpy(best, spelling, sizeof best);
        }
    }
    smf_error_set(error, SMF_ERROR_INPUT, "unknown dtype '%s'; ", smf_shown(text).text);
    if (suggestion.best)
        smf_error_append(error, "did you mean '%s'? ", suggestion.best);
    int last = (int)(strrchr(all, ',') - all);
    smf_error_append(error, "%s types are %.*s and%s", suggestion.best ? "The" : "the", last, all,
                     all + last + 1);
    return SMF_ERROR_INPUT;
}
