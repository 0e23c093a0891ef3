/* What a target's plan should tell its reader. */
#include "plan/steps.h"

#include "config/document/document.h"
#include "plan/problem.h"

#include <fnmatch.h>
#include <string.h>

enum {
    MAX_UNKNOWN_VARIANTS_NAMED = 64
};

static bool has_plain_route(const smf_op_plan *op) {
    for (size_t i = 0; i < op->route_count; i++)
        if (op->routes[i].numerics.mma == SMF_MMA_NONE)
            return true;
    return false;
}

/* A NULL cause if every route that could have tensor cores does. */
static smf_obstacle why_plain(const smf_target_spec *spec, const smf_op_plan *op, smf_arena *arena) {
    if (!smf_kind_has_tensor_cores(op->desc.kind) || !has_plain_route(op))
        return (smf_obstacle){NULL, NULL};
    smf_problem problem = smf_problem_of(spec, &op->desc, arena);
    if (!problem.tensor_cores)
        return smf_tensor_core_obstacle(&problem);
    return (smf_obstacle){"the tensor-core variants were rejected", "smforge plan --explain says why"};
}

/* One warning for each cause, naming all the operations that it affects. */
static void warn_about_plain_routes(const smf_target_spec *spec, smf_arena *arena, smf_target_plan *target) {
    smf_obstacle *obstacles = smf_arena_alloc(arena, target->op_count, sizeof *obstacles);
    if (!obstacles)
        return;
    for (size_t i = 0; i < target->op_count; i++)
        obstacles[i] = why_plain(spec, &target->ops[i], arena);
    for (size_t i = 0; i < target->op_count; i++) {
        smf_obstacle obstacle = obstacles[i];
        if (!obstacle.cause)
            continue;
        char buffer[256];
        smf_text names = smf_text_over(buffer, sizeof buffer);
        for (size_t j = i; j < target->op_count; j++) {
            if (obstacles[j].cause && strcmp(obstacles[j].cause, obstacle.cause) == 0 &&
                strcmp(obstacles[j].cure, obstacle.cure) == 0) {
                smf_text_append_item(&names, ", ", target->ops[j].desc.name);
                obstacles[j].cause = NULL;
            }
        }
        bool is_expected = spec->expects_f32 && target->ops[i].desc.input_dtype == SMF_DTYPE_F32;
        smf_strings_add(is_expected ? &target->notes : &target->warnings, arena,
                        "%s%s: slow plain kernels, because %s; %s", buffer,
                        names.length >= sizeof buffer ? "..." : "", obstacle.cause, obstacle.cure);
    }
}

static void warn_about_idle_exclusion(const char *pattern, smf_arena *arena, smf_target_plan *target) {
    smf_suggestion suggestion = {.word = pattern};
    for (const smf_op_plan *op = target->ops; op < target->ops + target->op_count; op++) {
        for (size_t i = 0; i < op->rejection_count; i++) {
            if (fnmatch(pattern, op->rejections[i].variant, 0) == 0)
                return;
            smf_suggestion_offer(&suggestion, op->rejections[i].variant);
        }
        for (size_t i = 0; i < op->route_count; i++)
            smf_suggestion_offer(&suggestion, op->routes[i].variant);
    }
    smf_strings_add(&target->warnings, arena, "exclude: '%s' matches no variant; %s%s", pattern,
                    suggestion.best ? "the nearest is " : "smforge plan --explain lists them",
                    suggestion.best ? suggestion.best : "");
}

/* The first card other than the planned one whose times ranked an operation, or NULL. */
static const char *other_timed_card(const smf_target_spec *spec, const smf_timings *timings) {
    for (const smf_op_desc *op = spec->ops; op < spec->ops + spec->op_count; op++) {
        char shape[SMF_TIMINGS_SHAPE_SIZE];
        smf_timings_shape(op, shape);
        for (size_t i = 0; i < timings->count; i++) {
            const smf_timing *timing = &timings->items[i];
            if (timing->cc == spec->cc && strcmp(timing->shape, shape) == 0 &&
                strcmp(timing->device, spec->device.name) != 0)
                return timing->device;
        }
    }
    return NULL;
}

/* The routes and the rejections together name every variant of the operation's kind and type. */
static bool knows_variant(const smf_op_plan *op, smf_suggestion *variant) {
    for (size_t i = 0; i < op->route_count + op->rejection_count; i++) {
        const char *name =
            i < op->route_count ? op->routes[i].variant : op->rejections[i - op->route_count].variant;
        if (strcmp(name, variant->word) == 0)
            return true;
        smf_suggestion_offer(variant, name);
    }
    return false;
}

/* Times for other targets and shapes do not bear on this plan, and may be meant for another release. */
static void warn_about_unknown_variants(const smf_timings *timings, smf_arena *arena,
                                        smf_target_plan *target) {
    const char *named[MAX_UNKNOWN_VARIANTS_NAMED];
    size_t count = 0;
    for (const smf_op_plan *op = target->ops; op < target->ops + target->op_count; op++) {
        char shape[SMF_TIMINGS_SHAPE_SIZE];
        smf_timings_shape(&op->desc, shape);
        for (size_t i = 0; i < timings->count; i++) {
            const smf_timing *timing = &timings->items[i];
            smf_suggestion variant = {.word = timing->variant};
            if (timing->cc != target->cc || strcmp(timing->shape, shape) != 0 ||
                smf_strings_contain(&(smf_strings){named, count}, timing->variant) ||
                knows_variant(op, &variant))
                continue;
            if (count == MAX_UNKNOWN_VARIANTS_NAMED) {
                smf_strings_add(&target->warnings, arena,
                                "the timing file has more unknown variants than those named; run smforge "
                                "tune again");
                return;
            }
            named[count++] = timing->variant;
            smf_strings_add(&target->warnings, arena,
                            "the timing file's variant '%s' for %s is unknown%s%s%s, so its times are "
                            "ignored; correct the name, or run smforge tune again",
                            smf_shown(timing->variant).text, op->desc.name,
                            variant.best ? " (the nearest is " : "", variant.best ? variant.best : "",
                            variant.best ? ")" : "");
        }
    }
}

void smf_warn_about_target(const smf_target_spec *spec, const smf_timings *timings, smf_arena *arena,
                           smf_target_plan *target) {
    warn_about_plain_routes(spec, arena, target);
    const char *card = timings && spec->names_device ? other_timed_card(spec, timings) : NULL;
    if (card)
        smf_strings_add(
            &target->warnings, arena,
            "the timings were measured on %s, and the plan is for %s; run smforge tune on that card, "
            "or name the measured one in targets",
            smf_shown(card).text, spec->device.name);
    if (timings)
        warn_about_unknown_variants(timings, arena, target);
    for (size_t i = 0; i < spec->exclude.count; i++)
        if (!smf_excludes_tcgen05(spec->exclude.items[i])) /* it may leave no such variant to reject */
            warn_about_idle_exclusion(spec->exclude.items[i], arena, target);
}
