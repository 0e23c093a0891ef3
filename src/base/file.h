/* Whole files. */
#ifndef SMF_BASE_FILE_H
#define SMF_BASE_FILE_H

#include <smforge/status.h>

#include <sys/stat.h>

/* Reads a file or pipe of at most limit bytes and adds a NUL; the caller frees it. what names it in messages,
 * such as "profile". */
smf_status smf_file_read(const char *path, const char *what, size_t limit, char **bytes, size_t *size,
                         smf_error *error);

/* The same in steps, for a file whose start says how much of it to read. */
typedef struct smf_reading {
    const char *path, *what;
    int file;
    char *bytes;
    size_t size, capacity;
} smf_reading;

/* Refuses a file that is known to be past the limit. End the reading whether or not this succeeds. */
smf_status smf_reading_start(smf_reading *reading, const char *path, const char *what, size_t limit,
                             smf_error *error);
/* Reads on until it holds size bytes, or the file ends. */
smf_status smf_reading_extend(smf_reading *reading, size_t size, smf_error *error);
/* Hands the bytes over if status is SMF_OK, and returns status. */
smf_status smf_reading_end(smf_reading *reading, smf_status status, char **bytes, size_t *size);

/* After a failure or a crash, an existing file is as it was. A symbolic link stays, and an open stream, such
 * as /dev/stdout, gets the bytes after what it holds. A file that a watch has seen is refused; see
 * base/inputs.h. */
smf_status smf_file_replace(const char *path, const void *bytes, size_t size, smf_error *error);
/* The same, but the file may have been read as the kind that what names. */
smf_status smf_file_update(const char *path, const char *what, const void *bytes, size_t size,
                           smf_error *error);
/* Tells ahead of long work whether smf_file_replace can succeed. */
smf_status smf_file_check_replaceable(const char *path, smf_error *error);
/* Is this the name of a file that smf_file_replace has not finished? */
bool smf_file_is_temporary(const char *name);
/* Creates a folder and its parents, where they are missing. */
smf_status smf_folder_create(const char *path, smf_error *error);
/* What is at a path. If that is nothing, or out of the user's reach, st_mode is 0. It fails only where the
 * machine is at fault. */
smf_status smf_file_look(const char *path, struct stat *info, smf_error *error);

#endif
