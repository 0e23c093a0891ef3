/* Finding and launching users' own kernels. */
#include "base/sized.h"
#include "base/text.h"
#include "runtime/context.h"

#include <inttypes.h>

enum {
    MAX_BLOCK_Z = 64,
    SHARED_BYTES_WITHOUT_OPT_IN = 48 << 10,
};

const smf_custom_kernel *smf_custom_kernel_at(const smf_context *context, size_t index) {
    for (size_t i = 0; context && i < context->target->kernel_count; i++)
        if (smf_kernel_is_custom(&context->target->kernels[i]) && index-- == 0)
            return &context->kernels[i];
    return NULL;
}

static smf_status refuse_name(const smf_target_plan *target, const char *name, smf_error *error) {
    char names[sizeof error->message];
    smf_text list = smf_text_over(names, sizeof names);
    smf_suggestion meant = {.word = name};
    for (size_t i = 0; i < target->kernel_count; i++) {
        if (smf_kernel_is_custom(&target->kernels[i])) {
            smf_text_append_item(&list, ", ", target->kernels[i].name);
            smf_suggestion_offer(&meant, target->kernels[i].name);
        }
    }
    smf_error_set(error, SMF_ERROR_ARGUMENT, "the engine has no custom kernel '%s'; ", name);
    if (meant.best)
        smf_error_append(error, "did you mean '%s'?", meant.best);
    else if (list.length > 0)
        smf_error_append(error, "it has: %s", names);
    else
        smf_error_append(error, "list it under kernels: in the profile, and rebuild");
    return SMF_ERROR_ARGUMENT;
}

smf_status smf_custom_kernel_find(const smf_context *context, const char *name,
                                  const smf_custom_kernel **kernel, smf_error *error) {
    if (!context || !name || !kernel)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "smf_custom_kernel_find needs a context, a name and a place for the result");
    *kernel = NULL;
    /* Every GPU target has the same names. */
    const smf_plan *plan = smf_engine_plan(context->engine);
    const smf_target_plan *target = context->cpu && plan->target_count > 0 ? plan->targets : context->target;
    const smf_kernel *found = smf_target_kernel(target, name);
    if (!found || !smf_kernel_is_custom(found))
        return refuse_name(target, name, error);
    if (context->cpu)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                        "the kernel %s is CUDA code, which the CPU backend cannot run; bind to a GPU", name);
    *kernel = &context->kernels[found - target->kernels];
    return SMF_OK;
}

static size_t max_shared_bytes(const smf_kernel *kernel) {
    if (kernel->shared_bytes > 0 || kernel->static_shared_bytes > SHARED_BYTES_WITHOUT_OPT_IN)
        return (size_t)kernel->shared_bytes;
    return (size_t)(SHARED_BYTES_WITHOUT_OPT_IN - kernel->static_shared_bytes);
}

smf_status smf_custom_kernel_info(const smf_custom_kernel *kernel, smf_custom_kernel_details *details,
                                  smf_error *error) {
    if (!kernel)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "the kernel is NULL; take it from smf_custom_kernel_find");
    const smf_kernel *plan = kernel->plan;
    smf_custom_kernel_details found = {.name = plan->name,
                                       .alternative = (size_t)plan->custom.alternative,
                                       .entry = plan->custom.entry,
                                       .defines = plan->defines.items,
                                       .define_count = plan->defines.count,
                                       .parameter_bytes = plan->custom.parameter_bytes,
                                       .parameter_count = plan->custom.parameter_count,
                                       .max_shared_bytes = max_shared_bytes(plan)};
    return smf_sized_write(details, &found, sizeof found, "smf_custom_kernel_details", error);
}

/* The driver cannot tell how many arguments it was given, and would read past them. */
static smf_status check_arguments(const smf_kernel *kernel, const smf_custom_kernel_args *args,
                                  smf_error *error) {
    if (args->argument_count != kernel->custom.parameter_count)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "%s has %zu parameters, and argument_count is %zu",
                        kernel->custom.entry, kernel->custom.parameter_count, args->argument_count);
    for (size_t i = 0; i < args->argument_count; i++)
        if (!args->arguments || !args->arguments[i])
            return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                            "arguments[%zu] is NULL; give the address of the parameter's value", i);
    return SMF_OK;
}

static smf_status check_sizes(const smf_custom_kernel *kernel, const smf_custom_kernel_args *args,
                              smf_error *error) {
    const uint32_t *grid = args->grid, *block = args->block;
    uint64_t allowed = kernel->context->device.capabilities.max_threads_per_block;
    uint64_t plane = (uint64_t)block[0] * block[1];
    if (grid[0] > SMF_MAX_GRID_X || grid[1] > SMF_MAX_GRID_YZ || grid[2] > SMF_MAX_GRID_YZ)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "a grid of %u x %u x %u blocks is past %d x %d x %d",
                        grid[0], grid[1], grid[2], SMF_MAX_GRID_X, SMF_MAX_GRID_YZ, SMF_MAX_GRID_YZ);
    if (plane == 0 || plane > allowed || block[2] > MAX_BLOCK_Z || plane * block[2] > allowed)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "a block is %u x %u x %u threads; give 1 to %" PRIu64 " in all, and at most %d in z",
                        block[0], block[1], block[2], allowed, MAX_BLOCK_Z);
    if (args->shared_bytes > max_shared_bytes(kernel->plan))
        return SMF_FAIL(
            error, SMF_ERROR_ARGUMENT,
            "shared_bytes is %zu, past the engine's limit of %zu; raise the kernel's shared_bytes "
            "in the profile and rebuild",
            args->shared_bytes, max_shared_bytes(kernel->plan));
    return SMF_OK;
}

static smf_status launch(const smf_custom_kernel *kernel, const smf_custom_kernel_args *given,
                         smf_error *error) {
    const smf_context *context = kernel->context;
    smf_custom_kernel_args args;
    SMF_TRY(smf_sized_read(&args, sizeof args, given, "smf_custom_kernel_args", error));
    for (int axis = 1; axis < 3; axis++) {
        args.grid[axis] += args.grid[axis] == 0;
        args.block[axis] += args.block[axis] == 0;
    }
    SMF_TRY(check_arguments(kernel->plan, &args, error));
    SMF_TRY(check_sizes(kernel, &args, error));
    if (args.grid[0] == 0)
        return SMF_OK;
    bool pushed = false;
    SMF_TRY(smf_gpu_enter(context, &pushed, error));
    smf_status status = SMF_CU(context->driver, error, cuLaunchKernel, kernel->function, args.grid[0],
                               args.grid[1], args.grid[2], args.block[0], args.block[1], args.block[2],
                               (unsigned)args.shared_bytes, args.stream, (void **)args.arguments, NULL);
    return smf_gpu_leave(context, pushed, status, error);
}

smf_status smf_custom_kernel_launch(const smf_custom_kernel *kernel, const smf_custom_kernel_args *args,
                                    smf_error *error) {
    if (!kernel || !args)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "smf_custom_kernel_launch needs a kernel from smf_custom_kernel_find, and arguments");
    return smf_prefix_failure(launch(kernel, args, error), error, "kernel %s: ", kernel->plan->name);
}
