#include "base/escape.h"

#include "base/arithmetic.h"
#include "base/utf8.h"

#include <string.h>

/* Unicode's general categories Cc, Zl and Zp, and its property Bidi_Control. */
static const struct {
    uint32_t first, last;
} controls[] = {{0x00, 0x1F},     {0x7F, 0x9F},     {0x61C, 0x61C},
                {0x200E, 0x200F}, {0x2028, 0x202E}, {0x2066, 0x2069}};

/* GitHub Actions, Azure Pipelines and TeamCity obey these anywhere in a line. */
static const char *const log_commands[] = {"##[", "##vso[", "##teamcity["};

bool smf_starts_with_control(const char *text) {
    if (smf_utf8_length(text) == 0)
        return false;
    uint32_t code = smf_utf8_code(text);
    for (size_t i = 0; i < SMF_COUNT_OF(controls); i++)
        if (code >= controls[i].first && code <= controls[i].last)
            return true;
    for (size_t i = 0; code == '#' && i < SMF_COUNT_OF(log_commands); i++)
        if (strncmp(text, log_commands[i], strlen(log_commands[i])) == 0)
            return true;
    return false;
}

/* Counts the bytes before the first that needs an escape. GitHub skips any Unicode blank before "::". */
static size_t plain_span(const char *text, size_t size, bool starts_line) {
    size_t span = 0;
    while (span < size) {
        const char *at = text + span;
        size_t length = smf_utf8_length(at);
        if (length == 0 || length > size - span || smf_starts_with_control(at) ||
            (starts_line && at[0] == ':' && at[1] == ':'))
            break;
        starts_line &= *at == ' ' || length > 1;
        span += length;
    }
    return span;
}

bool smf_needs_escaping(const char *text) {
    size_t size = strlen(text);
    return plain_span(text, size, true) < size;
}

/* Appends the escape for the first character of text, and returns how many bytes of text it replaces. */
static size_t append_escape(smf_text *out, const char *text) {
    size_t length = smf_utf8_length(text);
    if (length > 1)
        smf_text_append(out, "\\u%04X", (unsigned)smf_utf8_code(text));
    else if (*text == '\n')
        smf_text_append(out, "\\n");
    else
        smf_text_append(out, "\\x%02X", (unsigned char)*text);
    return length ? length : 1;
}

static void append_part(smf_text *out, const char *text, size_t size, bool starts_line) {
    for (const char *end = text + size; text < end; starts_line = false) {
        size_t span = plain_span(text, (size_t)(end - text), starts_line);
        smf_text_append(out, "%.*s", (int)span, text);
        text += span;
        if (text < end)
            text += append_escape(out, text);
    }
}

void smf_text_append_escaped(smf_text *out, const char *text, size_t size) {
    append_part(out, text, size, true);
}

/* A tab becomes one blank, which keeps a compiler's caret under its column. */
static void append_log_line(smf_text *out, const char *line, size_t size) {
    smf_text_append(out, "\n  | ");
    for (const char *tab; (tab = memchr(line, '\t', size)); line = tab + 1) {
        append_part(out, line, (size_t)(tab - line), false);
        smf_text_append(out, " ");
        size -= (size_t)(tab + 1 - line);
    }
    append_part(out, line, size, false);
}

void smf_text_append_log(smf_text *out, const char *log) {
    for (log += strspn(log, "\n"); *log; log += strspn(log, "\n")) {
        size_t size = strcspn(log, "\n");
        append_log_line(out, log, size);
        log += size;
    }
}

void smf_text_append_shell_word(smf_text *out, const char *word) {
    if (*word && !word[strspn(word, SMF_IDENTIFIER_CHARACTERS "-./,:+=@")]) {
        smf_text_append(out, "%s", word);
        return;
    }
    bool in_octal = smf_needs_escaping(word);
    smf_text_append(out, in_octal ? "$'" : "'");
    for (const unsigned char *byte = (const unsigned char *)word; *byte; byte++) {
        if (in_octal && (*byte < ' ' || *byte > '~' || strchr("'\\#", *byte)))
            smf_text_append(out, "\\%03o", *byte);
        else
            smf_text_append(out, *byte == '\'' ? "'\\%c'" : "%c", *byte);
    }
    smf_text_append(out, "'");
}

const char *smf_shell_word(smf_arena *arena, const char *word) {
    size_t room = SMF_MAX_ESCAPED_BYTES * strlen(word) + sizeof "$''";
    char *quoted = smf_arena_alloc(arena, room, 1);
    if (!quoted)
        return "";
    smf_text out = smf_text_over(quoted, room);
    smf_text_append_shell_word(&out, word);
    return quoted;
}
