#include "base/utf8.h"

#include <stdbool.h>

/* Returns the length, or 0. */
static size_t decode(const char *text, uint32_t *code) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned char first = (unsigned char)text[0];
    *code = first;
    if (first < 0x80)
        return first != 0;
    size_t length = first >= 0xF8 ? 0 : first >= 0xF0 ? 4 : first >= 0xE0 ? 3 : first >= 0xC0 ? 2 : 0;
    *code = first & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xC0) != 0x80)
            return 0;
        *code = *code << 6 | (text[i] & 0x3FU);
    }
    bool is_surrogate = *code >= 0xD800 && *code <= 0xDFFF;
    return *code >= smallest[length] && *code <= 0x10FFFF && !is_surrogate ? length : 0;
}

size_t smf_utf8_length(const char *text) {
    uint32_t code = 0;
    return decode(text, &code);
}

uint32_t smf_utf8_code(const char *text) {
    uint32_t code = 0;
    decode(text, &code);
    return code;
}

size_t smf_utf8_span(const char *text) {
    size_t span = 0;
    for (size_t length; (length = smf_utf8_length(text + span)) > 0;)
        span += length;
    return span;
}
