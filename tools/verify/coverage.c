/* Whether every kernel of a target ran. */
#include "verify/target.h"

#include "internal/calls.h"
#include "internal/support.h"
#include "verify/machine.h"

typedef enum kernel_use {
    UNUSED,
    UNREACHABLE, /* such as a prefill kernel in an engine for one token at a time */
    REACHABLE
} kernel_use;

/* Tries the condition with each size at 1 and at its limit. One with other variables is assumed to hold. */
static bool can_hold(smf_expression when, const smf_op_plan *op) {
    const int64_t limits[] = {op->max_tokens, op->max_tokens, op->max_tokens,
                              smf_min(op->max_tokens, op->max_context), op->max_context};
    smf_scope scope = {.names = {"m", "tokens", "sequences", "max_query_len", "max_kv_len"},
                       .count = SMF_COUNT_OF(limits)};
    smf_program_builder builder = {.scope = &scope};
    SMF_SCOPED_ARENA(arena);
    smf_program program;
    smf_slot result = 0;
    bool holds = !when || smf_program_add(&builder, when, &result, NULL) != SMF_OK ||
                 smf_program_finish(&builder, &arena, &program, NULL) != SMF_OK;
    for (unsigned corner = 0; !holds && corner < 1U << scope.count; corner++) {
        int64_t slots[SMF_SLOTS] = {0};
        for (size_t i = 0; i < scope.count; i++)
            slots[i] = corner >> i & 1 ? limits[i] : 1;
        holds = !smf_program_run(&program, slots) || slots[result];
    }
    return holds;
}

static kernel_use use_in(const smf_op_plan *op, size_t kernel) {
    kernel_use use = UNUSED;
    for (const smf_route *route = op->routes; route < op->routes + op->route_count; route++)
        for (size_t i = 0; i < route->launch_count && use != REACHABLE; i++)
            if (route->launches[i].kernel == kernel)
                use = can_hold(route->launches[i].when, op) ? REACHABLE : UNREACHABLE;
    return use;
}

void verify_check_kernels_ran(const verify_subject *subject, verify_results *results, smf_json kernels) {
    const smf_target_plan *target = subject->target;
    for (size_t i = 0; i < target->kernel_count; i++) {
        kernel_use use = UNUSED;
        for (const smf_op_plan *op = target->ops; op < target->ops + target->op_count; op++)
            if (harness_is_chosen(&subject->options->ops, op->desc.name))
                use = (kernel_use)smf_max(use, use_in(op, i));
        if (use == UNUSED)
            continue;
        const char *name = target->kernels[i].name;
        int64_t launches = verify_watch_launches(name);
        smf_json kernel = smf_json_object(kernels, NULL);
        smf_json_string(kernel, "kernel", name);
        smf_json_integer(kernel, "launches", launches);
        smf_json_bool(kernel, "reachable", use == REACHABLE || launches > 0);
        results->tallies[VERIFY_COVERAGE].compared++;
        if (launches == 0 && use == REACHABLE)
            VERIFY_FAIL(results, VERIFY_COVERAGE, "the kernel %s never ran", name);
    }
}
