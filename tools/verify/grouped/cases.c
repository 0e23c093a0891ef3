/* Which calls verify a grouped GEMM. Most narrow it to a few experts and choices. */
#include "verify/grouped/grouped.h"

#include "internal/calls.h"

/* Token counts are primes, so that no tile size maps a row to another with the same token. */
enum {
    TOKENS = 13,
    FEW_TOKENS = 5,
    FEW_COLUMNS = 24,
    FEW_EXPERTS = 4,
    FEW_CHOICES = 3,
    LEAST_COLUMNS = 2,
    DEFAULT_TILE = 16, /* for a route that lists no boundaries */
    LEAST_DEPTH = 16,
    SORTED_PAIRS = 2200, /* more than one block of the sorting kernel places */
    SHORT_CALL = 64,     /* tokens; up to here, both sides of every route's edge are called */
};

typedef struct grouped_size {
    int64_t tokens, n, k;
    int64_t experts, top_k; /* 0 for a few */
} grouped_size;

/* A case never goes past the real sizes, which a plan's constants may rely on. */
static smf_op_desc shape_of(const smf_op_plan *op, grouped_size size) {
    smf_op_desc desc = op->desc;
    desc.n = smf_max(1, smf_min(size.n, desc.n));
    desc.k = smf_min(smf_round_up(size.k, verify_gemm_depth_step(op)), desc.k);
    desc.top_k = (int32_t)smf_min(size.top_k ? size.top_k : FEW_CHOICES, desc.top_k);
    desc.experts = desc.grouping == SMF_GROUPING_BY_HEAD
                       ? desc.top_k
                       : (int32_t)smf_min(size.experts ? size.experts : FEW_EXPERTS, desc.experts);
    return desc;
}

static bool has_ids(const verify_cases *cases) {
    return cases->op->desc.grouping != SMF_GROUPING_BY_HEAD;
}

static void add_shaped(verify_cases *cases, const smf_op_desc *desc, bool is_real, int64_t tokens,
                       verify_case item) {
    item.shape = verify_cases_shape(cases, desc, is_real);
    item.gemm.m = smf_max(1, smf_min(tokens, cases->op->max_tokens));
    item.gemm.tokens = TOKENS;
    item.grouped.choices = has_ids(cases) ? item.grouped.choices : VERIFY_SPREAD;
    item.grouped.input_weights &= has_ids(cases) && !desc->scales;
    item.grouped.with_bad_id &= has_ids(cases);
    verify_cases_add(cases, &item);
}

static void add(verify_cases *cases, grouped_size size, verify_case item) {
    smf_op_desc desc = shape_of(cases->op, size);
    add_shaped(cases, &desc, false, size.tokens, item);
}

/* A forced call, after a one-token step for its bits to be compared with. */
static void add_forced(verify_cases *cases, const smf_route *route, grouped_size size, verify_case item) {
    grouped_size alone = size;
    alone.tokens = 1;
    add(cases, alone,
        (verify_case){.variant = verify_gemm_first_agreeing(cases, route)->variant,
                      .bits_check = VERIFY_DECODE_BITS,
                      .layout = item.layout,
                      .grouped = {.gemm.bias = item.gemm.bias,
                                  .choices = item.grouped.choices,
                                  .input_weights = item.grouped.input_weights}});
    item.variant = route->variant;
    item.bits_check = VERIFY_ROUTE_BITS;
    add(cases, size, item);
}

/* Operations that share the variant and the way of reading x share the work. */
static bool is_new(verify_cases *cases, const smf_route *route, int64_t n, int64_t k) {
    const smf_op_desc *desc = &cases->op->desc;
    const char *key =
        smf_arena_printf(cases->arena, "%s %d %d %d %lld %lld %lld", route->variant, (int)desc->grouping,
                         desc->top_k, desc->act_order, (long long)smf_min(desc->experts, FEW_EXPERTS),
                         (long long)smf_min(desc->n, n), (long long)smf_min(desc->k, k));
    return smf_strings_add_new(cases->done, cases->target_arena, key);
}

static void add_tile_edges(verify_cases *cases, const smf_route *route) {
    verify_sizes rows = verify_sizes_of(route->boundaries.rows, DEFAULT_TILE);
    int64_t m = verify_sizes_last(&rows);
    int64_t n = verify_sizes_of(route->boundaries.columns, DEFAULT_TILE).at[0];
    verify_sizes depths = verify_sizes_of(route->boundaries.depth, DEFAULT_TILE);
    int64_t k = depths.at[0], deepest = verify_sizes_last(&depths);
    if (!is_new(cases, route, n + 8, deepest + 1))
        return;
    /* One group of a whole tile and a row more, and then of a tile exactly. */
    add_forced(
        cases, route, (grouped_size){m + 1, n - 1, k + 1, .top_k = 1},
        (verify_case){.again_narrow = true, .grouped = {.gemm.bias = true, .choices = VERIFY_ONE_EXPERT}});
    add_forced(
        cases, route, (grouped_size){m / 2, n, 1, .top_k = 2},
        (verify_case){.layout = VERIFY_AWKWARD, .again_narrow = true, .grouped.choices = VERIFY_ONE_EXPERT});
    /* Ragged groups, in more pieces than VERIFY_FEW_SMS hold at once. */
    add_forced(cases, route, (grouped_size){.tokens = m, .n = n + 8, .k = k + 1},
               (verify_case){.layout = VERIFY_PADDED,
                             .again = true,
                             .again_narrow = true,
                             .grouped = {.gemm.bias = true, .with_bad_id = true}});
    add_forced(
        cases, route, (grouped_size){.tokens = FEW_TOKENS, .n = FEW_COLUMNS, .k = deepest + 1},
        (verify_case){.layout = VERIFY_PADDED, .grouped = {.input_weights = true, .with_bad_id = true}});
}

/* Calls each side of the count of tokens from which the route sorts in a kernel of its own. */
static void add_sorting_edge(verify_cases *cases, const smf_route *route) {
    smf_op_plan alone = *cases->op;
    alone.routes = (smf_route *)route;
    alone.route_count = 1;
    verify_sizes tokens = verify_condition_sizes(&alone, "tokens", cases->op->max_tokens);
    for (size_t i = tokens.count > 2 ? tokens.count - 2 : 0; i < tokens.count; i++)
        add(cases, (grouped_size){tokens.at[i], FEW_COLUMNS, 1, .top_k = cases->op->desc.top_k},
            (verify_case){.variant = route->variant,
                          .bits_check = VERIFY_BATCH_BITS,
                          .grouped.choices = i % 2 ? VERIFY_ONE_EXPERT : VERIFY_SPREAD});
}

static double bytes_of(const smf_op_desc *desc, int64_t tokens) {
    double element = (double)smf_dtype_size(desc->input_dtype), pairs = (double)tokens * desc->top_k;
    double weights = desc->weight_format ? (desc->experts + 2.0) * (double)smf_packed_matrix_bytes(desc)
                                         : (double)desc->experts * (double)(desc->n * desc->k) * element;
    double held = (double)desc->top_k * (double)smf_cpu_gemm_packed_rows(tokens) * 2 * sizeof(float);
    return weights + (2 * pairs * element + held) * (double)desc->k +
           pairs * (double)desc->n * 2 * sizeof(float);
}

/* A prefill at the real k, and so with the real segments; then decode steps, a chunk, and every variant. */
static void add_full_depth(verify_cases *cases) {
    const smf_op_plan *op = cases->op;
    grouped_size size = {.tokens = TOKENS, .n = FEW_COLUMNS, .k = op->desc.k};
    smf_op_desc desc = shape_of(op, size);
    if (bytes_of(&desc, TOKENS) > cases->budget.bytes)
        size = (grouped_size){LEAST_COLUMNS, LEAST_COLUMNS, op->desc.k, 2, 1};
    int64_t tokens = size.tokens;
    add(cases, size, (verify_case){.bits_check = VERIFY_DECODE_BITS});
    size.tokens = 1;
    for (int64_t token = 0; token < tokens; token += FEW_TOKENS)
        add(cases, size, (verify_case){.bits_check = VERIFY_DECODE_BITS, .gemm.first_token = token});
    size.tokens = smf_min(3, tokens - 1);
    add(cases, size, (verify_case){.bits_check = VERIFY_CHUNK_BITS, .gemm.first_token = 1});
    for (size_t i = 0; i < op->route_count; i++) {
        const char *variant = op->routes[i].variant;
        if (verify_leads_variant(op, i))
            add(cases, size,
                (verify_case){.variant = variant, .bits_check = VERIFY_DECODE_BITS, .on_simulator = true});
    }
    for (size_t i = 0; i < op->route_count; i++)
        if (verify_leads_variant(op, i))
            add(cases, size,
                (verify_case){.variant = op->routes[i].variant,
                              .bits_check = VERIFY_ROUTE_BITS,
                              .values = VERIFY_INTEGERS,
                              .gemm.bias = true});
}

static void add_dense_comparison(verify_cases *cases) {
    const smf_op_plan *op = cases->op;
    smf_op_desc desc = shape_of(op, (grouped_size){.n = FEW_COLUMNS, .k = op->desc.k, .top_k = 2});
    if (bytes_of(&desc, 2) <= cases->budget.bytes && verify_grouped_add_dense_twin(cases, op->routes, &desc))
        add_shaped(cases, &desc, false, 2,
                   (verify_case){.variant = op->routes->variant,
                                 .bits_check = VERIFY_DECODE_BITS,
                                 .grouped = {.gemm.bias = true, .against_dense = true}});
    else
        smf_strings_add(&cases->left_out, cases->arena,
                        "the comparison with a gemm, which needs one of the same arithmetic in the engine");
}

/* Every expert, and enough pairs for the sort to take several blocks. */
static void add_all_experts(verify_cases *cases) {
    const smf_op_plan *op = cases->op;
    grouped_size size = {1, LEAST_COLUMNS, LEAST_DEPTH, op->desc.experts, op->desc.top_k};
    add(cases, size, (verify_case){.bits_check = VERIFY_BATCH_BITS, .all_sms = true});
    size.tokens = smf_ceil_div(SORTED_PAIRS, op->desc.top_k);
    add(cases, size, (verify_case){.bits_check = VERIFY_BATCH_BITS, .all_sms = true, .again = true});
}

static void add_route_edges(verify_cases *cases, const verify_sizes *tokens) {
    for (size_t i = 0; i < tokens->count; i++) {
        if (tokens->at[i] > SHORT_CALL && cases->budget.can_sample) {
            verify_cases_leave_out_rows(cases, tokens->at[i]);
            return;
        }
        add(cases, (grouped_size){.tokens = tokens->at[i], .n = FEW_COLUMNS, .k = LEAST_DEPTH},
            (verify_case){.bits_check = VERIFY_BATCH_BITS, .all_sms = true, .gemm.first_token = (int64_t)i});
    }
}

/* Counts multiply-adds, with a last tile for each expert that may be in use. */
static double products_of(const smf_op_desc *desc, const smf_route *route, int64_t tokens) {
    int64_t pairs = tokens * desc->top_k, tile = verify_sizes_of(route->boundaries.rows, 1).at[0];
    return (double)(pairs + smf_min(pairs, desc->experts) * (tile - 1)) * (double)desc->n * (double)desc->k;
}

/* The simulator spends its budget on one call of each variant. */
static void add_real_shape(verify_cases *cases, const verify_sizes *tokens) {
    const smf_op_desc *desc = &cases->op->desc;
    const char *left_out = "";
    smf_strings variants = {0};
    double products_left = cases->budget.products / (cases->budget.can_sample ? 8 : 1);
    for (size_t i = 0; i < tokens->count; i++) {
        const smf_route *route = verify_gemm_route_for(cases->op, tokens->at[i]);
        bool is_wanted =
            smf_strings_add_new(&variants, cases->arena, route->variant) || !cases->budget.can_sample;
        double products = products_of(desc, route, tokens->at[i]);
        if (!is_wanted || products > products_left || bytes_of(desc, tokens->at[i]) > cases->budget.bytes) {
            left_out = smf_arena_printf(cases->arena, "%s%s%lld", left_out, *left_out ? ", " : "",
                                        (long long)tokens->at[i]);
            continue;
        }
        products_left -= products;
        add_shaped(cases, desc, true, tokens->at[i],
                   (verify_case){.bits_check = VERIFY_BATCH_BITS, .all_sms = true});
    }
    if (*left_out)
        smf_strings_add(&cases->left_out, cases->arena, "the real shape with tokens = %s", left_out);
}

void verify_grouped_list_cases(verify_cases *cases) {
    const smf_op_plan *op = cases->op;
    for (size_t i = 0; i < op->route_count; i++) {
        if (!verify_leads_variant(op, i))
            continue;
        add_tile_edges(cases, &op->routes[i]);
        add_sorting_edge(cases, &op->routes[i]);
    }
    add_full_depth(cases);
    add_dense_comparison(cases);
    add_all_experts(cases);
    verify_sizes tokens = verify_route_rows(op, "tokens");
    if (op->route_count == 1) /* its only boundary may be too costly, so add a cheap size */
        verify_sizes_add(&tokens, TOKENS, op->max_tokens);
    add_route_edges(cases, &tokens);
    add_real_shape(cases, &tokens);
}
