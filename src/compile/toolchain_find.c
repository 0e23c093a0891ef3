/* Where NVRTC gets installed. */
#include "compile/toolchain.h"

#include "base/arithmetic.h"
#include "base/file.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

/* Patterns for glob, each to follow a folder. */
#define LIBRARY "/libnvrtc.so.{13,12}"
#define IN_TOOLKIT "{,/lib64,/lib,/targets/*-linux/lib}" LIBRARY
#define IN_PACKAGES "/nvidia/{cu13,cuda_nvrtc}/lib" LIBRARY
#define IN_PYTHON "/lib/python3*/{site,dist}-packages" IN_PACKAGES

typedef struct place {
    const char *variable; /* it holds the folders, with colons between them */
    const char *folder;   /* if there is no variable */
    const char *pattern;
} place;

static const place usual_places[] = {
    {NULL, SMF_BUILD_CUDA_ROOT, IN_TOOLKIT},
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

static const char *const on_loader_path[] = {"libnvrtc.so.13", "libnvrtc.so.12"};

static void add_matches(smf_toolchain *toolchain, const char *folder, size_t length, const char *pattern) {
    char *escaped = smf_arena_alloc(&toolchain->arena, 2 * length + 1, 1);
    if (!escaped)
        return;
    for (size_t from = 0, to = 0; from < length; from++) {
        if (strchr("*?[]{},\\", folder[from]))
            escaped[to++] = '\\';
        escaped[to++] = folder[from];
    }
    glob_t found = {0};
    if (glob(smf_arena_printf(&toolchain->arena, "%s%s", escaped, pattern), GLOB_BRACE, NULL, &found) ==
        GLOB_NOSPACE)
        toolchain->arena.failed = true;
    for (size_t i = 0; i < found.gl_pathc; i++)
        smf_strings_add(&toolchain->paths, &toolchain->arena, "%s", found.gl_pathv[i]);
    globfree(&found);
}

static void add_place(smf_toolchain *toolchain, const place *where) {
    if (!where->variable) {
        add_matches(toolchain, where->folder, strlen(where->folder), where->pattern);
        return;
    }
    for (const char *folder = getenv(where->variable); folder && *folder;) {
        size_t length = strcspn(folder, ":");
        if (length > 0)
            add_matches(toolchain, folder, length, where->pattern);
        folder += length + (folder[length] == ':');
    }
}

static void add_named(smf_toolchain *toolchain, const char *path) {
    static const char *const layouts[] = {IN_TOOLKIT, IN_PACKAGES, IN_PYTHON};
    toolchain->named = smf_arena_strdup(&toolchain->arena, path);
    if (!smf_is_folder(path)) {
        smf_strings_add(&toolchain->paths, &toolchain->arena, "%s", path);
        return;
    }
    for (size_t i = 0; i < SMF_COUNT_OF(layouts); i++)
        add_matches(toolchain, path, strlen(path), layouts[i]);
}

static void add_usual(smf_toolchain *toolchain) {
    for (size_t i = 0; i < SMF_COUNT_OF(usual_places); i++)
        add_place(toolchain, &usual_places[i]);
    for (size_t i = 0; i < SMF_COUNT_OF(on_loader_path); i++)
        smf_strings_add(&toolchain->paths, &toolchain->arena, "%s", on_loader_path[i]);
}

smf_status smf_toolchain_find(const char *path, smf_toolchain *toolchain, smf_error *error) {
    *toolchain = (smf_toolchain){0};
    if (!path || !*path)
        path = getenv("SMFORGE_NVRTC");
    if (path && *path)
        add_named(toolchain, path);
    else
        add_usual(toolchain);
    toolchain->loaded = smf_arena_alloc(&toolchain->arena, toolchain->paths.count, sizeof *toolchain->loaded);
    return smf_arena_status(&toolchain->arena, error);
}

void smf_toolchain_release(smf_toolchain *toolchain) {
    for (size_t i = 0; i < toolchain->loaded_count; i++)
        smf_nvrtc_close(&toolchain->loaded[i]);
    smf_arena_release(&toolchain->arena);
}
