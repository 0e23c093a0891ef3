#include "plan/problem.h"

#include "base/arithmetic.h"
#include "base/text.h"
#include "formats/weights.h"
#include "ops/kind.h"
#include "target/cards/card.h"

#include <float.h>
#include <inttypes.h>

const smf_kind_planner *smf_planner_of(smf_op_kind kind) {
#define ROW(number, name) [number] = &smf_##name##_planner,
    static const smf_kind_planner *const planners[SMF_OP_KIND_END] = {SMF_KIND_LIST(ROW)};
#undef ROW
    return planners[kind];
}

const smf_variant_table *smf_variant_table_of(smf_op_kind kind) {
    return smf_planner_of(kind)->table;
}

bool smf_kind_has_tensor_cores(smf_op_kind kind) {
    return smf_variant_table_of(kind)->mma_shape != NULL;
}

static smf_mma_shape shape_as_run(const smf_op_desc *op) {
    return smf_variant_table_of(op->kind)->mma_shape(op);
}

static bool rule_holds(const smf_problem *problem) {
    smf_mma_shape shape = shape_as_run(problem->op);
    return smf_can_use_tensor_cores(&problem->device->capabilities, (size_t)shape.m, (size_t)shape.n,
                                    (size_t)shape.k);
}

const char *smf_tensor_core_rule(const smf_problem *problem, smf_arena *arena) {
    if (!smf_kind_has_tensor_cores(problem->op->kind))
        return NULL;
    smf_mma_shape shape = shape_as_run(problem->op);
    return smf_arena_printf(arena,
                            "smf_can_use_tensor_cores(m=%" PRId64 ", n=%" PRId64 ", k=%" PRId64 ") = %s",
                            shape.m, shape.n, shape.k, rule_holds(problem) ? "true" : "false");
}

/* Attention's default scale follows head_dim, so padding alone would change its outputs. */
static const char *padding_cure(const smf_problem *problem, smf_mma_shape shape) {
    const char *cure = smf_arena_printf(problem->arena, "pad %s to %" PRId64 " with zeros", shape.k_name,
                                        smf_round_up(shape.k, SMF_MMA_TILE));
    if (problem->op->scale == 0)
        return cure;
    char scale[32];
    smf_format(scale, sizeof scale, "%.*g", FLT_DECIMAL_DIG, (double)(float)problem->op->scale);
    smf_use_decimal_point(scale);
    return smf_arena_printf(problem->arena, "%s, and keep scale: %s", cure, scale);
}

smf_obstacle smf_tensor_core_obstacle(const smf_problem *problem) {
    smf_arena *arena = problem->arena;
    const char *target = problem->architecture->name;
    unsigned features = problem->architecture->features;
    smf_dtype dtype = problem->op->input_dtype;
    if (!problem->device->capabilities.tensor_cores)
        return (smf_obstacle){
            smf_arena_printf(arena, "%s has no tensor cores", problem->device->name),
            smf_arena_printf(arena, "if the engine is for other cards, target %s in place of this card",
                             target)};
    if (!rule_holds(problem)) {
        smf_mma_shape shape = shape_as_run(problem->op);
        return (smf_obstacle){smf_arena_printf(arena, "%s = %" PRId64 " is not a multiple of %d",
                                               shape.k_name, shape.k, SMF_MMA_TILE),
                              padding_cure(problem, shape)};
    }
    if (smf_quantises_input(problem->op)) /* x is quantised, whatever its type */
        return (smf_obstacle){NULL, NULL};
    if (dtype == SMF_DTYPE_F32)
        return (smf_obstacle){"tensor cores do not multiply f32", features & SMF_FEATURE_BF16_MMA
                                                                      ? "set dtype to f16 or bf16"
                                                                      : "set dtype to f16"};
    if (smf_number_format_of(dtype)->mma_feature & ~features)
        return (smf_obstacle){
            smf_arena_printf(arena, "%s has no %s tensor cores", target, smf_dtype_name(dtype)),
            smf_arena_printf(arena,
                             "use f16 there with overrides: {%s: {dtype: f16}}, which --dtype and an "
                             "operation's own dtype outrank",
                             target)};
    return (smf_obstacle){NULL, NULL};
}

smf_problem smf_problem_of(const smf_target_spec *target, const smf_op_desc *op, smf_arena *arena) {
    smf_problem problem = {.op = op,
                           .target = target,
                           .device = &target->device,
                           .architecture = smf_architecture_find(target->cc),
                           .arena = arena};
    problem.sm = smf_sm_limits_of(problem.device, problem.architecture);
    problem.mma_flops_per_sm_clock = smf_device_mma_flops(problem.device);
    problem.tensor_cores = smf_kind_has_tensor_cores(op->kind) && !smf_tensor_core_obstacle(&problem).cause;
    return problem;
}
