#include "base/inputs.h"

#include "base/file.h"
#include "base/text.h"

#include <string.h>

typedef struct smf_input {
    dev_t device;
    ino_t inode;
    struct timespec modified; /* a later file may get the inode of one that was deleted */
    char what[32];            /* empty for an output */
} smf_input;

static _Thread_local smf_watch *innermost;

void smf_inputs_add_all(smf_inputs *inputs, smf_arena *arena, const smf_inputs *more) {
    for (size_t i = 0; i < more->count; i++)
        SMF_APPEND(arena, inputs->items, inputs->count, more->items[i]);
}

static bool is_file(const smf_input *input, const struct stat *file) {
    return input->device == file->st_dev && input->inode == file->st_ino &&
           input->modified.tv_sec == file->st_mtim.tv_sec && input->modified.tv_nsec == file->st_mtim.tv_nsec;
}

smf_status smf_inputs_check(const smf_inputs *inputs, const char *path, const char *may_update,
                            smf_error *error) {
    struct stat file = {0};
    if (inputs->count > 0)
        SMF_TRY(smf_file_look(path, &file, error));
    for (size_t i = 0; S_ISREG(file.st_mode) && i < inputs->count; i++) {
        const smf_input *input = &inputs->items[i];
        if (!is_file(input, &file) || (may_update && strcmp(input->what, may_update) == 0))
            continue;
        if (!*input->what)
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                            "writing %s would overwrite another output; choose another name", path);
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "writing %s would overwrite an input, the %s; choose another name", path,
                        input->what);
    }
    return SMF_OK;
}

void smf_watch_start(smf_watch *watch, smf_inputs *inputs, smf_arena *arena) {
    *watch = (smf_watch){inputs, arena, innermost};
    innermost = watch;
}

void smf_watch_end(smf_watch *watch) {
    innermost = watch->outer;
}

smf_status smf_watches_note(const struct stat *file, const char *what, smf_error *error) {
    smf_input input = {.device = file->st_dev, .inode = file->st_ino, .modified = file->st_mtim};
    smf_format(input.what, sizeof input.what, "%s", what ? what : "");
    for (smf_watch *watch = innermost; watch && S_ISREG(file->st_mode); watch = watch->outer)
        if (!SMF_APPEND(watch->arena, watch->inputs->items, watch->inputs->count, input))
            return SMF_FAIL_MEMORY(error);
    return SMF_OK;
}

smf_status smf_watches_check(const char *path, const char *may_update, smf_error *error) {
    for (const smf_watch *watch = innermost; watch; watch = watch->outer)
        SMF_TRY(smf_inputs_check(watch->inputs, path, may_update, error));
    return SMF_OK;
}
