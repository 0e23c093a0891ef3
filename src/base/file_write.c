#include "base/file.h"

#include "base/destination.h"
#include "base/inputs.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    TEMPORARY_NAME_TRIES = 1000
};

/* A new file beside its destination, so that renaming it is atomic. */
typedef struct replacement {
    smf_destination destination;
    char temporary[PATH_MAX + 32];
    int file;
} replacement;

bool smf_file_is_temporary(const char *name) {
    return fnmatch(".smforge-*-*.tmp", name, 0) == 0;
}

/* Makes no new file for a stream. */
static smf_status replacement_open(const char *path, const char *may_update, replacement *new_file,
                                   smf_error *error) {
    const smf_destination *destination = &new_file->destination;
    SMF_TRY(smf_watches_check(path, may_update, error));
    SMF_TRY(smf_destination_find(path, &new_file->destination, error));
    if (destination->stream >= 0)
        return SMF_OK;
    const char *slash = strrchr(destination->path, '/');
    int folder_length = slash ? (int)(slash + 1 - destination->path) : 0;
    for (int attempt = 0; attempt < TEMPORARY_NAME_TRIES; attempt++) {
        smf_format(new_file->temporary, sizeof new_file->temporary, "%.*s.smforge-%d-%d.tmp", folder_length,
                   destination->path, (int)getpid(), attempt);
        new_file->file =
            open(new_file->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, destination->mode);
        if (new_file->file >= 0)
            return SMF_OK;
        if (errno != EEXIST && errno != EINTR)
            break;
    }
    return smf_cannot_write(path, errno, error);
}

/* Returns an errno value. A stream that the process has inherited may be non-blocking. */
static int write_all(int file, const char *bytes, size_t size) {
    while (size > 0) {
        ssize_t written = TEMP_FAILURE_RETRY(write(file, bytes, size));
        if (written < 0 && errno == EAGAIN) {
            poll(&(struct pollfd){.fd = file, .events = POLLOUT}, 1, -1);
            continue;
        }
        if (written <= 0)
            return written < 0 ? errno : ENOSPC;
        bytes += written;
        size -= (size_t)written;
    }
    return 0;
}

/* Returns an errno value. Some file systems have no permissions, and some no fsync. */
static int fill(const replacement *new_file, const char *bytes, size_t size) {
    /* The umask may have narrowed them. */
    if (new_file->destination.exists && fchmod(new_file->file, new_file->destination.mode) != 0 &&
        errno == EIO)
        return errno;
    int problem = write_all(new_file->file, bytes, size);
    if (problem)
        return problem;
    if (TEMP_FAILURE_RETRY(fsync(new_file->file)) != 0 && errno != EINVAL)
        return errno;
    struct stat written;
    if (fstat(new_file->file, &written) != 0)
        return errno;
    return smf_watches_note(&written, NULL, NULL) == SMF_OK ? 0 : ENOMEM;
}

smf_status smf_file_check_replaceable(const char *path, smf_error *error) {
    replacement new_file = {.file = -1};
    SMF_TRY(replacement_open(path, NULL, &new_file, error));
    if (new_file.file >= 0) {
        close(new_file.file);
        unlink(new_file.temporary);
    }
    return SMF_OK;
}

static int append_to_stream(int stream, const void *bytes, size_t size) {
    lseek(stream, 0, SEEK_END); /* a pipe or a terminal refuses, and needs none */
    return write_all(stream, bytes, size);
}

static int fill_and_rename(const replacement *new_file, const void *bytes, size_t size) {
    int problem = fill(new_file, bytes, size);
    if (close(new_file->file) != 0 && !problem)
        problem = errno;
    if (!problem && rename(new_file->temporary, new_file->destination.path) != 0)
        problem = errno;
    if (problem)
        unlink(new_file->temporary);
    return problem;
}

smf_status smf_file_update(const char *path, const char *what, const void *bytes, size_t size,
                           smf_error *error) {
    replacement new_file = {.file = -1};
    SMF_TRY(replacement_open(path, what, &new_file, error));
    int problem = new_file.file >= 0 ? fill_and_rename(&new_file, bytes, size)
                                     : append_to_stream(new_file.destination.stream, bytes, size);
    return problem ? smf_cannot_write(path, problem, error) : SMF_OK;
}

smf_status smf_file_replace(const char *path, const void *bytes, size_t size, smf_error *error) {
    return smf_file_update(path, NULL, bytes, size, error);
}

/* Returns an errno value. A folder that exists is fine, whatever else mkdir finds wrong. */
static int make_folder(const char *path) {
    if (mkdir(path, 0777) == 0)
        return 0;
    int problem = errno;
    struct stat info;
    if (stat(path, &info) != 0)
        return problem == EEXIST ? errno : problem;
    return S_ISDIR(info.st_mode) ? 0 : problem;
}

smf_status smf_folder_create(const char *path, smf_error *error) {
    char prefix[PATH_MAX];
    size_t length = strlen(path);
    if (length == 0 || length >= sizeof prefix)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "a folder's path must have 1 to %d characters",
                        PATH_MAX - 1);
    for (size_t end = 1; end <= length; end++) {
        if (end < length && path[end] != '/')
            continue;
        smf_format(prefix, sizeof prefix, "%.*s", (int)end, path);
        int problem = make_folder(prefix);
        if (problem)
            return smf_fail_errno(error, problem, SMF_ERROR_SYSTEM, "choose another path",
                                  "cannot create the folder %s", prefix);
    }
    return SMF_OK;
}
