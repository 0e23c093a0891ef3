/* One variant, compiled for the number of experts, so that a token's scores stay in registers. */
#include "plan/rows.h"
#include "routing/layout.h"

enum {
    THREADS = SMF_ROUTING_WARPS * 32,
    REGISTERS = 65536 / (THREADS * SMF_ROUTING_BLOCKS_PER_SM) / 8 * 8,
};

static int32_t ranked_groups(const smf_op_desc *op) {
    return op->top_groups < op->groups ? op->groups : 1;
}

static void name(const smf_variant *variant, const smf_problem *problem, smf_text *text) {
    (void)variant;
    const smf_op_desc *op = problem->op;
    smf_text_append(text, "routing_%s_%s_e%d", smf_dtype_name(op->input_dtype), smf_scoring_name(op->scoring),
                    op->experts);
    if (ranked_groups(op) > 1)
        smf_text_append(text, "_g%d", op->groups);
}

static const char *objection(const smf_variant *variant, const smf_problem *problem) {
    (void)variant, (void)problem;
    return NULL;
}

static smf_numerics exact_numerics(const smf_problem *problem) {
    (void)problem;
    return (smf_numerics){.recipe = "warp-tree-ex2-rcp-r1"};
}

static smf_numerics numerics(const smf_variant *variant, const smf_problem *problem) {
    (void)variant;
    return exact_numerics(problem);
}

static void describe(const smf_variant *variant, const smf_problem *problem, smf_draft *draft) {
    (void)variant;
    const smf_op_desc *op = problem->op;
    smf_kernel kernel = {.name = draft->route.variant,
                         .source = "routing/routing.cu",
                         .threads = THREADS,
                         .register_budget = REGISTERS};
    smf_strings_add(&kernel.defines, draft->arena, "ROUTING_TYPE=%s", smf_dtype_name(op->input_dtype));
    smf_strings_add(&kernel.defines, draft->arena, "ROUTING_SCORING=%s", smf_scoring_name(op->scoring));
    smf_launch *launch = smf_draft_launch(draft, &kernel);
    launch->dependent_launch = problem->architecture->features & SMF_FEATURE_DEPENDENT_LAUNCH;
    launch->grid[0] = SMF_DRAFT_TEXT(draft, "ceil_div(tokens, %d)", SMF_ROUTING_WARPS);
    smf_draft_define(draft, "ROUTING_EXPERTS", op->experts);
    smf_draft_define(draft, "ROUTING_GROUPS", ranked_groups(op));
    smf_draft_arguments(draft, "tokens; logits; logits_stride; bias; expert_scale; expert_ids; weights");
    smf_draft_arguments(draft, "%d; %d; %d; %d", op->top_k, op->top_groups, op->groups_by_max, op->normalize);
    smf_draft_float_argument(draft, (float)op->scale);
    smf_draft_float_argument(draft, (float)op->epsilon);
    draft->route.boundaries.rows[0] = SMF_ROUTING_WARPS;
}

static int32_t alignment(const smf_problem *problem) {
    return (int32_t)smf_dtype_size(problem->op->input_dtype);
}

static double cost(const smf_variant *variant, const smf_problem *problem, const smf_workload *workload) {
    (void)variant;
    return (double)workload->rows * problem->op->experts * alignment(problem) / smf_memory_rate(problem);
}

static const smf_variant_family family = {
    .name = name, .objection = objection, .numerics = numerics, .describe = describe, .cost = cost};

static const smf_variant variants[] = {{&family, NULL}};

static const smf_variant_table table = {
    .variants = variants,
    .variant_count = 1,
    .exact_numerics = exact_numerics,
    .regimes = smf_row_regimes,
    .alignment = alignment,
};

const smf_kind_planner smf_routing_planner = {.table = &table};
