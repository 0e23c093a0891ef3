/* The launches of a latent attention route: prefill, decode, the fold of what decode cut, and the audit. With
 * lists of keys, the decode kernel takes every token. */
#include "ops/latent_attention/plan/latent.h"

#include "base/arithmetic.h"

#include <math.h>

enum {
    ALIGNMENT = 256,
    MOST_SHARES = 32768,
    AUDITORS_PER_SM = 8,
    /* Room for the partial results of decode. A sequence that finds none is not cut, with the same bits. */
    MAX_PARTIAL_BYTES = 128 << 20,
};

typedef struct route_plan {
    const smf_problem *problem;
    smf_draft *draft;
    smf_latent_kernel prefill, decode;
    smf_expression prefills, decodes; /* true if a call may hold sequences for that kernel */
    smf_expression prefill_blocks, head_sets;
    smf_expression shares;            /* rows of the decode grid */
    smf_expression splits;            /* entries in the list of splits, and rows of the fold's grid */
    smf_expression slots, most_slots; /* for this call, and for any that is no larger */
    smf_expression derived;
} route_plan;

static smf_launch *start_launch(const route_plan *plan, const char *role, const char *details,
                                smf_kernel kernel) {
    const smf_op_desc *op = plan->problem->op;
    smf_draft *draft = plan->draft;
    kernel.name =
        SMF_DRAFT_TEXT(draft, "latent_attention_%s_%s_d%d_v%d%s%s", role, smf_latent_types(plan->problem),
                       op->head_dim, op->latent_dim, op->top_k ? "_listed" : "", details);
    kernel.register_budget = SMF_LATENT_MAX_REGISTERS;
    smf_launch *launch = smf_latent_start_launch(plan->problem, draft, kernel,
                                                 plan->decode.unit != SMF_LATENT_PLAIN, M_LOG2E * op->scale);
    smf_draft_define(draft, "SPARSE", op->top_k > 0);
#define ARGUMENT(type, name) smf_draft_arguments(draft, #name);
    SMF_LATENT_OUTPUT_ARGUMENTS(ARGUMENT)
#undef ARGUMENT
    smf_draft_arguments(draft, "%s", plan->derived);
    return launch;
}

static smf_launch *launch_tiles(const route_plan *plan, const smf_latent_kernel *kernel) {
    smf_draft *draft = plan->draft;
    bool is_decode = kernel == &plan->decode;
    smf_launch *launch = start_launch(
        plan,
        SMF_DRAFT_TEXT(draft, "%s_%s", is_decode ? "decode" : "prefill", smf_latent_unit_name(kernel->unit)),
        SMF_DRAFT_TEXT(draft, "_h%d_%dx%d", kernel->packed_heads, kernel->rows, kernel->block_keys),
        (smf_kernel){.source = kernel->unit == SMF_LATENT_PLAIN ? "latent_attention/plain.cu"
                                                                : "latent_attention/tiles.cu",
                     .architecture_specific = kernel->unit == SMF_LATENT_WGMMA,
                     .threads = SMF_LATENT_THREADS,
                     .shared_bytes = kernel->shared_bytes});
    smf_latent_define_tile(draft, kernel->packed_heads, kernel->rows, kernel->block_keys);
    smf_draft_define(draft, "DECODE", is_decode);
    smf_draft_define(draft, "STAGES", kernel->stages);
    smf_draft_define(draft, "HELD", kernel->is_held);
    smf_draft_define(draft, "WGMMA", kernel->unit == SMF_LATENT_WGMMA);
    return launch;
}

static const char *unit_suffix(const route_plan *plan) {
    return plan->decode.unit == SMF_LATENT_PLAIN ? "_plain" : "";
}

static int64_t most_keys(const smf_problem *problem) {
    int64_t context = problem->target->max_context;
    return problem->op->top_k ? smf_min(problem->op->top_k, context) : context;
}

static void launch_fold(const route_plan *plan) {
    const smf_op_desc *op = plan->problem->op;
    smf_launch *fold =
        start_launch(plan, "fold", unit_suffix(plan),
                     (smf_kernel){.source = "latent_attention/fold.cu", .threads = SMF_LATENT_FOLD_THREADS});
    fold->when = SMF_DRAFT_TEXT(plan->draft, "%s && %s > 0", plan->decodes, plan->slots);
    fold->grid[0] =
        SMF_DRAFT_TEXT(plan->draft, "ceil_div(heads * %d, %d)",
                       (int)smf_ceil_div(op->latent_dim, SMF_LATENT_FOLD_COLUMNS), SMF_LATENT_FOLD_THREADS);
    fold->grid[1] = plan->splits;
}

static void launch_audit(const route_plan *plan) {
    const smf_op_desc *op = plan->problem->op;
    smf_launch *audit = start_launch(
        plan, "audit", unit_suffix(plan),
        (smf_kernel){.source = "latent_attention/audit.cu", .threads = SMF_ATTENTION_FOLD_THREADS});
    audit->grid[0] = SMF_DRAFT_TEXT(plan->draft, "min(%s, sm_count * %d)", op->top_k ? "tokens" : "sequences",
                                    AUDITORS_PER_SM);
}

static int head_bytes(const route_plan *plan) {
    return smf_attention_partial_floats(plan->problem->op->latent_dim) * (int)sizeof(float);
}

/* As in attention, grids follow the device, and decode is skipped where the bounds rule out a short sequence.
 */
static void plan_dense(route_plan *plan) {
    smf_draft *draft = plan->draft;
    int limit = SMF_LATENT_DECODE_TOKENS;
    plan->prefills = SMF_DRAFT_TEXT(draft, "max_query_len > %d", limit);
    plan->decodes =
        SMF_DRAFT_TEXT(draft, "(max_query_len <= %d || tokens < sequences * max_query_len)", limit);
    plan->prefill_blocks = SMF_DRAFT_TEXT(draft, "min(sm_count, (tokens * %d / %d + sequences) * %s)",
                                          plan->prefill.packed_heads, plan->prefill.rows, plan->head_sets);
    plan->splits = plan->shares;
    plan->slots = plan->most_slots =
        SMF_DRAFT_TEXT(draft,
                       "(max_kv_len > %d) * min(min(sequences, %s) * ceil_div(max_kv_len, %d) * "
                       "min(max_query_len, %d), %d / heads)",
                       SMF_LATENT_SEGMENT_KEYS, plan->shares, SMF_LATENT_SEGMENT_KEYS, limit,
                       MAX_PARTIAL_BYTES / head_bytes(plan));
}

/* Tokens are cut only if there are too few to fill the device, and then all of them are. */
static void plan_listed(route_plan *plan) {
    smf_draft *draft = plan->draft;
    int most_pieces = (int)smf_ceil_div(plan->problem->op->top_k, SMF_LATENT_SEGMENT_KEYS);
    smf_expression pieces =
        SMF_DRAFT_TEXT(draft, "min(ceil_div(max_kv_len, %d), %d)", SMF_LATENT_SEGMENT_KEYS, most_pieces);
    plan->decodes = "1";
    plan->splits = SMF_DRAFT_TEXT(draft, "min(tokens, min(%s - 1, %d / heads))", plan->shares,
                                  MAX_PARTIAL_BYTES / head_bytes(plan) / most_pieces);
    plan->most_slots = SMF_DRAFT_TEXT(draft, "(%s > 1) * %s * %s", pieces, plan->splits, pieces);
    plan->slots = SMF_DRAFT_TEXT(draft, "(tokens == %s) * %s", plan->splits, plan->most_slots);
}

/* The workspace holds the list of splits, then the partial results, then the totals of either kernel. */
static void plan_workspace(route_plan *plan) {
    smf_draft *draft = plan->draft;
    int latent_dim = plan->problem->op->latent_dim;
    smf_expression partials =
        SMF_DRAFT_TEXT(draft, "round_up(%s * %d, %d)", plan->shares, SMF_ATTENTION_SPLIT_BYTES, ALIGNMENT);
    smf_expression totals = SMF_DRAFT_TEXT(draft, "%s + round_up(%s * heads * %d, %d)", partials,
                                           plan->most_slots, head_bytes(plan), ALIGNMENT);
    plan->derived = SMF_DRAFT_TEXT(draft, "%s; %s; %s; %s * %d", partials, totals, plan->slots, plan->decodes,
                                   SMF_LATENT_DECODE_TOKENS);
    smf_expression bytes = SMF_DRAFT_TEXT(draft, "%s * %s * %d", plan->head_sets, plan->shares,
                                          smf_latent_totals_bytes(plan->decode.rows, latent_dim));
    if (plan->prefills)
        bytes = SMF_DRAFT_TEXT(draft, "max(%s, (%s) * %s * %d)", bytes, plan->prefills, plan->prefill_blocks,
                               smf_latent_totals_bytes(plan->prefill.rows, latent_dim));
    /* A call whose keys all lie in the first segment keeps no total. */
    draft->route.workspace_bytes =
        SMF_DRAFT_TEXT(draft, "%s + (max_kv_len > %d) * %s", totals, SMF_LATENT_SEGMENT_KEYS, bytes);
}

static void set_boundaries(const route_plan *plan) {
    smf_boundaries *boundaries = &plan->draft->route.boundaries;
    int top_k = plan->problem->op->top_k;
    boundaries->rows[0] = SMF_LATENT_DECODE_TOKENS;
    boundaries->rows[1] = top_k ? 0 : smf_ceil_div(plan->prefill.rows, plan->prefill.packed_heads);
    boundaries->columns[0] = plan->decode.packed_heads;
    boundaries->depth[0] = plan->decode.block_keys;
    boundaries->depth[1] = SMF_LATENT_SEGMENT_KEYS;
    boundaries->depth[2] = top_k ? top_k : 2 * SMF_LATENT_SEGMENT_KEYS;
}

void smf_latent_describe(const smf_variant *variant, const smf_problem *problem, smf_draft *draft) {
    smf_latent_unit unit = *(const smf_latent_unit *)variant->shape;
    route_plan plan = {.problem = problem,
                       .draft = draft,
                       .prefill = smf_latent_fit(problem, unit, true),
                       .decode = smf_latent_fit(problem, unit, false)};
    plan.head_sets = SMF_DRAFT_TEXT(draft, "(heads / %d)", plan.decode.packed_heads);
    plan.shares = SMF_DRAFT_TEXT(draft, "min(max(sm_count / %s, 1), %d)", plan.head_sets, MOST_SHARES);
    (problem->op->top_k ? plan_listed : plan_dense)(&plan);
    plan_workspace(&plan);
    set_boundaries(&plan);
    if (plan.prefills) {
        smf_launch *prefill = launch_tiles(&plan, &plan.prefill);
        prefill->when = plan.prefills;
        prefill->grid[0] = plan.prefill_blocks;
    }
    smf_launch *decode = launch_tiles(&plan, &plan.decode);
    decode->when = plan.decodes;
    decode->grid[0] = plan.head_sets;
    decode->grid[1] = plan.shares;
    if (most_keys(problem) > SMF_LATENT_SEGMENT_KEYS) /* one segment is never cut */
        launch_fold(&plan);
    launch_audit(&plan);
}
