/* Writing an engine's images out as files. */
#include "base/file.h"
#include "engine/engine.h"

#include <stdlib.h>

typedef struct image_file {
    const char *path;
    const smf_blob *image;
} image_file;

typedef struct extraction {
    smf_arena arena;
    image_file *files;
    size_t count;
} extraction;

static smf_status list_image(extraction *all, const smf_blob *image, const char *path, smf_error *error) {
    if (!image->bytes)
        return SMF_OK;
    all->files = smf_arena_grow(&all->arena, all->files, all->count, sizeof *all->files);
    SMF_TRY(smf_arena_status(&all->arena, error));
    all->files[all->count++] = (image_file){path, image};
    return SMF_OK;
}

static smf_status list_target(extraction *all, const smf_target_plan *target, const char *parent,
                              smf_error *error) {
    const char *folder = smf_arena_printf(&all->arena, "%s/sm_%d", parent, (int)target->cc);
    SMF_TRY(smf_arena_status(&all->arena, error));
    SMF_TRY(smf_folder_create(folder, error));
    for (size_t i = 0; i < target->kernel_count; i++) {
        const smf_kernel *kernel = &target->kernels[i];
        SMF_TRY(list_image(all, &kernel->cubin,
                           smf_arena_printf(&all->arena, "%s/%s.cubin", folder, kernel->name), error));
        SMF_TRY(list_image(all, &kernel->ptx,
                           smf_arena_printf(&all->arena, "%s/%s.ptx", folder, kernel->name), error));
    }
    return SMF_OK;
}

static smf_status write_image(const image_file *file, smf_error *error) {
    char *bytes = NULL;
    SMF_TRY(smf_blob_unpack(file->image, &bytes, error));
    smf_status status = smf_file_replace(file->path, bytes, file->image->size, error);
    free(bytes);
    return status;
}

/* A refusal for the sake of an input comes before the first write. */
static smf_status extract(extraction *all, const smf_plan *plan, const char *folder, smf_error *error) {
    SMF_TRY(smf_folder_create(folder, error));
    for (size_t i = 0; i < plan->target_count; i++)
        SMF_TRY(list_target(all, &plan->targets[i], folder, error));
    for (size_t i = 0; i < all->count; i++)
        SMF_TRY(smf_inputs_check(&plan->inputs, all->files[i].path, NULL, error));
    for (size_t i = 0; i < all->count; i++)
        SMF_TRY(write_image(&all->files[i], error));
    return SMF_OK;
}

smf_status smf_engine_extract(const smf_engine *engine, const char *folder, smf_error *error) {
    if (!engine || !folder)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "smf_engine_extract needs an engine and a folder");
    extraction all = {0};
    /* Symbolic links in the folder could lead two images to one file. */
    smf_inputs written = {0};
    smf_watch watch;
    smf_watch_start(&watch, &written, &all.arena);
    smf_status status = extract(&all, smf_engine_plan(engine), folder, error);
    smf_watch_end(&watch);
    smf_arena_release(&all.arena);
    return status;
}
