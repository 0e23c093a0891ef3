#include "cli/markup.h"

#include "cli/output.h"
#include "internal/support.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

void cli_markup_open(cli_markup *markup) {
    *markup = (cli_markup){0};
    markup->stream = open_memstream(&markup->bytes, &markup->size);
    markup->is_whole = markup->stream != NULL;
}

/* The bytes of the character at text, or 0 if it is malformed, a control, or one that XML forbids. */
static size_t character_bytes(const char *text) {
    bool is_control = smf_starts_with_control(text) && !strchr("\n\t#", *text);
    bool is_noncharacter = strncmp(text, "\xEF\xBF\xBE", 3) == 0 || strncmp(text, "\xEF\xBF\xBF", 3) == 0;
    return is_control || is_noncharacter ? 0 : smf_utf8_length(text);
}

static bool write_escaped(FILE *stream, const char *text) {
    bool is_written = true;
    while (*text && is_written) {
        size_t bytes = character_bytes(text);
        if (bytes == 0)
            is_written = fputs("&#65533;", stream) != EOF;
        else if (strchr("&<>\"'\n#", *text))
            is_written = fprintf(stream, "&#%d;", *text) > 0;
        else
            is_written = fwrite(text, 1, bytes, stream) == bytes;
        text += smf_utf8_length(text) ? smf_utf8_length(text) : 1;
    }
    return is_written;
}

void cli_markup_write(cli_markup *markup, const char *template, ...) {
    va_list args;
    va_start(args, template);
    for (const char *at = template; markup->is_whole && *at; at++) {
        if (strncmp(at, "{}", 2) == 0) {
            markup->is_whole = write_escaped(markup->stream, va_arg(args, const char *));
            at++;
        } else if (strncmp(at, "{#}", 3) == 0) {
            markup->is_whole = fprintf(markup->stream, "%lld", va_arg(args, long long)) > 0;
            at += 2;
        } else {
            markup->is_whole = fputc(*at, markup->stream) != EOF;
        }
    }
    va_end(args);
}

smf_status cli_markup_save(cli_markup *markup, const char *path, smf_error *error) {
    /* Without memory, glibc's fclose succeeds and gives no bytes. */
    bool is_whole = markup->stream && fclose(markup->stream) == 0 && markup->bytes && markup->is_whole;
    smf_status status =
        is_whole ? cli_save_report(path, markup->bytes, markup->size, error) : SMF_FAIL_MEMORY(error);
    free(markup->bytes);
    return status;
}
