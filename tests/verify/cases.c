/* Which calls are chosen: these need neither NVRTC nor the simulator. */
#include "verify/engines.h"

#include "verify/trial.h"

#include <math.h>

static smf_arena arena;

static verify_cases cases_for(const smf_op_plan *op, smf_strings *done, double products) {
    verify_cases cases = {.arena = &arena,
                          .op = op,
                          .runs_on = SMF_CC_SM90,
                          .budget = {.products = products, .bytes = 1e9},
                          .target_arena = &arena,
                          .done = done};
    (op->desc.kind == SMF_OP_GEMM ? &verify_gemm_kind : &verify_attention_kind)->list_cases(&cases);
    cr_assert_not(arena.failed);
    return cases;
}

#define EACH_CASE(item, cases)                                                                               \
    for (const verify_case *(item) = (cases).items; (item) < (cases).items + (cases).count; (item)++)

static bool has_size(const verify_sizes *sizes, int64_t size) {
    for (size_t i = 0; i < sizes->count; i++)
        if (sizes->at[i] == size)
            return true;
    return false;
}

static void expect_both_sides(const verify_sizes *sizes, const int64_t *boundaries, int64_t step,
                              const char *what) {
    cr_assert_gt(boundaries[0], 0);
    for (size_t i = 0; i < SMF_MAX_BOUNDARIES && boundaries[i]; i++)
        for (int64_t size = boundaries[i] - step; size <= boundaries[i] + step; size += step)
            cr_expect(size == 0 || has_size(sizes, size), "no case has %s = %lld", what, (long long)size);
}

Test(cases, conditions_give_the_numbers_beside_their_variable) {
    smf_launch launch = {.when = "max_kv_len > 512 || tokens == 3"};
    smf_route route = {.when = "(max_query_len <= 4) && (page_size % 8 == 0) && x_max_kv_len2 < 77",
                       .launches = &launch,
                       .launch_count = 1};
    smf_op_plan op = {.routes = &route, .route_count = 1};
    verify_sizes sizes = verify_condition_sizes(&op, "max_kv_len", 512);
    cr_assert_eq(sizes.count, 2);
    cr_assert_arr_eq(sizes.at, ((int64_t[]){511, 512}), 2 * sizeof(int64_t));
    sizes = verify_condition_sizes(&op, "page_size", 100);
    cr_assert_eq(sizes.count, 3);
    cr_assert_arr_eq(sizes.at, ((int64_t[]){7, 8, 9}), 3 * sizeof(int64_t));
    cr_assert_eq(verify_condition_sizes(&op, "sequences", 100).count, 0);
}

Test(cases, a_gemm_is_called_on_both_sides_of_every_boundary) {
    smf_plan *plan = plan_variants("targets: sm_90\nops: [{name: op, gemm: {n: 8192, k: 4096}}]",
                                   "gemm_mma_* gemm_wgmma_*_128x256*");
    smf_op_plan *op = plan->targets->ops;
    op->routes[0].max_rows = 100;
    op->routes[1].min_rows = 101;
    verify_cases cases = cases_for(op, &(smf_strings){0}, INFINITY);
    verify_sizes m = {0}, n = {0}, k = {0}, dispatched = {0}, real = {0};
    EACH_CASE(item, cases) {
        const verify_shape *shape = &cases.shapes[item->shape];
        if (!item->variant)
            verify_sizes_add(shape->is_real ? &real : &dispatched, item->gemm.m, INT64_MAX);
        if (item->variant != op->routes[1].variant)
            continue;
        verify_sizes_add(&m, item->gemm.m, INT64_MAX);
        verify_sizes_add(&n, shape->desc.n, INT64_MAX);
        verify_sizes_add(&k, shape->desc.k, INT64_MAX);
    }
    expect_both_sides(&m, op->routes[1].boundaries.rows, 1, "m");
    expect_both_sides(&n, op->routes[1].boundaries.columns, 1, "n");
    expect_both_sides(&k, op->routes[1].boundaries.depth, 16, "k");
    cr_expect(has_size(&k, 4096));
    cr_expect(has_size(&dispatched, 100) && has_size(&dispatched, 101) &&
              has_size(&dispatched, op->max_tokens));
    cr_expect(has_size(&real, 1) && has_size(&real, 100) && has_size(&real, 101));
    smf_plan_destroy(plan);
}

Test(cases, attention_decodes_and_prefills_on_both_sides_of_every_boundary) {
    smf_plan *plan = plan_variants("targets: sm_86\ncontext: 32768\nops: [{name: op, attention: {heads: 32, "
                                   "kv_heads: 8, head_dim: 128}}]",
                                   "attention_mma_*");
    const smf_op_plan *op = plan->targets->ops;
    verify_cases cases = cases_for(op, &(smf_strings){0}, INFINITY);
    verify_sizes decoded = {0}, chunks = {0};
    EACH_CASE(item, cases) {
        for (const verify_span *span = item->attention.spans;
             span < item->attention.spans + item->attention.span_count; span++) {
            verify_sizes_add(&chunks, span->count, INT64_MAX);
            if (span->count == 1 && span->sequence == 0)
                verify_sizes_add(&decoded, span->first + 1, INT64_MAX);
        }
    }
    expect_both_sides(&decoded, op->routes->boundaries.depth, 1, "a decoded context");
    expect_both_sides(&chunks, op->routes->boundaries.rows, 1, "a chunk");
    cr_expect(has_size(&decoded, 32768) && has_size(&chunks, op->max_tokens));
    cr_expect_eq(cases.left_out.count, 0);
    smf_plan_destroy(plan);
}

Test(cases, no_case_passes_the_limits_of_a_tiny_engine) {
    smf_plan *plan = plan_variants("targets: sm_86\ntokens: {max: 3}\ncontext: 5\nops: [{name: op, "
                                   "attention: {heads: 2, head_dim: 64, window: 2}}]",
                                   "attention_mma_*");
    verify_cases cases = cases_for(plan->targets->ops, &(smf_strings){0}, INFINITY);
    cr_assert_gt(cases.count, 0);
    EACH_CASE(item, cases) {
        const verify_attention_case *call = &item->attention;
        cr_assert(call->tokens <= 3 && call->span_count <= 3 && call->max_kv_len <= 5);
        for (int64_t i = 0; i < call->span_count; i++)
            cr_assert(call->spans[i].count <= call->max_query_len &&
                      call->spans[i].first + call->spans[i].count <= call->max_kv_len);
    }
    smf_plan_destroy(plan);
}

Test(cases, a_huge_row_limit_is_named_and_not_run) {
    const char *const ops[][2] = {{"gemm: {n: 4096, k: 4096}", "gemm_mma_*_128x*"},
                                  {"attention: {heads: 8, kv_heads: 2, head_dim: 128}", "attention_mma_*"}};
    for (size_t i = 0; i < 2; i++) {
        smf_plan *plan = plan_variants(
            test_text("targets: sm_86\ntokens: {max: 1000000}\nops: [{name: op, %s}]", ops[i][0]), ops[i][1]);
        verify_cases cases = cases_for(plan->targets->ops, &(smf_strings){0}, 1e9);
        EACH_CASE(item, cases)
        cr_assert_lt(i == 0 ? item->gemm.m : item->attention.tokens, 10000);
        cr_assert_not(
            smf_strings_add_new(&cases.left_out, &arena, "route boundaries at 1000000 rows or more"));
        smf_plan_destroy(plan);
    }
}

Test(cases, shared_kernels_are_swept_once_and_what_is_too_costly_is_named) {
    smf_plan *plan =
        plan_variants("targets: sm_86\nops: [{name: op, gemm: {n: 8192, k: 4096}}]", "gemm_mma_*");
    const smf_op_plan *op = plan->targets->ops;
    smf_strings done = {0};
    verify_cases first = cases_for(op, &done, 1e9), second = cases_for(op, &done, 1e9);
    cr_assert_lt(second.count, first.count);
    bool forces_real_depth = false;
    EACH_CASE(item, second)
    forces_real_depth |= item->variant && second.shapes[item->shape].desc.k == 4096;
    cr_assert(forces_real_depth);
    cr_assert_eq(second.left_out.count, 1);
    ASSERT_CONTAINS(second.left_out.items[0], test_text("%lld", (long long)op->max_tokens));
    smf_plan_destroy(plan);
}
