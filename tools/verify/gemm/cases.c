/* Which calls verify a GEMM. */

#include "verify/gemm/gemm.h"

#include "internal/calls.h"
#include "internal/support.h"

/* Token counts are primes, so that no tile size maps a row to another with the same token. */
enum {
    TOKENS = 31,
    REAL_SHAPE_TOKENS = 7,
    FEW_ROWS = 11,
    FEW_COLUMNS = 24,
    LEAST_SIDE = 2,
    DEFAULT_TILE = 16, /* for a route that lists no boundaries */
    MMA_DEPTH = 16,
    TALL_TILES = 17, /* more tiles along m than any tile order puts in one group */
};

typedef struct gemm_size {
    int64_t m, n, k;
} gemm_size;

typedef struct tile_sizes {
    verify_sizes rows, columns, depths;
} tile_sizes;

static tile_sizes tiles_of(const smf_route *route) {
    const smf_boundaries *boundaries = &route->boundaries;
    return (tile_sizes){verify_sizes_of(boundaries->rows, DEFAULT_TILE),
                        verify_sizes_of(boundaries->columns, DEFAULT_TILE),
                        verify_sizes_of(boundaries->depth, DEFAULT_TILE)};
}

int64_t verify_gemm_depth_step(const smf_op_plan *op) {
    int64_t step = smf_ceil_div(smf_max(op->alignment, 1), (int64_t)smf_dtype_size(op->desc.input_dtype));
    return smf_op_plan_uses_mma(op) && !op->desc.weight_format ? smf_max(step, MMA_DEPTH) : step;
}

/* A case never goes past the real sizes, which a plan's constants may rely on. */
static gemm_size within_op(const smf_op_plan *op, gemm_size size) {
    return (gemm_size){smf_max(1, smf_min(size.m, op->max_tokens)), smf_max(1, smf_min(size.n, op->desc.n)),
                       smf_min(smf_round_up(size.k, verify_gemm_depth_step(op)), op->desc.k)};
}

static void add(verify_cases *cases, gemm_size size, verify_case item) {
    smf_op_desc desc = cases->op->desc;
    size = within_op(cases->op, size);
    desc.n = size.n;
    desc.k = size.k;
    item.shape = verify_cases_shape(cases, &desc, false);
    item.gemm.m = size.m;
    item.gemm.tokens = TOKENS;
    verify_cases_add(cases, &item);
}

const smf_route *verify_gemm_first_agreeing(const verify_cases *cases, const smf_route *route) {
    const smf_route *first = cases->op->routes;
    while (first < route && !smf_numerics_agree(&first->numerics, &route->numerics,
                                                cases->op->desc.input_dtype, cases->runs_on))
        first++;
    return first;
}

static bool has_step(const verify_cases *cases, gemm_size size, const verify_case *step) {
    for (const verify_case *item = cases->items; item && item < cases->items + cases->count; item++) {
        const smf_op_desc *desc = &cases->shapes[item->shape].desc;
        if (desc->n == size.n && desc->k == size.k && item->gemm.bias == step->gemm.bias &&
            item->variant == step->variant)
            return true;
    }
    return false;
}

/* A forced call at a kernel's edge, after a one-row step for its bits to be compared with. Operations that
 * share the variant share the work. */
static void add_edge(verify_cases *cases, const smf_route *route, gemm_size size, verify_case item) {
    size = within_op(cases->op, size);
    const char *key =
        smf_arena_printf(cases->arena, "%s %lld %lld %lld %d", route->variant, (long long)size.m,
                         (long long)size.n, (long long)size.k, (int)item.layout);
    if (!smf_strings_add_new(cases->done, cases->target_arena, key))
        return;
    verify_case step = {.variant = verify_gemm_first_agreeing(cases, route)->variant,
                        .bits_check = VERIFY_DECODE_BITS,
                        .gemm.bias = item.gemm.bias};
    if (!has_step(cases, size, &step))
        add(cases, (gemm_size){1, size.n, size.k}, step);
    item.variant = route->variant;
    item.bits_check = VERIFY_ROUTE_BITS;
    add(cases, size, item);
}

static void add_tile_edges(verify_cases *cases, const smf_route *route, const tile_sizes *tiles) {
    int64_t k = tiles->depths.at[0] + 1;
    for (size_t i = 0; i < tiles->rows.count || i < tiles->columns.count; i++) {
        int64_t m = tiles->rows.at[smf_min((int64_t)i, (int64_t)tiles->rows.count - 1)];
        int64_t n = tiles->columns.at[smf_min((int64_t)i, (int64_t)tiles->columns.count - 1)];
        add_edge(cases, route, (gemm_size){m + 1, n - 1, k},
                 (verify_case){.again_narrow = true, .gemm.bias = true});
        add_edge(cases, route, (gemm_size){m, n, k}, (verify_case){.again_narrow = true, .gemm.bias = true});
        add_edge(cases, route, (gemm_size){m - 1, n + 1, k},
                 (verify_case){.layout = VERIFY_PADDED, .again_narrow = true});
        add_edge(cases, route, (gemm_size){m, n, k},
                 (verify_case){.layout = VERIFY_AWKWARD, .again_narrow = true});
    }
}

static void add_depth_edges(verify_cases *cases, const smf_route *route, const tile_sizes *tiles) {
    int64_t step = verify_gemm_depth_step(cases->op);
    verify_sizes depths = {0};
    verify_sizes_add(&depths, step, cases->op->desc.k);
    for (size_t i = 0; i < tiles->depths.count; i++)
        verify_sizes_add_around(&depths, tiles->depths.at[i], step, cases->op->desc.k);
    for (size_t i = 0; i < depths.count; i++)
        add_edge(cases, route, (gemm_size){FEW_ROWS, FEW_COLUMNS, depths.at[i]},
                 (verify_case){.layout = VERIFY_PADDED});
}

/* Adds calls with more tiles than VERIFY_FEW_SMS hold at once: along both sides, at full depth, and tall. */
static void add_many_tiles(verify_cases *cases, const smf_route *route, const tile_sizes *tiles) {
    int64_t m = tiles->rows.at[0], n = tiles->columns.at[0], deepest = verify_sizes_last(&tiles->depths);
    add_edge(cases, route, (gemm_size){2 * m + 3, 3 * n + 8, 2 * tiles->depths.at[0] + 1},
             (verify_case){.layout = VERIFY_PADDED, .again = true, .again_narrow = true, .gemm.bias = true});
    add_edge(cases, route, (gemm_size){FEW_ROWS, VERIFY_FEW_SMS * n + 8, deepest + 1}, (verify_case){0});
    add_edge(cases, route, (gemm_size){TALL_TILES * m + 1, n + 8, 1}, (verify_case){0});
}

static double bytes_of(const verify_cases *cases, gemm_size size) {
    double element = (double)smf_dtype_size(cases->op->desc.input_dtype);
    double packed =
        cases->runs_on == SMF_CC_NONE ? (double)smf_cpu_gemm_packed_rows(size.m) * sizeof(float) : 0;
    if (cases->op->desc.weight_format) /* x is gathered, and w is padded and held as a checkpoint too */
        packed = 3 * packed + (double)size.m * element + (double)(size.n + 2 * SMF_PACKED_BLOCK_ROWS) * 1.5;
    return ((double)(size.m + size.n) * element + packed) * (double)size.k +
           (double)size.m * (double)size.n * 2 * sizeof(float);
}

/* Adds a prefill of that size, one-row decode steps, a chunk, and then a call on every variant. */
static void add_depth(verify_cases *cases, gemm_size prefill) {
    const smf_op_plan *op = cases->op;
    gemm_size size = prefill;
    add(cases, size, (verify_case){.bits_check = VERIFY_DECODE_BITS});
    size.m = 1;
    for (int64_t token = 0; token < prefill.m; token += prefill.m == TOKENS ? FEW_ROWS : 1)
        add(cases, size, (verify_case){.bits_check = VERIFY_DECODE_BITS, .gemm.first_token = token});
    size.m = smf_min(5, prefill.m);
    add(cases, size,
        (verify_case){.bits_check = VERIFY_CHUNK_BITS, .gemm.first_token = smf_min(3, prefill.m - 1)});
    size.m = smf_min(FEW_ROWS, prefill.m);
    for (size_t i = 0; i < op->route_count; i++) {
        if (!verify_leads_variant(op, i))
            continue;
        const char *variant = op->routes[i].variant;
        add(cases, size,
            (verify_case){.variant = variant, .bits_check = VERIFY_DECODE_BITS, .on_simulator = true});
        add(cases, size,
            (verify_case){.variant = variant,
                          .bits_check = VERIFY_ROUTE_BITS,
                          .values = VERIFY_INTEGERS,
                          .gemm.bias = true});
    }
}

/* Tests the operation's real k, and so its real segments. If that exceeds the budget, the real k gets the
 * fewest rows and columns, and the usual sizes get the largest k that fits. */
static void add_full_depth(verify_cases *cases) {
    int64_t k = cases->op->desc.k;
    gemm_size size = {TOKENS, FEW_COLUMNS, k};
    while (size.k > 1 && bytes_of(cases, size) > cases->budget.bytes)
        size.k /= 2;
    add_depth(cases, size);
    if (size.k == k)
        return;
    add_depth(cases, (gemm_size){LEAST_SIDE, LEAST_SIDE, k});
    smf_strings_add(&cases->left_out, cases->arena, "the real k with more than %d rows or columns",
                    LEAST_SIDE);
}

/* Counts the multiply-adds of a call padded to whole tiles, or of the CTAs that would be sampled from it. */
static double products_of(const smf_route *route, gemm_size size, const verify_budget *sampled_on) {
    tile_sizes tiles = tiles_of(route);
    int64_t m = verify_sizes_last(&tiles.rows), n = verify_sizes_last(&tiles.columns);
    double whole = (double)smf_round_up(size.m, smf_max(m, DEFAULT_TILE)) * (double)smf_round_up(size.n, n) *
                   (double)size.k;
    if (!sampled_on)
        return whole;
    double tile = (double)(m * n) * (double)size.k, share = whole / sampled_on->sm_count;
    return VERIFY_SAMPLED_BLOCKS * (tile > share ? tile : share);
}

const smf_route *verify_gemm_route_for(const smf_op_plan *op, int64_t rows) {
    const smf_route *route = op->routes;
    while (route + 1 < op->routes + op->route_count && (rows < route->min_rows || rows > route->max_rows))
        route++;
    return route;
}

static void add_route_edges(verify_cases *cases, const verify_sizes *rows) {
    for (size_t i = 0; i < rows->count; i++) {
        gemm_size size = within_op(cases->op, (gemm_size){rows->at[i], FEW_COLUMNS, 2 * MMA_DEPTH + 1});
        if (products_of(verify_gemm_route_for(cases->op, size.m), size, NULL) > cases->budget.products) {
            verify_cases_leave_out_rows(cases, size.m);
            return;
        }
        add(cases, size,
            (verify_case){.bits_check = VERIFY_BATCH_BITS, .all_sms = true, .gemm.first_token = (int64_t)i});
    }
}

/* Returns the call's multiply-adds, or -1 if it is left out because it exceeds the remaining budget. */
static double add_real_call(verify_cases *cases, const smf_route *route, int64_t m, double products_left) {
    const smf_op_desc *desc = &cases->op->desc;
    const verify_budget *budget = &cases->budget;
    /* Only a single launch can be sampled: a later one would read what the skipped CTAs never wrote. */
    bool sample = budget->can_sample && route->launch_count == 1 && !route->when;
    double products = products_of(route, (gemm_size){m, desc->n, desc->k}, sample ? budget : NULL);
    if (products > products_left || bytes_of(cases, (gemm_size){m, desc->n, desc->k}) > budget->bytes)
        return -1;
    verify_case item = {
        .shape = verify_cases_shape(cases, desc, true),
        .bits_check = VERIFY_BATCH_BITS,
        .all_sms = true,
        .sample_blocks = sample,
        .again_narrow = !budget->can_sample,
        .gemm = {.m = m, .tokens = REAL_SHAPE_TOKENS},
    };
    verify_cases_add(cases, &item);
    return products;
}

/* The simulator spends its budget on one call of each variant. */
static void add_real_shape(verify_cases *cases, const verify_sizes *rows) {
    const char *left_out = "";
    smf_strings variants = {0};
    double products_left = cases->budget.products;
    for (size_t i = 0; i < rows->count; i++) {
        const smf_route *route = verify_gemm_route_for(cases->op, rows->at[i]);
        bool is_wanted =
            smf_strings_add_new(&variants, cases->arena, route->variant) || !cases->budget.can_sample;
        double products = is_wanted ? add_real_call(cases, route, rows->at[i], products_left) : -1;
        if (products < 0)
            left_out = smf_arena_printf(cases->arena, "%s%s%lld", left_out, *left_out ? ", " : "",
                                        (long long)rows->at[i]);
        else
            products_left -= products;
    }
    if (*left_out)
        smf_strings_add(&cases->left_out, cases->arena, "the real n and k with m = %s", left_out);
}

void verify_gemm_list_cases(verify_cases *cases) {
    const smf_op_plan *op = cases->op;
    for (size_t i = 0; i < op->route_count; i++) {
        if (!verify_leads_variant(op, i))
            continue;
        tile_sizes tiles = tiles_of(&op->routes[i]);
        add_depth_edges(cases, &op->routes[i], &tiles);
        add_tile_edges(cases, &op->routes[i], &tiles);
        add_many_tiles(cases, &op->routes[i], &tiles);
    }
    add_full_depth(cases);
    verify_sizes rows = verify_route_rows(op, "m");
    add_route_edges(cases, &rows);
    if (op->route_count == 1) /* its only boundary may be too costly, so add a cheap size */
        verify_sizes_add(&rows, TOKENS, op->max_tokens);
    add_real_shape(cases, &rows);
}
