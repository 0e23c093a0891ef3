/* What a decoded plan must satisfy before anything relies on it. */
#include "base/arithmetic.h"
#include "base/text.h"
#include "engine/route_program.h"
#include "engine/screen.h"
#include "ops/desc.h"
#include "target/spelling.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MIN_CC = 10,
    MAX_CC = 9999,
    MAX_NAME_BYTES = 240, /* so that NAME.cubin is still a valid file name */
    MAX_THREADS = 1024,
    MAX_SHARED_BYTES = 1 << 24,
    MAX_ALIGNMENT = 256,
};

#define INVALID(error, ...) SMF_FAIL(error, SMF_ERROR_INPUT, __VA_ARGS__)
#define REQUIRE_RANGE(owner, member, low, high)                                                              \
    SMF_TRY(check_range(#member, (owner)->member, low, high, error))

static smf_status check_range(const char *name, int64_t value, int64_t low, int64_t high, smf_error *error) {
    if (value >= low && value <= high)
        return SMF_OK;
    return INVALID(error, "%s is %" PRId64 ", outside %" PRId64 " to %" PRId64, name, value, low, high);
}

/* Prefixes a failure's message with the part of the plan in which it lies. */
static smf_status within(const char *part, const char *name, smf_status status, smf_error *error) {
    if (status == SMF_ERROR_INPUT)
        smf_error_prefix(error, "%s %.100s: ", part, name);
    return status;
}

static smf_status check_name(const char *name, smf_error *error) {
    if (smf_is_plain_name(name, MAX_NAME_BYTES))
        return SMF_OK;
    return INVALID(error, "a name must be 1 to %d letters, digits, '_', '.' and '-'", MAX_NAME_BYTES);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Refuses duplicate names in an array of structs. offset is that of the name pointer in each struct. */
static smf_status check_names_differ(const char *parts, const void *items, size_t count, size_t size,
                                     size_t offset, smf_error *error) {
    const char **names = calloc(count + 1, sizeof *names);
    if (!names)
        return SMF_FAIL_MEMORY(error);
    for (size_t i = 0; i < count; i++)
        names[i] = *(const char *const *)((const char *)items + i * size + offset);
    qsort(names, count, sizeof *names, compare_names);
    const char *repeated = NULL;
    for (size_t i = 1; i < count && !repeated; i++)
        repeated = strcmp(names[i - 1], names[i]) == 0 ? names[i] : NULL;
    free(names);
    return repeated ? INVALID(error, "two %s are named %s", parts, repeated) : SMF_OK;
}

static smf_status check_kernel(const smf_kernel *kernel, smf_error *error) {
    SMF_TRY(check_name(kernel->name, error));
    SMF_TRY(check_name(smf_kernel_entry(kernel), error));
    REQUIRE_RANGE(kernel, threads, !smf_kernel_is_custom(kernel), MAX_THREADS);
    REQUIRE_RANGE(kernel, shared_bytes, 0, MAX_SHARED_BYTES);
    REQUIRE_RANGE(kernel, static_shared_bytes, 0, MAX_SHARED_BYTES);
    if (!kernel->cubin.bytes && !kernel->ptx.bytes)
        return INVALID(error, "it has neither a cubin nor PTX");
    return SMF_OK;
}

/* Cuts a rule's message at its semicolon, since the advice after that applies only to profiles. */
static smf_status check_desc(const smf_op_desc *desc, smf_error *error) {
    SMF_TRY(check_name(desc->name, error));
    smf_error problem;
    return smf_desc_check_settled(desc, &problem) == SMF_OK
               ? SMF_OK
               : INVALID(error, "%.*s", (int)strcspn(problem.message, ";"), problem.message);
}

static smf_status check_route(const smf_route *route, const smf_scope *scope, const smf_target_plan *target,
                              smf_error *error) {
    REQUIRE_RANGE(route, max_rows, smf_max(route->min_rows, 1), INT64_MAX);
    REQUIRE_RANGE(route, numerics.mma, SMF_MMA_NONE, SMF_MMA_WARP_SCALED);
    if (target->cc != SMF_CC_NONE && route->launch_count == 0)
        return INVALID(error, "it launches nothing");
    for (size_t i = 0; i < route->launch_count; i++) {
        const smf_launch *launch = &route->launches[i];
        REQUIRE_RANGE(launch, kernel, 0, (int64_t)target->kernel_count - 1);
        if (smf_kernel_is_custom(&target->kernels[launch->kernel]))
            return INVALID(error, "it launches a user's kernel");
    }
    SMF_SCOPED_ARENA(scratch);
    smf_route_program program;
    return smf_route_compile(route, scope, &scratch, &program, error);
}

static smf_status check_op(const smf_op_plan *op, const smf_target_plan *target, smf_error *error) {
    SMF_TRY(check_desc(&op->desc, error));
    REQUIRE_RANGE(op, max_tokens, 1, INT32_MAX);
    REQUIRE_RANGE(op, max_context, smf_kind_uses_context(smf_kind_of(op->desc.kind)), INT32_MAX);
    REQUIRE_RANGE(op, alignment, 0, MAX_ALIGNMENT);
    if (op->alignment & (op->alignment - 1))
        return INVALID(error, "an alignment of %d is not a power of two", op->alignment);
    if (op->route_count == 0)
        return INVALID(error, "it has no route");
    smf_scope scope = smf_scope_of(&op->desc, 0);
    for (size_t i = 0; op->routes && i < op->route_count; i++) /* an outline keeps no routes */
        SMF_TRY(within("route", op->routes[i].variant, check_route(&op->routes[i], &scope, target, error),
                       error));
    return SMF_OK;
}

static smf_status check_target(const smf_target_plan *target, smf_error *error) {
    for (size_t i = 0; i < target->kernel_count; i++)
        SMF_TRY(within("kernel", target->kernels[i].name, check_kernel(&target->kernels[i], error), error));
    for (size_t i = 0; i < target->op_count; i++)
        SMF_TRY(
            within("operation", target->ops[i].desc.name, check_op(&target->ops[i], target, error), error));
    SMF_TRY(check_names_differ("kernels", target->kernels, target->kernel_count, sizeof(smf_kernel),
                               offsetof(smf_kernel, name), error));
    return check_names_differ("operations", target->ops, target->op_count, sizeof(smf_op_plan),
                              offsetof(smf_op_plan, desc.name), error);
}

static smf_status check_named_target(const smf_target_plan *target, smf_error *error) {
    if (target->cc == SMF_CC_NONE && target->kernel_count > 0)
        return INVALID(error, "the CPU's plan has kernels");
    return within("target", smf_target_name(target->cc).text, check_target(target, error), error);
}

static smf_status check_plan(const smf_plan *plan, smf_error *error) {
    for (size_t i = 0; i < plan->target_count; i++) {
        const smf_target_plan *target = &plan->targets[i];
        REQUIRE_RANGE(target, cc, i == 0 ? MIN_CC : target[-1].cc + 1, MAX_CC);
        SMF_TRY(check_named_target(target, error));
    }
    SMF_TRY(smf_provenance_check(&plan->provenance, error));
    REQUIRE_RANGE(plan, cpu.cc, SMF_CC_NONE, SMF_CC_NONE);
    return check_named_target(&plan->cpu, error);
}

static smf_status as_damage(smf_status status, smf_error *error) {
    if (status == SMF_ERROR_INPUT && error)
        return SMF_DAMAGED(error, "%s", error->message);
    return status;
}

smf_status smf_plan_validate(const smf_plan *plan, smf_error *error) {
    return as_damage(check_plan(plan, error), error);
}

smf_status smf_target_outline_validate(const smf_target_plan *target, smf_error *error) {
    return as_damage(check_named_target(target, error), error);
}

smf_status smf_route_validate(const smf_route *route, const smf_op_plan *op, const smf_target_plan *target,
                              smf_error *error) {
    smf_scope scope = smf_scope_of(&op->desc, 0);
    smf_status status = within("route", route->variant, check_route(route, &scope, target, error), error);
    status = within("operation", op->desc.name, status, error);
    return as_damage(within("target", smf_target_name(target->cc).text, status, error), error);
}
