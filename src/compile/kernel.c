#include "compile/kernel.h"

#include "base/arithmetic.h"

#include <string.h>

static const char *const kernel_options[] = {
    "--std=c++17",
    "--no-source-include", /* or files in the working folder could stand in for the headers given */
    "--ptxas-options=--warn-on-spills",
};

/* ptxas schedules up to the register limit and now and then overshoots it by a register or two, where another
 * of its settings does not. These are tried in turn after a spill. None changes a result. */
static const char *const options_after_spills[] = {
    "--ptxas-options=--register-usage-level=4",
    "--ptxas-options=--register-usage-level=0",
};

static smf_status translation_of(smf_kernel_job *job, smf_translation *translation, smf_error *error) {
    const smf_kernel *kernel = job->kernel;
    bool is_custom = smf_kernel_is_custom(kernel);
    const smf_embedded_file *files = is_custom ? kernel->custom.files : job->sources, *source = files;
    while (source && source->name && strcmp(source->name, kernel->source) != 0)
        source++;
    if (!source || !source->name)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                        "smforge %s has no kernel source %s; plan again with it", SMF_VERSION,
                        kernel->source);

    smf_strings options = {0};
    for (size_t i = 0; i < SMF_COUNT_OF(kernel_options); i++)
        smf_strings_add(&options, &job->arena, "%s", kernel_options[i]);
    if (!is_custom) {
        /* A contracted multiply-add would change bits between kernels. */
        smf_strings_add(&options, &job->arena, "--fmad=false");
        smf_strings_add(&options, &job->arena, "-DSMF_ENTRY=%s", kernel->name);
    }
    if (job->spills > 0)
        smf_strings_add(&options, &job->arena, "%s", options_after_spills[job->spills - 1]);
    for (size_t i = 0; i < kernel->defines.count; i++)
        smf_strings_add(&options, &job->arena, "-D%s", kernel->defines.items[i]);
    *translation = (smf_translation){.source = source->text,
                                     .file_name = source->name,
                                     .headers = files,
                                     .target = job->target->cc,
                                     .architecture_specific = kernel->architecture_specific,
                                     .family_specific = kernel->family_specific,
                                     .options = options.items,
                                     .option_count = options.count,
                                     .is_input = is_custom};
    return smf_arena_status(&job->arena, error);
}

bool smf_kernel_is_cached(smf_kernel_job *job) {
    smf_translation translation;
    return translation_of(job, &translation, NULL) == SMF_OK &&
           smf_cache_has(job->cache, job->nvrtc, &translation, &job->arena);
}

static smf_status build(smf_kernel_job *job, smf_error *error) {
    smf_translation translation;
    smf_images images;
    SMF_TRY(translation_of(job, &translation, error));
    SMF_TRY(smf_cache_compile(job->cache, job->nvrtc, &translation, &job->arena, &images, error));
    job->was_cached = images.was_cached;
    job->kernel->cubin = images.cubin;
    job->kernel->ptx = job->target->keep_ptx ? images.ptx : (smf_blob){0};
    return smf_kernel_check(job, &images, error);
}

smf_status smf_kernel_build(smf_kernel_job *job, smf_error *error) {
    smf_status status = build(job, error);
    for (size_t retry = 1; retry == job->spills && retry <= SMF_COUNT_OF(options_after_spills); retry++)
        status = build(job, error);
    if (status != SMF_OK)
        smf_error_prefix(error, "kernel %s for sm_%d: ", job->kernel->name, (int)job->target->cc);
    if (status == SMF_ERROR_INPUT && strstr(error->message, "open source file"))
        smf_error_append(error, "\nList the header's folder under the kernel's include; the toolkit's too, "
                                "unless it lies beside NVRTC.");
    return status;
}
