#include "compile/kernel.h"

#include "base/arithmetic.h"
#include "compile/cubin.h"
#include "engine/engine.h"

#include <stdlib.h>
#include <string.h>

static const char *const kernel_options[] = {
    "--std=c++17",
    "--fmad=false",        /* a contracted multiply-add would change bits between kernels */
    "--no-source-include", /* or files in the working folder could stand in for our headers */
    "--ptxas-options=--warn-on-spills",
};

static smf_status translation_of(smf_kernel_job *job, smf_translation *translation, smf_error *error) {
    const smf_kernel *kernel = job->kernel;
    const smf_embedded_file *source = job->sources;
    while (source->name && strcmp(source->name, kernel->source) != 0)
        source++;
    if (!source->name)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                        "smforge %s has no kernel source %s; plan again with it", SMF_VERSION,
                        kernel->source);

    smf_strings options = {0};
    for (size_t i = 0; i < SMF_COUNT_OF(kernel_options); i++)
        smf_strings_add(&options, &job->arena, "%s", kernel_options[i]);
    smf_strings_add(&options, &job->arena, "-DSMF_ENTRY=%s", kernel->name);
    for (size_t i = 0; i < kernel->defines.count; i++)
        smf_strings_add(&options, &job->arena, "-D%s", kernel->defines.items[i]);
    *translation = (smf_translation){.source = source->text,
                                     .file_name = source->name,
                                     .headers = job->sources,
                                     .target = job->target->cc,
                                     .architecture_specific = kernel->architecture_specific,
                                     .options = options.items,
                                     .option_count = options.count};
    return smf_arena_status(&job->arena, error);
}

static smf_status check_resources(const smf_kernel_job *job, const smf_images *images, const char *cubin,
                                  smf_error *error) {
    smf_kernel *kernel = job->kernel;
    const smf_architecture *architecture = smf_architecture_find(job->target->cc);
    smf_cubin_resources used;
    SMF_TRY(smf_cubin_read(cubin, images->cubin.size, kernel->name, &used, error));
    if ((architecture->features & SMF_FEATURE_CLUSTERS) &&
        used.shared_bytes >= architecture->shared_reserved_per_block)
        used.shared_bytes -= architecture->shared_reserved_per_block;
    kernel->registers = used.registers;
    kernel->static_shared_bytes = used.shared_bytes;

    int64_t shared_bytes = (int64_t)used.shared_bytes + kernel->shared_bytes;
    if (used.stack_bytes > 0)
        smf_error_set(error, SMF_ERROR_COMPILER, "it spills or keeps arrays on the stack (%d bytes a thread)",
                      used.stack_bytes);
    else if (kernel->register_budget > 0 && used.registers > kernel->register_budget)
        smf_error_set(error, SMF_ERROR_COMPILER, "it uses %d registers a thread, past its budget of %d",
                      used.registers, kernel->register_budget);
    else if (shared_bytes > architecture->shared_optin_per_block)
        smf_error_set(error, SMF_ERROR_COMPILER, "it needs %lld B of shared memory, %d allowed",
                      (long long)shared_bytes, architecture->shared_optin_per_block);
    else if (strstr(images->log, "instructions are serialized"))
        smf_error_set(error, SMF_ERROR_COMPILER, "ptxas serialised its wgmma instructions");
    else
        return SMF_OK;
    smf_error_append(error, "; exclude its variant in the profile, or build with another NVRTC than %s%s%s",
                     job->nvrtc->path, *images->log ? "\n" : "", images->log);
    return SMF_ERROR_COMPILER;
}

static size_t count_parameters(const char *ptx, const char *entry_text) {
    const char *at = strstr(ptx, entry_text);
    const char *end = at ? strchr(at, ')') : NULL;
    size_t count = 0;
    while (end && (at = strstr(at + 1, ".param ")) && at < end)
        count++;
    return count;
}

/* The driver cannot tell how many arguments it was given, and would read past them. */
static smf_status check_arguments(smf_kernel_job *job, const char *ptx, smf_error *error) {
    const smf_target_plan *target = job->target;
    size_t parameters = count_parameters(ptx, smf_arena_printf(&job->arena, ".entry %s(", job->kernel->name));
    SMF_TRY(smf_arena_status(&job->arena, error));
    for (size_t op = 0; op < target->op_count; op++) {
        for (size_t r = 0; r < target->ops[op].route_count; r++) {
            const smf_route *route = &target->ops[op].routes[r];
            for (size_t i = 0; i < route->launch_count; i++)
                if (&target->kernels[route->launches[i].kernel] == job->kernel &&
                    route->launches[i].argument_count != parameters)
                    return SMF_FAIL(error, SMF_ERROR_COMPILER,
                                    "it has %zu parameters, but the route %s passes %zu", parameters,
                                    route->variant, route->launches[i].argument_count);
        }
    }
    return SMF_OK;
}

static smf_status check_images(smf_kernel_job *job, const smf_images *images, smf_error *error) {
    char *cubin = NULL, *ptx = NULL;
    smf_status status = smf_blob_unpack(&images->cubin, &cubin, error);
    if (status == SMF_OK)
        status = check_resources(job, images, cubin, error);
    if (status == SMF_OK)
        status = smf_blob_unpack(&images->ptx, &ptx, error);
    if (status == SMF_OK)
        status = check_arguments(job, ptx, error);
    free(cubin);
    free(ptx);
    return status;
}

static smf_status build(smf_kernel_job *job, smf_error *error) {
    smf_translation translation;
    smf_images images;
    SMF_TRY(translation_of(job, &translation, error));
    SMF_TRY(smf_cache_compile(job->cache, job->nvrtc, &translation, &job->arena, &images, error));
    job->was_cached = images.was_cached;
    job->kernel->cubin = images.cubin;
    job->kernel->ptx = job->target->keep_ptx ? images.ptx : (smf_blob){0};
    return check_images(job, &images, error);
}

smf_status smf_kernel_build(smf_kernel_job *job, smf_error *error) {
    smf_status status = build(job, error);
    if (status != SMF_OK)
        smf_error_prefix(error, "kernel %s for sm_%d: ", job->kernel->name, (int)job->target->cc);
    return status;
}
