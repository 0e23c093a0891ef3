/* What makes the kernels fast, as far as the simulator can count it. */
#include "attention/rig.h"

#define LLAMA_HEADS "heads: 8, kv_heads: 2, head_dim: 128"

enum {
    KEY_VALUES = 2 * 128, /* of K or of V, for both KV heads */
    LONG_KEYS = 4096,
    WARP = 32,
    SECTOR = 32,
    SM_COUNT = 4,
};

static smf_sim_traffic traffic_at(const smf_sim_launch *launch, uint64_t address) {
    for (size_t i = 0; i < launch->traffic_count; i++)
        if (launch->traffic[i].address == address)
            return launch->traffic[i];
    return (smf_sim_traffic){0};
}

static uint64_t instructions_of(const rig *on, const batch *work) {
    uint64_t count = 0;
    run_batch(on, work);
    for (size_t i = 0; on->sim.launch_at(i); i++)
        count += on->sim.launch_at(i)->total.instructions;
    return count;
}

/* Lengths, table entries and the statistics of rows are a few bytes each, so a little waste remains. */
static void assert_clean_accesses(const smf_sim_launch *launch) {
    const smf_sim_counters *total = &launch->total;
    cr_expect_gt(total->mma_instructions, 0, "%s", launch->kernel);
    cr_expect_eq(total->shared_bank_conflicts, 0, "%s", launch->kernel);
    cr_expect_eq(total->local_bytes, 0, "%s", launch->kernel);
    cr_expect_leq(total->global_read_sectors * SECTOR, total->global_read_bytes * 102 / 100, "%s",
                  launch->kernel);
    cr_expect_leq(total->global_write_sectors * SECTOR, total->global_write_bytes * 105 / 100, "%s",
                  launch->kernel);
}

static void check_prefill(const rig *on) {
    batch work = {.sequences = {{64, 640}}, .count = 1, .rounded = true};
    result got = run_batch(on, &work);
    assert_clean_accesses(launch_named(on, "prefill"));
    cr_expect_null(launch_named(on, "decode"), "one prompt needs one launch");
    assert_matches_cpu(on, &work, &got, 0.02);
}

static void check_decode_reads_once(const rig *on) {
    batch work = {.sequences = {{1, 2500}, {1, 77}, {3, 600}}, .count = 3, .rounded = true};
    result got = run_batch(on, &work);
    const smf_sim_launch *decode = launch_named(on, "decode");
    assert_clean_accesses(decode);
    const smf_op_desc *op = &on->plan->desc;
    uint64_t key_bytes = (uint64_t)(op->kv_heads * op->head_dim) * smf_dtype_size(op->weight_dtype);
    uint64_t cache_bytes = (uint64_t)(2500 + 77 + 600) * key_bytes;
    cr_expect_eq(traffic_at(decode, got.k).read_bytes, cache_bytes);
    cr_expect_eq(traffic_at(decode, got.v).read_bytes, cache_bytes);
    cr_expect_geq(decode->blocks_run, SM_COUNT);
    cr_expect_gt(launch_named(on, "fold")->total.global_write_bytes, 0, "the long sequence was not cut");
    assert_matches_cpu(on, &work, &got, 0.02);
}

static void check_loose_bound_is_free(const rig *on) {
    batch work = {.sequences = {{1, 100}, {40, 40}, {1, 30}}, .count = 3};
    uint64_t tight = instructions_of(on, &work);
    work.max_kv_len = 131072;
    cr_expect_eq(instructions_of(on, &work), tight);
}

static void check_mixing_is_free(const rig *on) {
    uint64_t apart = instructions_of(on, &(batch){.sequences = {{96, 300}}, .count = 1}) +
                     instructions_of(on, &(batch){.sequences = {{1, 700}, {1, 200}}, .count = 2});
    uint64_t mixed = instructions_of(on, &(batch){.sequences = {{1, 700}, {96, 300}, {1, 200}}, .count = 3});
    cr_expect_leq(mixed, apart * 102 / 100);
}

static void check_workspace_is_modest(const rig *on) {
    smf_error error;
    size_t bytes = 0;
    ASSERT_OK(smf_op_workspace_bytes(smf_op_at(on->gpu, 0), NULL, &bytes, &error));
    cr_expect_leq(bytes, 40 << 20);
}

/* The build itself fails on a spill or a serialised wgmma. */
static void check_op(const char *device, const char *op, const char *dtype) {
    rig on = rig_open(device, SM_COUNT, op, test_text("dtype: %s", dtype), SMF_PLAN_BEST);
    check_prefill(&on);
    check_decode_reads_once(&on);
    check_loose_bound_is_free(&on);
    check_mixing_is_free(&on);
    check_workspace_is_modest(&on);
    rig_close(&on);
}

static void check_counters(const char *device, const char *dtype) {
    check_op(device, LLAMA_HEADS, dtype);
}

static uint64_t decode_instructions(const char *device, const char *op, const char *dtype) {
    rig on = rig_open(device, SM_COUNT, op, test_text("dtype: %s", dtype), SMF_PLAN_BEST);
    uint64_t count = instructions_of(&on, &(batch){.sequences = {{1, LONG_KEYS}}, .count = 1});
    rig_close(&on);
    return count;
}

/* widening is the most PTX instructions that a lane may add to a 16-bit cache's, for each cached value. */
static void check_fp8_cache(const char *device, const char *dtype, double widening) {
    check_op(device, LLAMA_HEADS FP8_CACHE, dtype);
    double narrow = (double)decode_instructions(device, LLAMA_HEADS FP8_CACHE, dtype);
    double wide = (double)decode_instructions(device, LLAMA_HEADS, dtype);
    cr_expect_leq((narrow - wide) * WARP / (2.0 * LONG_KEYS * KEY_VALUES), widening, "%s", device);
}

Test(slow_counters, h100_with_an_fp8_cache) {
    check_op("h100", LLAMA_HEADS FP8_CACHE, "bf16");
}

Test(slow_counters, widening_an_fp8_cache_is_cheap) {
    check_fp8_cache("h100", "bf16", 4);
    check_fp8_cache("t4", "f16", 3);
    check_fp8_cache("a100", "bf16", 3);
    check_fp8_cache("l4", "f16", 1);
}

/* These heads lie in shared memory in rows of 64 bytes. */
Test(slow_counters, an_fp8_cache_whose_heads_fill_no_whole_line) {
    rig on = rig_open("rtx-3090", SM_COUNT, "heads: 8, kv_heads: 2, head_dim: 192" FP8_CACHE, "dtype: bf16",
                      SMF_PLAN_BEST);
    check_prefill(&on);
    check_decode_reads_once(&on);
    rig_close(&on);
}

/* Gemma 4's global layers. */
Test(slow_counters, heads_of_512) {
    static const char *const cases[][3] = {
        {"h100", "", "bf16"}, {"t4", "", "f16"}, {"l4", FP8_CACHE, "bf16"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        rig on =
            rig_open(cases[i][0], SM_COUNT, test_text("heads: 4, kv_heads: 1, head_dim: 512%s", cases[i][1]),
                     test_text("dtype: %s", cases[i][2]), SMF_PLAN_BEST);
        check_prefill(&on);
        check_decode_reads_once(&on);
        rig_close(&on);
    }
}

typedef struct cost {
    uint64_t instructions, products, key_bytes;
} cost;

static cost cost_of(const char *form, sequence only) {
    rig on = rig_open("rtx-3090", SM_COUNT, test_text(LLAMA_HEADS "%s", form), "dtype: bf16", SMF_PLAN_BEST);
    result got = run_batch(&on, &(batch){.sequences = {only}, .count = 1, .rounded = true});
    const smf_sim_launch *launch = launch_named(&on, only.tokens > 1 ? "prefill" : "decode");
    cr_expect_eq(launch->total.shared_bank_conflicts, 0, "%s", launch->kernel);
    cost found = {launch->total.instructions, launch->total.mma_instructions,
                  traffic_at(launch, got.k).read_bytes};
    rig_close(&on);
    return found;
}

Test(slow_counters, hidden_blocks_are_neither_read_nor_multiplied) {
    cr_expect_eq(cost_of(", chunk: 256", (sequence){1, 1000}).key_bytes,
                 (uint64_t)(1000 - 768) * KEY_VALUES * 2);
    cr_expect_eq(cost_of(", chunk: 256", (sequence){512, 512}).products,
                 2 * cost_of(", chunk: 256", (sequence){256, 256}).products);
    /* Each tile sees three of the eight blocks, and those at the ends two. */
    cr_expect_eq(cost_of(", window: 65, causal: false", (sequence){512, 512}).products * 64,
                 cost_of(", causal: false", (sequence){512, 512}).products * (3 * 8 - 2));
}

Test(slow_counters, sinks_and_spans_cost_little) {
    const sequence calls[] = {{64, 640}, {1, 640}};
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        cost plain = cost_of("", calls[i]), hooked = cost_of(", sinks: true, spans: true", calls[i]);
        cr_expect(hooked.products == plain.products && hooked.key_bytes == plain.key_bytes);
        cr_expect_leq(hooked.instructions, plain.instructions * 104 / 100, "%.3f",
                      (double)hooked.instructions / (double)plain.instructions);
    }
}

Test(counters, h100) {
    check_counters("h100", "bf16");
}

Test(counters, rtx_3090) {
    check_counters("rtx-3090", "bf16");
}

Test(slow_counters, t4) {
    check_counters("t4", "f16");
}

Test(slow_counters, a100) {
    check_counters("a100", "f16");
}

Test(slow_counters, b200) {
    check_counters("b200", "bf16");
    check_op("b200", "heads: 14, kv_heads: 2, head_dim: 128", "f16");
}

/* So that no reference moves after the first block. */
static void flatten_scores(inputs *in) {
    for (size_t i = 0; i < in->q_count; i++)
        in->q[i] /= 16;
}

Test(slow_counters, tcgen05_prefill_moves_each_score_once_and_shares_keys_among_256_rows) {
    const uint64_t tokens = 128, keys = 384, rows = tokens * 8, scores = rows * keys;
    rig on = rig_open("b200", SM_COUNT, LLAMA_HEADS, "dtype: bf16\nexclude: ['*_r128_*']", SMF_PLAN_BEST);
    batch work = {
        .sequences = {{(int)tokens, (int)keys}}, .count = 1, .rounded = true, .edit = flatten_scores};
    result got = run_batch(&on, &work);
    const smf_sim_launch *launch = launch_named(&on, "prefill");
    assert_clean_accesses(launch);
    cr_expect_eq(launch->total.mma_products, scores * 2 * 128);
    cr_expect_eq(launch->total.mma_products / launch->total.mma_instructions, (uint64_t)128 * 128 * 16);
    cr_expect_eq(launch->total.tensor_memory_read_bytes, (scores + rows * 128) * sizeof(float));
    cr_expect_eq(launch->total.tensor_memory_write_bytes, scores * 2);
    cr_expect_eq(traffic_at(launch, got.k).read_bytes, rows / 256 * keys * 128 * 2);
    /* Twice the keys add only unmasked blocks. A score needs a maximum, an fma, an exponential, a sum and
     * half a conversion. */
    uint64_t before = launch->total.instructions;
    work.sequences[0].keys *= 2;
    run_batch(&on, &work);
    double per_score =
        (double)(launch_named(&on, "prefill")->total.instructions - before) * WARP / (double)scores;
    cr_expect_leq(per_score, 6.5, "%.2f", per_score);
    rig_close(&on);
}

/* A B200 has 148 SMs. With its start, each sequence weighs as much as one of the 18 shares. */
Test(slow_counters, tcgen05_decode_fills_the_card_and_reads_any_pages_once) {
    const int keys = 200, kv_heads = 8, page_sizes[] = {1, 16, 256};
    rig on = rig_open("b200", 0, "heads: 32, kv_heads: 8, head_dim: 64", "dtype: bf16", SMF_PLAN_BEST);
    batch work = {.count = 18, .rounded = true};
    for (int i = 0; i < work.count; i++)
        work.sequences[i] = (sequence){1, keys};
    for (size_t i = 0; i < sizeof page_sizes / sizeof *page_sizes; i++) {
        work.page_size = page_sizes[i];
        result got = run_batch(&on, &work);
        const smf_sim_launch *decode = launch_named(&on, "decode");
        uint64_t cache_bytes = (uint64_t)work.count * keys * kv_heads * 64 * 2;
        cr_expect_eq(decode->blocks_run, 144);
        cr_expect_eq(decode->total.shared_bank_conflicts, 0);
        cr_expect_eq(traffic_at(decode, got.k).read_bytes, cache_bytes);
        cr_expect_eq(traffic_at(decode, got.v).read_bytes, cache_bytes);
    }
    rig_close(&on);
}
