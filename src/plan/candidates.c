#include "plan/candidates.h"

#include "plan/problem.h"

#include <fnmatch.h>

enum {
    TEXT_BYTES = 256
};

/* Each why_* gives the reason to reject a candidate, or NULL. */

static const char *why_instructions_are_missing(const smf_problem *problem, const smf_variant *variant) {
    if (variant->family->tensor_cores && !problem->tensor_cores)
        return smf_tensor_core_obstacle(problem).cause;
    char buffer[TEXT_BYTES];
    smf_text names = smf_text_over(buffer, sizeof buffer);
    unsigned missing = variant->family->features & ~problem->architecture->features;
    for (unsigned feature = 1; feature <= missing; feature <<= 1)
        if (missing & feature)
            smf_text_append_item(&names, ", ", smf_feature_name((smf_feature)feature));
    if (!missing && (variant->family->features & SMF_FEATURE_TCGEN05) && !smf_has_tcgen05(problem))
        return smf_planned_features(problem->architecture, problem->device) & SMF_FEATURE_TCGEN05
                   ? "excluded by the profile, with all of tcgen05"
                   : "tcgen05 kernels are for the targets sm_100, sm_103 and sm_110, on cards of their "
                     "families";
    return missing ? smf_arena_printf(problem->arena, "needs %s, which %s lacks", buffer,
                                      problem->architecture->name)
                   : NULL;
}

static const char *why_it_does_not_fit(const smf_problem *problem, const smf_draft *draft) {
    int allowed = problem->sm.shared_bytes_per_block;
    for (size_t i = 0; i < draft->route.launch_count; i++) {
        const smf_kernel *kernel = &draft->kernels[i];
        if (kernel->shared_bytes > allowed)
            return smf_arena_printf(problem->arena, "tile needs %d B of shared memory, %d allowed",
                                    kernel->shared_bytes, allowed);
        if (smf_blocks_per_sm(problem, kernel->threads, kernel->register_budget, kernel->shared_bytes) < 1)
            return smf_arena_printf(problem->arena, "%d threads of %d registers do not fit an SM's %d",
                                    kernel->threads, kernel->register_budget, problem->sm.registers);
    }
    return NULL;
}

static const char *why_bits_would_differ(const smf_problem *problem, const smf_numerics *numerics) {
    smf_numerics exact = smf_variant_table_of(problem->op->kind)->exact_numerics(problem);
    smf_dtype input = problem->op->input_dtype;
    if (!problem->target->bit_exact || smf_numerics_agree(numerics, &exact, input, problem->target->cc))
        return NULL;
    char own[TEXT_BYTES], required[TEXT_BYTES];
    smf_numerics_format(numerics, input, problem->target->cc, own, sizeof own);
    smf_numerics_format(&exact, input, problem->target->cc, required, sizeof required);
    return smf_arena_printf(
        problem->arena, "its numerics are %s, and prefix_continuation_bit_exact requires %s", own, required);
}

static const char *why_profile_excludes(const smf_problem *problem, const char *name) {
    const smf_strings *patterns = &problem->target->exclude;
    for (size_t i = 0; i < patterns->count; i++)
        if (fnmatch(patterns->items[i], name, 0) == 0)
            return smf_arena_printf(problem->arena, "excluded by the profile ('%s')", patterns->items[i]);
    return NULL;
}

static const char *examine(const smf_problem *problem, smf_candidate *candidate) {
    const smf_variant *variant = candidate->variant;
    const char *reason = why_instructions_are_missing(problem, variant);
    if (!reason)
        reason = variant->family->objection(variant, problem);
    if (reason)
        return reason;

    smf_draft *draft = &candidate->draft;
    *draft = (smf_draft){.arena = problem->arena, .route.variant = candidate->name};
    variant->family->describe(variant, problem, draft);
    draft->route.numerics = variant->family->numerics(variant, problem);
    reason = why_it_does_not_fit(problem, draft);
    candidate->is_too_large = reason != NULL;
    if (!reason)
        reason = why_bits_would_differ(problem, &draft->route.numerics);
    if (reason)
        return reason;
    reason = why_profile_excludes(problem, candidate->name);
    candidate->is_excluded = reason != NULL;
    return reason;
}

smf_status smf_candidates_find(const smf_problem *problem, smf_candidates *candidates, smf_error *error) {
    const smf_variant_table *table = smf_variant_table_of(problem->op->kind);
    smf_candidate *items = smf_arena_alloc(problem->arena, table->variant_count, sizeof *items);
    if (!items)
        return SMF_FAIL_MEMORY(error);
    size_t i = 0;
    for (const smf_variant *variant = table->variants; variant < table->variants + table->variant_count;
         variant++) {
        if (table->applies && !table->applies(variant, problem->op))
            continue;
        char buffer[TEXT_BYTES];
        smf_text name = smf_text_over(buffer, sizeof buffer);
        variant->family->name(variant, problem, &name);
        items[i].variant = variant;
        items[i].name = smf_arena_strdup(problem->arena, buffer);
        items[i].rejection = examine(problem, &items[i]);
        i++;
    }
    *candidates = (smf_candidates){items, i};
    return smf_arena_status(problem->arena, error);
}

smf_status smf_explain_no_route(const smf_problem *problem, const smf_candidates *candidates,
                                smf_error *error) {
    const char *relax =
        problem->target->bit_exact
            ? ", or set prefix_continuation_bit_exact: false to allow variants with other numerics"
            : "";
    const smf_candidate *too_large = NULL;
    for (const smf_candidate *next = candidates->items; next < candidates->items + candidates->count;
         next++) {
        if (next->is_excluded)
            return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                            "no variant is left for every call, since %s is %s; narrow exclude%s", next->name,
                            next->rejection, relax);
        too_large = next->is_too_large ? next : too_large;
    }
    if (too_large)
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED, "no variant fits %s (%s: %s); plan for a larger card%s",
                        problem->device->name, too_large->name, too_large->rejection, relax);
    smf_error_set(error, SMF_ERROR_UNSUPPORTED, "no variant can compute it; change its shape or type");
    for (size_t i = 0; i < candidates->count; i++)
        if (candidates->items[i].rejection && !candidates->items[i].variant->family->tensor_cores)
            smf_error_append(error, "\n  %s: %s", candidates->items[i].name, candidates->items[i].rejection);
    return SMF_ERROR_UNSUPPORTED;
}
