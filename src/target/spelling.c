#include "target/spelling.h"

#include "base/text.h"

#include <string.h>

bool smf_same_name(const char *a, const char *b) {
    static const char ignored[] = " -_";
    for (;; a++, b++) {
        a += strspn(a, ignored);
        b += strspn(b, ignored);
        if (!*a || !*b)
            return *a == *b;
        if (!smf_equal_ignoring_case((char[]){*a, '\0'}, (char[]){*b, '\0'}))
            return false;
    }
}

bool smf_next_word(const char **list, char *word, size_t size) {
    static const char separators[] = " \t\r\n,;";
    const char *start = *list + strspn(*list, separators);
    size_t length = strcspn(start, separators);
    smf_format(word, size, "%.*s", (int)(length < size ? length : size), start);
    *list = start + length;
    return length > 0;
}

bool smf_lists_word(const char *words, const char *wanted) {
    for (char word[32]; smf_next_word(&words, word, sizeof word);)
        if (strcmp(word, wanted) == 0)
            return true;
    return false;
}
