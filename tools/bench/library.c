#include "bench/library.h"

#include "base/arena.h"

#include <dlfcn.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

static void *load(const char *path) {
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static smf_strings installation_prefixes(smf_arena *arena) {
    static const char *const variables[] = {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV", NULL};
    smf_strings prefixes = {0};
    for (const char *const *variable = variables; *variable; variable++) {
        const char *prefix = getenv(*variable);
        if (prefix && *prefix)
            smf_strings_add(&prefixes, arena, "%s", prefix);
    }
    smf_strings_add(&prefixes, arena, "/usr/local/cuda");
    smf_strings_add(&prefixes, arena, "/opt/cuda");
    for (const char *path = getenv("PATH"); path && *path;) {
        size_t length = strcspn(path, ":");
        if (*path == '/')
            smf_strings_add(&prefixes, arena, "%.*s/..", (int)length, path);
        path += length + (path[length] == ':');
    }
    return prefixes;
}

static void *load_matching(const char *pattern) {
    glob_t matches = {0};
    void *handle = NULL;
    if (glob(pattern, 0, NULL, &matches) == 0)
        for (size_t i = 0; !handle && i < matches.gl_pathc; i++)
            handle = load(matches.gl_pathv[i]);
    globfree(&matches);
    return handle;
}

static void *search(const bench_library *library, const char *file) {
    smf_arena arena = {0};
    smf_strings prefixes = installation_prefixes(&arena);
    void *handle = load(file);
    for (size_t i = 0; i < prefixes.count; i++)
        for (const char *const *folder = library->patterns; !handle && *folder; folder++)
            handle = load_matching(smf_arena_printf(&arena, "%s/%s/%s", prefixes.items[i], *folder, file));
    smf_arena_release(&arena);
    return handle;
}

smf_status bench_library_open(const bench_library *library, void **handle, smf_error *error) {
    const char *path = getenv(library->variable);
    if (path && *path) {
        *handle = load(path);
        return *handle ? SMF_OK
                       : SMF_FAIL(error, SMF_ERROR_SYSTEM, "cannot load %s from %s: %s", library->title,
                                  library->variable, dlerror());
    }
    for (const char *const *file = library->files; *file; file++) {
        *handle = search(library, *file);
        if (*handle)
            return SMF_OK;
    }
    return SMF_FAIL(error, SMF_ERROR_SYSTEM, "%s was not found; install it, or set %s to the path of %s",
                    library->title, library->variable, library->files[0]);
}

smf_status bench_library_bind(void *handle, const char *title, const bench_symbol *symbols, size_t count,
                              smf_error *error) {
    for (size_t i = 0; i < count; i++) {
        void *address = dlsym(handle, symbols[i].name);
        if (!address)
            return SMF_FAIL(error, SMF_ERROR_SYSTEM, "%s lacks %s", title, symbols[i].name);
        memcpy(symbols[i].function, (const void *)&address, sizeof address);
    }
    return SMF_OK;
}
