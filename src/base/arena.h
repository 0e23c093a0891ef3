/* Many allocations that are freed together. A zeroed arena is empty and ready. */
#ifndef SMF_BASE_ARENA_H
#define SMF_BASE_ARENA_H

#include "base/error.h"

#include <stdarg.h>

typedef struct smf_arena {
    struct smf_arena_block *blocks;
    const char **recent_texts; /* of smf_arena_share, by hash */
    bool failed;               /* some allocation has failed */
} smf_arena;

/* Zeroed memory, or NULL. */
void *smf_arena_alloc(smf_arena *arena, size_t count, size_t size);
void *smf_arena_copy(smf_arena *arena, const void *items, size_t count, size_t size);
/* Makes room for one more item in an array that only this call has grown, from NULL. Returns the array, which
 * may have moved, or NULL. */
void *smf_arena_grow(smf_arena *arena, void *items, size_t count, size_t size);

/* Appends a value to such an array, and increments its size_t count. Returns the new item. Without memory it
 * returns NULL, and changes neither. */
#define SMF_APPEND(arena, items, count, ...)                                                                 \
    smf_arena_append(arena, (void *)&(items), &(count), (const void *)(__typeof__(*(items))[]){__VA_ARGS__}, \
                     sizeof(__typeof__(*(items))))
void *smf_arena_append(smf_arena *arena, void *array, size_t *count, const void *item, size_t size);

/* Text is never NULL: without memory it is empty, so that one smf_arena_status can follow many calls. */
const char *smf_arena_strdup(smf_arena *arena, const char *text);
/* A copy of that many bytes, or an equal one from an earlier call. For the texts that a plan repeats. */
const char *smf_arena_share(smf_arena *arena, const char *text, size_t length);
const char *smf_arena_printf(smf_arena *arena, const char *format, ...) SMF_PRINTF(2);
const char *smf_arena_vprintf(smf_arena *arena, const char *format, va_list args)
    __attribute__((format(printf, 2, 0)));

static inline smf_status smf_arena_status(const smf_arena *arena, smf_error *error) {
    return arena->failed ? SMF_FAIL_MEMORY(error) : SMF_OK;
}

void smf_arena_release(smf_arena *arena);
/* Declares an empty arena that is released when its block ends, on every path out of it. */
#define SMF_SCOPED_ARENA(name) __attribute__((cleanup(smf_arena_release))) smf_arena name = {0}

typedef struct smf_strings {
    const char **items;
    size_t count;
} smf_strings;

/* Appends a copy. The list must have been built by this call alone. */
void smf_strings_add(smf_strings *list, smf_arena *arena, const char *format, ...) SMF_PRINTF(3);
void smf_strings_add_all(smf_strings *list, smf_arena *arena, const smf_strings *more);
bool smf_strings_contain(const smf_strings *list, const char *text);
/* Appends a copy unless the list has the text already. Returns whether it was new. */
bool smf_strings_add_new(smf_strings *list, smf_arena *arena, const char *text);
/* Appends the items of a list with commas, without the spaces around them. An empty one is an error. */
smf_status smf_strings_split(smf_strings *items, smf_arena *arena, const char *list, smf_error *error);

#endif
