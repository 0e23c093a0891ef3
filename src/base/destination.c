#include "base/destination.h"

#include "base/inputs.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    MAX_LINKS = 40 /* Linux's own limit */
};

smf_status smf_cannot_write(const char *path, int problem, smf_error *error) {
    return smf_fail_errno(error, problem, SMF_ERROR_SYSTEM,
                          problem == ENOENT ? "create its folder first" : "choose another path",
                          "cannot write %s", path);
}

static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

/* N for a link /proc/PID/fd/N, which /dev/stdout and /dev/fd/N lead to; else -1. */
static int descriptor_of(const char *link) {
    const char *name = link + folder_length(link);
    char folder[PATH_MAX + 1];
    struct statfs system;
    smf_format(folder, sizeof folder, "%.*s.", folder_length(link), link);
    bool is_number = !name[strspn(name, "0123456789")];
    return is_number && statfs(folder, &system) == 0 && system.f_type == PROC_SUPER_MAGIC ? atoi(name) : -1;
}

/* realpath would not do, since it fails on a link to a file that is yet to be made. Returns an errno value.
 */
static int follow_links(smf_destination *destination) {
    char *path = destination->path, target[PATH_MAX];
    for (int links = 0; links <= MAX_LINKS; links++) {
        ssize_t length = readlink(path, target, sizeof target - 1);
        if (length < 0)
            return errno == EINVAL || errno == ENOENT ? 0 : errno;
        if ((destination->stream = descriptor_of(path)) >= 0)
            return 0;
        size_t kept = target[0] == '/' ? 0 : (size_t)folder_length(path);
        if (smf_format(path + kept, PATH_MAX - kept, "%.*s", (int)length, target) >= PATH_MAX - kept)
            return ENAMETOOLONG;
    }
    return ELOOP;
}

/* Returns an errno value, which is EBADF if the descriptor does not write to that file. */
static int check_writes_to(int descriptor, const struct stat *file) {
    struct stat opened;
    if (fstat(descriptor, &opened) != 0)
        return errno;
    return smf_is_same_file(&opened, file) && (fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY ? 0
                                                                                                   : EBADF;
}

/* A file that the shell has made standard output or error is that stream under any name. */
static int find_standard_stream(const struct stat *file, smf_destination *destination) {
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        int problem = check_writes_to(stream, file);
        if (problem == 0)
            destination->stream = stream;
        if (problem != EBADF)
            return problem;
    }
    return 0;
}

static int is_loaded_from(struct dl_phdr_info *library, size_t size, void *file) {
    (void)size;
    struct stat loaded;
    return stat(*library->dlpi_name ? library->dlpi_name : "/proc/self/exe", &loaded) == 0 &&
           smf_is_same_file(&loaded, file);
}

static smf_status check_existing(const char *path, struct stat *old, smf_destination *destination,
                                 smf_error *error) {
    if (destination->stream < 0 && !S_ISREG(old->st_mode))
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "cannot write '%s': it is not a regular file; give a file's name", path);
    if (dl_iterate_phdr(is_loaded_from, old))
        return SMF_FAIL(
            error, SMF_ERROR_ARGUMENT,
            "writing %s would overwrite this program or one of its libraries; choose another name", path);
    int problem = destination->stream >= 0 ? check_writes_to(destination->stream, old)
                                           : find_standard_stream(old, destination);
    if (problem == EBADF)
        return SMF_FAIL(
            error, SMF_ERROR_ARGUMENT,
            "cannot write %s: it is a stream that this process has not open for writing; give a file's name",
            path);
    return problem ? smf_cannot_write(path, problem, error) : SMF_OK;
}

smf_status smf_destination_find(const char *path, smf_destination *destination, smf_error *error) {
    struct stat old;
    if (!*path)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "cannot write '': it is not a regular file; give a file's name");
    destination->stream = -1;
    destination->exists = stat(path, &old) == 0;
    if (!destination->exists && errno != ENOENT)
        return smf_cannot_write(path, errno, error);
    destination->mode = destination->exists ? old.st_mode & 0777 : 0666;
    smf_format(destination->path, PATH_MAX, "%s", path); /* stat has refused a longer one */
    int problem = follow_links(destination);
    if (problem)
        return smf_cannot_write(path, problem, error);
    return destination->exists ? check_existing(path, &old, destination, error) : SMF_OK;
}
