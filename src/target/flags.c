#include "base/text.h"
#include "target/spelling.h"

#include <smforge/capabilities.h>

static const char *const names[SMF_FLAG_COUNT] = {
#define NAME(name, text) text,
    SMF_CAPABILITY_FLAGS(NAME)
#undef NAME
};

static bool is_flag(smf_capability_flag flag) {
    return (unsigned)flag < SMF_FLAG_COUNT;
}

const char *smf_capability_flag_name(smf_capability_flag flag) {
    return is_flag(flag) ? names[flag] : "unknown";
}

smf_status smf_capability_flag_parse(const char *text, smf_capability_flag *flag, smf_error *error) {
    if (!text || !flag)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "smf_capability_flag_parse needs a text and a result");
    smf_suggestion suggestion = {.word = text};
    for (int i = 0; i < SMF_FLAG_COUNT; i++) {
        if (smf_same_name(text, names[i])) {
            *flag = (smf_capability_flag)i;
            return SMF_OK;
        }
        smf_suggestion_offer(&suggestion, names[i]);
    }
    if (suggestion.best)
        return SMF_FAIL(error, SMF_ERROR_INPUT, "unknown capability flag '%.64s'; did you mean '%s'?", text,
                        suggestion.best);
    char all[512];
    smf_capability_flags_format(UINT32_MAX, all, sizeof all);
    return SMF_FAIL(error, SMF_ERROR_INPUT, "unknown capability flag '%.64s'; the flags are %s", text, all);
}

smf_capability_flags smf_capability_flags_with(smf_capability_flags set, smf_capability_flag flag) {
    return is_flag(flag) ? set | 1u << flag : set;
}

bool smf_capability_flags_has(smf_capability_flags set, smf_capability_flag flag) {
    return (set & smf_capability_flags_with(0, flag)) != 0;
}

smf_capability_flags smf_capability_flags_missing(smf_capability_flags set, smf_capability_flags required) {
    return required & ~set;
}

bool smf_capability_flags_satisfies(smf_capability_flags set, smf_capability_flags required) {
    return smf_capability_flags_missing(set, required) == 0;
}

size_t smf_capability_flags_format(smf_capability_flags set, char *text, size_t size) {
    smf_text out = smf_text_over(text, size);
    for (int i = 0; i < SMF_FLAG_COUNT; i++)
        if (smf_capability_flags_has(set, (smf_capability_flag)i))
            smf_text_append_item(&out, ", ", names[i]);
    if (out.length == 0)
        smf_text_append(&out, "none");
    return out.length;
}
