/* From a plan to an engine: choose each target's NVRTC, compile every kernel, and pack the result. */
#include "compile/build.h"

#include "base/arithmetic.h"
#include "base/sized.h"
#include "base/text.h"
#include "compile/kernel.h"
#include "compile/toolchain.h"
#include "compile/toolkit_headers.h"
#include "engine/cure.h"
#include "engine/engine.h"
#include "target/cuda_version.h"

typedef struct build {
    smf_plan plan; /* shares all with the caller's but the targets and kernels, which the build fills in */
    const smf_embedded_file *sources;
    smf_toolchain toolchain;
    smf_toolkit_headers toolkit_headers;
    smf_cache cache;
    smf_kernel_job *jobs;
    size_t job_count;
} build;

static smf_status refuse_unsupported(const smf_plan *plan, smf_error *error) {
    if (plan->unsupported.count == 0)
        return SMF_OK;
    smf_error_set(error, SMF_ERROR_UNSUPPORTED, "the engine would compute wrong results, so it is not built");
    for (size_t i = 0; i < plan->unsupported.count; i++)
        smf_error_append(error, "%s %s", i == 0 ? ":" : ";", plan->unsupported.items[i]);
    return SMF_ERROR_UNSUPPORTED;
}

static smf_status choose_nvrtc(build *b, const smf_target_plan *target, smf_nvrtc **nvrtc, smf_error *error) {
    smf_nvrtc_need need;
    SMF_TRY(smf_nvrtc_need_of(target->cc, target->min_driver, &need, error));
    need.is_family_specific = smf_target_is_family_specific(target);
    if (need.min_version < smf_target_oldest_nvrtc(target)) {
        need.min_version = smf_target_oldest_nvrtc(target);
        need.min_version_for = smf_arena_printf(&b->plan.arena, "fp8 on %s", need.min_version_for);
    }
    return smf_toolchain_choose(&b->toolchain, &need, nvrtc, error);
}

static smf_status add_toolkit_headers(build *b, const smf_nvrtc *nvrtc, smf_kernel *kernel,
                                      smf_error *error) {
    if (!kernel->custom.files)
        return SMF_OK;
    const smf_sources *sources = smf_sources_of(kernel->custom.files);
    SMF_SCOPED_WATCH(&b->plan.inputs, &b->plan.arena);
    smf_status status = smf_toolkit_complete(&b->toolkit_headers, nvrtc, &b->plan.arena, &sources, error);
    SMF_TRY(smf_prefix_failure(status, error, "kernel %s: ", kernel->name));
    kernel->custom.files = sources->files;
    return SMF_OK;
}

static void note(const smf_build_options *options, const smf_target_plan *target, const char *text) {
    smf_error line; /* for its escaping */
    smf_error_set(&line, SMF_OK, "sm_%d: %s", (int)target->cc, text);
    if (options->on_note)
        options->on_note(line.message, options->user);
}

/* An NVRTC without family targets has their instructions for one architecture at a time. */
static void narrow_family_code(const smf_build_options *options, smf_target_plan *target) {
    if (target->nvrtc_version >= SMF_FIRST_NVRTC_WITH_FAMILIES || !smf_target_is_family_specific(target))
        return;
    for (smf_kernel *kernel = target->kernels; kernel < target->kernels + target->kernel_count; kernel++)
        kernel->architecture_specific |= kernel->family_specific;
    char text[160];
    smf_format(text, sizeof text,
               "from NVRTC %s, it runs on sm_%d alone; with NVRTC %s or later it serves its family",
               smf_cuda_version_text(target->nvrtc_version).text, (int)target->cc,
               smf_cuda_version_text(SMF_FIRST_NVRTC_WITH_FAMILIES).text);
    note(options, target, text);
}

static smf_status add_jobs(build *b, const smf_build_options *options, smf_target_plan *target,
                           smf_error *error) {
    smf_nvrtc *nvrtc = NULL;
    SMF_TRY(choose_nvrtc(b, target, &nvrtc, error));
    target->nvrtc_version = nvrtc->version;
    target->nvrtc_build_id = nvrtc->build_id;
    target->kernels =
        smf_arena_copy(&b->plan.arena, target->kernels, target->kernel_count, sizeof(smf_kernel));
    SMF_TRY(smf_arena_status(&b->plan.arena, error));
    narrow_family_code(options, target);
    for (size_t i = 0; i < target->kernel_count; i++)
        SMF_TRY(add_toolkit_headers(b, nvrtc, &target->kernels[i], error));
    for (size_t i = 0; i < target->kernel_count; i++)
        b->jobs[b->job_count++] = (smf_kernel_job){.nvrtc = nvrtc,
                                                   .cache = &b->cache,
                                                   .sources = b->sources,
                                                   .target = target,
                                                   .kernel = &target->kernels[i]};
    return SMF_OK;
}

/* A target that only `all` named is left out if NVRTC is installed, but none that knows it. */
static bool leaves_out(build *b, const smf_build_options *options, const smf_target_plan *target) {
    smf_nvrtc_need need;
    smf_nvrtc *nvrtc = NULL;
    if (!target->is_optional || smf_nvrtc_need_of(target->cc, 0, &need, NULL) != SMF_OK ||
        smf_toolchain_choose(&b->toolchain, &need, &nvrtc, NULL) == SMF_OK || b->toolchain.loaded_count == 0)
        return false;
    int newest = 0;
    for (size_t i = 0; i < b->toolchain.loaded_count; i++)
        newest = (int)smf_max(newest, b->toolchain.loaded[i].version);
    char text[128];
    smf_format(text, sizeof text, "left out of 'all', since it needs NVRTC %s and the newest found is %s",
               smf_cuda_version_text(need.min_version).text, smf_cuda_version_text(newest).text);
    note(options, target, text);
    return true;
}

static void choose_targets(build *b, const smf_build_options *options) {
    size_t kept = 0;
    for (const smf_target_plan *target = b->plan.targets; target < b->plan.targets + b->plan.target_count;
         target++) {
        if (leaves_out(b, options, target))
            continue;
        for (size_t i = 0; i < target->notes.count; i++)
            note(options, target, target->notes.items[i]);
        b->plan.targets[kept++] = *target;
    }
    b->plan.target_count = kept;
}

static smf_status run(build *b, const smf_build_options *options, smf_engine **engine, smf_error *error) {
    smf_plan *plan = &b->plan;
    SMF_TRY(smf_cache_open(options, &b->cache, error));
    if (plan->target_count > 0)
        SMF_TRY(smf_toolchain_find(options->nvrtc_path, &b->toolchain, error));
    size_t kernel_count = 0;
    for (size_t i = 0; i < plan->target_count; i++)
        kernel_count += plan->targets[i].kernel_count;
    b->jobs = smf_arena_alloc(&plan->arena, kernel_count, sizeof *b->jobs);
    plan->targets = smf_arena_copy(&plan->arena, plan->targets, plan->target_count, sizeof *plan->targets);
    SMF_TRY(smf_arena_status(&plan->arena, error));

    choose_targets(b, options);
    for (size_t i = 0; i < plan->target_count; i++)
        SMF_TRY(add_jobs(b, options, &plan->targets[i], error));
    SMF_TRY(smf_run_jobs(b->jobs, b->job_count, options, error));
    for (size_t i = 0; options->on_warning && i < b->job_count; i++)
        if (b->jobs[i].warning)
            options->on_warning(b->jobs[i].warning, options->user);
    return smf_engine_from_plan(plan, engine, error);
}

smf_status smf_build_from_sources(const smf_plan *plan, const smf_embedded_file *sources,
                                  const smf_build_options *given, smf_engine **engine, smf_error *error) {
    if (!plan || !engine)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "smf_build needs a plan and a place for the engine");
    *engine = NULL;
    smf_build_options options;
    SMF_TRY(smf_sized_read(&options, sizeof options, given, "smf_build_options", error));
    if (options.jobs < 0)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "jobs is %d; give 1 or more, or 0 for every CPU",
                        options.jobs);
    SMF_TRY(refuse_unsupported(plan, error));

    build b = {.plan = *plan, .sources = sources};
    b.plan.arena = (smf_arena){0};
    /* The toolkit's headers join a copy of the list. */
    b.plan.inputs = (smf_inputs){0};
    smf_inputs_add_all(&b.plan.inputs, &b.plan.arena, &plan->inputs);
    smf_status status = run(&b, &options, engine, error);
    smf_cache_close(&b.cache, &options);
    for (size_t i = 0; i < b.job_count; i++)
        smf_arena_release(&b.jobs[i].arena);
    smf_toolchain_release(&b.toolchain);
    smf_arena_release(&b.plan.arena);
    return status;
}

smf_status smf_build(const smf_plan *plan, const smf_build_options *options, smf_engine **engine,
                     smf_error *error) {
    return smf_build_from_sources(plan, smf_kernel_files, options, engine, error);
}
