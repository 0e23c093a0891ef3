#include "compile/cache_folder.h"

#include "base/arena.h"
#include "base/file.h"
#include "base/sized.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    DEFAULT_LIMIT_BYTES = 1 << 30,
    /* Far longer than a write takes, and than the clocks of a network's machines differ. */
    ABANDONED_AFTER_SECONDS = 24 * 3600,
};

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static smf_status read_limit(uint64_t *limit, smf_error *error) {
    static const char units[] = "KMGT";
    const char *text = variable("SMFORGE_CACHE_LIMIT");
    *limit = DEFAULT_LIMIT_BYTES;
    if (!text)
        return SMF_OK;
    size_t digits = strspn(text, "0123456789");
    const char *unit = text[digits] ? strchr(units, text[digits] & ~0x20) : NULL;
    int shift = unit && *unit ? 10 * (int)(unit - units + 1) : 0;
    uint64_t number = strtoull(text, NULL, 10);
    if (digits == 0 || text[digits + (shift > 0)] || number > (uint64_t)INT64_MAX >> shift)
        return SMF_FAIL(error, SMF_ERROR_INPUT, "SMFORGE_CACHE_LIMIT is '%s'; give a size such as 500M or 2G",
                        text);
    *limit = number << shift;
    return SMF_OK;
}

smf_status smf_cache_folder_find(const char *given, smf_cache_folder *folder, smf_error *error) {
    SMF_TRY(read_limit(&folder->limit_bytes, error));
    const char *base = given && *given ? given : variable("SMFORGE_CACHE"), *tail = "";
    const char *xdg = variable("XDG_CACHE_HOME");
    if (!base && xdg && xdg[0] == '/') { /* the XDG rules ignore a relative one */
        base = xdg;
        tail = "/smforge";
    } else if (!base) {
        base = variable("HOME");
        tail = "/.cache/smforge";
    }
    if (!base || smf_format(folder->path, sizeof folder->path, "%s%s", base, tail) >= sizeof folder->path)
        return SMF_FAIL(error, SMF_ERROR_SYSTEM,
                        "the compile cache has no usable folder; set SMFORGE_CACHE to one");
    return SMF_OK;
}

typedef struct entry {
    const char *name;
    uint64_t bytes;
    struct timespec used;
} entry;

typedef struct listing {
    smf_arena arena;
    DIR *folder; /* NULL if it does not exist yet */
    entry *entries;
    size_t count;
    uint64_t bytes;
    smf_strings abandoned; /* the halves of entries whose builds were killed */
} listing;

static bool is_entry_name(const char *name) {
    return strspn(name, "0123456789abcdef") == SMF_CACHE_KEY_DIGITS &&
           strcmp(name + SMF_CACHE_KEY_DIGITS, SMF_CACHE_SUFFIX) == 0;
}

/* Another build may be removing the same files. */
static bool is_gone(int problem) {
    return problem == ENOENT || problem == ESTALE;
}

static void note_file(listing *list, const char *name, const struct stat *info) {
    if (!is_entry_name(name)) {
        if (time(NULL) - info->st_mtime > ABANDONED_AFTER_SECONDS)
            smf_strings_add(&list->abandoned, &list->arena, "%s", name);
        return;
    }
    SMF_APPEND(&list->arena, list->entries, list->count,
               {smf_arena_strdup(&list->arena, name), (uint64_t)info->st_size, info->st_mtim});
    list->bytes += (uint64_t)info->st_size;
}

/* Returns an errno value. */
static int read_folder(listing *list) {
    for (;;) {
        errno = 0;
        const struct dirent *file = readdir(list->folder);
        if (!file)
            return errno;
        if (!is_entry_name(file->d_name) && !smf_file_is_temporary(file->d_name))
            continue;
        struct stat info = {0};
        if (fstatat(dirfd(list->folder), file->d_name, &info, AT_SYMLINK_NOFOLLOW) != 0 && !is_gone(errno))
            return errno;
        if (S_ISREG(info.st_mode))
            note_file(list, file->d_name, &info);
    }
}

static smf_status list_entries(const char *path, listing *list, smf_error *error) {
    list->folder = opendir(path);
    int problem = list->folder ? read_folder(list) : errno;
    if (problem && problem != ENOENT)
        return smf_fail_errno(error, problem, SMF_ERROR_SYSTEM, "set SMFORGE_CACHE to another folder",
                              "cannot read the compile cache %s", path);
    return smf_arena_status(&list->arena, error);
}

static void release_listing(listing *list) {
    if (list->folder)
        closedir(list->folder);
    smf_arena_release(&list->arena);
}

static int by_last_use(const void *a, const void *b) {
    struct timespec first = ((const entry *)a)->used, second = ((const entry *)b)->used;
    if (first.tv_sec != second.tv_sec)
        return first.tv_sec < second.tv_sec ? -1 : 1;
    return (first.tv_nsec > second.tv_nsec) - (first.tv_nsec < second.tv_nsec);
}

static smf_status remove_oldest(const smf_cache_folder *folder, listing *list, smf_error *error) {
    for (size_t i = 0; i < list->abandoned.count; i++)
        unlinkat(dirfd(list->folder), list->abandoned.items[i], 0);
    if (list->count > 0)
        qsort(list->entries, list->count, sizeof *list->entries, by_last_use);
    for (size_t i = 0; i < list->count && (list->bytes > folder->limit_bytes || folder->limit_bytes == 0);
         i++) {
        if (unlinkat(dirfd(list->folder), list->entries[i].name, 0) != 0 && !is_gone(errno))
            return smf_fail_errno(error, errno, SMF_ERROR_SYSTEM, "check the folder's permissions",
                                  "cannot remove %s/%s", folder->path, list->entries[i].name);
        list->bytes -= list->entries[i].bytes;
    }
    return SMF_OK;
}

smf_status smf_cache_folder_trim(const smf_cache_folder *folder, smf_error *error) {
    listing list = {0};
    smf_status status = list_entries(folder->path, &list, error);
    if (status == SMF_OK && list.folder)
        status = remove_oldest(folder, &list, error);
    release_listing(&list);
    return status;
}

smf_status smf_compile_cache_clear(const char *given, smf_error *error) {
    smf_cache_folder folder;
    SMF_TRY(smf_cache_folder_find(given, &folder, error));
    folder.limit_bytes = 0;
    return smf_cache_folder_trim(&folder, error);
}

smf_status smf_compile_cache_info(const char *given, smf_compile_cache_usage *usage, smf_error *error) {
    smf_cache_folder folder;
    SMF_TRY(smf_cache_folder_find(given, &folder, error));
    listing list = {0};
    smf_status status = list_entries(folder.path, &list, error);
    smf_compile_cache_usage found = {.struct_size = sizeof found,
                                     .entries = list.count,
                                     .bytes = list.bytes,
                                     .limit_bytes = folder.limit_bytes};
    smf_format(found.folder, sizeof found.folder, "%s", folder.path);
    release_listing(&list);
    return status == SMF_OK ? smf_sized_write(usage, &found, sizeof found, "smf_compile_cache_usage", error)
                            : status;
}
