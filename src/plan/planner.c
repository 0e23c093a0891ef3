/* From a settled configuration to a plan: a pure function, but for reading the timing file. */
#include "plan/planner.h"

#include "config/config.h"
#include "cpu/cpu.h"
#include "plan/problem.h"
#include "plan/routes.h"
#include "plan/steps.h"
#include "target/cards/card.h"

#include <smforge/builder.h>

#include <stdlib.h>
#include <string.h>

/* Tensor-core kernels move 16 bytes at a time. */
enum {
    TENSOR_CORE_ALIGNMENT = 16
};

/* All of a target's plan but its routes. */
static smf_status start_target(const smf_target_spec *spec, smf_arena *arena, smf_target_plan *target,
                               smf_error *error) {
    *target = (smf_target_plan){
        .cc = spec->cc,
        .device_name = smf_arena_strdup(arena, spec->device.name),
        .keep_ptx = spec->keep_ptx,
        .min_driver = spec->min_driver,
        .ops = smf_arena_alloc(arena, spec->op_count, sizeof *target->ops),
        .op_count = spec->op_count,
        .is_optional = spec->is_optional,
        .rates = {spec->device.sm_count, (int64_t)spec->device.memory_bandwidth_bytes_per_second,
                  smf_device_tensor_flops(&spec->device)},
    };
    smf_strings_add_all(&target->notes, arena, &spec->notes);
    if (!target->ops)
        return SMF_FAIL_MEMORY(error);
    for (size_t i = 0; i < spec->op_count; i++) {
        smf_op_plan *op = &target->ops[i];
        op->desc = spec->ops[i];
        op->desc.name = smf_arena_strdup(arena, spec->ops[i].name);
        op->max_tokens = spec->max_tokens * spec->rows_per_token[i];
        op->max_context = spec->max_context;
        op->alignment = (int32_t)smf_dtype_size(op->desc.input_dtype);
    }
    smf_strings_add_all(&target->warnings, arena, &spec->warnings);
    return SMF_OK;
}

static smf_status keep_rejections(const smf_candidates *candidates, smf_arena *arena, smf_op_plan *op,
                                  smf_error *error) {
    op->rejections = smf_arena_alloc(arena, candidates->count, sizeof *op->rejections);
    if (!op->rejections)
        return SMF_FAIL_MEMORY(error);
    for (const smf_candidate *lost = candidates->items; lost < candidates->items + candidates->count; lost++)
        if (lost->rejection)
            op->rejections[op->rejection_count++] =
                (smf_rejection){smf_arena_share(arena, lost->name, strlen(lost->name)),
                                smf_arena_share(arena, lost->rejection, strlen(lost->rejection))};
    return SMF_OK;
}

static smf_status plan_op(const smf_problem *problem, smf_plan_mode mode, const smf_timings *timings,
                          const smf_route_list *list, smf_error *error) {
    smf_op_plan *op = list->op;
    const smf_variant_table *table = smf_variant_table_of(op->desc.kind);
    smf_candidates candidates = {0};
    SMF_TRY(smf_candidates_find(problem, &candidates, error));
    SMF_TRY(mode == SMF_PLAN_BEST
                ? smf_route_best(problem, &candidates, table->is_tuned ? timings : NULL, list, error)
                : smf_route_all(problem, &candidates, list, error));
    op->routes = smf_arena_copy(list->arena, op->routes, op->route_count, sizeof *op->routes);
    if (!op->routes)
        return SMF_FAIL_MEMORY(error);
    op->tensor_core_rule = smf_tensor_core_rule(problem, list->arena);
    /* Not from the routes, so that costs and timings never change which calls are valid. */
    if (table->alignment)
        op->alignment = table->alignment(problem);
    else if (problem->tensor_cores)
        op->alignment = TENSOR_CORE_ALIGNMENT;
    SMF_TRY(smf_arena_status(problem->arena, error));
    return keep_rejections(&candidates, list->arena, op, error);
}

static smf_status check_requirements(const smf_target_spec *spec, smf_error *error) {
    /* A saved probe may say that some engine could not serve the device; this one is being built to. */
    smf_device_properties device = spec->device;
    device.unavailable_reason[0] = '\0';
    smf_status status = smf_selection_request_check(&spec->require, &device, error);
    if (status != SMF_OK) {
        smf_error_prefix(error, "%s does not meet require: ", smf_architecture_find(spec->cc)->name);
        smf_error_append(error, "; drop the target or the requirement");
    }
    return status;
}

static smf_status plan_ops(const smf_target_spec *spec, smf_plan_mode mode, const smf_timings *timings,
                           smf_arena *arena, smf_target_plan *target, smf_error *error) {
    for (smf_op_plan *op = target->ops; op < target->ops + target->op_count; op++) {
        /* Most candidates lose, and their drafts would make up most of a large plan. */
        SMF_SCOPED_ARENA(scratch);
        smf_target_spec for_op = *spec;
        for_op.max_tokens = op->max_tokens;
        smf_problem problem = smf_problem_of(&for_op, &op->desc, &scratch);
        smf_status status = plan_op(&problem, mode, timings, &(smf_route_list){arena, target, op}, error);
        SMF_TRY(smf_prefix_failure(status, error, "%s on %s: ", op->desc.name, problem.architecture->name));
    }
    if (mode == SMF_PLAN_BEST) /* the other mode takes slow variants on purpose */
        smf_warn_about_target(spec, timings, arena, target);
    return SMF_OK;
}

static smf_status plan_gpu(const smf_target_spec *spec, smf_plan_mode mode, smf_timing_file *timing_file,
                           smf_arena *arena, smf_target_plan *target, smf_error *error) {
    SMF_TRY(check_requirements(spec, error));
    SMF_TRY(start_target(spec, arena, target, error));
    const smf_timings *timings = NULL;
    if (spec->timings_path && mode == SMF_PLAN_BEST)
        SMF_TRY(smf_timing_file_use(timing_file, spec->timings_path, &timings, error));
    return plan_ops(spec, mode, timings, arena, target, error);
}

static smf_status plan_cpu(const smf_target_spec *spec, smf_arena *arena, smf_target_plan *target,
                           smf_error *error) {
    SMF_TRY(start_target(spec, arena, target, error));
    for (smf_op_plan *op = target->ops; op < target->ops + target->op_count; op++) {
        smf_route route = {
            .variant = smf_arena_printf(arena, "%s_cpu_%s", smf_op_kind_name(op->desc.kind),
                                        smf_dtype_name(op->desc.input_dtype)),
            .min_rows = 1,
            .max_rows = op->max_tokens,
            .numerics.recipe = smf_cpu_recipe(&op->desc),
        };
        op->routes = smf_arena_copy(arena, &route, 1, sizeof route);
        op->route_count = 1;
    }
    return SMF_OK;
}

static smf_status fill_plan(const smf_build_spec *spec, smf_plan_mode mode, smf_plan *plan,
                            smf_error *error) {
    smf_arena *arena = &plan->arena;
    plan->name = smf_arena_strdup(arena, spec->name);
    smf_strings_add_all(&plan->unchecked_kernels, arena, &spec->unchecked_kernels);
    smf_strings_add_all(&plan->unsupported, arena, &spec->unsupported);
    plan->targets = smf_arena_alloc(arena, spec->target_count, sizeof *plan->targets);
    if (!plan->targets)
        return SMF_FAIL_MEMORY(error);
    plan->target_count = spec->target_count;
    smf_timing_file timing_file = {0};
    smf_status status = smf_plan_provenance(spec, mode, &timing_file, plan, error);
    for (size_t i = 0; status == SMF_OK && i < spec->target_count; i++)
        status = plan_gpu(&spec->targets[i], mode, &timing_file, arena, &plan->targets[i], error);
    smf_arena_release(&timing_file.arena);
    SMF_TRY(status);
    SMF_TRY(smf_plan_custom_kernels(spec, plan, error));
    SMF_TRY(plan_cpu(&spec->cpu, arena, &plan->cpu, error));
    return smf_arena_status(arena, error);
}

smf_status smf_plan_from_spec(const smf_build_spec *spec, smf_plan_mode mode, smf_plan **plan,
                              smf_error *error) {
    *plan = calloc(1, sizeof **plan);
    if (!*plan)
        return SMF_FAIL_MEMORY(error);
    smf_status status = fill_plan(spec, mode, *plan, error);
    if ((*plan)->arena.failed) /* any other complaint may come of the text that is missing */
        status = SMF_FAIL_MEMORY(error);
    if (status != SMF_OK) {
        smf_plan_destroy(*plan);
        *plan = NULL;
    }
    return status;
}

smf_status smf_plan_create(const smf_config *config, smf_driver *driver, smf_plan **plan, smf_error *error) {
    if (!config || !plan)
        return SMF_FAIL(error, SMF_ERROR_ARGUMENT,
                        "smf_plan_create needs a configuration and a place for the plan, not NULL");
    *plan = NULL;
    SMF_SCOPED_ARENA(arena);
    smf_build_spec spec = {0};
    smf_inputs timing_files = {0};
    SMF_SCOPED_WATCH(&timing_files, &arena);
    SMF_TRY(smf_config_settle(config, driver, &arena, &spec, error));
    SMF_TRY(smf_plan_from_spec(&spec, SMF_PLAN_BEST, plan, error));
    smf_inputs_add_all(&(*plan)->inputs, &(*plan)->arena, &config->inputs);
    smf_inputs_add_all(&(*plan)->inputs, &(*plan)->arena, &timing_files);
    if (!(*plan)->arena.failed)
        return SMF_OK;
    smf_plan_destroy(*plan);
    *plan = NULL;
    return SMF_FAIL_MEMORY(error);
}

void smf_plan_destroy(smf_plan *plan) {
    if (plan)
        smf_arena_release(&plan->arena);
    free(plan);
}

static bool is_listed(const smf_workload *workload, const smf_workload *list, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (memcmp(&list[i], workload, sizeof *workload) == 0)
            return true;
    return false;
}

size_t smf_plan_workloads(const smf_target_spec *target, const smf_op_desc *op,
                          smf_workload workloads[SMF_MAX_WORKLOADS]) {
    const smf_variant_table *table = smf_variant_table_of(op->kind);
    smf_regime regimes[SMF_MAX_REGIMES];
    size_t regime_count = table->is_tuned ? table->regimes(target, regimes) : 0, count = 0;
    for (const smf_regime *regime = regimes; regime < regimes + regime_count; regime++)
        for (size_t i = 0; i < regime->workload_count; i++)
            if (!is_listed(&regime->workloads[i], workloads, count))
                workloads[count++] = regime->workloads[i];
    return count;
}

double smf_plan_estimate(const smf_target_spec *target, const smf_op_desc *op, const char *variant,
                         const smf_workload *workload) {
    SMF_SCOPED_ARENA(arena);
    smf_problem problem = smf_problem_of(target, op, &arena);
    smf_candidates candidates = {0};
    double seconds = 0;
    if (smf_candidates_find(&problem, &candidates, NULL) == SMF_OK)
        for (const smf_candidate *candidate = candidates.items;
             candidate < candidates.items + candidates.count; candidate++)
            if (!candidate->rejection && strcmp(candidate->name, variant) == 0)
                seconds = candidate->variant->family->cost(candidate->variant, &problem, workload);
    return seconds;
}
