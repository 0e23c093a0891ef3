/* Writing an engine's images out as files. */
#include "base/file.h"
#include "engine/engine.h"

#include <stdlib.h>

static smf_status write_image(const smf_blob *image, const char *path, smf_error *error) {
    if (!image->bytes)
        return SMF_OK;
    char *bytes = NULL;
    SMF_TRY(smf_blob_unpack(image, &bytes, error));
    smf_status status = smf_file_replace(path, bytes, image->size, error);
    free(bytes);
    return status;
}

static smf_status extract_target(const smf_target_plan *target, const char *parent, smf_arena *paths,
                                 smf_error *error) {
    const char *folder = smf_arena_printf(paths, "%s/sm_%d", parent, (int)target->cc);
    SMF_TRY(smf_arena_status(paths, error));
    SMF_TRY(smf_folder_create(folder, error));
    for (size_t i = 0; i < target->kernel_count; i++) {
        const smf_kernel *kernel = &target->kernels[i];
        const char *cubin_path = smf_arena_printf(paths, "%s/%s.cubin", folder, kernel->name);
        const char *ptx_path = smf_arena_printf(paths, "%s/%s.ptx", folder, kernel->name);
        SMF_TRY(smf_arena_status(paths, error));
        SMF_TRY(write_image(&kernel->cubin, cubin_path, error));
        SMF_TRY(write_image(&kernel->ptx, ptx_path, error));
    }
    return SMF_OK;
}

smf_status smf_engine_extract(const smf_engine *engine, const char *folder, smf_error *error) {
    if (!engine || !folder)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "smf_engine_extract needs an engine and a folder");
    const smf_plan *plan = smf_engine_plan(engine);
    smf_arena paths = {0};
    smf_status status = smf_folder_create(folder, error);
    for (size_t i = 0; i < plan->target_count && status == SMF_OK; i++)
        status = extract_target(&plan->targets[i], folder, &paths, error);
    smf_arena_release(&paths);
    return status;
}
