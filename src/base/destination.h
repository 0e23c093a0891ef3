/* Where the bytes for an output's path must go. */
#ifndef SMF_BASE_DESTINATION_H
#define SMF_BASE_DESTINATION_H

#include <smforge/status.h>

#include <limits.h>
#include <sys/stat.h>

typedef struct smf_destination {
    int stream;          /* a descriptor of this process that the path stands for, or -1 */
    char path[PATH_MAX]; /* else the file itself, past any symbolic links, whether or not it exists */
    bool exists;
    mode_t mode;
} smf_destination;

/* Refuses what is neither a stream that is open for writing nor a regular file, and the process's own code.
 */
smf_status smf_destination_find(const char *path, smf_destination *destination, smf_error *error);
/* Reports an errno value. */
smf_status smf_cannot_write(const char *path, int problem, smf_error *error);

#endif
