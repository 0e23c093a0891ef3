/* Writing an engine's images out as files. */
#include "base/file.h"
#include "engine/engine.h"

#include <stdlib.h>

typedef struct image_file {
    const char *path;
    const smf_blob *image;
} image_file;

typedef struct extraction {
    smf_arena *arena;
    image_file *files;
    size_t count;
} extraction;

static smf_status list_target(extraction *all, const smf_target_plan *target, const char *parent,
                              smf_error *error) {
    const char *folder = smf_arena_printf(all->arena, "%s/sm_%d", parent, (int)target->cc);
    SMF_TRY(smf_arena_status(all->arena, error));
    SMF_TRY(smf_folder_create(folder, error));
    for (size_t i = 0; i < target->kernel_count; i++) {
        const smf_kernel *kernel = &target->kernels[i];
        if (kernel->cubin.bytes)
            SMF_APPEND(all->arena, all->files, all->count,
                       {smf_arena_printf(all->arena, "%s/%s.cubin", folder, kernel->name), &kernel->cubin});
        if (kernel->ptx.bytes)
            SMF_APPEND(all->arena, all->files, all->count,
                       {smf_arena_printf(all->arena, "%s/%s.ptx", folder, kernel->name), &kernel->ptx});
    }
    return smf_arena_status(all->arena, error);
}

static smf_status write_image(const image_file *file, smf_error *error) {
    char *bytes = NULL;
    SMF_TRY(smf_blob_unpack(file->image, &bytes, error));
    smf_status status = smf_file_replace(file->path, bytes, file->image->size, error);
    free(bytes);
    return status;
}

smf_status smf_engine_extract(const smf_engine *engine, const char *folder, smf_error *error) {
    if (!engine || !folder)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "smf_engine_extract needs an engine and a folder");
    const smf_plan *plan = smf_engine_plan(engine);
    SMF_SCOPED_ARENA(arena);
    extraction all = {.arena = &arena};
    /* Symbolic links in the folder could lead two images to one file. */
    smf_inputs written = {0};
    SMF_SCOPED_WATCH(&written, &arena);
    SMF_TRY(smf_folder_create(folder, error));
    for (size_t i = 0; i < plan->target_count; i++)
        SMF_TRY(list_target(&all, &plan->targets[i], folder, error));
    /* If any file would replace an input, nothing is written. */
    for (size_t i = 0; i < all.count; i++)
        SMF_TRY(smf_inputs_check(&plan->inputs, all.files[i].path, NULL, error));
    for (size_t i = 0; i < all.count; i++)
        SMF_TRY(write_image(&all.files[i], error));
    return SMF_OK;
}
