/* Every option of the operation, against the CPU backend and between prefill and decode. */
#include "attention/layout.h"
#include "attention/rig.h"

#define SMALL_HEADS "heads: 8, kv_heads: 1, head_dim: 16"

enum {
    SM_COUNT = 3,
    KEYS = 1100, /* past the first segment everywhere */
    CHUNK = 70,
};

static const double TENSOR_CORE_TOLERANCE = 0.01, PLAIN_TOLERANCE = 1e-4;

static bool same_bits(const rig *on, const result *a, size_t a_token, const result *b, size_t b_token) {
    size_t heads = (size_t)on->plan->desc.heads, width = heads * (size_t)on->plan->desc.head_dim;
    return memcmp((const void *)(a->out + a_token * width), (const void *)(b->out + b_token * width),
                  width * sizeof(float)) == 0 &&
           memcmp((const void *)(a->lse + a_token * heads), (const void *)(b->lse + b_token * heads),
                  heads * sizeof(float)) == 0;
}

/* Whether the last token of a chunk gets the same bits when it is decoded: cut into pieces, and whole. */
static bool check_route(const rig *on, size_t route, int page_size, const result *expected) {
    const smf_route *planned = &on->plan->routes[route];
    batch mixed = {.sequences = {{CHUNK, KEYS}, {0, 0}, {1, 1}, {19, 19}, {0, 9}, {2, 515}, {1, KEYS}},
                   .count = 7,
                   .page_size = page_size,
                   .route = route};
    batch alone = {.sequences = {{1, KEYS}}, .count = 1, .page_size = 8, .route = route};
    result in_batch = run_batch(on, &mixed), decoded = run_batch(on, &alone);
    assert_matches_cpu(on, &mixed, &in_batch,
                       planned->numerics.mma ? TENSOR_CORE_TOLERANCE : PLAIN_TOLERANCE);
    return same_bits(on, &in_batch, CHUNK - 1, expected, 0) && same_bits(on, &decoded, 0, expected, 0) &&
           same_bits(on, &in_batch, CHUNK + 22, expected, 0);
}

static void check_op(const char *device, const char *op, const char *more, int page_size,
                     smf_plan_mode mode) {
    rig on = rig_open(device, SM_COUNT, op, more, mode);
    result expected = run_batch(&on, &(batch){.sequences = {{1, KEYS}}, .count = 1});
    for (size_t route = 0; route < on.plan->route_count; route++) {
        const smf_route *planned = &on.plan->routes[route];
        bool same = check_route(&on, route, planned->when ? 24 : page_size, &expected);
        cr_expect_eq(same, !planned->numerics.depends_on_batch, "%s", planned->variant);
    }
    rig_close(&on);
}

Test(results, plain_with_an_odd_head_a_window_and_a_cap) {
    check_op("gtx-1650", "heads: 3, kv_heads: 1, head_dim: 21, window: 700, softcap: 5", "dtype: f32", 5,
             SMF_PLAN_BEST);
}

Test(results, mma_with_seven_heads_to_one_and_pages_of_one) {
    check_op("t4", "heads: 7, kv_heads: 1, head_dim: 32, scale: 0.3", "dtype: f16", 1, SMF_PLAN_BEST);
}

Test(slow_results, every_hopper_variant_with_a_window_and_a_cap) {
    check_op("h100", "heads: 6, kv_heads: 1, head_dim: 64, window: 600, softcap: 8", "dtype: f16", 3,
             SMF_PLAN_EVERY_VARIANT);
}

Test(slow_results, hopper_without_causality_on_a_head_that_fills_no_panel) {
    check_op("h100", "heads: 2, kv_heads: 2, head_dim: 80, causal: false", "dtype: bf16", 7, SMF_PLAN_BEST);
}

Test(slow_results, every_tcgen05_variant_with_pages_of_one) {
    check_op("b200", "heads: 8, kv_heads: 2, head_dim: 128", "dtype: bf16", 1, SMF_PLAN_EVERY_VARIANT);
}

/* Decode then fills both halves of each warp's lanes, and takes two passes. */
Test(slow_results, more_heads_to_one_than_a_tcgen05_product_has_rows) {
    check_op("b200", "heads: 130, kv_heads: 1, head_dim: 64, window: 400", "dtype: f16", 24, SMF_PLAN_BEST);
}

Test(slow_results, seventy_one_heads_to_one) {
    check_op("rtx-3090", "heads: 71, kv_heads: 1, head_dim: 48", "dtype: bf16", 16, SMF_PLAN_BEST);
}

Test(slow_results, more_heads_to_one_than_a_tile_holds) {
    check_op("a100", "heads: 130, kv_heads: 1, head_dim: 16, window: 400", "dtype: bf16", 16, SMF_PLAN_BEST);
}

Test(slow_results, the_widest_heads) {
    check_op("t4", "heads: 2, kv_heads: 1, head_dim: 256", "dtype: f16", 16, SMF_PLAN_BEST);
    check_op("h100", "heads: 2, kv_heads: 1, head_dim: 256, softcap: 50", "dtype: bf16", 100, SMF_PLAN_BEST);
    check_op("l4", "heads: 1, kv_heads: 1, head_dim: 512", "dtype: f32", 16, SMF_PLAN_BEST);
}

Test(slow_results, heads_that_come_in_slices) {
    check_op("l4", "heads: 1, kv_heads: 1, head_dim: 512", "dtype: bf16", 16, SMF_PLAN_BEST);
    check_op("t4", "heads: 3, kv_heads: 1, head_dim: 336, chunk: 700, sinks: true" FP8_CACHE, "dtype: f16", 5,
             SMF_PLAN_BEST);
    check_op("b200", "heads: 2, kv_heads: 1, head_dim: 272, window: 600, softcap: 8", "dtype: bf16", 7,
             SMF_PLAN_BEST);
}

Test(slow_results, unsegmented_routes_are_right_and_differ) {
    check_op("h100", "heads: 4, kv_heads: 1, head_dim: 64",
             "dtype: bf16\nprefix_continuation_bit_exact: false", 2, SMF_PLAN_BEST);
    check_op("b200", "heads: 4, kv_heads: 1, head_dim: 64",
             "dtype: bf16\nprefix_continuation_bit_exact: false", 2, SMF_PLAN_BEST);
}

Test(results, an_fp8_cache_with_a_head_that_ends_within_a_load) {
    check_op("t4", "heads: 6, kv_heads: 2, head_dim: 48, softcap: 8" FP8_CACHE, "dtype: f16", 5,
             SMF_PLAN_BEST);
}

Test(slow_results, an_fp8_cache_without_tensor_cores) {
    check_op("l4", "heads: 4, kv_heads: 2, head_dim: 21, window: 700, softcap: 5" FP8_CACHE, "dtype: f32", 5,
             SMF_PLAN_BEST);
}

Test(slow_results, an_fp8_cache_with_wide_heads_and_large_groups) {
    check_op("t4", "heads: 2, kv_heads: 1, head_dim: 192" FP8_CACHE, "dtype: f16", 16, SMF_PLAN_BEST);
    check_op("h100", "heads: 2, kv_heads: 1, head_dim: 256, window: 600" FP8_CACHE, "dtype: f16", 100,
             SMF_PLAN_BEST);
    check_op("rtx-5090", "heads: 35, kv_heads: 1, head_dim: 80, causal: false" FP8_CACHE, "dtype: bf16", 7,
             SMF_PLAN_BEST);
}

/* The schedules take 32 sequences at a time. */
Test(results, batches_of_more_sequences_than_a_warp_has_lanes) {
    rig on = rig_open("l4", SM_COUNT, SMALL_HEADS, "dtype: bf16", SMF_PLAN_BEST);
    batch work = {.count = MAX_SEQUENCES};
    for (int i = 0; i < work.count; i++)
        work.sequences[i] = (sequence){i % 7, i % 23 == 1 ? 1500 : 6 + i};
    result got = run_batch(&on, &work);
    assert_matches_cpu(&on, &work, &got, TENSOR_CORE_TOLERANCE);
    rig_close(&on);
}

/* Where partial_slots stands among a kernel's arguments. */
#define ARGUMENT_INDEX(type, name) ARGUMENT_##name,
enum {
    SMF_ATTENTION_CALL_ARGUMENTS(ARGUMENT_INDEX) SMF_ATTENTION_DERIVED_ARGUMENTS(ARGUMENT_INDEX)
};

Test(results, a_sequence_without_room_in_the_workspace_stays_whole_with_the_same_bits) {
    const smf_plan *plan = plan_attention("l4", SMALL_HEADS, "dtype: bf16", SMF_PLAN_BEST);
    const smf_route *route = plan->targets[0].ops[0].routes;
    for (size_t i = 0; i < route->launch_count; i++)
        route->launches[i].arguments[ARGUMENT_partial_slots].value = "3"; /* the segments of one sequence */
    rig on = rig_open_plan("l4", SM_COUNT, plan);
    result got = run_batch(&on, &(batch){.sequences = {{1, KEYS}, {1, KEYS}}, .count = 2});
    cr_expect_eq(launch_named(&on, "fold")->total.global_write_bytes,
                 got.rows / 2 * (16 + 1) * sizeof(float));
    cr_expect(same_bits(&on, &got, 0, &got, 1));
    rig_close(&on);
}
