#include "target/cards/words.h"

#include "base/arithmetic.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyz"

enum {
    MAX_NAME_BYTES = 255,
    MAX_MODEL_PREFIX = 2, /* letters, as in GH200 */
    MAX_SIZE_DIGITS = 3,
    MAX_COUNT_DIGITS = 2,
    WORKSTATION_DIGITS = 4, /* as in A6000 */
};

typedef struct term {
    const char *text; /* a space stands for any separator, or none */
    smf_word_kind kind;
    const char *means;  /* NULL for itself */
    bool has_revisions; /* SXM4 is SXM, and GDDR6X is GDDR */
} term;

#define NOISE(word)                                                                                          \
    { .text = (word), .kind = SMF_WORD_NOISE }
#define KEPT(kind_name, word)                                                                                \
    { .text = (word), .kind = SMF_WORD_##kind_name }
#define SYNONYM(kind_name, word, other)                                                                      \
    { .text = (word), .kind = SMF_WORD_##kind_name, .means = (other) }

/* Letters that are not listed are the prefix of a model's number, or else a variant. */
/* clang-format off */
static const term vocabulary[] = {
    NOISE("nvidia"), NOISE("corporation"), NOISE("geforce"), NOISE("tesla"), NOISE("grid"), NOISE("jetson"),
    NOISE("tegra"), NOISE("nvgpu"), NOISE("dgx"), NOISE("grace"), NOISE("vera"), NOISE("superchip"),
    NOISE("gpu"), NOISE("vgpu"), NOISE("graphics card"), NOISE("tensor core"), NOISE("generation"),
    NOISE("edition"), NOISE("founders"), NOISE("with"), NOISE("design"), NOISE("developer kit"), NOISE("dev kit"),
    NOISE("module"), NOISE("passive"), NOISE("lite hash rate"), NOISE("lhr"), NOISE("desktop"), NOISE("vram"),
    NOISE("engineering reference"), NOISE("fe"), NOISE("oc"), NOISE("gres"), NOISE("shared"), NOISE("mega"), NOISE("vws"), NOISE("(r)"), NOISE("(tm)"),
    {.text = "hbm", .kind = SMF_WORD_NOISE, .has_revisions = true},
    {.text = "gddr", .kind = SMF_WORD_NOISE, .has_revisions = true},
    {.text = "gen", .kind = SMF_WORD_NOISE, .has_revisions = true},

    KEPT(MODEL, "titan"), KEPT(MODEL, "xavier"), KEPT(MODEL, "orin"), KEPT(MODEL, "nano"), KEPT(MODEL, "thor"),
    KEPT(MODEL, "spark"), KEPT(MODEL, "rubin"),

    KEPT(VARIANT, "ti"), KEPT(VARIANT, "super"), KEPT(VARIANT, "sff"), KEPT(VARIANT, "embedded"),
    KEPT(VARIANT, "laptop"), SYNONYM(VARIANT, "mobile", "laptop"), SYNONYM(VARIANT, "notebook", "laptop"),
    SYNONYM(VARIANT, "max q", "maxq"), KEPT(VARIANT, "3e"),

    KEPT(TRAIT, "rtx"), KEPT(TRAIT, "gtx"), KEPT(TRAIT, "quadro"), KEPT(TRAIT, "pro"), KEPT(TRAIT, "cmp"),
    KEPT(TRAIT, "agx"), KEPT(TRAIT, "nx"), KEPT(TRAIT, "igx"), KEPT(TRAIT, "drive"), KEPT(TRAIT, "industrial"),
    KEPT(TRAIT, "server"), KEPT(TRAIT, "workstation"), SYNONYM(TRAIT, "pci e", "pcie"),
    SYNONYM(TRAIT, "hgx", "sxm"), SYNONYM(TRAIT, "nvlink", "sxm"),
    {.text = "sxm", .kind = SMF_WORD_TRAIT, .has_revisions = true},
    {.text = "nvl", .kind = SMF_WORD_TRAIT, .has_revisions = true},

    KEPT(FAMILY, "turing"), KEPT(FAMILY, "ampere"), KEPT(FAMILY, "ada"), SYNONYM(FAMILY, "lovelace", "ada"),
    KEPT(FAMILY, "hopper"), KEPT(FAMILY, "blackwell"),
};
/* clang-format on */

typedef struct reader {
    const char *at; /* in the name, in lower case */
    smf_card_words *words;
    bool has_model, is_valid;
    int bare_number; /* the last one that was joined to the name without a unit */
} reader;

static bool is_in(char c, const char *set) {
    return c && strchr(set, c);
}

/* Bytes outside ASCII separate too: they are dashes, spaces and trade marks from a word processor. */
static bool is_separator(char c) {
    return is_in(c, " \t-_.()[]+:!*") || (unsigned char)c >= 0x80;
}

static const char *past_separators(const char *at) {
    while (is_separator(*at))
        at++;
    return at;
}

/* The text after the pattern, or NULL if it does not start with that. */
static const char *past(const char *at, const char *pattern) {
    for (; *pattern; pattern++) {
        if (*pattern == ' ')
            at = past_separators(at);
        else if (*at++ != *pattern)
            return NULL;
    }
    return at;
}

bool smf_card_words_have(const smf_card_words *words, const char *word) {
    for (size_t i = 0; i < words->count; i++)
        if (strcmp(words->items[i].text, word) == 0)
            return true;
    return false;
}

const char *smf_card_words_model(const smf_card_words *words) {
    for (size_t i = 0; i < words->count; i++)
        if (words->items[i].kind == SMF_WORD_MODEL)
            return words->items[i].text;
    return "";
}

static void keep(reader *in, smf_word_kind kind, const char *start, const char *end) {
    smf_card_word word = {.kind = kind};
    size_t length = 0;
    for (; start < end && length + 1 < sizeof word.text; start++)
        if (!is_separator(*start))
            word.text[length++] = *start;
    bool is_repeat = smf_card_words_have(in->words, word.text);
    /* A model that is named twice is a list of cards. */
    if (start < end || in->words->count == SMF_MAX_CARD_WORDS || (is_repeat && kind == SMF_WORD_MODEL))
        in->is_valid = false;
    else if (!is_repeat)
        in->words->items[in->words->count++] = word;
    in->has_model |= kind == SMF_WORD_MODEL;
}

/* The longest term that the text starts with, or NULL. */
static const term *term_at(const char *at) {
    const term *found = NULL;
    const char *end = at;
    for (const term *row = vocabulary; row < vocabulary + SMF_COUNT_OF(vocabulary); row++) {
        const char *after = past(at, row->text);
        if (after && after > end) {
            found = row;
            end = after;
        }
    }
    return found;
}

static bool read_term(reader *in) {
    const term *found = term_at(in->at);
    if (!found)
        return false;
    const char *end = past(in->at, found->text), *revised = end + strspn(end, DIGITS);
    if (found->has_revisions && revised > end && *revised != 'g') {
        if (strcmp(found->text, "hbm") == 0)
            in->words->hbm = *end < '3' ? SMF_HBM2 : *end == '3' && *revised != 'e' ? SMF_HBM3 : SMF_HBM3E;
        end = revised + is_in(*revised, "ex");
    }
    const char *word = found->means ? found->means : found->text;
    if (found->kind != SMF_WORD_NOISE)
        keep(in, found->kind, word, word + strlen(word));
    in->at = end;
    return true;
}

/* Reads a number of at most so many digits, and gives the text after it; NULL if there is none. */
static const char *past_number(const char *at, size_t max_digits, int *number) {
    size_t digits = strspn(at, DIGITS);
    if (digits == 0 || digits > max_digits)
        return NULL;
    *number = (int)strtol(at, NULL, 10);
    return at + digits;
}

/* size = number ("gb" | "gib" | "gi" | "g") */
static const char *past_size(const char *at, int *gigabytes) {
    static const char *const units[] = {" gib", " gb", "gi", "g"};
    at = past_number(at, MAX_SIZE_DIGITS, gigabytes);
    for (size_t i = 0; at && i < SMF_COUNT_OF(units); i++) {
        const char *end = past(at, units[i]);
        if (end)
            return is_in(*end, DIGITS) ? NULL : end;
    }
    return NULL;
}

/* slice = ["mig"] [digit "c"] digit "g" [size] {"+me" | "+me.all" | "+gfx"}, with "mig" or the size */
static bool read_slice(reader *in) {
    static const char *const media_options[] = {" me all", " me", " gfx"};
    const char *marked = past(in->at, "mig "), *at = marked ? marked : in->at;
    int compute_units = 0, units = 0, gigabytes = 0;
    if (is_in(at[0], DIGITS) && at[1] == 'c') {
        compute_units = at[0] - '0';
        at = past_separators(at + 2);
    }
    if (is_in(at[0], DIGITS) && at[1] == 'g' && !is_in(at[2], LETTERS)) {
        units = at[0] - '0';
        at += 2;
    }
    const char *sized = units ? past_size(past_separators(at), &gigabytes) : NULL;
    if (!marked && !sized)
        return false;
    in->at = sized ? sized : at;
    for (size_t i = 0; i < SMF_COUNT_OF(media_options); i++)
        if (past(in->at, media_options[i]))
            in->at = past(in->at, media_options[i]);
    in->is_valid &= !in->words->is_slice;
    in->words->is_slice = true;
    in->words->slice_units = units;
    in->words->slice_compute_units = compute_units;
    in->words->slice_gb = sized ? gigabytes : 0;
    return true;
}

static bool read_size(reader *in) {
    int gigabytes = 0;
    const char *end = past_size(in->at, &gigabytes);
    if (!end)
        return false;
    in->words->memory_gb = gigabytes;
    in->at = end;
    return true;
}

/* A slash may lead to the size or the form factor, as in A100/40GB. Any other belongs to a path or a list. */
static bool skip_slash(reader *in) {
    if (*in->at != '/' || !in->has_model)
        return false;
    const char *next = in->at + 1 + strspn(in->at + 1, " ");
    const term *word = term_at(next);
    int gigabytes = 0;
    bool is_detail = word ? word->kind == SMF_WORD_TRAIT || word->kind == SMF_WORD_VARIANT
                          : !in->words->memory_gb && past_size(next, &gigabytes);
    in->at = is_detail ? next : in->at;
    return is_detail;
}

/* Slurm adds the sockets or indices of a node's cards, as in gpu:a100:4(S:0-1). */
static bool skip_placement(reader *in) {
    const char *list = past(in->at, "(s:") ? past(in->at, "(s:") : past(in->at, "(idx:");
    if (list)
        in->at = list + strspn(list, DIGITS ",-");
    return list != NULL;
}

/* Blanks a count that is joined to a word, as in L40Sx8, before that is read. The Jetson TX2 has none. */
static void blank_joined_counts(char *text) {
    for (char *at = text + strcspn(text, DIGITS); *at; at++) {
        bool is_joined = *at == 'x' && !is_separator(at[-1]) && at[-1] != 't';
        int count = 0;
        const char *digits = is_joined ? at + 1 : past(at, "\xC3\x97 "),
                   *end = digits ? past_number(digits, MAX_COUNT_DIGITS, &count) : NULL;
        if (end && !is_in(*end, LETTERS))
            memset(at, ' ', (size_t)(end - at));
    }
}

/* count = number "x" before the model, or ("x" | ":" | "*") number after it */
static bool skip_count(reader *in) {
    int count = 0;
    const char *end = NULL;
    if (!in->has_model) {
        end = past_number(in->at, MAX_COUNT_DIGITS, &count);
        const char *times = end ? past(end + strspn(end, " "), "\xC3\x97") : NULL;
        end = times || !end ? times : past(end, " x");
    } else if (is_in(in->at[-1], ":*")) {
        end = past_number(in->at, MAX_COUNT_DIGITS, &count);
    } else if (*in->at == 'x' && is_separator(in->at[-1])) {
        end = past_number(in->at + 1 + strspn(in->at + 1, " "), MAX_COUNT_DIGITS, &count);
    }
    in->at = end ? end : in->at;
    return end != NULL;
}

/* profile = {"-" number} [series ["4" | "me"]], as in the memory of a100-80, or the vGPUs A10-24Q and
 * A100-3-20C, the second of which has a MIG slice of 3 units. */
static bool read_profile(reader *in) {
    int number = 0;
    const char *end = past_number(in->at, MAX_SIZE_DIGITS, &number);
    if (!end || !in->has_model || !(is_in(in->at[-1], "-_") || is_in(*end, "abcq")))
        return false;
    smf_card_words *words = in->words;
    bool has_series = is_in(*end, "abcq");
    if (has_series || in->bare_number) {
        words->is_slice = in->bare_number > 0;
        words->slice_units = in->bare_number;
        words->vgpu_gb = number;
        words->vgpu_series = (char)(has_series ? *end++ - 'a' + 'A' : '\0');
        words->memory_gb = in->bare_number ? 0 : words->memory_gb;
        end = past(end, "me") ? past(end, "me") : end + strspn(end, DIGITS);
    } else {
        words->memory_gb = in->bare_number = number;
    }
    in->at = end;
    return true;
}

/* model = [letters] digits. Only the first may have a separator inside: "A 100", but "TITAN V 12GB". */
static void read_other(reader *in) {
    const char *start = in->at, *letters_end = start + strspn(start, LETTERS);
    const char *digits = in->has_model ? letters_end : past_separators(letters_end);
    bool is_numbered = letters_end - start <= MAX_MODEL_PREFIX && is_in(*digits, DIGITS);
    in->at = is_numbered ? digits + strspn(digits, DIGITS) : letters_end;
    if (in->at == start) {
        in->is_valid = false;
        return;
    }
    bool is_revision = in->has_model && *start == 'v';
    bool follows_geforce = in->at == start + 1 && is_in(*smf_card_words_model(in->words), DIGITS);
    /* A 4070S is a Super, and a 4090M a mobile one. */
    const char *word = !follows_geforce ? NULL : *start == 's' ? "super" : *start == 'm' ? "laptop" : NULL;
    if (word)
        keep(in, SMF_WORD_VARIANT, word, word + strlen(word));
    else
        keep(in, is_numbered && !is_revision ? SMF_WORD_MODEL : SMF_WORD_VARIANT, start, in->at);
}

/* Shops and clouds give the RTX 6000 Ada and its kin the letter of their Ampere forerunners. */
static void drop_ampere_letter(smf_card_words *words) {
    for (smf_card_word *word = words->items; word < words->items + words->count; word++)
        if (word->text[0] == 'a' && strspn(word->text + 1, DIGITS) == WORKSTATION_DIGITS)
            memmove(word->text, word->text + 1, strlen(word->text));
}

bool smf_card_words_read(const char *name, smf_card_words *words) {
    char text[MAX_NAME_BYTES + 1];
    *words = (smf_card_words){0};
    if (smf_format(text, sizeof text, "%s", name) > MAX_NAME_BYTES)
        return false;
    for (char *c = text; *c; c++)
        *c = (char)(*c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : *c);
    blank_joined_counts(text);
    reader in = {.at = text, .words = words, .is_valid = true};
    while (in.is_valid && *in.at) {
        if (read_term(&in) || skip_slash(&in) || skip_placement(&in))
            continue;
        if (is_separator(*in.at))
            in.at++;
        else if (!read_slice(&in) && !read_size(&in) && !skip_count(&in) && !read_profile(&in))
            read_other(&in);
    }
    if (smf_card_words_have(words, "ada"))
        drop_ampere_letter(words);
    return in.is_valid;
}
