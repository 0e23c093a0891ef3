#include "config/custom/search.h"

#include "base/file.h"
#include "base/text.h"
#include "config/custom/directives.h"
#include "config/limits.h"

#include <string.h>

/* The toolkit's headers are not the user's to cut down. */
enum {
    MAX_FILES_WITH_TOOLKIT = 8 * SMF_LIMIT_SOURCE_FILES
};

static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

/* Drops "." and "x/..", and replaces what could not stand in an #include line. */
static void tidy(char *name) {
    char *end = name, *floor = name; /* up to floor, the name only climbs */
    for (const char *part = name; *part;) {
        size_t length = strcspn(part, "/"), with_slash = length + (part[length] == '/');
        bool climbs = strncmp(part, "../", 3) == 0;
        if (climbs && end > floor) {
            for (end--; end > floor && end[-1] != '/';)
                end--;
        } else if (length > 0 && strncmp(part, "./", 2) != 0) {
            end = (char *)memmove(end, part, with_slash) + with_slash;
            floor = climbs ? end : floor;
        }
        part += with_slash;
    }
    *end = '\0';
    for (char *c = name; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '"' || *c == '\\')
            *c = '_';
}

const smf_found_file *smf_search_named(const smf_search *search, const char *name) {
    for (size_t i = 0; i < search->count; i++)
        if (strcmp(search->files[i].name, name) == 0)
            return &search->files[i];
    return NULL;
}

smf_status smf_search_add(smf_search *search, smf_located *file, size_t *index) {
    for (*index = 0; *index < search->count; ++*index)
        if (search->files[*index].device == file->identity.st_dev &&
            search->files[*index].inode == file->identity.st_ino)
            return SMF_OK;
    int limit = search->request->toolkit_folders.count > 0 ? MAX_FILES_WITH_TOOLKIT : SMF_LIMIT_SOURCE_FILES;
    if (search->count == (size_t)limit)
        return SMF_FAIL(search->error, SMF_ERROR_INPUT,
                        "%s includes more than the limit of %d files; list fewer folders under include",
                        search->request->path, limit);
    smf_arena *arena = search->arena;
    tidy(file->name);
    const char *name = smf_arena_strdup(arena, file->name);
    for (size_t number = search->count; smf_search_named(search, name) && !arena->failed; number++)
        name = smf_arena_printf(arena, "%zu:%s", number, file->name);
    smf_found_file found = {.path = smf_arena_strdup(arena, file->path),
                            .name = name,
                            .folder = {smf_arena_printf(arena, "%.*s", folder_length(file->path), file->path),
                                       smf_arena_printf(arena, "%.*s", folder_length(name), name)},
                            .next_folder = file->next_folder,
                            .device = file->identity.st_dev,
                            .inode = file->identity.st_ino};
    SMF_APPEND(arena, search->files, search->count, found);
    return smf_arena_status(arena, search->error);
}

smf_status smf_search_count(smf_search *search, size_t lookups) {
    search->costs->lookups += lookups;
    if (search->costs->lookups > SMF_LIMIT_SOURCE_LOOKUPS)
        return SMF_FAIL(search->error, SMF_ERROR_INPUT,
                        "finding the kernels' headers takes more than the limit of %d look-ups; list fewer "
                        "folders under include, or split the profile",
                        SMF_LIMIT_SOURCE_LOOKUPS);
    return SMF_OK;
}

/* An absolute path gives only its last part to the name. */
static smf_status look_in(smf_place folder, const char *written, smf_located *file, smf_error *error) {
    bool is_absolute = written[0] == '/';
    smf_format(file->name, sizeof file->name, "%s%s", is_absolute ? "" : folder.name,
               written + (is_absolute ? folder_length(written) : 0));
    smf_format(file->path, sizeof file->path, "%s%s", is_absolute ? "" : folder.path, written);
    return smf_file_look(file->path, &file->identity, error);
}

smf_status smf_search_locate(smf_search *search, size_t from, const char *header, bool is_next,
                             smf_located *file) {
    char written[PATH_MAX];
    smf_format(written, sizeof written, "%.*s", (int)smf_header_name_length(header) - 2, header + 1);
    file->identity.st_mode = 0;
    file->next_folder = is_next ? search->files[from].next_folder : 0;
    bool looks_beside = written[0] == '/' || (*header == '"' && !is_next);
    if (looks_beside || search->folder_count == 0)
        SMF_TRY(smf_search_count(search, 1));
    if (looks_beside)
        SMF_TRY(look_in(search->files[from].folder, written, file, search->error));
    while (!S_ISREG(file->identity.st_mode) && file->next_folder < search->folder_count) {
        SMF_TRY(smf_search_count(search, 1));
        SMF_TRY(look_in(search->folders[file->next_folder++], written, file, search->error));
    }
    if (!S_ISREG(file->identity.st_mode))
        file->identity.st_mode = 0;
    return SMF_OK;
}

static smf_status add_folder(smf_search *search, const char *folder) {
    bool is_absolute = folder[0] == '/';
    smf_place place = {
        smf_arena_printf(search->arena, "%s%s/", is_absolute ? "" : search->request->folder, folder),
        is_absolute ? "" : smf_arena_printf(search->arena, "%s/", folder)};
    SMF_TRY(smf_arena_status(search->arena, search->error));
    SMF_TRY(smf_search_count(search, 1));
    struct stat info;
    SMF_TRY(smf_file_look(place.path, &info, search->error));
    if (!S_ISDIR(info.st_mode))
        return SMF_FAIL(search->error, SMF_ERROR_INPUT, "there is no folder %s; correct include, or drop it",
                        place.path);
    search->folders[search->folder_count++] = place;
    return SMF_OK;
}

smf_status smf_search_start(smf_search *search) {
    const smf_source_request *request = search->request;
    search->folders =
        smf_arena_alloc(search->arena, request->include_folders.count + request->toolkit_folders.count,
                        sizeof *search->folders);
    SMF_TRY(smf_arena_status(search->arena, search->error));
    for (size_t i = 0; i < request->include_folders.count; i++)
        SMF_TRY(add_folder(search, request->include_folders.items[i]));
    for (size_t i = 0; i < request->toolkit_folders.count; i++)
        SMF_TRY(add_folder(search, request->toolkit_folders.items[i]));
    smf_located source = {0};
    size_t index = 0;
    SMF_TRY(look_in((smf_place){request->folder, ""}, request->path, &source, search->error));
    return smf_search_add(search, &source, &index);
}
