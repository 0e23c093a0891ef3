#include "base/arithmetic.h"
#include "base/text.h"
#include "target/architecture.h"
#include "target/spelling.h"

#include <stdlib.h>
#include <string.h>

static const struct {
    const char *word;
    smf_compute_capability cc;
} words[] = {
    {"none", SMF_CC_NONE},        {"kNONE", SMF_CC_NONE},     {"current", SMF_CC_CURRENT},
    {"kCURRENT", SMF_CC_CURRENT}, {"native", SMF_CC_CURRENT},
};

bool smf_compute_capability_equal(smf_compute_capability a, smf_compute_capability b) {
    return a == b;
}

size_t smf_compute_capability_format(smf_compute_capability cc, char *text, size_t size) {
    if (cc == SMF_CC_NONE || cc == SMF_CC_CURRENT)
        return smf_format(text, size, "%s", cc == SMF_CC_NONE ? "none" : "current");
    return smf_format(text, size, "sm_%d", (int)cc);
}

smf_target_text smf_target_name(smf_compute_capability cc) {
    smf_target_text name = {"cpu"};
    if (cc != SMF_CC_NONE)
        smf_compute_capability_format(cc, name.text, sizeof name.text);
    return name;
}

static bool find_word(const char *text, smf_compute_capability *cc) {
    for (size_t i = 0; i < SMF_COUNT_OF(words); i++) {
        if (smf_equal_ignoring_case(text, words[i].word)) {
            *cc = words[i].cc;
            return true;
        }
    }
    return false;
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

/* prefix = ("sm" | "ksm" | "compute" | "cc") ["_" | "-"] */
static const char *skip_prefix(const char *text) {
    static const char *const prefixes[] = {"sm", "ksm", "compute", "cc"};
    char prefix[16];
    size_t length = strcspn(text, "0123456789");
    if (length >= sizeof prefix)
        return text;
    smf_format(prefix, sizeof prefix, "%.*s", (int)length, text);
    for (size_t i = 0; i < SMF_COUNT_OF(prefixes); i++)
        if (smf_same_name(prefix, prefixes[i]))
            return text + length;
    return text;
}

/* suffix = ["a" | "f"] ["+PTX" | "-real" | "-virtual"] */
static bool is_suffix(const char *text) {
    if (*text && strchr("aAfF", *text))
        text++;
    return !*text || smf_equal_ignoring_case(text, "+ptx") || smf_equal_ignoring_case(text, "-real") ||
           smf_equal_ignoring_case(text, "-virtual");
}

bool smf_spells_compute_capability(const char *text) {
    smf_compute_capability cc;
    return find_word(text, &cc) || is_digit(*skip_prefix(text));
}

char smf_absent_suffix(const char *text, smf_compute_capability cc) {
    const char *digits = skip_prefix(text), *suffix = digits + strspn(digits, "0123456789.");
    if (suffix > digits && (*suffix == 'a' || *suffix == 'A') && cc < SMF_CC_SM90)
        return 'a';
    return suffix > digits && (*suffix == 'f' || *suffix == 'F') && cc < SMF_CC_SM100 ? 'f' : '\0';
}

static smf_status refuse(int number, const char *text, smf_error *error) {
    const smf_architecture *oldest = smf_architecture_find(smf_compute_capability_at(0));
    if (number < (int)oldest->cc)
        return SMF_FAIL(error, SMF_ERROR_INPUT,
                        "'%.64s' is older than the oldest target, %s; remove it, and use the CPU backend on "
                        "such machines",
                        text, oldest->name);
    int nearest = oldest->cc;
    for (size_t i = 1; smf_compute_capability_at(i) != SMF_CC_NONE; i++)
        if (abs((int)smf_compute_capability_at(i) - number) < abs(nearest - number))
            nearest = smf_compute_capability_at(i);
    return SMF_FAIL(error, SMF_ERROR_INPUT,
                    "'%.64s' is no architecture that smforge knows; the nearest is sm_%d", text, nearest);
}

static smf_status refuse_bare_major(int major, const char *text, smf_error *error) {
    for (size_t i = 0; smf_compute_capability_at(i) != SMF_CC_NONE; i++) {
        int cc = (int)smf_compute_capability_at(i);
        if (cc / 10 == major)
            return SMF_FAIL(error, SMF_ERROR_INPUT,
                            "'%.64s' is ambiguous; give the minor version too, as in %d.%d or sm_%d", text,
                            major, cc % 10, cc);
    }
    return refuse(10 * major, text, error);
}

/* spelling = word | [prefix] digits ["." digit] suffix */
smf_status smf_compute_capability_parse(const char *text, smf_compute_capability *cc, smf_error *error) {
    if (!text || !cc)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "smf_compute_capability_parse needs a text and a result");
    smf_compute_capability word;
    if (find_word(text, &word)) {
        if (word == SMF_CC_NONE)
            return SMF_FAIL(error, SMF_ERROR_INPUT,
                            "'%s' means that no target was given; name one, such as sm_86, or current", text);
        *cc = word;
        return SMF_OK;
    }

    const char *digits = skip_prefix(text), *rest = digits;
    int number = 0;
    while (is_digit(*rest) && rest - digits < 4)
        number = 10 * number + (*rest++ - '0');
    bool has_minor = rest[0] == '.' && is_digit(rest[1]);
    if (rest == digits || !is_suffix(has_minor ? rest + 2 : rest))
        return SMF_FAIL(error, SMF_ERROR_INPUT,
                        "'%.64s' is not a compute capability; write it as in sm_86, 86 or 8.6", text);
    if (has_minor)
        number = 10 * number + (rest[1] - '0');
    else if (number > 0 && number < 20)
        return refuse_bare_major(number, text, error);
    number = smf_architecture_renumbered(number);
    if (!smf_architecture_find((smf_compute_capability)number))
        return refuse(number, text, error);
    *cc = (smf_compute_capability)number;
    return SMF_OK;
}
