#include "base/text.h"

#include "base/arithmetic.h"

#include <stdio.h>
#include <string.h>

enum {
    LONGEST_COMPARED_WORD = 64
};

smf_text smf_text_over(char *buffer, size_t size) {
    if (size > 0)
        buffer[0] = '\0';
    return (smf_text){buffer, size, 0};
}

void smf_text_vappend(smf_text *text, const char *format, va_list args) {
    size_t room = text->length < text->size ? text->size - text->length : 0;
    int written = vsnprintf(room ? text->buffer + text->length : NULL, room, format, args);
    if (written > 0)
        text->length += (size_t)written;
}

void smf_text_append(smf_text *text, const char *format, ...) {
    va_list args;
    va_start(args, format);
    smf_text_vappend(text, format, args);
    va_end(args);
}

void smf_text_append_item(smf_text *text, const char *separator, const char *item) {
    smf_text_append(text, "%s%s", text->length ? separator : "", item);
}

size_t smf_format(char *buffer, size_t size, const char *format, ...) {
    smf_text text = smf_text_over(buffer, size);
    va_list args;
    va_start(args, format);
    smf_text_vappend(&text, format, args);
    va_end(args);
    return text.length;
}

void smf_use_decimal_point(char *number) {
    /* The locale's mark may have several bytes. */
    char *point = number + strspn(number, "-0123456789");
    if (*point && *point != 'e') {
        const char *fraction = point + strcspn(point, "0123456789");
        *point = '.';
        memmove(point + 1, fraction, strlen(fraction) + 1);
    }
}

static int lower(char c) {
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool smf_equal_ignoring_case(const char *a, const char *b) {
    while (*a && lower(*a) == lower(*b)) {
        a++;
        b++;
    }
    return lower(*a) == lower(*b);
}

/* Edits that turn a into b, where swapping two neighbours counts as one. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length) {
    unsigned char cost[LONGEST_COMPARED_WORD + 1][LONGEST_COMPARED_WORD + 1] = {{0}};
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            int64_t best = (int64_t)(i + j);
            if (i > 0 && j > 0) {
                best = cost[i - 1][j - 1] + (lower(a[i - 1]) != lower(b[j - 1]));
                best = smf_min(best, smf_min(cost[i - 1][j], cost[i][j - 1]) + 1);
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = smf_min(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (unsigned char)best;
        }
    }
    return cost[a_length][b_length];
}

void smf_suggestion_offer(smf_suggestion *suggestion, const char *name) {
    size_t word_length = strlen(suggestion->word), name_length = strlen(name);
    if (word_length > LONGEST_COMPARED_WORD || name_length > LONGEST_COMPARED_WORD)
        return;
    size_t distance = edit_distance(suggestion->word, word_length, name, name_length);
    bool is_part = word_length >= 4 && strstr(name, suggestion->word);
    bool is_near = distance < word_length && distance <= 1 + word_length / 4;
    if ((is_part || is_near) && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = name;
        suggestion->distance = distance;
    }
}

bool smf_is_plain_name(const char *name, size_t max_bytes) {
    size_t length = strspn(name, SMF_IDENTIFIER_CHARACTERS ".-");
    return length > 0 && length <= max_bytes && !name[length] && name[0] != '.' && name[0] != '-';
}
