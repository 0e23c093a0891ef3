/* Working out at bind all that a launch would otherwise have to. */
#include "runtime/context.h"

#include "base/arithmetic.h"

_Static_assert(SMF_MAX_ARGUMENTS % SMF_PARAMETER_GROUP == 0, "parameters are found in whole groups");

static smf_alignment alignment_of(smf_dtype dtype, int32_t bytes) {
    int64_t element = (int64_t)smf_dtype_size(dtype), multiple = smf_max(bytes, element);
    return (smf_alignment){(uintptr_t)multiple - 1, multiple / element - 1};
}

/* Code for an older target holds no wait for the kernel before it, even where the device would honour one. */
static bool can_launch_dependent(const smf_context *context) {
    const smf_architecture *compiled_for = smf_architecture_find(context->target->cc);
    return compiled_for &&
           (compiled_for->features & smf_device_features(&context->device) & SMF_FEATURE_DEPENDENT_LAUNCH);
}

static void bind_launch(const smf_context *context, const smf_route *route, size_t index,
                        smf_bound_launch *bound) {
    const smf_launch *launch = &route->launches[index];
    bound->kernel = &context->target->kernels[launch->kernel];
    bound->function = context->kernels[launch->kernel].function;
    bound->is_dependent = launch->dependent_launch && can_launch_dependent(context);
    bound->parameter_count = launch->argument_count;
    for (size_t i = 0; i < launch->argument_count; i++)
        bound->parameter_offsets[i] =
            offsetof(smf_frame, slots) + bound->program.arguments[i] * sizeof(int64_t);
    for (size_t i = 0; i < bound->program.map_count; i++)
        bound->parameter_offsets[bound->program.maps[i].argument] =
            offsetof(smf_frame, maps) + (index * SMF_MAX_TENSOR_MAPS + i) * sizeof(CUtensorMap);
}

static const char *signature_of(smf_context *context, const smf_op_desc *op, const smf_numerics *numerics) {
    smf_compute_capability runs_on = context->cpu ? SMF_CC_NONE : smf_device_cc(&context->device);
    size_t size = smf_numerics_format(numerics, op->input_dtype, runs_on, NULL, 0) + 1;
    char *signature = smf_arena_alloc(&context->arena, size, 1);
    if (signature)
        smf_numerics_format(numerics, op->input_dtype, runs_on, signature, size);
    return signature;
}

static smf_status bind_route(smf_context *context, const smf_op_desc *op, const smf_route *route,
                             smf_bound_route *bound, smf_error *error) {
    *bound = (smf_bound_route){.min_rows = route->min_rows,
                               .max_rows = route->max_rows,
                               .has_guard = route->when != NULL,
                               .plan = route};
    smf_scope scope = smf_scope_of(op, context->device.sm_count);
    SMF_TRY(smf_route_compile(route, &scope, &context->arena, &bound->program, error));
    bound->launches = smf_arena_alloc(&context->arena, route->launch_count, sizeof *bound->launches);
    bound->numerics = signature_of(context, op, &route->numerics);
    if (!bound->launches || !bound->numerics)
        return SMF_FAIL_MEMORY(error);
    bound->launches_end = bound->launches + route->launch_count;
    for (size_t i = 0; i < route->launch_count; i++) {
        bound->launches[i].program = bound->program.launches[i];
        bind_launch(context, route, i, &bound->launches[i]);
    }
    return SMF_OK;
}

smf_status smf_op_bind(smf_context *context, const smf_op_plan *plan, smf_op *op, smf_error *error) {
    const smf_op_desc *desc = &plan->desc;
    int32_t output_alignment = desc->kind == SMF_OP_ATTENTION ? plan->alignment : 0;
    *op = (smf_op){
        .context = context,
        .plan = plan,
        .routes = smf_arena_alloc(&context->arena, plan->route_count, sizeof *op->routes),
        .input = alignment_of(desc->input_dtype, plan->alignment),
        .weight = alignment_of(desc->weight_dtype, plan->alignment),
        .output = {alignment_of(desc->output_dtype, output_alignment),
                   alignment_of(SMF_DTYPE_F32, output_alignment)},
        .max_row_stride = SMF_MAX_EXTENT / plan->max_tokens,
        .max_weight_stride = SMF_MAX_EXTENT / smf_max(desc->n, 1),
    };
    if (!op->routes)
        return SMF_FAIL_MEMORY(error);
    op->routes_end = op->routes + plan->route_count;
    for (size_t i = 0; i < plan->route_count; i++)
        SMF_TRY(bind_route(context, desc, &plan->routes[i], &op->routes[i], error));
    return SMF_OK;
}
