#include "engine/route_program.h"

static smf_status add_or(smf_program_builder *builder, smf_expression expression, smf_expression otherwise,
                         smf_slot *slot, smf_error *error) {
    return smf_program_add(builder, expression ? expression : otherwise, slot, error);
}

static smf_status add_all(smf_program_builder *builder, const smf_expression *expressions, int count,
                          smf_slot *slots, smf_error *error) {
    for (int i = 0; i < count; i++) {
        if (!expressions[i])
            return SMF_FAIL(error, SMF_ERROR_INPUT, "a tensor map lacks its base, a size or a stride");
        SMF_TRY(smf_program_add(builder, expressions[i], &slots[i], error));
    }
    return SMF_OK;
}

static bool is_power_of_two_in(int32_t value, int32_t low, int32_t high) {
    return value >= low && value <= high && (value & (value - 1)) == 0;
}

static smf_status compile_map(smf_program_builder *builder, smf_map_program *program, smf_error *error) {
    const smf_tensor_map *map = program->map;
    if (map->rank < 1 || map->rank > SMF_MAX_TENSOR_RANK || !is_power_of_two_in(map->element_bytes, 1, 8) ||
        (map->swizzle_bytes != 0 && !is_power_of_two_in(map->swizzle_bytes, 32, 128)) ||
        (map->l2_promotion_bytes != 0 && !is_power_of_two_in(map->l2_promotion_bytes, 64, 256)))
        return SMF_FAIL(error, SMF_ERROR_INPUT,
                        "no tensor map has rank %d, elements of %d bytes, swizzle %d and L2 promotion %d",
                        map->rank, map->element_bytes, map->swizzle_bytes, map->l2_promotion_bytes);
    SMF_TRY(add_all(builder, &map->base, 1, &program->base, error));
    SMF_TRY(add_all(builder, map->dims, map->rank, program->dims, error));
    SMF_TRY(add_all(builder, map->byte_strides, map->rank - 1, program->byte_strides, error));
    return add_all(builder, map->box, map->rank, program->box, error);
}

static smf_status compile_argument(smf_program_builder *builder, const smf_launch *launch, size_t index,
                                   smf_arena *arena, smf_launch_program *program, smf_error *error) {
    const smf_argument *argument = &launch->arguments[index];
    if (!argument->value == !argument->map)
        return SMF_FAIL(error, SMF_ERROR_INPUT, "argument %zu must be either a value or a tensor map", index);
    if (argument->value)
        return smf_program_add(builder, argument->value, &program->arguments[index], error);

    if (program->map_count == SMF_MAX_TENSOR_MAPS)
        return SMF_FAIL(error, SMF_ERROR_INPUT, "a launch has more than %d tensor maps", SMF_MAX_TENSOR_MAPS);
    smf_map_program *map =
        SMF_APPEND(arena, program->maps, program->map_count, {.map = argument->map, .argument = index});
    return map ? compile_map(builder, map, error) : SMF_FAIL_MEMORY(error);
}

static smf_status compile_launch(smf_program_builder *builder, const smf_launch *launch, smf_arena *arena,
                                 smf_launch_program *program, smf_error *error) {
    SMF_TRY(add_or(builder, launch->when, "1", &program->when, error));
    for (int axis = 0; axis < 3; axis++)
        SMF_TRY(add_or(builder, launch->grid[axis], "1", &program->grid[axis], error));
    for (size_t i = 0; i < launch->argument_count; i++)
        SMF_TRY(compile_argument(builder, launch, i, arena, program, error));
    return SMF_OK;
}

smf_status smf_route_compile(const smf_route *route, const smf_scope *scope, smf_arena *arena,
                             smf_route_program *program, smf_error *error) {
    smf_program_builder builder = {.scope = scope};
    SMF_TRY(add_or(&builder, route->when, "1", &program->when, error));
    SMF_TRY(smf_program_finish(&builder, arena, &program->guard, error));

    builder.constant_count = builder.step_count = 0;
    SMF_TRY(add_or(&builder, route->workspace_bytes, "0", &program->workspace_bytes, error));
    SMF_TRY(add_or(&builder, route->zeroed_bytes, "0", &program->zeroed_bytes, error));
    program->launches = smf_arena_alloc(arena, route->launch_count, sizeof *program->launches);
    if (!program->launches)
        return SMF_FAIL_MEMORY(error);
    for (size_t i = 0; i < route->launch_count; i++)
        SMF_TRY(compile_launch(&builder, &route->launches[i], arena, &program->launches[i], error));
    return smf_program_finish(&builder, arena, &program->body, error);
}
