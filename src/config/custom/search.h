/* Where the headers of one source lie, and the names that the compiler knows them by. */
#ifndef SMF_CONFIG_CUSTOM_SEARCH_H
#define SMF_CONFIG_CUSTOM_SEARCH_H

#include "config/custom/sources.h"

#include <limits.h>
#include <sys/stat.h>

/* A folder on disk, and the same in names. Each is empty or ends with a slash. */
typedef struct smf_place {
    const char *path, *name;
} smf_place;

typedef struct smf_found_file {
    const char *path;
    const char *name; /* no other file's, and no absolute path */
    smf_place folder;
    size_t next_folder; /* where its #include_next starts among the include folders */
    dev_t device;
    ino_t inode;
} smf_found_file;

typedef struct smf_search {
    const smf_source_request *request;
    smf_source_costs *costs;
    smf_arena *arena;
    smf_error *error;
    smf_place *folders; /* the kernel's, then the toolkit's */
    size_t folder_count;
    smf_found_file *files; /* the source first */
    size_t count;
} smf_search;

typedef struct smf_located {
    char path[PATH_MAX], name[PATH_MAX];
    size_t next_folder;
    struct stat identity; /* st_mode is 0 if no folder has the file */
} smf_located;

/* With the first four fields set, finds the folders and adds the source. */
smf_status smf_search_start(smf_search *search);
/* Adds to the look-ups, and fails past their limit. */
smf_status smf_search_count(smf_search *search, size_t lookups);
/* Looks for a "name" or <name> on behalf of one of the files, as #include or #include_next does. */
smf_status smf_search_locate(smf_search *search, size_t from, const char *header, bool is_next,
                             smf_located *file);
/* Gives the index of a file that was located, and adds it if it is new. */
smf_status smf_search_add(smf_search *search, smf_located *file, size_t *index);
/* NULL if no file has the name. */
const smf_found_file *smf_search_named(const smf_search *search, const char *name);

#endif
