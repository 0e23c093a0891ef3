#include "cli/markup.h"

#include "base/file.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

void cli_markup_open(cli_markup *markup) {
    *markup = (cli_markup){0};
    markup->stream = open_memstream(&markup->bytes, &markup->size);
}

/* The bytes of the UTF-8 character at text, or 0 if it is malformed or one that XML forbids. */
static size_t character_bytes(const unsigned char *text) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text[0] < 0x80)
        return text[0] >= ' ' || text[0] == '\n' || text[0] == '\t';
    size_t bytes = text[0] >= 0xF8 ? 0 : text[0] >= 0xF0 ? 4 : text[0] >= 0xE0 ? 3 : text[0] >= 0xC0 ? 2 : 0;
    uint32_t code = text[0] & (0x7FU >> bytes);
    for (size_t i = 1; i < bytes; i++) {
        if ((text[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3FU);
    }
    bool is_forbidden =
        (code >= 0xD800 && code <= 0xDFFF) || code == 0xFFFE || code == 0xFFFF || code > 0x10FFFF;
    return code >= smallest[bytes] && !is_forbidden ? bytes : 0;
}

static void write_escaped(FILE *stream, const char *text) {
    while (*text) {
        size_t bytes = character_bytes((const unsigned char *)text);
        if (bytes == 0)
            fputs("&#65533;", stream);
        else if (strchr("&<>\"'\n", *text))
            fprintf(stream, "&#%d;", *text);
        else
            fwrite(text, 1, bytes, stream);
        text += bytes ? bytes : 1;
    }
}

void cli_markup_write(cli_markup *markup, const char *template, ...) {
    va_list args;
    va_start(args, template);
    for (const char *at = template; markup->stream && *at; at++) {
        if (strncmp(at, "{}", 2) == 0) {
            write_escaped(markup->stream, va_arg(args, const char *));
            at++;
        } else if (strncmp(at, "{#}", 3) == 0) {
            fprintf(markup->stream, "%lld", va_arg(args, long long));
            at += 2;
        } else {
            fputc(*at, markup->stream);
        }
    }
    va_end(args);
}

smf_status cli_markup_save(cli_markup *markup, const char *path, smf_error *error) {
    bool is_whole = markup->stream && !ferror(markup->stream);
    if (markup->stream && fclose(markup->stream) != 0)
        is_whole = false;
    smf_status status =
        is_whole ? smf_file_replace(path, markup->bytes, markup->size, error) : SMF_FAIL_MEMORY(error);
    free(markup->bytes);
    return status;
}
