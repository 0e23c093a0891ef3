#include "bench/library.h"

#include "internal/builder.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static void *search(const char *file) {
    SMF_SCOPED_ARENA(arena);
    smf_strings paths = {0};
    smf_find_installed(file, &arena, &paths);
    void *handle = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    for (size_t i = 0; !handle && i < paths.count; i++)
        handle = dlopen(paths.items[i], RTLD_NOW | RTLD_LOCAL);
    return handle;
}

smf_status bench_library_open(const bench_library *library, void **handle, smf_error *error) {
    const char *path = getenv(library->variable);
    if (path && *path) {
        *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
        return *handle ? SMF_OK
                       : SMF_FAIL(error, SMF_ERROR_SYSTEM, "cannot load %s from %s: %s", library->title,
                                  library->variable, dlerror());
    }
    for (const char *const *file = library->files; *file; file++) {
        *handle = search(*file);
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
