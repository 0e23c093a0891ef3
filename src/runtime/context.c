/* Binding an engine to a device. */
#include "runtime/context.h"

#include "base/sized.h"
#include "base/system.h"
#include "base/text.h"
#include "engine/engine.h"
#include "engine/known_faults.h"

#include <stdlib.h>

static smf_status start_backend(smf_context *context, smf_driver *driver, const smf_bind_options *options,
                                smf_error *error) {
    if (context->binding.via != SMF_CODE_CPU)
        return smf_gpu_load(context, driver, options, error);
    if (options->cpu_threads < 0)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "cpu_threads is %d; give 1 or more, or 0 for every CPU",
                        options->cpu_threads);
    return smf_cpu_create(options->cpu_threads ? options->cpu_threads : smf_usable_cpus(), &context->cpu,
                          error);
}

void smf_context_borrow_threads(smf_context *context, smf_thread_team *team, unsigned threads) {
    if (context->cpu)
        smf_cpu_borrow_threads(context->cpu, team, threads);
}

/* Whoever serves an old engine may never run check or inspect on it. */
static void warn_of_known_faults(smf_context *context) {
    for (size_t i = 0; i < context->target->op_count; i++) {
        if (smf_has_known_fault(&context->target->ops[i])) {
            char *warning = context->binding.warning;
            size_t used = strlen(warning);
            smf_format(warning + used, sizeof context->binding.warning - used,
                       "%sthe engine has kernels with known faults, which smforge inspect lists; rebuild it",
                       used ? "; " : "");
            return;
        }
    }
}

static smf_status bind_to_device(smf_context *context, smf_driver *driver,
                                 const smf_device_properties *device, const smf_bind_options *given,
                                 smf_error *error) {
    smf_bind_options options;
    SMF_TRY(smf_sized_read(&options, sizeof options, given, "smf_bind_options", error));
    SMF_TRY(smf_sized_read(&context->device, sizeof context->device, device, "smf_device_properties", error));
    context->binding.struct_size = sizeof context->binding;
    SMF_TRY(smf_engine_check(context->engine, &context->device, &options, &context->binding, error));
    context->device.prefix_continuation_bit_exact = context->binding.prefix_continuation_bit_exact;
    context->target = smf_engine_target(context->engine, context->binding.target);
    warn_of_known_faults(context);
    context->checks_pointers = options.check_pointers && context->binding.via != SMF_CODE_CPU;
    SMF_TRY(start_backend(context, driver, &options, error));

    context->ops = smf_arena_alloc(&context->arena, context->target->op_count, sizeof *context->ops);
    if (!context->ops)
        return SMF_FAIL_MEMORY(error);
    for (size_t i = 0; i < context->target->op_count; i++)
        SMF_TRY(smf_op_bind(context, &context->target->ops[i], &context->ops[i], error));
    return SMF_OK;
}

smf_status smf_context_create(const smf_engine *engine, smf_driver *driver,
                              const smf_device_properties *device, const smf_bind_options *options,
                              smf_context **context, smf_error *error) {
    if (context)
        *context = NULL;
    if (!engine || !device || !context)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "smf_context_create needs an engine, a device and a place for the context");
    smf_context *made = calloc(1, sizeof *made);
    if (!made)
        return SMF_FAIL_MEMORY(error);
    made->engine = smf_engine_retain(engine);
    smf_status status = bind_to_device(made, driver, device, options, error);
    if (status == SMF_OK)
        *context = made;
    else
        smf_context_destroy(made);
    return status;
}

void smf_context_destroy(smf_context *context) {
    if (!context)
        return;
    if (context->driver)
        smf_gpu_unload(context);
    if (context->cpu)
        smf_cpu_destroy(context->cpu);
    smf_engine_close(context->engine);
    smf_arena_release(&context->arena);
    free(context);
}

smf_status smf_context_info(const smf_context *context, smf_device_properties *device, smf_binding *binding,
                            smf_error *error) {
    if (!context)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "the context is NULL; take it from smf_context_create");
    if (device)
        SMF_TRY(smf_sized_write(device, &context->device, sizeof *device, "smf_device_properties", error));
    if (binding)
        SMF_TRY(smf_sized_write(binding, &context->binding, sizeof *binding, "smf_binding", error));
    return SMF_OK;
}

size_t smf_op_count(const smf_context *context) {
    return context ? context->target->op_count : 0;
}

const smf_op *smf_op_at(const smf_context *context, size_t index) {
    return index < smf_op_count(context) ? &context->ops[index] : NULL;
}

smf_status smf_op_find(const smf_context *context, const char *name, const smf_op **op, smf_error *error) {
    if (!context || !name || !op)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "smf_op_find needs a context, a name and a place for the result");
    for (size_t i = 0; i < smf_op_count(context); i++) {
        *op = &context->ops[i];
        if (strcmp((*op)->plan->desc.name, name) == 0)
            return SMF_OK;
    }
    *op = NULL;

    char names[sizeof error->message];
    smf_text list = smf_text_over(names, sizeof names);
    smf_suggestion meant = {.word = name};
    for (size_t i = 0; i < smf_op_count(context); i++) {
        smf_text_append_item(&list, ", ", context->ops[i].plan->desc.name);
        smf_suggestion_offer(&meant, context->ops[i].plan->desc.name);
    }
    if (meant.best)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "the engine has no operation '%s'; did you mean '%s'?",
                        name, meant.best);
    return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "the engine has no operation '%s'; it has: %s", name, names);
}
