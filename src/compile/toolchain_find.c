/* Where NVRTC gets installed. */
#include "compile/toolchain.h"

#include "base/arithmetic.h"
#include "base/file.h"

#include <stdlib.h>

#define LIBRARY "libnvrtc.so.{13,12}"

static const char *const on_loader_path[] = {"libnvrtc.so.13", "libnvrtc.so.12"};

static smf_status add_named(smf_toolchain *toolchain, const char *path, smf_error *error) {
    struct stat info;
    SMF_TRY(smf_file_look(path, &info, error));
    toolchain->named = smf_arena_strdup(&toolchain->arena, path);
    if (S_ISDIR(info.st_mode))
        smf_find_installed_below(path, LIBRARY, &toolchain->arena, &toolchain->paths);
    else
        smf_strings_add(&toolchain->paths, &toolchain->arena, "%s", path);
    return SMF_OK;
}

static void add_usual(smf_toolchain *toolchain) {
    smf_find_installed(LIBRARY, &toolchain->arena, &toolchain->paths);
    for (size_t i = 0; i < SMF_COUNT_OF(on_loader_path); i++)
        smf_strings_add(&toolchain->paths, &toolchain->arena, "%s", on_loader_path[i]);
}

smf_status smf_toolchain_find(const char *path, smf_toolchain *toolchain, smf_error *error) {
    *toolchain = (smf_toolchain){0};
    if (!path || !*path)
        path = getenv("SMFORGE_NVRTC");
    if (path && *path)
        SMF_TRY(add_named(toolchain, path, error));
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
