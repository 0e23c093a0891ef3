/* The files that some work has read, so that its outputs replace none of them. A file is known by its
 * identity, whatever its name. */
#ifndef SMF_BASE_INPUTS_H
#define SMF_BASE_INPUTS_H

#include "base/arena.h"

#include <sys/stat.h>

/* A zeroed list is empty. */
typedef struct smf_inputs {
    struct smf_input *items;
    size_t count;
} smf_inputs;

/* A failure to allocate stays in the arena. */
void smf_inputs_add_all(smf_inputs *inputs, smf_arena *arena, const smf_inputs *more);
/* Fails if the path leads to one of them, unless that was read as the kind of file that may_update names,
 * such as "engine". That may be NULL. */
smf_status smf_inputs_check(const smf_inputs *inputs, const char *path, const char *may_update,
                            smf_error *error);

/* While a watch lasts, each file that its thread reads or writes through base/file.h joins its list, and
 * the thread cannot replace a file of that list. Watches nest. */
typedef struct smf_watch {
    smf_inputs *inputs;
    smf_arena *arena;
    struct smf_watch *outer;
} smf_watch;

void smf_watch_start(smf_watch *watch, smf_inputs *inputs, smf_arena *arena);
void smf_watch_end(smf_watch *watch);
/* Starts a watch that lasts until its block ends. */
#define SMF_SCOPED_WATCH(inputs, arena)                                                                      \
    __attribute__((cleanup(smf_watch_end))) smf_watch scoped_watch;                                          \
    smf_watch_start(&scoped_watch, inputs, arena)
/* Adds a file to every watch of this thread. what is its kind, such as "profile"; NULL for an output. */
smf_status smf_watches_note(const struct stat *file, const char *what, smf_error *error);
/* smf_inputs_check for every watch of this thread. */
smf_status smf_watches_check(const char *path, const char *may_update, smf_error *error);

static inline bool smf_is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

#endif
