/* Building text in a fixed buffer, and suggesting the name that was meant. */
#ifndef SMF_BASE_TEXT_H
#define SMF_BASE_TEXT_H

#include "base/error.h"

#include <stdarg.h>

#define SMF_IDENTIFIER_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* Text that does not fit is cut, but still counts towards length, as with snprintf. */
typedef struct smf_text {
    char *buffer;
    size_t size;
    size_t length;
} smf_text;

/* Empties the buffer, which may be NULL if size is 0. */
smf_text smf_text_over(char *buffer, size_t size);
void smf_text_append(smf_text *text, const char *format, ...) SMF_PRINTF(2);
void smf_text_vappend(smf_text *text, const char *format, va_list args) __attribute__((format(printf, 2, 0)));
/* Appends an item of a list, after the separator unless the text is empty. */
void smf_text_append_item(smf_text *text, const char *separator, const char *item);
/* snprintf for text that may be cut. */
size_t smf_format(char *buffer, size_t size, const char *format, ...) SMF_PRINTF(3);

/* Turns the decimal mark of a number that %g printed into a point, whatever the locale made it. */
void smf_use_decimal_point(char *number);

/* Start with {.word = ...}, offer every valid name, then read best: the nearest, or NULL if none is near. */
typedef struct smf_suggestion {
    const char *word;
    const char *best;
    size_t distance;
} smf_suggestion;

void smf_suggestion_offer(smf_suggestion *suggestion, const char *name);

/* Letters, digits, '_', '.' and '-', and neither of the last two first: it needs no quoting anywhere. */
bool smf_is_plain_name(const char *name, size_t max_bytes);

/* Compares ASCII letters without case, in any locale. */
bool smf_equal_ignoring_case(const char *a, const char *b);

#endif
