/* Where toolkits, conda and Python wheels put NVIDIA's libraries. */
#include "compile/toolchain.h"

#include "base/arithmetic.h"

#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

/* Patterns for glob, each to follow a folder. */
#define IN_TOOLKIT "{,/lib64,/lib,/targets/*-linux/lib}"
#define IN_PACKAGES "/nvidia/{cu13,cuda_nvrtc,cublas}/lib"
#define IN_PYTHON "/lib/python3*/{site,dist}-packages" IN_PACKAGES

typedef struct place {
    const char *variable; /* it holds the folders, with colons between them */
    const char *folder;   /* if there is no variable */
    const char *pattern;
} place;

static const place usual_places[] = {
    {"CUDA_HOME", NULL, IN_TOOLKIT},
    {"CUDA_PATH", NULL, IN_TOOLKIT},
    {NULL, "", "/{usr/local/cuda,opt/cuda,usr/local/cuda-1[23]*}" IN_TOOLKIT},
    {"CONDA_PREFIX", NULL, IN_TOOLKIT},
    {"CONDA_PREFIX", NULL, IN_PYTHON},
    {"VIRTUAL_ENV", NULL, IN_PYTHON},
    {"PYTHONPATH", NULL, IN_PACKAGES},
    {"PATH", NULL, "/.." IN_PYTHON},
    {"HOME", NULL, "/.local" IN_PYTHON},
};

/* glob passes over a folder that it cannot open, which would turn a lack of memory into another NVRTC. */
static int stops_search(const char *folder, int problem) {
    (void)folder;
    return problem == ENOMEM;
}

static void add_matches(const char *folder, size_t length, const char *pattern, const char *file,
                        smf_arena *arena, smf_strings *paths) {
    char *escaped = smf_arena_alloc(arena, 2 * length + 1, 1);
    if (!escaped)
        return;
    for (size_t from = 0, to = 0; from < length; from++) {
        if (strchr("*?[]{},\\", folder[from]))
            escaped[to++] = '\\';
        escaped[to++] = folder[from];
    }
    glob_t found = {0};
    int result =
        glob(smf_arena_printf(arena, "%s%s/%s", escaped, pattern, file), GLOB_BRACE, stops_search, &found);
    if (result == GLOB_NOSPACE || result == GLOB_ABORTED)
        arena->failed = true;
    for (size_t i = 0; i < found.gl_pathc; i++)
        smf_strings_add(paths, arena, "%s", found.gl_pathv[i]);
    globfree(&found);
}

static void add_place(const place *where, const char *file, smf_arena *arena, smf_strings *paths) {
    if (!where->variable) {
        add_matches(where->folder, strlen(where->folder), where->pattern, file, arena, paths);
        return;
    }
    for (const char *folder = getenv(where->variable); folder && *folder;) {
        size_t length = strcspn(folder, ":");
        if (length > 0)
            add_matches(folder, length, where->pattern, file, arena, paths);
        folder += length + (folder[length] == ':');
    }
}

/* In the Python package this code lies in a folder beside NVIDIA's, whether or not the environment is active.
 */
static void add_neighbours(const char *file, smf_arena *arena, smf_strings *paths) {
    Dl_info own = {0};
    if (dladdr(usual_places, &own) && own.dli_fname && own.dli_fname[0] == '/')
        add_matches(own.dli_fname, (size_t)(strrchr(own.dli_fname, '/') - own.dli_fname), "/.." IN_PACKAGES,
                    file, arena, paths);
}

void smf_find_installed(const char *file, smf_arena *arena, smf_strings *paths) {
    if (*SMF_BUILD_CUDA_ROOT)
        add_place(&(place){NULL, SMF_BUILD_CUDA_ROOT, IN_TOOLKIT}, file, arena, paths);
    else
        add_neighbours(file, arena, paths);
    for (size_t i = 0; i < SMF_COUNT_OF(usual_places); i++)
        add_place(&usual_places[i], file, arena, paths);
}

void smf_find_installed_below(const char *folder, const char *file, smf_arena *arena, smf_strings *paths) {
    static const char *const layouts[] = {IN_TOOLKIT, IN_PACKAGES, IN_PYTHON};
    for (size_t i = 0; i < SMF_COUNT_OF(layouts); i++)
        add_matches(folder, strlen(folder), layouts[i], file, arena, paths);
}
