#include "engine/known_faults.h"

#include "base/arithmetic.h"
#include "base/text.h"
#include "engine/features.h"

#include <string.h>

enum {
    NAMES_BYTES = 200
};

static bool is_first_revision(const smf_route *route) {
    const char *revision = strrchr(route->numerics.recipe, '-');
    return revision && strcmp(revision, "-r1") == 0;
}

static bool trusts_indices(const smf_op_desc *op, const smf_route *route) {
    (void)op;
    return !smf_route_reports_indices(route);
}

static bool scales_its_reference(const smf_op_desc *op, const smf_route *route) {
    return is_first_revision(route) && op->softcap == 0;
}

static bool has_coarse_cap(const smf_op_desc *op, const smf_route *route) {
    return is_first_revision(route) && op->softcap > 256;
}

static bool overflows_its_sums(const smf_op_desc *op, const smf_route *route) {
    return is_first_revision(route) && op->input_dtype != SMF_DTYPE_F16;
}

static bool rounds_its_mean(const smf_op_desc *op, const smf_route *route) {
    return is_first_revision(route) && op->norm == SMF_NORM_LAYER && op->input_dtype == SMF_DTYPE_F32;
}

static const struct known_fault {
    smf_op_kind kind;
    bool (*affects)(const smf_op_desc *op, const smf_route *route);
    const char *effect;
} known_faults[] = {
    {SMF_OP_ATTENTION, trusts_indices,
     "a bad length, page or start reads another sequence's keys or writes outside the output, unreported"},
    {SMF_OP_ATTENTION, scales_its_reference, "very large finite scores give 0, Inf or NaN"},
    {SMF_OP_ATTENTION, has_coarse_cap, "a large softcap makes every score inaccurate"},
    {SMF_OP_NORM, overflows_its_sums, "a row whose sum of squares passes 3e38 gives 0"},
    {SMF_OP_NORM, rounds_its_mean, "a row whose values are large and nearly equal gives noise"},
    {SMF_OP_CACHE_WRITE, trusts_indices, "a slot past the cache is dropped, unreported"},
    {SMF_OP_ROTARY, trusts_indices, "a position past the table gives NaN, unreported"},
};

/* The first launch of a route with the fault, or NULL. The CPU's routes launch no kernel, and so have none.
 */
static const smf_launch *faulty_launch(const struct known_fault *fault, const smf_op_plan *op) {
    for (size_t i = 0; op->desc.kind == fault->kind && i < op->route_count; i++)
        if (op->routes[i].launch_count > 0 && fault->affects(&op->desc, &op->routes[i]))
            return op->routes[i].launches;
    return NULL;
}

bool smf_has_known_fault(const smf_op_plan *op) {
    for (size_t i = 0; i < SMF_COUNT_OF(known_faults); i++)
        if (faulty_launch(&known_faults[i], op))
            return true;
    return false;
}

smf_strings smf_known_faults(const smf_target_plan *target, smf_arena *arena) {
    smf_strings messages = {0};
    for (size_t i = 0; i < SMF_COUNT_OF(known_faults); i++) {
        char names[NAMES_BYTES];
        smf_text ops = smf_text_over(names, sizeof names);
        const smf_launch *example = NULL;
        for (size_t j = 0; j < target->op_count; j++) {
            const smf_launch *launch = faulty_launch(&known_faults[i], &target->ops[j]);
            if (launch)
                smf_text_append_item(&ops, ", ", target->ops[j].desc.name);
            example = example ? example : launch;
        }
        if (example)
            smf_strings_add(
                &messages, arena,
                "%s: kernels such as %s have a known fault: %s; rebuild the engine with this release", names,
                target->kernels[example->kernel].name, known_faults[i].effect);
    }
    return messages;
}
