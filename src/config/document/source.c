#include "config/document/source.h"

#include "base/escape.h"
#include "base/file.h"
#include "base/utf8.h"
#include "internal/engines.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <yaml.h>

smf_location smf_location_after(smf_location at, const char *from, const char *to) {
    for (const char *c = from; c < to; c++) {
        if (*c == '\n' || (*c == '\r' && c[1] != '\n')) {
            at.line++;
            at.column = 1;
        } else if ((*c & 0xC0) != 0x80) {
            at.column++;
        }
    }
    return at;
}

/* Explains how to convert the file. The command names it only once, so a truncated message is harmless. */
static smf_status refuse(smf_location at, bool is_file, const char *what, smf_error *error) {
    char command[sizeof error->message] = "iconv -f ENCODING -t UTF-8";
    struct stat file;
    if (is_file && stat(at.file, &file) == 0 && S_ISREG(file.st_mode)) {
        smf_text out = smf_text_over(command, sizeof command);
        smf_text_append(&out, "f=$(realpath -- ");
        smf_text_append_shell_word(&out, at.file);
        smf_text_append(&out, "); iconv -f ENCODING -t UTF-8 <\"$f\" >\"$f.utf8\" && "
                              "chmod --reference=\"$f\" -- \"$f.utf8\" && "
                              "mv --backup=numbered -- \"$f.utf8\" \"$f\"");
    }
    return SMF_FAIL_AT(error, at,
                       "this is not text in UTF-8, or in UTF-16 with a byte order mark; if it is the %s, "
                       "convert it from its ENCODING, such as WINDOWS-1252, UTF-16LE or UTF-32, with `%s`",
                       what, command);
}

/* libyaml reads the byte order mark. It gets no more than that, because its reader refuses control characters
 * that other formats allow, such as a form feed in a CUDA source. */
static smf_status open_converter(smf_source source, iconv_t *converter, smf_error *error) {
    yaml_parser_t parser;
    yaml_token_t start;
    if (!yaml_parser_initialize(&parser))
        return SMF_FAIL_MEMORY(error);
    yaml_parser_set_input_string(&parser, (const unsigned char *)source.bytes, source.size < 2 ? 0 : 2);
    bool is_utf16 =
        yaml_parser_scan(&parser, &start) && start.data.stream_start.encoding != YAML_UTF8_ENCODING;
    yaml_parser_delete(&parser);
    *converter = iconv_open("UTF-8", is_utf16 ? "UTF-16" : "UTF-8");
    if (*converter == (iconv_t)-1)
        return smf_fail_errno(error, errno, SMF_ERROR_SYSTEM, "save it as UTF-8",
                              "the C library cannot decode %s", source.name);
    return SMF_OK;
}

/* Converts the source to UTF-8. text must have room for twice the source's size and a NUL. */
static smf_status decode(smf_source source, bool is_file, const char *what, char *text, smf_error *error) {
    iconv_t converter = NULL;
    SMF_TRY(open_converter(source, &converter, error));
    /* iconv does not write to its input. */
    char *bytes = (char *)source.bytes, *end = text;
    size_t room = 2 * source.size;
    bool is_valid = iconv(converter, &bytes, &source.size, &end, &room) != (size_t)-1;
    iconv_close(converter);
    *end = '\0';
    is_valid &= text + strlen(text) == end;
    /* iconv drops the mark of UTF-16, but not that of UTF-8. */
    if (smf_utf8_code(text) == 0xFEFF)
        memmove(text, text + 3, strlen(text + 3) + 1);
    if (is_valid)
        return SMF_OK;
    return refuse(smf_location_after((smf_location){source.name, 1, 1}, text, text + strlen(text)), is_file,
                  what, error);
}

static smf_status convert(smf_source source, bool is_file, const char *what, char **text, smf_error *error) {
    if (source.size >= SMF_MAGIC_BYTES && memcmp(source.bytes, SMF_ENGINE_MAGIC, SMF_MAGIC_BYTES) == 0)
        return SMF_FAIL(error, SMF_ERROR_INPUT,
                        "%s is an engine, not a %s; smforge inspect shows what it holds", source.name, what);
    *text = malloc(2 * source.size + 1);
    if (!*text)
        return SMF_FAIL_MEMORY(error);
    smf_status status = decode(source, is_file, what, *text, error);
    if (status != SMF_OK) {
        free(*text);
        *text = NULL;
    }
    return status;
}

smf_status smf_source_read(smf_source source, const char *what, size_t limit, char **text, smf_error *error) {
    if (source.bytes && source.size > limit)
        return SMF_FAIL(error, SMF_ERROR_INPUT,
                        "%s is larger than the limit of %zu bytes for a %s; shorten it", source.name, limit,
                        what);
    if (source.bytes)
        return convert(source, false, what, text, error);
    char *bytes = NULL;
    SMF_TRY(smf_file_read(source.name, what, limit, &bytes, &source.size, error));
    source.bytes = bytes;
    smf_status status = convert(source, true, what, text, error);
    free(bytes);
    return status;
}
