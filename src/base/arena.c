#include "base/arena.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum {
    RECENT_TEXTS = 8192
};

/* One block for each allocation lets sanitizers see every overrun. */
struct smf_arena_block {
    struct smf_arena_block *next;
    max_align_t data[];
};

void *smf_arena_alloc(smf_arena *arena, size_t count, size_t size) {
    size_t bytes = 0;
    struct smf_arena_block *block = NULL;
    if (!__builtin_mul_overflow(count, size, &bytes) && bytes < PTRDIFF_MAX - sizeof *block)
        block = calloc(1, sizeof *block + bytes);
    if (!block) {
        arena->failed = true;
        return NULL;
    }
    block->next = arena->blocks;
    arena->blocks = block;
    return block->data;
}

void *smf_arena_copy(smf_arena *arena, const void *items, size_t count, size_t size) {
    void *copy = smf_arena_alloc(arena, count, size);
    if (copy && count > 0)
        memcpy(copy, items, count * size);
    return copy;
}

void *smf_arena_grow(smf_arena *arena, void *items, size_t count, size_t size) {
    /* Capacity doubles, so the array is full just when count is 0 or a power of two. */
    if ((count & (count - 1)) != 0)
        return items;
    void *grown = smf_arena_alloc(arena, count ? 2 * count : 1, size);
    if (grown && count > 0)
        memcpy(grown, items, count * size);
    return grown;
}

void *smf_arena_append(smf_arena *arena, void *array, size_t *count, const void *item, size_t size) {
    char *items = NULL;
    memcpy((void *)&items, array, sizeof items);
    items = smf_arena_grow(arena, items, *count, size);
    if (!items)
        return NULL;
    memcpy(array, (const void *)&items, sizeof items);
    return memcpy(items + (*count)++ * size, item, size);
}

const char *smf_arena_strdup(smf_arena *arena, const char *text) {
    const char *copy = smf_arena_copy(arena, text, strlen(text) + 1, 1);
    return copy ? copy : "";
}

/* A text displaces another of the same hash, so no input makes a look-up slow. */
const char *smf_arena_share(smf_arena *arena, const char *text, size_t length) {
    if (!arena->recent_texts)
        arena->recent_texts = smf_arena_alloc(arena, RECENT_TEXTS, sizeof *arena->recent_texts);
    if (!arena->recent_texts)
        return "";
    const char **recent = &arena->recent_texts[XXH64(text, length, 0) % RECENT_TEXTS];
    if (*recent && strnlen(*recent, length + 1) == length && memcmp(*recent, text, length) == 0)
        return *recent;
    char *copy = smf_arena_alloc(arena, length + 1, 1);
    return copy ? *recent = memcpy(copy, text, length) : "";
}

const char *smf_arena_vprintf(smf_arena *arena, const char *format, va_list args) {
    smf_text measured = smf_text_over(NULL, 0);
    va_list first_pass;
    va_copy(first_pass, args);
    smf_text_vappend(&measured, format, first_pass);
    va_end(first_pass);

    char *buffer = smf_arena_alloc(arena, measured.length + 1, 1);
    if (!buffer)
        return "";
    smf_text text = smf_text_over(buffer, measured.length + 1);
    smf_text_vappend(&text, format, args);
    return buffer;
}

const char *smf_arena_printf(smf_arena *arena, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const char *text = smf_arena_vprintf(arena, format, args);
    va_end(args);
    return text;
}

void smf_arena_release(smf_arena *arena) {
    struct smf_arena_block *block = arena->blocks;
    /* Cleared first, since the arena may live in one of its own blocks. */
    *arena = (smf_arena){0};
    while (block) {
        struct smf_arena_block *next = block->next;
        free(block);
        block = next;
    }
}

void smf_strings_add(smf_strings *list, smf_arena *arena, const char *format, ...) {
    va_list args;
    va_start(args, format);
    SMF_APPEND(arena, list->items, list->count, smf_arena_vprintf(arena, format, args));
    va_end(args);
}

void smf_strings_add_all(smf_strings *list, smf_arena *arena, const smf_strings *more) {
    for (size_t i = 0; i < more->count; i++)
        smf_strings_add(list, arena, "%s", more->items[i]);
}

smf_status smf_strings_split(smf_strings *items, smf_arena *arena, const char *list, smf_error *error) {
    for (const char *item = list; item; item = strchr(item, ',') ? strchr(item, ',') + 1 : NULL) {
        item += strspn(item, " ");
        size_t length = strcspn(item, ",");
        while (length > 0 && item[length - 1] == ' ')
            length--;
        if (length == 0)
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                            "'%s' has an empty entry; give names with commas between", list);
        smf_strings_add(items, arena, "%.*s", (int)length, item);
    }
    return smf_arena_status(arena, error);
}

bool smf_strings_contain(const smf_strings *list, const char *text) {
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], text) == 0)
            return true;
    return false;
}

bool smf_strings_add_new(smf_strings *list, smf_arena *arena, const char *text) {
    if (smf_strings_contain(list, text))
        return false;
    smf_strings_add(list, arena, "%s", text);
    return true;
}
