#include "config/document/document.h"

#include "base/arithmetic.h"
#include "base/text.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

smf_status smf_locate(smf_location at, smf_status status, smf_error *error) {
    if (status != SMF_OK && status != SMF_ERROR_MEMORY && at.file)
        smf_error_prefix(error, "%s:%d:%d: ", at.file, at.line, at.column);
    return status;
}

/* Appends one UTF-8 character and returns its length. */
static size_t append_character(smf_text *out, const char *text) {
    static const struct {
        const char *bytes, *name;
    } invisible[] = {
        {"\xC2\xA0", "<no-break space>"},
        {"\xE2\x80\x8B", "<zero-width space>"},
        {"\xEF\xBB\xBF", "<byte order mark>"},
    };
    size_t length = 1;
    while (length < 4 && (text[length] & 0xC0) == 0x80)
        length++;
    for (size_t i = 0; i < SMF_COUNT_OF(invisible); i++) {
        if (strncmp(text, invisible[i].bytes, strlen(invisible[i].bytes)) == 0) {
            smf_text_append(out, "%s", invisible[i].name);
            return length;
        }
    }
    if ((unsigned char)*text < ' ' || *text == '\x7F')
        smf_text_append(out, "\\x%02X", (unsigned)*text);
    else
        smf_text_append(out, "%.*s", (int)length, text);
    return length;
}

smf_shown_text smf_shown(const char *text) {
    smf_shown_text shown;
    smf_text out = smf_text_over(shown.text, sizeof shown.text);
    while (*text && out.length < 64)
        text += append_character(&out, text);
    if (*text)
        smf_text_append(&out, "...");
    return shown;
}

smf_status smf_node_append(smf_node *parent, const smf_node *child, smf_arena *arena, smf_error *error) {
    return SMF_APPEND(arena, parent->items, parent->count, *child) ? SMF_OK : SMF_FAIL_MEMORY(error);
}

const smf_node *smf_node_find(const smf_node *map, const char *key) {
    for (size_t i = 0; map && map->kind == SMF_NODE_MAP && i < map->count; i++)
        if (strcmp(map->items[i].key, key) == 0)
            return &map->items[i];
    return NULL;
}

static bool same_value(const smf_node *a, const smf_node *b) {
    return a->kind == b->kind && a->text && b->text && strcmp(a->text, b->text) == 0;
}

smf_status smf_node_find_once(const smf_node *map, const char *key, const smf_node **found,
                              smf_error *error) {
    const smf_node *first = *found = smf_node_find(map, key);
    if (!first)
        return SMF_OK;
    for (const smf_node *other = first + 1; other < map->items + map->count; other++)
        if (strcmp(other->key, key) == 0 && !same_value(first, other))
            return SMF_FAIL_AT(error, other->key_at, "the key '%s' is repeated from line %d; keep one", key,
                               first->key_at.line);
    return SMF_OK;
}

size_t smf_node_length(const smf_node *node) {
    return node->kind == SMF_NODE_LIST ? node->count : node->kind != SMF_NODE_NULL;
}

smf_node smf_node_item(const smf_node *node, size_t index) {
    smf_node item = node->kind == SMF_NODE_LIST ? node->items[index] : *node;
    item.key = node->key;
    return item;
}

static smf_status should_be(const smf_node *node, const char *expected, smf_error *error) {
    smf_shown_text key = smf_shown(node->key);
    if (node->kind == SMF_NODE_SCALAR)
        return SMF_FAIL_AT(error, node->at, "%s must be %s, not '%s'", key.text, expected,
                           smf_shown(node->text).text);
    if (node->kind == SMF_NODE_NULL)
        return SMF_FAIL_AT(error, node->at, "%s has no value; it must be %s", key.text, expected);
    return SMF_FAIL_AT(error, node->at, "%s must be %s, not a %s", key.text, expected,
                       node->kind == SMF_NODE_LIST ? "list" : "mapping");
}

smf_status smf_node_expect_map(const smf_node *node, smf_error *error) {
    if (node->kind == SMF_NODE_MAP)
        return SMF_OK;
    smf_status status = should_be(node, "a mapping of keys to values", error);
    const char *colon = node->kind == SMF_NODE_SCALAR ? strchr(node->text, ':') : NULL;
    if (colon && colon[1] != ' ')
        smf_error_append(error, "; put a space after the colon");
    return status;
}

smf_status smf_node_text(const smf_node *node, const char **text, smf_error *error) {
    if (node->kind != SMF_NODE_SCALAR)
        return should_be(node, "text", error);
    *text = node->text;
    return SMF_OK;
}

smf_status smf_node_bool(const smf_node *node, bool *value, smf_error *error) {
    static const char *const words[][2] = {
        {"false", "true"}, {"no", "yes"}, {"off", "on"}, {"n", "y"}, {"0", "1"},
    };
    for (size_t i = 0; node->kind == SMF_NODE_SCALAR && i < 2 * SMF_COUNT_OF(words); i++) {
        if (smf_equal_ignoring_case(node->text, words[i / 2][i % 2])) {
            *value = i % 2;
            return SMF_OK;
        }
    }
    return should_be(node, "true or false", error);
}

/* Gives NaN for what is no number. Underscores may group digits, and the process's locale has no say. */
static smf_status parse_number(const smf_node *node, double *value, smf_error *error) {
    *value = NAN;
    char digits[64];
    if (node->kind != SMF_NODE_SCALAR || strlen(node->text) >= sizeof digits)
        return SMF_OK;
    size_t length = 0;
    for (const char *c = node->text; *c; c++)
        if (*c != '_' || length == 0)
            digits[length++] = *c;
    while (length > 0 && digits[length - 1] == ' ')
        length--;
    digits[length] = '\0';

    locale_t c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!c_locale)
        return SMF_FAIL_MEMORY(error);
    char *end = NULL;
    double number = strtod_l(digits, &end, c_locale);
    freelocale(c_locale);
    if (length > 0 && *end == '\0')
        *value = number;
    return SMF_OK;
}

smf_status smf_node_real(const smf_node *node, double *value, smf_error *error) {
    SMF_TRY(parse_number(node, value, error));
    return isfinite(*value) ? SMF_OK : should_be(node, "a finite number, such as 0.125", error);
}

/* 010 is eight in YAML 1.1 and ten in 1.2; 8.000 is eight, or in much of the world eight thousand. */
static bool is_ambiguous_integer(const char *text) {
    const char *dot = strchr(text, '.');
    return (text[0] == '0' && text[1] >= '0' && text[1] <= '9') || (dot && strcmp(dot, ".000") == 0);
}

smf_status smf_node_integer(const smf_node *node, int64_t min, int64_t max, int64_t *value,
                            smf_error *error) {
    double number = 0;
    SMF_TRY(parse_number(node, &number, error));
    if (!(number >= (double)min && number <= (double)max) || number != floor(number)) {
        char expected[96];
        smf_format(expected, sizeof expected, "a whole number from %" PRId64 " to %" PRId64, min, max);
        return should_be(node, expected, error);
    }
    if (is_ambiguous_integer(node->text))
        return should_be(node, "written without leading zeros or dots, which can be read in two ways", error);
    *value = (int64_t)number;
    return SMF_OK;
}

smf_status smf_node_check_version(const smf_node *root, const char *key, const char *what, int known,
                                  smf_error *error) {
    const smf_node *node = NULL;
    int64_t version = 1;
    SMF_TRY(smf_node_find_once(root, key, &node, error));
    if (!node)
        return SMF_OK;
    SMF_TRY(smf_node_integer(node, 1, INT32_MAX, &version, error));
    if (version > known)
        return SMF_FAIL_AT(error, node->at,
                           "this %s has %s %d, and smforge %s reads up to %d; upgrade smforge", what, key,
                           (int)version, SMF_VERSION, known);
    return SMF_OK;
}
