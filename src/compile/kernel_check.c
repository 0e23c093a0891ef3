/* Holding a compiled kernel to what its plan promised. */
#include "base/escape.h"
#include "compile/cubin.h"
#include "compile/kernel.h"
#include "engine/engine.h"

#include <stdlib.h>
#include <string.h>

static smf_status read_resources(const smf_kernel_job *job, const char *cubin, size_t size,
                                 smf_cubin_resources *used, smf_error *error) {
    smf_kernel *kernel = job->kernel;
    const smf_architecture *architecture = smf_architecture_find(job->target->cc);
    SMF_TRY(smf_cubin_read(cubin, size, smf_kernel_entry(kernel), used, error));
    if ((architecture->features & SMF_FEATURE_CLUSTERS) &&
        used->shared_bytes >= architecture->shared_reserved_per_block)
        used->shared_bytes -= architecture->shared_reserved_per_block;
    kernel->registers = used->registers;
    kernel->static_shared_bytes = used->shared_bytes;

    int64_t shared_bytes = (int64_t)used->shared_bytes + kernel->shared_bytes;
    if (shared_bytes > architecture->shared_optin_per_block)
        return SMF_FAIL(error, SMF_ERROR_COMPILER, "it needs %lld B of shared memory, %d allowed; %s",
                        (long long)shared_bytes, architecture->shared_optin_per_block,
                        smf_kernel_is_custom(kernel) ? "lower its shared_bytes"
                                                     : "exclude its variant in the profile");
    return SMF_OK;
}

static smf_status check_speed(const smf_kernel *kernel, const smf_cubin_resources *used, const char *log,
                              smf_error *error) {
    if (used->stack_bytes > 0)
        return SMF_FAIL(error, SMF_ERROR_COMPILER,
                        "it spills or keeps arrays on the stack (%d bytes a thread)", used->stack_bytes);
    if (kernel->register_budget > 0 && used->registers > kernel->register_budget)
        return SMF_FAIL(error, SMF_ERROR_COMPILER, "it uses %d registers a thread, past its budget of %d",
                        used->registers, kernel->register_budget);
    if (strstr(log, "instructions are serialized"))
        return SMF_FAIL(error, SMF_ERROR_COMPILER, "ptxas serialised its wgmma instructions");
    return SMF_OK;
}

/* The driver cannot tell how many arguments it was given, and would read past them. */
static smf_status check_arguments(const smf_kernel_job *job, size_t parameters, smf_error *error) {
    const smf_target_plan *target = job->target;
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

static smf_status check_own(const smf_kernel_job *job, const smf_cubin_resources *used, size_t parameters,
                            const char *log, smf_error *error) {
    if (check_speed(job->kernel, used, log, error) == SMF_OK)
        return check_arguments(job, parameters, error);
    smf_error_append(error, "; exclude its variant in the profile, or build with another NVRTC than %s",
                     job->nvrtc->path);
    smf_error_append_log(error, log);
    return SMF_ERROR_COMPILER;
}

/* A user's kernel may be slow. */
static void warn_about_custom(smf_kernel_job *job, const smf_cubin_resources *used, const char *log) {
    smf_error slow = {.message = "the compiler warns"};
    smf_text shown = smf_text_over(NULL, 0);
    smf_text_append_log(&shown, log);
    if (check_speed(job->kernel, used, log, &slow) == SMF_OK && shown.length == 0)
        return;
    char *lines = smf_arena_alloc(&job->arena, shown.length + 1, 1);
    if (!lines)
        return;
    shown = smf_text_over(lines, shown.length + 1);
    smf_text_append_log(&shown, log);
    job->warning = smf_arena_printf(&job->arena, "kernel %s for sm_%d: %s%s%s", job->kernel->name,
                                    (int)job->target->cc, slow.message, *lines ? ":" : "", lines);
}

static smf_status check_code(smf_kernel_job *job, const smf_images *images, const char *cubin,
                             const char *ptx, smf_error *error) {
    smf_kernel *kernel = job->kernel;
    smf_cubin_resources used;
    smf_status status = read_resources(job, cubin, images->cubin.size, &used, error);
    if (status != SMF_OK && smf_kernel_is_custom(kernel))
        status = error->status = SMF_ERROR_INPUT;
    SMF_TRY(status);
    uint32_t *parameter_bytes = NULL;
    size_t parameters = smf_ptx_parameters(ptx, smf_kernel_entry(kernel), &job->arena, &parameter_bytes);
    SMF_TRY(smf_arena_status(&job->arena, error));
    if (!smf_kernel_is_custom(kernel)) {
        job->spills += used.stack_bytes > 0;
        return check_own(job, &used, parameters, images->log, error);
    }
    kernel->custom.parameter_bytes = parameter_bytes;
    kernel->custom.parameter_count = parameters;
    warn_about_custom(job, &used, images->log);
    return smf_arena_status(&job->arena, error);
}

smf_status smf_kernel_check(smf_kernel_job *job, const smf_images *images, smf_error *error) {
    char *cubin = NULL, *ptx = NULL;
    smf_status status = smf_blob_unpack(&images->cubin, &cubin, error);
    if (status == SMF_OK)
        status = smf_blob_unpack(&images->ptx, &ptx, error);
    if (status == SMF_OK)
        status = check_code(job, images, cubin, ptx, error);
    free(cubin);
    free(ptx);
    return status;
}
