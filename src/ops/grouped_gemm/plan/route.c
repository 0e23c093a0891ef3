/* A grouped GEMM's launches: sorting the pairs, staging x, the products and the fold. Only the products are
 * in every call. */
#include "ops/grouped_gemm/plan/grouped.h"

#include "config/limits.h"
#include "gemm/grouped/layout.h"
#include "gemm/layout.h"

enum {
    SORT_REGISTERS = 64,
    SORT_SLICE = 2 * SMF_GROUPED_SORT_THREADS, /* the pairs that a block places */
    MOST_SORT_BLOCKS = 64,                     /* each reads every id */
    REGION_ALIGNMENT = 256,
};

_Static_assert((int)SMF_LIMIT_TOKENS <= SMF_GROUPED_MOST_TOKENS, "no profile allows a call that is refused");

#define PAIRS "(tokens * top_k)"
#define IS_WEIGHED "(input_weights != 0)"

static const char *const sources[SMF_GEMM_KERNEL_COUNT] = {
    [SMF_GEMM_PLAIN] = "gemm/grouped/plain.cu",      [SMF_GEMM_BUFFERED] = "gemm/grouped/multistage.cu",
    [SMF_GEMM_ASYNC] = "gemm/grouped/multistage.cu", [SMF_GEMM_WGMMA] = "gemm/grouped/persistent.cu",
    [SMF_GEMM_TCGEN05] = "gemm/tcgen05/grouped.cu",
};

/* A route in the making. */
typedef struct grouped_route {
    smf_draft *draft;
    const smf_problem *problem;
    const smf_gemm_shape *shape;
    smf_expression row_tiles; /* at most */
    smf_expression sorted;    /* the arguments sorted_pairs and row_tiles */
    smf_expression x;         /* the arguments x to x_choice_stride */
    smf_expression x_rows, x_scale;
} grouped_route;

int smf_grouped_few_tokens(const smf_gemm_tile *tile, const smf_op_desc *op) {
    return SMF_GROUPED_FEW_PAIRS(tile->m, smf_gemm_threads(tile)) / op->top_k;
}

/* Adds a region to the end of the workspace, and returns its address. */
static smf_expression reserve(smf_draft *draft, smf_expression bytes) {
    smf_expression before = draft->route.workspace_bytes;
    smf_expression own = SMF_DRAFT_TEXT(draft, "round_up(%s, %d)", bytes, REGION_ALIGNMENT);
    draft->route.workspace_bytes = before ? SMF_DRAFT_TEXT(draft, "%s + %s", before, own) : own;
    return before ? SMF_DRAFT_TEXT(draft, "(workspace + %s)", before) : "workspace";
}

/* Each group in use may end in a tile of one row. */
static void add_sort(grouped_route *route) {
    smf_draft *draft = route->draft;
    const smf_gemm_tile *tile = &route->shape->tile;
    int rows = smf_gemm_cluster_rows(tile);
    route->row_tiles =
        SMF_DRAFT_TEXT(draft, "((" PAIRS " + min(experts + 1, " PAIRS ") * %d) / %d)", rows - 1, rows);
    smf_expression pairs = reserve(draft, SMF_DRAFT_TEXT(draft, PAIRS " * %d", SMF_GROUPED_PAIR_BYTES));
    smf_expression tiles =
        reserve(draft, SMF_DRAFT_TEXT(draft, "(%s + 1) * %d", route->row_tiles, SMF_GROUPED_TILE_BYTES));
    smf_kernel kernel = {.name = "grouped_gemm_sort",
                         .source = "gemm/grouped/sort.cu",
                         .threads = SMF_GROUPED_SORT_THREADS,
                         .register_budget = SORT_REGISTERS};
    smf_launch *launch = smf_draft_launch(draft, &kernel);
    launch->dependent_launch = route->problem->architecture->features & SMF_FEATURE_DEPENDENT_LAUNCH;
    launch->when = SMF_DRAFT_TEXT(draft, "tokens > %d", smf_grouped_few_tokens(tile, route->problem->op));
    launch->grid[0] = SMF_DRAFT_TEXT(draft, "min(ceil_div(" PAIRS ", %d), %d)", SORT_SLICE, MOST_SORT_BLOCKS);
    smf_draft_arguments(draft, PAIRS "; experts; top_k; %d; expert_ids; %s; %s", rows, pairs, tiles);
    route->sorted = SMF_DRAFT_TEXT(draft, "%s * (%s); %s", pairs, launch->when, tiles);
}

static bool takes_input_weights(const smf_op_desc *op) {
    return op->grouping != SMF_GROUPING_BY_HEAD && !op->scales;
}

/* Whether a token's choices never share a staged row. */
static bool stages_each_pair(const smf_problem *problem) {
    const smf_op_desc *op = problem->op;
    return op->grouping != SMF_GROUPING_BY_TOKEN || op->act_order || smf_uses_input_scale(op);
}

static smf_expression if_weighed(smf_draft *draft, smf_expression then, smf_expression otherwise) {
    return SMF_DRAFT_TEXT(draft, "%s * " IS_WEIGHED " + %s * (input_weights == 0)", then, otherwise);
}

/* Where only input_weights call for staging, a call without them skips it. */
static void add_staging(grouped_route *route) {
    smf_draft *draft = route->draft;
    const smf_problem *problem = route->problem;
    const smf_op_desc *op = problem->op;
    smf_expression by_pair = stages_each_pair(problem) ? "1" : IS_WEIGHED;
    smf_expression rows = stages_each_pair(problem) ? "top_k" : "max(top_k * " IS_WEIGHED ", 1)";
    smf_gemm_staged_row row = smf_gemm_staged_row_of(draft, problem);
    if (smf_gemm_quantises(problem))
        route->x_scale = reserve(draft, SMF_DRAFT_TEXT(draft, PAIRS " * %s", row.scale_bytes));
    smf_expression staged =
        reserve(draft, SMF_DRAFT_TEXT(draft, PAIRS " * %s * %d", row.stride, smf_gemm_value_bytes(problem)));

    smf_launch *launch = smf_gemm_start_staging(draft, problem, "gemm/grouped/stage_input.cu");
    launch->grid[0] = SMF_DRAFT_TEXT(draft, "tokens * %s", rows);
    smf_draft_arguments(draft, "k; x; x_token_stride; %s; %s; %s; %s",
                        op->grouping == SMF_GROUPING_BY_TOKEN ? "0" : "x_choice_stride", staged, row.width,
                        route->x_scale);
    smf_draft_arguments(draft, "%s; packed + packed_input_scale; packed_stride",
                        op->act_order ? "packed + packed_order" : "0");
    smf_draft_arguments(draft, "%s; experts; top_k; expert_ids; input_weights", by_pair);

    route->x_rows = rows;
    smf_expression token_stride = SMF_DRAFT_TEXT(draft, "%s * %s", rows, row.stride);
    if (smf_gemm_stages_input(problem)) {
        route->x = SMF_DRAFT_TEXT(draft, "%s; %s; %s", staged, token_stride, row.stride);
        return;
    }
    launch->when = IS_WEIGHED;
    route->x = SMF_DRAFT_TEXT(draft, "%s; %s; %s", if_weighed(draft, staged, "x"),
                              if_weighed(draft, token_stride, "x_token_stride"),
                              if_weighed(draft, row.stride, "x_choice_stride"));
}

static smf_expression w_scale_of(const smf_problem *problem) {
    if (!problem->op->weight_format)
        return "w_scale";
    return smf_gemm_has_block_scales(problem) ? "packed + packed_records" : "packed";
}

/* Adds GROUPED_PARAMETERS of kernels/gemm/grouped/call.cuh: for writing y, or else the sums of a split. */
static void add_call_arguments(const grouped_route *route, smf_expression parts) {
    smf_draft *draft = route->draft;
    smf_draft_arguments(draft, "tokens");
    smf_gemm_add_sizes(draft, route->shape, route->problem);
    if (parts)
        smf_draft_arguments(draft, "%s; top_k * " SMF_GEMM_PART_STRIDE "; 1; 0", parts);
    else
        smf_draft_arguments(draft, "y; y_token_stride; out_f32; bias");
    if (parts && !smf_gemm_has_block_scales(route->problem))
        smf_draft_arguments(draft, "0; 0");
    else
        smf_draft_arguments(draft, "%s; %s", smf_gemm_is_microscaled(route->problem) ? "0" : route->x_scale,
                            w_scale_of(route->problem));
    smf_draft_arguments(draft, "experts; top_k; expert_ids; %s; %s; %s", route->x_rows,
                        parts ? SMF_GEMM_PART_STRIDE : "y_choice_stride",
                        route->problem->op->weight_format ? "packed_stride / 4" : "n");
}

static void add_products(const grouped_route *route, smf_expression parts) {
    smf_draft *draft = route->draft;
    const smf_problem *problem = route->problem;
    const smf_gemm_tile *tile = &route->shape->tile;
    smf_gemm_start_main(draft, route->shape, problem, sources[tile->kernel])->grid[0] =
        smf_gemm_grid(draft, route->shape, problem, route->row_tiles);
    add_call_arguments(route, parts);
    smf_draft_arguments(draft, "%s; index_report; %s", route->sorted, route->x);
    smf_expression expert_bytes = problem->op->weight_format ? "packed_stride"
                                                             : SMF_DRAFT_TEXT(draft, "w_expert_stride * %d",
                                                                              smf_gemm_value_bytes(problem));
    if (tile->kernel == SMF_GEMM_TCGEN05) {
        smf_expression width = smf_gemm_launch_width(draft, route->shape, problem, route->row_tiles);
        smf_draft_arguments(draft, "%s; %s", route->x_scale, width);
        smf_gemm_add_weight_maps(draft, tile, problem, width, expert_bytes);
        return;
    }
    smf_gemm_add_weights(draft, tile, problem, expert_bytes);
    smf_gemm_add_microscales(draft, tile, route->x_scale);
}

static void add_split_products(const grouped_route *route) {
    smf_draft *draft = route->draft;
    smf_expression parts = reserve(draft, SMF_DRAFT_TEXT(draft, PAIRS " * " SMF_GEMM_PART_STRIDE " * 4 * %d",
                                                         smf_gemm_segments(route->shape, route->problem)));
    add_products(route, parts);
    smf_gemm_start_fold(draft, route->problem, "gemm/grouped/fold.cu")->grid[0] =
        SMF_DRAFT_TEXT(draft, PAIRS " * ceil_div(n, %d)", SMF_GEMM_FOLD_COLUMNS);
    add_call_arguments(route, NULL);
    smf_draft_arguments(draft, "%s; " SMF_GEMM_PART_STRIDE, parts);
}

void smf_grouped_describe(const smf_variant *variant, const smf_problem *problem, smf_draft *draft) {
    const smf_gemm_shape *shape = variant->shape;
    grouped_route route = {
        draft,
        problem,
        shape,
        .row_tiles =
            SMF_DRAFT_TEXT(draft, "experts * ceil_div(tokens, %d)", smf_gemm_cluster_rows(&shape->tile)),
        .sorted = "0; 0",
        .x = "x; x_token_stride; x_choice_stride",
        .x_rows = "x_rows",
        .x_scale = "x_scale",
    };
    if (problem->op->grouping != SMF_GROUPING_BY_HEAD)
        add_sort(&route);
    if (smf_gemm_stages_input(problem) || takes_input_weights(problem->op))
        add_staging(&route);
    if (shape->walk == SMF_GEMM_SPLIT)
        add_split_products(&route);
    else
        add_products(&route, NULL);
    draft->route.boundaries = smf_gemm_boundaries(shape, problem);
}
