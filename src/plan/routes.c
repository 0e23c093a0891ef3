#include "plan/routes.h"

#include "base/arithmetic.h"

#include <string.h>

/* A draft lives in its problem's arena. These copy its parts to the plan's, without spare room, and with one
 * copy of each text: most recur in every operation. */

static void keep_text(smf_arena *arena, const char **text) {
    if (*text)
        *text = smf_arena_share(arena, *text, strlen(*text));
}

static void keep_texts(smf_arena *arena, const char **texts, size_t count) {
    for (size_t i = 0; texts && i < count; i++)
        keep_text(arena, &texts[i]);
}

static const smf_tensor_map *keep_map(smf_arena *arena, smf_tensor_map map) {
    keep_text(arena, &map.base);
    keep_texts(arena, map.dims, SMF_COUNT_OF(map.dims));
    keep_texts(arena, map.byte_strides, SMF_COUNT_OF(map.byte_strides));
    keep_texts(arena, map.box, SMF_COUNT_OF(map.box));
    return smf_arena_copy(arena, &map, 1, sizeof map);
}

static void keep_launch(smf_arena *arena, smf_launch *launch) {
    keep_text(arena, &launch->when);
    keep_texts(arena, launch->grid, SMF_COUNT_OF(launch->grid));
    launch->arguments =
        smf_arena_copy(arena, launch->arguments, launch->argument_count, sizeof(smf_argument));
    for (size_t i = 0; launch->arguments && i < launch->argument_count; i++) {
        smf_argument *argument = &launch->arguments[i];
        keep_text(arena, &argument->value);
        if (argument->map)
            argument->map = keep_map(arena, *argument->map);
    }
}

static smf_route keep_route(smf_arena *arena, const smf_draft *draft) {
    smf_route route = draft->route;
    keep_text(arena, &route.variant);
    keep_text(arena, &route.when);
    keep_text(arena, &route.numerics.recipe);
    keep_text(arena, &route.workspace_bytes);
    keep_text(arena, &route.zeroed_bytes);
    route.launches = smf_arena_copy(arena, draft->launches, route.launch_count, sizeof *route.launches);
    for (size_t i = 0; route.launches && i < route.launch_count; i++)
        keep_launch(arena, &route.launches[i]);
    return route;
}

static smf_kernel keep_kernel(smf_arena *arena, const smf_kernel *drafted) {
    smf_kernel kernel = *drafted;
    keep_text(arena, &kernel.name);
    keep_text(arena, &kernel.source);
    kernel.defines = (smf_strings){0};
    smf_strings_add_all(&kernel.defines, arena, &drafted->defines);
    return kernel;
}

static bool same_kernel(const smf_kernel *a, const smf_kernel *b) {
    bool same = strcmp(a->source, b->source) == 0 && a->defines.count == b->defines.count &&
                a->threads == b->threads && a->shared_bytes == b->shared_bytes;
    for (size_t i = 0; same && i < a->defines.count; i++)
        same = strcmp(a->defines.items[i], b->defines.items[i]) == 0;
    return same;
}

static smf_status add_kernel(const smf_route_list *list, const smf_kernel *kernel, uint32_t *index,
                             smf_error *error) {
    smf_target_plan *target = list->target;
    const smf_kernel *known = smf_target_kernel(target, kernel->name);
    *index = (uint32_t)(known ? (size_t)(known - target->kernels) : target->kernel_count);
    if (known && !same_kernel(known, kernel))
        return SMF_FAIL(error, SMF_ERROR_UNSUPPORTED,
                        "the variant table gives the name %s to two different kernels; "
                        "report this, and exclude the variant meanwhile",
                        kernel->name);
    if (!known)
        SMF_APPEND(list->arena, target->kernels, target->kernel_count, keep_kernel(list->arena, kernel));
    return smf_arena_status(list->arena, error);
}

smf_status smf_route_list_add(const smf_route_list *list, const smf_problem *problem,
                              const smf_candidate *candidate, int64_t min_rows, int64_t max_rows,
                              smf_error *error) {
    smf_arena *arena = list->arena;
    smf_route route = keep_route(arena, &candidate->draft);
    route.min_rows = min_rows;
    route.max_rows = max_rows;
    SMF_TRY(smf_arena_status(problem->arena, error));
    SMF_TRY(smf_arena_status(arena, error));
    for (size_t i = 0; i < route.launch_count; i++)
        SMF_TRY(add_kernel(list, &candidate->draft.kernels[i], &route.launches[i].kernel, error));
    SMF_APPEND(problem->arena, list->op->routes, list->op->route_count, route);
    return smf_arena_status(problem->arena, error);
}

smf_status smf_route_all(const smf_problem *problem, const smf_candidates *candidates,
                         const smf_route_list *list, smf_error *error) {
    const smf_op_plan *op = list->op;
    /* Those with conditions go first, so that the last route takes every call. */
    for (int conditional = 1; conditional >= 0; conditional--)
        for (const smf_candidate *candidate = candidates->items;
             candidate < candidates->items + candidates->count; candidate++)
            if (!candidate->rejection && (candidate->draft.route.when != NULL) == conditional)
                SMF_TRY(smf_route_list_add(list, problem, candidate, 1, op->max_tokens, error));
    return op->route_count && !op->routes[op->route_count - 1].when
               ? SMF_OK
               : smf_explain_no_route(problem, candidates, error);
}
