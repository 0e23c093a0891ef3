#include "base/file.h"

#include "base/error.h"
#include "base/inputs.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    FIRST_READ_BYTES = 1 << 16,
    WRITER_WAIT_MILLISECONDS = 500
};

smf_status smf_file_look(const char *path, struct stat *info, smf_error *error) {
    if (stat(path, info) == 0)
        return SMF_OK;
    *info = (struct stat){0};
    if (errno == ENOENT || errno == ENOTDIR || errno == EACCES || errno == ELOOP || errno == ENAMETOOLONG)
        return SMF_OK;
    return smf_fail_errno(error, errno, SMF_ERROR_SYSTEM, "check the file system", "cannot look at %s", path);
}

static smf_status cannot(const char *verb, const smf_reading *reading, smf_error *error) {
    return smf_fail_errno(error, errno, SMF_ERROR_INPUT, "check the path", "cannot %s the %s %s", verb,
                          reading->what, reading->path);
}

static smf_status too_large(const smf_reading *reading, size_t limit, smf_error *error) {
    return SMF_FAIL(error, SMF_ERROR_INPUT,
                    "the %s %s is larger than the limit of %zu bytes; check that it is the right file",
                    reading->what, reading->path, limit);
}

smf_status smf_reading_start(smf_reading *reading, const char *path, const char *what, size_t limit,
                             smf_error *error) {
    /* A plain open would wait for ever on a named pipe that nothing writes to. */
    int file = (int)TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    *reading = (smf_reading){.path = path, .what = what, .file = file};
    struct stat info;
    if (file < 0 || fcntl(file, F_SETFL, 0) != 0 || fstat(file, &info) != 0)
        return cannot("open", reading, error);
    SMF_TRY(smf_watches_note(&info, what, error));
    if (S_ISREG(info.st_mode) && (uint64_t)info.st_size > limit)
        return too_large(reading, limit, error);
    if (S_ISFIFO(info.st_mode)) /* without a writer by then, it reads as empty */
        poll(&(struct pollfd){.fd = reading->file, .events = POLLIN}, 1, WRITER_WAIT_MILLISECONDS);
    return SMF_OK;
}

/* Doubles the room, up to what is wanted. */
static smf_status make_room(smf_reading *reading, size_t wanted, smf_error *error) {
    size_t capacity = 2 * reading->capacity + FIRST_READ_BYTES;
    capacity = capacity < wanted ? capacity : wanted;
    char *grown = realloc(reading->bytes, capacity + 1);
    if (!grown)
        return SMF_FAIL_MEMORY(error);
    reading->bytes = grown;
    reading->capacity = capacity;
    return SMF_OK;
}

smf_status smf_reading_extend(smf_reading *reading, size_t size, smf_error *error) {
    for (ssize_t got = -1; got != 0 && reading->size < size;) {
        if (reading->size == reading->capacity)
            SMF_TRY(make_room(reading, size, error));
        got = read(reading->file, reading->bytes + reading->size, reading->capacity - reading->size);
        if (got < 0 && errno != EINTR)
            return cannot("read", reading, error);
        reading->size += got > 0 ? (size_t)got : 0;
        reading->bytes[reading->size] = '\0';
    }
    return SMF_OK;
}

smf_status smf_reading_end(smf_reading *reading, smf_status status, char **bytes, size_t *size) {
    if (reading->file >= 0)
        close(reading->file);
    if (status != SMF_OK)
        free(reading->bytes);
    *bytes = status == SMF_OK ? reading->bytes : NULL;
    *size = status == SMF_OK ? reading->size : 0;
    return status;
}

smf_status smf_file_read(const char *path, const char *what, size_t limit, char **bytes, size_t *size,
                         smf_error *error) {
    smf_reading reading;
    smf_status status = smf_reading_start(&reading, path, what, limit, error);
    if (status == SMF_OK)
        status = smf_reading_extend(&reading, limit < SIZE_MAX ? limit + 1 : limit, error);
    if (status == SMF_OK && reading.size > limit)
        status = too_large(&reading, limit, error);
    return smf_reading_end(&reading, status, bytes, size);
}
