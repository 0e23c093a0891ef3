/* Binding one operation. Whatever follows from the engine and the device is computed here, not per call. */
#include "runtime/tensor_map.h"

#include "base/arithmetic.h"

#include <limits.h>

enum {
    DRIVER_WITH_DEPENDENT_GRAPHS = 12030, /* older drivers cannot put a dependent launch in a graph */
};

_Static_assert(SMF_MAX_ARGUMENTS % SMF_PARAMETER_GROUP == 0, "parameters are found in whole groups");

/* Code compiled for an older target does not wait for the kernel before it, so it must not start early. */
static bool can_launch_dependent(const smf_context *context) {
    const smf_architecture *compiled_for = smf_architecture_find(context->target->cc);
    return compiled_for && context->driver->version >= DRIVER_WITH_DEPENDENT_GRAPHS &&
           (compiled_for->features & smf_device_features(&context->device) & SMF_FEATURE_DEPENDENT_LAUNCH);
}

/* Maps a byte count to the driver's enumerations, where 0 is none and each further step doubles the size. */
static int steps_from(int32_t bytes, int32_t smallest) {
    return bytes == 0 ? 0 : 1 + __builtin_ctz((unsigned)(bytes / smallest));
}

/* The bug depends on the device, not on the code's target. No driver is known to be free of it. */
static bool has_small_map_bug(const smf_device_properties *device) {
    int major = (int)smf_device_cc(device) / 10;
    return major >= 10 && major <= 12;
}

static smf_bound_map bind_map(const smf_context *context, const smf_map_program *program, size_t place) {
    static const CUtensorMapDataType types[] = {CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_DATA_TYPE_UINT16,
                                                CU_TENSOR_MAP_DATA_TYPE_UINT32,
                                                CU_TENSOR_MAP_DATA_TYPE_UINT64};
    const smf_tensor_map *map = program->map;
    return (smf_bound_map){.slots = *program,
                           .rank = (cuuint32_t)map->rank,
                           .type = types[steps_from(map->element_bytes, 1) - 1],
                           .swizzle = (CUtensorMapSwizzle)steps_from(map->swizzle_bytes, 32),
                           .promotion = (CUtensorMapL2promotion)steps_from(map->l2_promotion_bytes, 64),
                           .offset = offsetof(smf_frame, maps) + place * sizeof(CUtensorMap),
                           .may_need_repair = has_small_map_bug(&context->device)};
}

static void fix_shape(smf_bound_map *map, const smf_program *body) {
    for (cuuint32_t i = 0; i < map->rank; i++)
        if (!smf_program_is_constant(body, map->slots.dims[i]) ||
            !smf_program_is_constant(body, map->slots.box[i]) ||
            (i > 0 && !smf_program_is_constant(body, map->slots.byte_strides[i - 1])))
            return;
    int64_t slots[SMF_SLOTS];
    smf_program_load_constants(body, slots);
    map->has_fixed_shape = smf_map_gather(map, map->rank, slots, &map->fixed_shape);
    if (map->has_fixed_shape && !smf_map_is_small(map, &map->fixed_shape))
        map->may_need_repair = false;
}

static smf_status bind_launch(smf_context *context, const smf_bound_route *route, size_t index,
                              smf_error *error) {
    static const CUlaunchAttribute overlap = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                              .value.programmaticStreamSerializationAllowed = 1};
    const smf_launch *launch = &route->plan->launches[index];
    const smf_launch_program *program = &route->program.launches[index];
    const smf_kernel *kernel = &context->target->kernels[launch->kernel];
    smf_bound_launch *bound = &route->launches[index];
    *bound = (smf_bound_launch){
        .when = program->when,
        .grid = {program->grid[0], program->grid[1], program->grid[2]},
        .config = {1, 1, 1, (unsigned)kernel->threads, 1, 1, (unsigned)kernel->shared_bytes, NULL,
                   (CUlaunchAttribute *)&overlap, 1},
        .is_dependent = launch->dependent_launch && can_launch_dependent(context),
        .function = context->kernels[launch->kernel].function,
        .kernel = kernel,
        .maps = smf_arena_alloc(&context->arena, program->map_count, sizeof *bound->maps),
        .parameter_count = launch->argument_count,
    };
    if (!bound->maps)
        return SMF_FAIL_MEMORY(error);
    bound->maps_end = bound->maps + program->map_count;
    for (size_t i = 0; i < launch->argument_count; i++)
        bound->parameter_offsets[i] = offsetof(smf_frame, slots) + program->arguments[i] * sizeof(int64_t);
    for (size_t i = 0; i < program->map_count; i++) {
        bound->maps[i] = bind_map(context, &program->maps[i], index * SMF_MAX_TENSOR_MAPS + i);
        fix_shape(&bound->maps[i], &route->program.body);
        bound->parameter_offsets[program->maps[i].argument] = bound->maps[i].offset;
    }
    return SMF_OK;
}

static const char *signature_of(smf_context *context, const smf_op_desc *op, const smf_numerics *planned) {
    /* The CPU's arithmetic is this library's, whichever release built the engine. */
    const smf_numerics *numerics = context->cpu ? &(smf_numerics){.recipe = smf_cpu_recipe(op)} : planned;
    smf_compute_capability runs_on = context->cpu ? SMF_CC_NONE : smf_device_cc(&context->device);
    size_t size = smf_numerics_format(numerics, op->input_dtype, runs_on, NULL, 0) + 1;
    char *signature = smf_arena_alloc(&context->arena, size, 1);
    if (signature)
        smf_numerics_format(numerics, op->input_dtype, runs_on, signature, size);
    return signature;
}

static smf_status bind_route(smf_context *context, const smf_op_desc *op, const smf_route *route,
                             const smf_scope *scope, smf_bound_route *bound, smf_error *error) {
    *bound = (smf_bound_route){.min_rows = route->min_rows,
                               .max_rows = route->max_rows,
                               .has_guard = route->when != NULL,
                               .plan = route};
    SMF_TRY(smf_route_compile(route, scope, &context->arena, &bound->program, error));
    bound->launches = smf_arena_alloc(&context->arena, route->launch_count, sizeof *bound->launches);
    bound->numerics = signature_of(context, op, &route->numerics);
    if (!bound->launches || !bound->numerics)
        return SMF_FAIL_MEMORY(error);
    bound->launches_end = bound->launches + route->launch_count;
    for (size_t i = 0; i < route->launch_count; i++)
        SMF_TRY(bind_launch(context, bound, i, error));
    return SMF_OK;
}

static smf_bound_operand bind_operand(const smf_op_plan *plan, const smf_shapes *shapes, size_t index,
                                      smf_dtype out_dtype) {
    const smf_operand_slots *slots = &shapes->operands[index];
    const smf_operand *operand = slots->operand;
    const smf_number_format *format = smf_operand_format(operand, &plan->desc, out_dtype);
    int64_t bytes = operand->alignment == SMF_ELEMENT_ALIGNED ? 0 : plan->alignment;
    if (operand->alignment == SMF_ALIGNED_TO_16)
        bytes = 16;
    /* An alignment of one input value means that the kernels move single values, of an fp8 cache too. */
    bool is_bytewise = operand->format == SMF_WEIGHT_TYPE && smf_has_fp8_cache(&plan->desc) &&
                       bytes == (int64_t)smf_dtype_size(plan->desc.input_dtype);
    if (operand->alignment == SMF_ALIGNED_LIKE_INPUT || is_bytewise)
        bytes = smf_min(bytes, bytes * format->bits / smf_number_format_of(plan->desc.input_dtype)->bits);
    bytes = smf_max(bytes, smf_bytes_of(format, 1)); /* rows of sub-byte values must start at a whole byte */
    return (smf_bound_operand){
        .slots = *slots,
        .index = index,
        .format = format,
        .presence = slots->is_allowed && operand->presence != SMF_NULLABLE ? operand->presence : SMF_OPTIONAL,
        .is_written = operand->role != SMF_READ,
        .width = slots->shape[slots->rank - 1],
        .last_outer_axis = slots->rank - 2,
        .pointer_mask = slots->is_allowed ? (uintptr_t)bytes - 1 : UINTPTR_MAX,
        .stride_mask = bytes * CHAR_BIT / format->bits - 1};
}

smf_status smf_op_bind_operands(smf_op *op, const smf_scope *scope, smf_arena *arena, smf_error *error) {
    op->rows = smf_slot_of(&op->kind->sizes[0].member);
    SMF_TRY(smf_shapes_compile(op->kind, scope, arena, &op->shapes, error));
    size_t count = op->shapes.count;
    op->operands[0] = smf_arena_alloc(arena, 2 * count, sizeof(smf_bound_operand));
    smf_stated_dtype *stated = op->stated_dtypes = smf_arena_alloc(arena, count + 1, sizeof *stated);
    if (!op->operands[0] || !stated)
        return SMF_FAIL_MEMORY(error);
    op->operands[1] = op->operands[0] + count;
    for (size_t i = 0; i < count; i++) {
        op->operands[0][i] = bind_operand(op->plan, &op->shapes, i, SMF_DTYPE_DEFAULT);
        op->operands[1][i] = bind_operand(op->plan, &op->shapes, i, SMF_DTYPE_F32);
        const smf_member *member = &op->kind->operands[i].stated_dtype;
        if (member->name)
            *stated++ = (smf_stated_dtype){member, op->operands[0][i].format->number};
    }
    return SMF_OK;
}

smf_status smf_op_bind(smf_context *context, const smf_op_plan *plan, smf_op *op, smf_error *error) {
    const smf_op_desc *desc = &plan->desc;
    *op = (smf_op){.context = context,
                   .plan = plan,
                   .kind = smf_kind_of(desc->kind),
                   .routes = smf_arena_alloc(&context->arena, plan->route_count, sizeof *op->routes)};
    if (!op->routes)
        return SMF_FAIL_MEMORY(error);
    op->routes_end = op->routes + plan->route_count;
    smf_scope scope = smf_scope_of(desc, context->device.sm_count);
    scope.fixed[SMF_SLOT_INDEX_REPORT] = true;
    if (context->index_reports)
        scope.values[SMF_SLOT_INDEX_REPORT] =
            (int64_t)(context->index_reports->words + (size_t)(op - context->ops) * sizeof(uint64_t));
    SMF_TRY(smf_op_bind_operands(op, &scope, &context->arena, error));
    for (size_t i = 0; i < plan->route_count; i++)
        SMF_TRY(bind_route(context, desc, &plan->routes[i], &scope, &op->routes[i], error));
    return SMF_OK;
}
