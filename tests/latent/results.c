/* The sizes of real models, which reach paths that the small ones of verified.c do not, and bad indices. */
#include "internal/support.h"
#include "latent/rig.h"

#include <math.h>

#define OP(more) "latent_attention: {heads: 3, head_dim: 48, latent_dim: 32, scale: 0.2" more "}"
#define INDEXER "indexer: {heads: 4, head_dim: 16, top_k: 40}"
#define FP8_CACHE ", weight_dtype: fp8"

static bool have_same_bits(const float *a, const float *b, size_t count) {
    return memcmp(a, b, count * sizeof *a) == 0;
}

/* Three segments, the last of them short. Prefill folds them in its tile, and decode in another kernel. */
static result check_real_size(const char *device, const char *op, const char *variant) {
    const batch prefill = {1, 5, 1040, {0}}, decode = {1, 1, 1040, {0}};
    rig on = rig_open(device, op, variant);
    result whole = run_batch(&on.gpu, prefill), last = run_batch(&on.gpu, decode);
    result expected = run_batch(&on.cpu, prefill);
    rig_close(&on);
    cr_expect(have_same_bits(whole.values + 4 * whole.width, last.values, last.width), "%s, %s", device, op);
    for (size_t i = 0; i < 5 * whole.width; i++)
        if (!(fabsf(whole.values[i] - expected.values[i]) < 1e-3F))
            cr_assert_fail("%s, %s: value %zu is %g, not %g", device, op, i, whole.values[i],
                           expected.values[i]);
    return last;
}

Test(slow_results, h100_gives_a_head_the_same_bits_on_wgmma_and_among_fewer) {
    result many = check_real_size("h100", DEEPSEEK("heads: 64"), "*_wgmma_*");
    result few = check_real_size("h100", DEEPSEEK("heads: 20"), "*_mma_*");
    result listed = check_real_size("h100", DEEPSEEK("heads: 20, top_k: 1100"), "*_mma_*");
    cr_expect(have_same_bits(many.values, few.values, few.width));
    cr_expect(have_same_bits(listed.values, few.values, few.width), "a list of every key");
}

Test(slow_results, less_shared_memory) {
    check_real_size("a100",
                    "latent_attention: {heads: 32, head_dim: 320, latent_dim: 256, scale: 0.1}" FP8_CACHE,
                    "*_mma_*");
    check_real_size("l4", DEEPSEEK("heads: 16"), "*_mma_*");
    check_real_size("t4", DEEPSEEK("heads: 8"), "*_mma_*");
}

/* Its tokens lie on both sides of the end of the second round. */
Test(slow_results, the_indexer_chooses_alike_in_rounds_and_at_once) {
    const batch work = {1, 6, 2 * 4096 + 3, {0}};
    static const char *const variants[] = {"*_mma_*_streamed", "*_mma_*_spread *_mma_*_streamed"};
    for (size_t i = 0; i < SMF_COUNT_OF(variants); i++) {
        rig on = rig_open("l4", INDEXER, variants[i]);
        result expected = run_batch(&on.cpu, work), found = run_batch(&on.gpu, work);
        cr_expect_gt(expected.values[expected.width - 1], 4096);
        cr_expect(have_same_bits(found.values, expected.values, 6 * found.width), "%s", variants[i]);
        rig_close(&on);
    }
}

/* Each change is to the first of two sequences, and spoils at least its first token. */
static void check_bad_indices(const char *op, const char *variant, const batch *bad, size_t count) {
    rig on = rig_open("l4", op, variant);
    result sound = run_batch(&on.gpu, (batch){bad->sequences, bad->tokens, bad->keys, {0}});
    size_t half = (size_t)bad->tokens * sound.width;
    for (; count--; bad++) {
        const char *name = bad->changed_index.operand;
        result found = run_batch(&on.gpu, *bad), refused = run_batch(&on.cpu, *bad);
        cr_expect(found.status != SMF_OK && strstr(found.error.message, name), "%s: %s", name,
                  found.error.message);
        cr_expect(refused.status != SMF_OK && strstr(refused.error.message, name), "%s: %s", name,
                  refused.error.message);
        cr_expect(isnan(found.values[0]) || found.values[0] == -1, "%s", name);
        cr_expect(have_same_bits(found.values + half, sound.values + half, half), "%s", name);
    }
    rig_close(&on);
}

static const batch bad_batches[] = {
    {2, 2, 60, {"block_table", 1, 6}}, {2, 2, 60, {"block_table", 0, -1}},
    {2, 2, 60, {"kv_lengths", 0, 73}}, {2, 2, 60, {"kv_lengths", 0, 1}},
    {2, 2, 60, {"indices", 19, 59}},   {2, 2, 60, {"indices", 19, INT32_MAX}},
    {2, 2, 60, {"indices", 5, 0}},     {2, 2, 60, {"indices", 0, -1}},
};

Test(results, a_bad_index_is_reported_and_spares_the_other_sequence) {
    check_bad_indices(OP(", top_k: 20"), "*_mma_*", bad_batches, SMF_COUNT_OF(bad_batches));
}

Test(slow_results, so_without_lists_and_in_the_indexer) {
    check_bad_indices(OP(""), "*_mma_*", bad_batches, 4);
    check_bad_indices(INDEXER, "*_mma_*_streamed", bad_batches, 4);
    check_bad_indices(INDEXER, "*_mma_*_spread *_mma_*_streamed", bad_batches, 4);
}

/* The start lies where a bisection would look first, and spoils the two sequences that meet there. */
static void check_bad_start(const char *op, const char *variant) {
    const int sequences = 34, middle = sequences / 2;
    rig on = rig_open("l4", op, variant);
    result sound = run_batch(&on.gpu, (batch){sequences, 1, 42, {0}});
    for (int start = -1; start < 1000; start += 1000) {
        result found = run_batch(&on.gpu, (batch){sequences, 1, 42, {"query_starts", middle, start}});
        cr_expect(found.status != SMF_OK && strstr(found.error.message, "query_starts"));
        for (int i = 0; i < sequences; i++) {
            const float *row = found.values + (size_t)i * found.width;
            cr_assert(i == middle - 1 || i == middle
                          ? isnan(row[0]) || row[0] == -1
                          : have_same_bits(row, sound.values + (size_t)i * sound.width, sound.width),
                      "%s: sequence %d, with a start of %d", op, i, start);
        }
    }
    rig_close(&on);
}

Test(slow_results, a_bad_start_spares_the_other_lists) {
    check_bad_start(OP(", top_k: 20"), "*_mma_*");
}

Test(slow_results, a_bad_start_spares_the_other_choices_of_keys) {
    check_bad_start(INDEXER, "*_mma_*_spread *_mma_*_streamed");
}
