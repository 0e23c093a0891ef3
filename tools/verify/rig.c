#include "verify/rig.h"

#include "internal/engines.h"
#include "internal/support.h"

#include <smforge/memory.h>

#include <string.h>

static uint32_t keep_kernel(smf_target_plan *narrow, const smf_kernel *kernel) {
    for (uint32_t i = 0; i < narrow->kernel_count; i++)
        if (strcmp(narrow->kernels[i].name, kernel->name) == 0)
            return i;
    narrow->kernels[narrow->kernel_count] = *kernel;
    return (uint32_t)narrow->kernel_count++;
}

static smf_route *add_routes(smf_arena *arena, const smf_target_plan *target, const smf_op_plan *op,
                             smf_target_plan *narrow) {
    smf_route *routes = smf_arena_copy(arena, op->routes, op->route_count, sizeof *routes);
    for (size_t i = 0; !arena->failed && i < op->route_count; i++) {
        smf_route *route = &routes[i];
        if (route->launch_count)
            route->launches = smf_arena_copy(arena, route->launches, route->launch_count, sizeof(smf_launch));
        for (size_t j = 0; !arena->failed && j < route->launch_count; j++)
            route->launches[j].kernel = keep_kernel(narrow, &target->kernels[route->launches[j].kernel]);
    }
    return routes;
}

smf_route *verify_keep_routes(smf_arena *arena, const smf_target_plan *target, const smf_op_plan *op,
                              smf_target_plan *narrow) {
    narrow->kernels = smf_arena_alloc(arena, target->kernel_count + 1, sizeof(smf_kernel));
    narrow->kernel_count = 0;
    return add_routes(arena, target, op, narrow);
}

static smf_status narrow_engine(const smf_plan *plan, const smf_target_plan *target,
                                const verify_cases *cases, smf_engine **engine, smf_error *error) {
    SMF_SCOPED_ARENA(arena);
    smf_target_plan narrow = *target;
    smf_op_plan op = *cases->op;
    op.routes = verify_keep_routes(&arena, target, cases->op, &narrow);
    op.rejection_count = 0;
    narrow.op_count = cases->shape_count;
    narrow.ops = smf_arena_alloc(&arena, cases->shape_count, sizeof op);
    for (size_t i = 0; narrow.ops && i < cases->shape_count; i++) {
        op.desc = cases->shapes[i].desc;
        if (i > 0) /* an engine's operations need distinct names */
            op.desc.name = smf_arena_printf(&arena, "%s.%zu", op.desc.name, i);
        narrow.ops[i] = op;
        const smf_op_plan *lender = cases->shapes[i].lender;
        if (lender) {
            narrow.ops[i].routes = add_routes(&arena, target, lender, &narrow);
            narrow.ops[i].route_count = lender->route_count;
            narrow.ops[i].max_tokens = lender->max_tokens;
            narrow.ops[i].alignment = lender->alignment;
        }
    }
    SMF_TRY(smf_arena_status(&arena, error));
    smf_plan copy = {.name = plan->name, .targets = &narrow, .target_count = 1, .cpu = plan->cpu};
    if (target == &plan->cpu) {
        copy.cpu = narrow;
        copy.target_count = 0;
    }
    return smf_engine_from_plan(&copy, engine, error);
}

smf_status verify_rig_open(verify_rig *rig, const verify_machine *machine, const smf_plan *plan,
                           const smf_target_plan *target, const verify_cases *cases, smf_error *error) {
    *rig = (verify_rig){.machine = machine};
    smf_engine *engine = NULL;
    SMF_TRY(narrow_engine(plan, target, cases, &engine, error));

    smf_bind_options options = {
        .struct_size = sizeof options, .target = target->cc, .self_check = SMF_SELF_CHECK_OFF};
    smf_device_properties device = machine->device;
    smf_status status = smf_context_create(engine, machine->driver, &device, &options, &rig->all_sms, error);
    device.sm_count = (int32_t)smf_min(device.sm_count, VERIFY_FEW_SMS);
    options.cpu_threads = 1;
    if (status == SMF_OK)
        status = smf_context_create(engine, machine->driver, &device, &options, &rig->few_sms, error);
    smf_engine_close(engine);
    return status;
}

void verify_rig_close(verify_rig *rig) {
    if (rig->weights)
        smf_memory_free(rig->all_sms, rig->weights);
    smf_context_destroy(rig->few_sms);
    smf_context_destroy(rig->all_sms);
    *rig = (verify_rig){0};
}
