#include "config/custom/directives.h"

#include "base/text.h"

#include <limits.h>
#include <string.h>

enum {
    MAX_RAW_DELIMITER = 16
};

static const char *const names[SMF_DIRECTIVE_KIND_COUNT] = {
    [SMF_DIRECTIVE_INCLUDE] = "include", [SMF_DIRECTIVE_INCLUDE_NEXT] = "include_next",
    [SMF_DIRECTIVE_IF] = "if",           [SMF_DIRECTIVE_ELIF] = "elif",
    [SMF_DIRECTIVE_DEFINE] = "define",
};

const char *smf_directive_name(smf_directive_kind kind) {
    return names[kind];
}

typedef struct scanner {
    const char *at;
    char *copy; /* where the characters that are taken go, or NULL */
} scanner;

/* The next character, past any line splices. */
static char peek(scanner *in) {
    while (in->at[0] == '\\' && in->at[1 + (in->at[1] == '\r')] == '\n')
        in->at += 2 + (in->at[1] == '\r');
    return *in->at;
}

static void emit(scanner *in, char c) {
    if (in->copy)
        *in->copy++ = c;
}

static char take(scanner *in) {
    char c = peek(in);
    if (c) {
        in->at++;
        emit(in, c);
    }
    return c;
}

/* Moves past the text, if that is next, without copying it. */
static bool skip(scanner *in, const char *text) {
    scanner ahead = {in->at, NULL};
    for (; *text; text++)
        if (take(&ahead) != *text)
            return false;
    in->at = ahead.at;
    return true;
}

static bool ends_line(char c) {
    return c == '\n' || c == '\0';
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool is_word_character(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || is_digit(c) || c == '_' || c == '$' ||
           (c & 0x80);
}

/* A comment counts as one blank. */
static bool take_blank(scanner *in) {
    char c = peek(in);
    if (c == ' ' || c == '\t' || c == '\r' || c == '\f' || c == '\v') {
        in->at++;
    } else if (c == '/' && skip(in, "//")) {
        while (!ends_line(peek(in)))
            in->at++;
    } else if (c == '/' && skip(in, "/*")) {
        while (peek(in) && !(*in->at == '*' && skip(in, "*/")))
            in->at++;
    } else {
        return false;
    }
    emit(in, ' ');
    return true;
}

/* One that is not closed, such as an apostrophe in a dead branch, ends with its line. */
static void take_quoted(scanner *in, char closing, bool has_escapes) {
    take(in);
    while (!ends_line(peek(in))) {
        char c = take(in);
        if (c == closing)
            return;
        if (c == '\\' && has_escapes && !ends_line(peek(in)))
            take(in);
    }
}

static bool take_raw_string(scanner *in) {
    static const char *const prefixes[] = {"R\"", "LR\"", "uR\"", "UR\"", "u8R\"", NULL};
    scanner ahead = {in->at, NULL};
    const char *const *prefix = prefixes;
    while (*prefix && !skip(&ahead, *prefix))
        prefix++;
    size_t length = *prefix ? strcspn(ahead.at, "() \\\t\r\n") : 0;
    if (!*prefix || length > MAX_RAW_DELIMITER || ahead.at[length] != '(')
        return false;
    char closing[MAX_RAW_DELIMITER + sizeof ")\""];
    smf_format(closing, sizeof closing, ")%.*s\"", (int)length, ahead.at);
    const char *end = strstr(ahead.at, closing);
    for (end = end ? end + strlen(closing) : strchr(ahead.at, '\0'); in->at < end; in->at++)
        emit(in, *in->at);
    return true;
}

/* An apostrophe between its digits starts no literal. */
static void take_number(scanner *in) {
    for (;;) {
        char c = peek(in);
        scanner ahead = {in->at, NULL};
        if (!is_word_character(c) && c != '.' && !(skip(&ahead, "'") && is_word_character(peek(&ahead))))
            return;
        take(in);
    }
}

static void take_token(scanner *in) {
    char c = peek(in);
    if (c == '"' || c == '\'') {
        take_quoted(in, c, true);
    } else if (is_digit(c)) {
        take_number(in);
    } else if (!is_word_character(c)) {
        take(in);
    } else if (!strchr("RLuU", c) || !take_raw_string(in)) {
        while (is_word_character(peek(in)))
            take(in);
    }
}

static bool skip_word(scanner *in, const char *word) {
    scanner ahead = {in->at, NULL};
    if (!skip(&ahead, word) || is_word_character(peek(&ahead)))
        return false;
    in->at = ahead.at;
    return true;
}

/* A header's name holds neither comments nor escapes. */
static void take_operand(scanner *in, bool expects_header) {
    for (char c; !ends_line(c = peek(in));) {
        if (take_blank(in))
            continue;
        scanner ahead = {in->at, NULL};
        bool is_probe =
            c == '_' && (skip_word(&ahead, "__has_include") || skip_word(&ahead, "__has_include_next"));
        if (expects_header && (c == '<' || c == '"'))
            take_quoted(in, c == '<' ? '>' : '"', false);
        else
            take_token(in);
        expects_header = is_probe || (expects_header && c == '(');
    }
}

/* Reads on from the #. Returns false for a directive of another kind. */
static bool read_directive(scanner *in, smf_arena *arena, smf_directive *directive) {
    while (take_blank(in))
        continue;
    if (ends_line(peek(in)))
        return false;
    smf_directive_kind kind = 0;
    while (kind < SMF_DIRECTIVE_KIND_COUNT && (*in->at != names[kind][0] || !skip_word(in, names[kind])))
        kind++;
    bool includes = kind == SMF_DIRECTIVE_INCLUDE || kind == SMF_DIRECTIVE_INCLUDE_NEXT;
    scanner again = *in;
    take_operand(in, includes);
    char *operand =
        kind < SMF_DIRECTIVE_KIND_COUNT ? smf_arena_alloc(arena, (size_t)(in->at - again.at) + 1, 1) : NULL;
    if (!operand)
        return false;
    again.copy = operand;
    take_operand(&again, includes);
    while (again.copy > operand && again.copy[-1] == ' ')
        *--again.copy = '\0';
    *directive = (smf_directive){kind, directive->start, in->at, smf_skip_blanks(operand)};
    return true;
}

bool smf_directive_next(const char **at, smf_arena *arena, smf_directive *directive) {
    scanner in = {*at, NULL};
    for (bool starts_line = true; peek(&in);) {
        const char *start = directive->start = in.at;
        if (take_blank(&in)) {
            /* Unlike the standard, NVRTC starts a line after a comment that holds a line break. */
            starts_line |= *start == '/' && memchr(start, '\n', (size_t)(in.at - start));
        } else if (starts_line && (skip(&in, "#") || skip(&in, "%:"))) {
            if (read_directive(&in, arena, directive)) {
                *at = in.at;
                return true;
            }
        } else {
            starts_line = *start == '\n';
            take_token(&in);
        }
    }
    return false;
}

size_t smf_token_length(const char *text) {
    scanner in = {text, NULL};
    take_token(&in);
    return (size_t)(in.at - text);
}

bool smf_token_is(const char *token, const char *word) {
    size_t length = strlen(word);
    return strncmp(token, word, length) == 0 && !is_word_character(token[length]);
}

bool smf_token_is_identifier(const char *token) {
    return is_word_character(*token) && !is_digit(*token);
}

const char *smf_skip_blanks(const char *text) {
    return text + strspn(text, " ");
}

size_t smf_header_name_length(const char *text) {
    if (*text != '"' && *text != '<')
        return 0;
    const char *closing = memchr(text + 1, *text == '<' ? '>' : '"', strnlen(text + 1, PATH_MAX));
    return closing ? (size_t)(closing + 1 - text) : 0;
}
