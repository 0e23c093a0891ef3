/* Estimates a grouped GEMM's time: the dense model's, for the tiles that random choices would make. */
#include "ops/grouped_gemm/plan/grouped.h"

#include "base/arithmetic.h"

#include <math.h>

/* In clocks. They are counted from the code, and not fitted. */
static const double sort_delay = 5000;
static const double sort_clocks_per_pair = 0.25;
static const double few_sort_clocks_per_pair = 8;
static const double lookup_delay = 1200; /* two dependent loads, before a block knows its rows */

/* Experts are not equally busy. These are the loads of equal shares of those in use, over the mean. */
static const double loads[] = {0.55, 0.85, 1.15, 1.45};

static smf_gemm_rows expected_rows(const smf_op_desc *op, int64_t tokens, const smf_gemm_tile *tile) {
    int tile_rows = smf_gemm_cluster_rows(tile);
    smf_gemm_rows rows = {.count = (double)tokens * op->top_k, .matrices = op->experts};
    if (op->grouping == SMF_GROUPING_BY_HEAD) {
        rows.tiles = rows.matrices * (double)smf_ceil_div(tokens, tile_rows);
    } else {
        rows.matrices *= 1 - pow(fmax(1 - (double)op->top_k / op->experts, 0), (double)tokens);
        size_t shares = SMF_COUNT_OF(loads);
        for (size_t i = 0; i < shares; i++)
            rows.tiles += ceil(rows.count / rows.matrices * loads[i] / tile_rows);
        rows.tiles = round(rows.tiles * rows.matrices / (double)shares);
    }
    rows.tiles *= smf_gemm_cluster_size(tile);
    rows.in_tile = rows.count / rows.tiles;
    return rows;
}

static double sorting_clocks(const smf_gemm_tile *tile, const smf_op_desc *op, int64_t tokens) {
    double pairs = (double)tokens * op->top_k;
    if (op->grouping == SMF_GROUPING_BY_HEAD)
        return 0;
    if (tokens <= smf_grouped_few_tokens(tile, op))
        return lookup_delay + pairs * few_sort_clocks_per_pair;
    return lookup_delay + sort_delay + pairs * sort_clocks_per_pair;
}

double smf_grouped_cost(const smf_variant *variant, const smf_problem *problem,
                        const smf_workload *workload) {
    const smf_gemm_shape *shape = variant->shape;
    smf_gemm_rows rows = expected_rows(problem->op, workload->rows, &shape->tile);
    double clocks =
        smf_gemm_clocks(shape, problem, rows) + sorting_clocks(&shape->tile, problem->op, workload->rows);
    return clocks / smf_clock_rate(problem);
}
