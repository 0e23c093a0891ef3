/* Choosing among the alternatives of users' own kernels. */
#include "plan/steps.h"

#include "device/requirements.h"

#include <string.h>

static smf_status check_is_listed(const smf_alternative *alternative, smf_compute_capability cc,
                                  smf_error *why) {
    for (size_t i = 0; i < alternative->target_count; i++)
        if (alternative->targets[i] == cc)
            return SMF_OK;
    if (alternative->target_count == 0)
        return SMF_OK;
    smf_error_set(why, SMF_ERROR_UNSUPPORTED, "it is only for");
    for (size_t i = 0; i < alternative->target_count; i++)
        smf_error_append(why, "%s sm_%d", i > 0 ? "," : "", (int)alternative->targets[i]);
    return SMF_ERROR_UNSUPPORTED;
}

static smf_status check_suits(const smf_alternative *alternative, const smf_target_spec *target,
                              smf_error *why) {
    SMF_TRY(check_is_listed(alternative, target->cc, why));
    SMF_TRY(smf_requirements_check(alternative->require, &target->device, why));
    /* The suffix 'a' came with sm_90, as clusters did. */
    if (alternative->architecture_specific &&
        !(smf_architecture_find(target->cc)->features & SMF_FEATURE_CLUSTERS))
        return SMF_FAIL(why, SMF_ERROR_UNSUPPORTED, "it is architecture_specific, and there is no sm_%da",
                        (int)target->cc);
    if (alternative->shared_bytes > (int64_t)target->device.shared_memory_optin_bytes)
        return SMF_FAIL(why, SMF_ERROR_UNSUPPORTED, "it needs %d B of shared memory, %lld allowed",
                        alternative->shared_bytes, (long long)target->device.shared_memory_optin_bytes);
    return SMF_OK;
}

static void reject(smf_custom_part *part, const smf_alternative *alternative, const char *reason,
                   size_t number, smf_arena *arena) {
    const char *name = smf_arena_printf(arena, "alternative %zu (%s in %s)", number, alternative->entry,
                                        alternative->files->name);
    SMF_APPEND(arena, part->rejections, part->rejection_count, {name, smf_arena_strdup(arena, reason)});
}

static void take(smf_kernel *kernel, const smf_alternative *alternative, size_t number) {
    kernel->source = alternative->files->name;
    kernel->defines = alternative->defines;
    kernel->architecture_specific = alternative->architecture_specific;
    kernel->shared_bytes = alternative->shared_bytes;
    kernel->custom.entry = alternative->entry;
    kernel->custom.alternative = (int32_t)number;
    kernel->custom.require = alternative->require;
    kernel->custom.files = alternative->files;
}

static smf_status choose(const smf_alternatives *all, const smf_target_spec *target, smf_arena *arena,
                         smf_kernel *kernel, smf_error *error) {
    smf_custom_part *part = &kernel->custom;
    size_t number = 0;
    for (const smf_alternative *alternative = all->items; alternative < all->items + all->count;
         alternative++) {
        if (strcmp(alternative->name, kernel->name) != 0)
            continue;
        number++;
        smf_error why;
        if (check_suits(alternative, target, &why) != SMF_OK)
            reject(part, alternative, why.message, number, arena);
        else if (part->entry)
            reject(part, alternative, "an earlier one suits too", number, arena);
        else
            take(kernel, alternative, number);
    }
    if (part->entry || arena->failed)
        return smf_arena_status(arena, error);
    smf_error_set(error, SMF_ERROR_UNSUPPORTED,
                  "kernel %s has nothing that suits sm_%d; add an alternative for it, or drop the target",
                  kernel->name, (int)target->cc);
    for (size_t i = 0; i < part->rejection_count; i++)
        smf_error_append(error, "\n  %s: %s", part->rejections[i].variant, part->rejections[i].reason);
    return SMF_ERROR_UNSUPPORTED;
}

static smf_status plan_target(const smf_alternatives *all, const smf_target_spec *spec, smf_arena *arena,
                              smf_target_plan *target, smf_error *error) {
    smf_kernel *kernels = smf_arena_alloc(arena, target->kernel_count + all->count, sizeof *kernels);
    if (!kernels)
        return SMF_FAIL_MEMORY(error);
    for (size_t i = 0; i < target->kernel_count; i++)
        kernels[i] = target->kernels[i];
    target->kernels = kernels;
    for (size_t i = 0; i < all->count; i++) {
        const smf_kernel *known = smf_target_kernel(target, all->items[i].name);
        if (known && !smf_kernel_is_custom(known))
            return SMF_FAIL(error, SMF_ERROR_INPUT,
                            "kernel %s has the name of one of smforge's own on sm_%d; rename it", known->name,
                            (int)target->cc);
        if (known)
            continue;
        kernels[target->kernel_count].name = all->items[i].name;
        SMF_TRY(choose(all, spec, arena, &kernels[target->kernel_count++], error));
    }
    return SMF_OK;
}

smf_status smf_plan_custom_kernels(const smf_build_spec *spec, smf_plan *plan, smf_error *error) {
    smf_alternatives all = smf_alternatives_copy(&spec->custom_kernels, &plan->arena);
    SMF_TRY(smf_arena_status(&plan->arena, error));
    for (size_t i = 0; all.count > 0 && i < plan->target_count; i++)
        SMF_TRY(plan_target(&all, &spec->targets[i], &plan->arena, &plan->targets[i], error));
    return SMF_OK;
}
