/* Telling UTF-8 from other bytes. */
#ifndef SMF_BASE_UTF8_H
#define SMF_BASE_UTF8_H

#include <stddef.h>
#include <stdint.h>

/* What stands for a byte that is not UTF-8. */
#define SMF_UTF8_REPLACEMENT "\xEF\xBF\xBD"

/* The bytes of the character that the text starts with; 0 at its end, or if it is malformed. */
size_t smf_utf8_length(const char *text);
/* The code point of that character, which must be well formed. */
uint32_t smf_utf8_code(const char *text);
/* The bytes up to the text's end, or to its first malformed character. */
size_t smf_utf8_span(const char *text);

#endif
