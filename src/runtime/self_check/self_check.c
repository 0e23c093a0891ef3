/* Which trials a context gets, and what a user is told of one that fails. */
#include "runtime/self_check/self_check.h"

#include "base/arithmetic.h"
#include "base/text.h"
#include "runtime/self_check/trial.h"
#include "target/cuda_version.h"

#include <stdlib.h>

enum {
    MOST_TRIAL_BYTES = 256 << 20,
    NAMES_BYTES = 600,
};

static const smf_trial_form forms[] = {
    {SMF_TRIAL_TILES, 16, .is_on_one_sm = true}, {SMF_TRIAL_TILES, 16, .is_bare = true},
    {SMF_TRIAL_FEW, 16, .is_in_f32 = true},      {SMF_TRIAL_PREFILL, 16, .is_for_experts = true},
    {SMF_TRIAL_DECODE, 16, .is_spare = true},    {SMF_TRIAL_PREFILL, 16, .is_spare = true},
    {SMF_TRIAL_TILES, 256, .is_spare = true},    {SMF_TRIAL_TILES, 1, .is_spare = true},
};

/* A route, and the largest of the operations that take it with the same kernels. */
typedef struct subject {
    const smf_op_plan *op;
    const smf_route *route;
    smf_trial *trials[SMF_COUNT_OF(forms)];
    size_t trial_count;
} subject;

typedef struct schedule {
    smf_context *context;
    smf_arena *arena;
    subject *subjects;
    size_t count;
    size_t image_bytes, result_bytes, device_bytes; /* the most that any trial takes */
} schedule;

smf_status smf_self_check_is_wanted(const smf_driver *driver, smf_self_check option, bool *is_wanted,
                                    smf_error *error) {
    if (option != SMF_SELF_CHECK_DEFAULT) {
        *is_wanted = option == SMF_SELF_CHECK_ON;
        return *is_wanted || option == SMF_SELF_CHECK_OFF
                   ? SMF_OK
                   : SMF_FAIL(error, SMF_ERROR_ARGUMENT, "self_check is %d; give an smf_self_check",
                              (int)option);
    }
    const char *text = secure_getenv("SMFORGE_SELF_CHECK");
    *is_wanted = text && *text ? strcmp(text, "1") == 0 : driver->is_hardware;
    if (text && *text && !*is_wanted && strcmp(text, "0") != 0)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT, "SMFORGE_SELF_CHECK is '%s'; set it to 1 or 0", text);
    return SMF_OK;
}

/* A flag or a choice may send one kernel down another branch, as a layer norm does the RMS norm's. */
static bool runs_same_code(const subject *a, const subject *b) {
    if (a->op->desc.kind != b->op->desc.kind || a->route->launch_count != b->route->launch_count ||
        strcmp(a->route->variant, b->route->variant) != 0)
        return false;
    for (size_t i = 0; i < a->route->launch_count; i++)
        if (a->route->launches[i].kernel != b->route->launches[i].kernel)
            return false;
    for (const smf_field *field = smf_kind_of(a->op->desc.kind)->fields; field->member.name; field++)
        if (field->type != SMF_FIELD_INTEGER && field->type != SMF_FIELD_REAL &&
            smf_field_get(field, &a->op->desc) != smf_field_get(field, &b->op->desc))
            return false;
    return true;
}

static double size_of(const smf_op_plan *op) {
    double size = (double)op->max_tokens;
    for (const smf_field *field = smf_kind_of(op->desc.kind)->fields; field->member.name; field++)
        if (field->type == SMF_FIELD_INTEGER && !field->is_advisory)
            size *= 1 + smf_field_get(field, &op->desc);
    return size;
}

static void add_subject(schedule *all, subject offered) {
    for (subject *known = all->subjects; known < all->subjects + all->count; known++) {
        if (runs_same_code(known, &offered)) {
            *known = size_of(offered.op) > size_of(known->op) ? offered : *known;
            return;
        }
    }
    all->subjects[all->count++] = offered;
}

static smf_status choose_subjects(schedule *all, smf_error *error) {
    const smf_target_plan *target = all->context->target;
    size_t routes = 0;
    for (size_t i = 0; i < target->op_count; i++)
        routes += target->ops[i].route_count;
    all->subjects = smf_arena_alloc(all->arena, routes, sizeof *all->subjects);
    if (!all->subjects)
        return SMF_FAIL_MEMORY(error);
    for (const smf_op_plan *op = target->ops; op < target->ops + target->op_count; op++)
        for (const smf_route *route = op->routes; route < op->routes + op->route_count; route++)
            add_subject(all, (subject){op, route, .trial_count = 0});
    return SMF_OK;
}

static void keep_trial(schedule *all, subject *own, smf_trial *trial) {
    own->trials[own->trial_count++] = trial;
    int64_t image = (int64_t)trial->image_bytes;
    all->image_bytes = (size_t)smf_max((int64_t)all->image_bytes, image);
    all->result_bytes = (size_t)smf_max((int64_t)all->result_bytes, image - (int64_t)trial->written_offset);
    all->device_bytes = (size_t)smf_max((int64_t)all->device_bytes, image + (int64_t)trial->workspace_bytes);
}

static void warn_unchecked(smf_binding *binding, const subject *own) {
    size_t used = strlen(binding->warning);
    smf_format(binding->warning + used, sizeof binding->warning - used,
               "%sthe self-check has no small case for %s of %s, so run smforge verify --on gpu",
               used ? "; " : "", own->route->variant, own->op->desc.name);
}

static smf_status choose_trials(schedule *all, subject *own, smf_error *error) {
    const smf_op_desc *desc = &own->op->desc;
    bool sorts_experts = desc->n && desc->experts && desc->grouping != SMF_GROUPING_BY_HEAD;
    unsigned missing = (1U << own->route->launch_count) - 1;
    for (const smf_trial_form *form = forms; form < forms + SMF_COUNT_OF(forms); form++) {
        if ((form->is_spare && !missing) || (form->is_for_experts && !sorts_experts))
            continue;
        smf_trial *trial = smf_arena_alloc(all->arena, 1, sizeof *trial);
        if (!trial)
            return SMF_FAIL_MEMORY(error);
        trial->form = form;
        SMF_TRY(smf_trial_lay_out(trial, all->context, own->op, own->route, all->arena, error));
        bool fits = trial->workspace_bytes <= MOST_TRIAL_BYTES &&
                    trial->image_bytes <= MOST_TRIAL_BYTES - trial->workspace_bytes;
        if (fits && (trial->launched & (form->is_spare ? missing : ~0U))) {
            keep_trial(all, own, trial);
            missing &= ~trial->launched;
        }
    }
    if (own->trial_count == 0)
        warn_unchecked(&all->context->binding, own);
    return SMF_OK;
}

/* Puts the trial's variant and kernels before what went wrong. */
static void blame(const smf_context *context, const smf_trial *trial, smf_error *error) {
    const smf_route *route = trial->plan.routes;
    char buffer[NAMES_BYTES];
    smf_text kernels = smf_text_over(buffer, sizeof buffer);
    for (size_t i = 0; i < route->launch_count; i++)
        if (trial->launched >> i & 1)
            smf_text_append_item(&kernels, ", ", context->target->kernels[route->launches[i].kernel].name);
    smf_error_prefix(error, "%s: the variant %s, which launches %s, fails its self-check on %s: ",
                     trial->plan.desc.name, route->variant, buffer, context->device.name);
}

static void append_cure(const smf_context *context, const char *variants, bool blames_tcgen05,
                        smf_error *error) {
    const smf_target_plan *target = context->target;
    smf_error_append(error, "; NVRTC %s built this sm_%d code",
                     smf_cuda_version_text(target->nvrtc_version).text, (int)target->cc);
    if (context->binding.via == SMF_CODE_PTX)
        smf_error_append(error, ", and the driver for CUDA %s compiled its PTX; update the driver, or",
                         smf_cuda_version_text(context->driver->version).text);
    else
        smf_error_append(error, ", so");
    smf_error_append(error,
                     " rebuild with another NVRTC (SMFORGE_NVRTC), or with `exclude: [%s]` in the profile",
                     variants);
    if (blames_tcgen05)
        smf_error_append(error, "; `exclude: [\"*tcgen05*\"]` goes back to mma.sync altogether");
    smf_error_append(error, "; if `smforge verify --on gpu` passes, the check is at fault, and "
                            "SMFORGE_SELF_CHECK=0 skips it");
}

/* After these a CUDA context is lost. */
static bool is_kernel_fault(const smf_error *error) {
    return error->status == SMF_ERROR_DRIVER && (error->driver_result == CUDA_ERROR_ILLEGAL_ADDRESS ||
                                                 error->driver_result == CUDA_ERROR_LAUNCH_TIMEOUT ||
                                                 (error->driver_result >= CUDA_ERROR_HARDWARE_STACK_ERROR &&
                                                  error->driver_result <= CUDA_ERROR_LAUNCH_FAILED));
}

/* It goes on after a wrong result, so that one rebuild can leave out every wrong variant. */
static smf_status run_trials(const schedule *all, const smf_trial_bed *bed, smf_error *error) {
    smf_strings wrong = {0};
    smf_error first = {0};
    bool is_lost = false, blames_tcgen05 = false;
    for (const subject *own = all->subjects; !is_lost && own < all->subjects + all->count; own++) {
        for (size_t i = 0; !is_lost && i < own->trial_count; i++) {
            smf_error failure = {0};
            if (smf_trial_run(own->trials[i], bed, &failure) == SMF_OK)
                continue;
            is_lost = is_kernel_fault(&failure);
            if (!is_lost && failure.status != SMF_ERROR_UNSUPPORTED) {
                smf_error_prefix(&failure, "the self-check of %s could not run: ", own->route->variant);
                return smf_error_copy(error, &failure);
            }
            if (first.status == SMF_OK) {
                blame(all->context, own->trials[i], &failure);
                first = failure;
            }
            smf_strings_add_new(&wrong, all->arena, own->route->variant);
            blames_tcgen05 |= own->route->numerics.mma == SMF_MMA_TCGEN05;
        }
    }
    if (first.status == SMF_OK)
        return SMF_OK;
    char buffer[NAMES_BYTES];
    smf_text variants = smf_text_over(buffer, sizeof buffer);
    for (size_t i = 0; i < wrong.count; i++)
        smf_text_append_item(&variants, ", ", wrong.items[i]);
    append_cure(all->context, buffer, blames_tcgen05, &first);
    return smf_error_copy(error, &first);
}

static smf_status open_bed(const schedule *all, smf_trial_bed *bed, smf_error *error) {
    SMF_TRY(smf_cpu_create(1, &bed->cpu, error));
    bed->image = aligned_alloc(SMF_WORKSPACE_ALIGNMENT, all->image_bytes + all->result_bytes);
    if (!bed->image)
        return SMF_FAIL_MEMORY(error);
    bed->results = bed->image + all->image_bytes;
    smf_status status = SMF_CU(all->context->driver, error, cuMemAlloc_v2, &bed->memory, all->device_bytes);
    return smf_prefix_failure(
        status, error, "the self-check needs %zu bytes of device memory, unless SMFORGE_SELF_CHECK is 0: ",
        all->device_bytes);
}

static void close_bed(const smf_driver *driver, smf_trial_bed *bed) {
    if (bed->memory) {
        driver->cuStreamSynchronize(bed->stream); /* a failure may have left work in flight */
        driver->cuMemFree_v2(bed->memory);
    }
    free(bed->image);
    smf_cpu_destroy(bed->cpu);
}

smf_status smf_self_check_run(smf_context *context, CUstream stream, smf_error *error) {
    SMF_SCOPED_ARENA(arena);
    schedule all = {context, &arena, .count = 0};
    SMF_TRY(choose_subjects(&all, error));
    for (size_t i = 0; i < all.count; i++)
        SMF_TRY(choose_trials(&all, &all.subjects[i], error));
    if (all.device_bytes == 0)
        return SMF_OK;
    smf_trial_bed bed = {.stream = stream};
    smf_status status = open_bed(&all, &bed, error);
    if (status == SMF_OK)
        status = run_trials(&all, &bed, error);
    close_bed(context->driver, &bed);
    return status;
}
