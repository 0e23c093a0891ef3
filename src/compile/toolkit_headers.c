#include "compile/toolkit_headers.h"

#include "base/arithmetic.h"
#include "base/file.h"
#include "base/text.h"

#include <string.h>

typedef struct smf_completed_sources {
    const smf_nvrtc *nvrtc;
    const smf_sources *given, *completed;
} smf_completed_sources;

/* From NVRTC's folder: a toolkit, conda or a CUDA 13 wheel, and then the wheels of CUDA 12. The first of a
 * row has SMF_TOOLKIT_HEADER. */
static const char *const layouts[][3] = {
    {"../include", "../include/cccl"},
    {"../../cuda_runtime/include", "../../cuda_nvcc/include", "../../cuda_cccl/include"},
};

static smf_status has_entry(const char *folder, const char *name, bool *exists, smf_error *error) {
    char path[PATH_MAX];
    struct stat info;
    smf_format(path, sizeof path, "%s/%s", folder, name);
    SMF_TRY(smf_file_look(path, &info, error));
    *exists = info.st_mode != 0;
    return SMF_OK;
}

static smf_status add_layout(const char *const *layout, const char *home, smf_arena *arena,
                             smf_strings *folders, smf_error *error) {
    const char *first = smf_arena_printf(arena, "%s/%s", home, layout[0]);
    bool is_toolkit = false, is_host = false;
    SMF_TRY(has_entry(first, SMF_TOOLKIT_HEADER, &is_toolkit, error));
    /* NVRTC cannot compile the host's C library, which a probe must therefore not find. */
    SMF_TRY(has_entry(first, "stdio.h", &is_host, error));
    for (size_t i = 0; is_toolkit && !is_host && i < SMF_COUNT_OF(layouts[0]) && layout[i]; i++) {
        bool exists = false;
        SMF_TRY(has_entry(home, layout[i], &exists, error));
        if (exists)
            smf_strings_add(folders, arena, "%s/%s", home, layout[i]);
    }
    return smf_arena_status(arena, error);
}

static smf_status find_folders(const smf_nvrtc *nvrtc, smf_arena *arena, smf_strings *folders,
                               smf_error *error) {
    char home[PATH_MAX];
    const char *slash = strrchr(nvrtc->path, '/');
    smf_format(home, sizeof home, "%.*s", slash ? (int)(slash - nvrtc->path) : 0, nvrtc->path);
    for (size_t i = 0; i < SMF_COUNT_OF(layouts) && folders->count == 0; i++)
        SMF_TRY(add_layout(layouts[i], home, arena, folders, error));
    return SMF_OK;
}

static smf_status complete(const smf_nvrtc *nvrtc, smf_arena *arena, const smf_sources **sources,
                           smf_error *error) {
    smf_source_request request = (*sources)->request;
    const smf_strings *missing = &(*sources)->missing;
    SMF_TRY(find_folders(nvrtc, arena, &request.toolkit_folders, error));
    bool has_one = false;
    for (size_t folder = 0; folder < request.toolkit_folders.count; folder++)
        for (size_t i = 0; i < missing->count && !has_one; i++)
            SMF_TRY(has_entry(request.toolkit_folders.items[folder], missing->items[i], &has_one, error));
    return has_one ? smf_sources_load(&request, &(smf_source_costs){0}, arena, sources, error) : SMF_OK;
}

smf_status smf_toolkit_complete(smf_toolkit_headers *headers, const smf_nvrtc *nvrtc, smf_arena *arena,
                                const smf_sources **sources, smf_error *error) {
    if ((*sources)->missing.count == 0)
        return SMF_OK;
    for (size_t i = 0; i < headers->count; i++) {
        if (headers->items[i].nvrtc == nvrtc && headers->items[i].given == *sources) {
            *sources = headers->items[i].completed;
            return SMF_OK;
        }
    }
    const smf_sources *given = *sources;
    SMF_TRY(complete(nvrtc, arena, sources, error));
    SMF_APPEND(arena, headers->items, headers->count, {nvrtc, given, *sources});
    return smf_arena_status(arena, error);
}
