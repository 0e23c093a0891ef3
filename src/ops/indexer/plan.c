/* The indexer's variants. A spread one gives the keys of a few tokens to the whole device, and keeps all
 * their scores. A streamed one takes any call, with one CTA for each tile of tokens. */
#include "ops/latent_attention/plan/latent.h"

#include "base/arithmetic.h"
#include "indexer/layout.h"

enum {
    MMA_HEADS = 128,
    MMA_HEAD_DIM = 128,
    MOST_TILE_TOKENS = 4,
    LEAST_ROUND_KEYS = 4096,
    ROW_STEP = 32,
    SPREAD_TOKENS = 512,
    SPREAD_SCORES = 1 << 25,
    SELECT_REGISTERS = 64,
    MOST_AUDITORS = 256,
};

/* Estimates, which only have to rank the variants. */
static const double MMA_SHARE = 0.5, PLAIN_FLOPS_PER_CLOCK = 32, SPREAD_ADVANTAGE = 0.9;

typedef struct route_plan {
    const smf_problem *problem;
    smf_draft *draft;
    bool tensor_cores;
    int tile_tokens, round_keys;
    smf_expression row_values;
} route_plan;

static bool is_spread(const smf_variant *variant) {
    return *(const bool *)variant->shape;
}

static const char *unit_name(bool tensor_cores) {
    return smf_latent_unit_name(tensor_cores ? SMF_LATENT_MMA : SMF_LATENT_PLAIN);
}

static void name(const smf_variant *variant, const smf_problem *problem, smf_text *text) {
    smf_text_append(text, "indexer_%s_%s_%s", unit_name(variant->family->tensor_cores),
                    smf_latent_types(problem), is_spread(variant) ? "spread" : "streamed");
}

static bool suits_tensor_cores(const smf_op_desc *op) {
    return op->heads <= MMA_HEADS && op->head_dim <= MMA_HEAD_DIM;
}

static const char *objection(const smf_variant *variant, const smf_problem *problem) {
    if (variant->family->tensor_cores && !suits_tensor_cores(problem->op))
        return smf_arena_printf(problem->arena, "a tile holds up to %d heads of up to %d values", MMA_HEADS,
                                MMA_HEAD_DIM);
    return NULL;
}

static smf_numerics numerics_on(const smf_problem *problem, bool tensor_cores) {
    return smf_latent_numerics(problem, tensor_cores,
                               smf_arena_printf(problem->arena, "index%s%s-r1", tensor_cores ? "" : "-plain",
                                                smf_has_fp8_cache(problem->op) ? "-fp8kv" : ""));
}

static smf_numerics numerics(const smf_variant *variant, const smf_problem *problem) {
    return numerics_on(problem, variant->family->tensor_cores);
}

static smf_numerics exact_numerics(const smf_problem *problem) {
    return numerics_on(problem, problem->tensor_cores && suits_tensor_cores(problem->op));
}

static smf_launch *start_launch(const route_plan *plan, const char *stem, const char *details,
                                smf_kernel kernel) {
    smf_draft *draft = plan->draft;
    kernel.name = SMF_DRAFT_TEXT(draft, "indexer_%s_%s_%s_d%d%s", stem, unit_name(plan->tensor_cores),
                                 smf_latent_types(plan->problem), plan->problem->op->head_dim, details);
    kernel.source = SMF_DRAFT_TEXT(draft, "indexer/%s.cu", stem);
    smf_launch *launch =
        smf_latent_start_launch(plan->problem, draft, kernel, plan->tensor_cores, plan->problem->op->scale);
    smf_draft_define(draft, "THREADS", kernel.threads);
#define ARGUMENT(type, name) smf_draft_arguments(draft, #name);
    SMF_INDEXER_ARGUMENTS(ARGUMENT)
#undef ARGUMENT
    smf_draft_arguments(draft, "%s; %d", plan->row_values, plan->round_keys);
    return launch;
}

static int token_bytes(const route_plan *plan) {
    const smf_op_desc *op = plan->problem->op;
    return plan->tensor_cores ? smf_indexer_token_bytes(op->heads, op->head_dim) : 0;
}

static smf_launch *launch_scoring(const route_plan *plan, const char *stem) {
    int heads = plan->problem->op->heads;
    smf_launch *launch = start_launch(
        plan, stem, SMF_DRAFT_TEXT(plan->draft, "_h%d_t%d", heads, plan->tile_tokens),
        (smf_kernel){.threads = SMF_INDEXER_THREADS,
                     .shared_bytes = SMF_INDEXER_SELECT_BYTES + plan->tile_tokens * token_bytes(plan),
                     .register_budget = SMF_LATENT_MAX_REGISTERS});
    smf_latent_define_tile(plan->draft, heads, plan->tile_tokens * heads, SMF_INDEXER_STEP_KEYS);
    return launch;
}

static void plan_spread(route_plan *plan) {
    smf_draft *draft = plan->draft;
    plan->row_values = SMF_DRAFT_TEXT(draft, "round_up(max_kv_len, %d)", ROW_STEP);
    draft->route.when =
        SMF_DRAFT_TEXT(draft, "tokens <= %d && tokens * max_kv_len <= %d", SPREAD_TOKENS, SPREAD_SCORES);
    draft->route.workspace_bytes = SMF_DRAFT_TEXT(draft, "4 * min(min(tokens, %d) * %s, %d)", SPREAD_TOKENS,
                                                  plan->row_values, SPREAD_SCORES + SPREAD_TOKENS * ROW_STEP);
    launch_scoring(plan, "spread")->grid[0] =
        SMF_DRAFT_TEXT(draft, "min(sm_count, tokens * ceil_div(max_kv_len, %d))", SMF_INDEXER_STEP_KEYS);
    smf_kernel select = {.threads = SMF_INDEXER_SELECT_THREADS,
                         .shared_bytes = SMF_INDEXER_SELECT_BYTES,
                         .register_budget = SELECT_REGISTERS};
    start_launch(plan, "select", "", select)->grid[0] = "tokens";
}

/* A row has the kept ranks, a round's new ones, and the kept positions. A token has two rows. */
static void plan_streamed(route_plan *plan) {
    smf_draft *draft = plan->draft;
    smf_expression blocks =
        SMF_DRAFT_TEXT(draft, "min(sm_count, tokens / %d + sequences)", plan->tile_tokens);
    plan->row_values = SMF_DRAFT_TEXT(draft, "round_up(2 * top_k + %d, %d)", plan->round_keys, ROW_STEP);
    draft->route.workspace_bytes =
        SMF_DRAFT_TEXT(draft, "%s * %d * %s", blocks, 2 * 4 * plan->tile_tokens, plan->row_values);
    launch_scoring(plan, "streamed")->grid[0] = blocks;
    draft->route.boundaries.depth[3] = plan->round_keys;
    draft->route.boundaries.depth[4] = 2 * (int64_t)plan->round_keys;
}

static void describe(const smf_variant *variant, const smf_problem *problem, smf_draft *draft) {
    int top_k = problem->op->top_k;
    route_plan plan = {problem, draft, variant->family->tensor_cores, .tile_tokens = 1,
                       .round_keys = (int)smf_round_up(smf_max(LEAST_ROUND_KEYS, 2 * (int64_t)top_k),
                                                       SMF_INDEXER_STEP_KEYS)};
    while (plan.tensor_cores && plan.tile_tokens < MOST_TILE_TOKENS &&
           SMF_INDEXER_SELECT_BYTES + (plan.tile_tokens + 1) * token_bytes(&plan) <=
               problem->sm.shared_bytes_per_block)
        plan.tile_tokens++;
    draft->route.boundaries =
        (smf_boundaries){.rows = {plan.tile_tokens}, .depth = {32, SMF_INDEXER_STEP_KEYS, top_k}};
    (is_spread(variant) ? plan_spread : plan_streamed)(&plan);
    smf_kernel audit = {.threads = SMF_ATTENTION_FOLD_THREADS, .register_budget = SMF_LATENT_MAX_REGISTERS};
    start_launch(&plan, "audit", "", audit)->grid[0] =
        SMF_DRAFT_TEXT(draft, "min(sequences, %d)", MOST_AUDITORS);
}

static double cost(const smf_variant *variant, const smf_problem *problem, const smf_workload *workload) {
    const smf_op_desc *op = problem->op;
    double flops = 2.0 * op->heads * op->head_dim * (double)workload->kv_len * (double)workload->rows;
    double per_clock =
        variant->family->tensor_cores ? MMA_SHARE * problem->mma_flops_per_sm_clock : PLAIN_FLOPS_PER_CLOCK;
    int64_t busy = smf_min(problem->device->sm_count, is_spread(variant) ? INT64_MAX : workload->rows);
    return (is_spread(variant) ? SPREAD_ADVANTAGE : 1) * flops /
           (per_clock * (double)busy * smf_clock_rate(problem));
}

static const smf_variant_family PLAIN = {false, 0, name, objection, numerics, describe, cost};
static const smf_variant_family MMA = {true, 0, name, objection, numerics, describe, cost};
static const bool SPREAD = true, STREAMED = false;

static const smf_variant VARIANTS[] = {
    {&MMA, &SPREAD}, {&MMA, &STREAMED}, {&PLAIN, &SPREAD}, {&PLAIN, &STREAMED}};

static smf_mma_shape mma_shape(const smf_op_desc *op) {
    return (smf_mma_shape){SMF_MMA_TILE, SMF_MMA_TILE, op->head_dim, "head_dim"};
}

static const smf_variant_table table = {
    .variants = VARIANTS,
    .variant_count = SMF_COUNT_OF(VARIANTS),
    .exact_numerics = exact_numerics,
    .regimes = smf_latent_regimes,
    .mma_shape = mma_shape,
};

const smf_kind_planner smf_indexer_planner = {.table = &table};
