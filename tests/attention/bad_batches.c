/* A bad sequence reads nothing foreign, becomes NaN and is reported once; the others keep their bits. Each
 * tensor is an allocation of its own, so the simulator fails a launch that leaves one. */
#include "attention/rig.h"

#include "base/arithmetic.h"

#include <math.h>

enum {
    SM_COUNT = 3,
    LONG = 1100, /* decode cuts it into pieces */
};

/* The sequences of the batch. */
enum {
    PREFILLED,
    CUT,
    EMPTY,
    DECODED,
    LAST,
    SEQUENCES
};

static const batch sound = {.sequences = {{40, 70}, {1, LONG}, {0, 5}, {2, 33}, {3, 3}}, .count = SEQUENCES};

/* The one change that the next batch gets. */
static struct change {
    enum {
        PAGE,
        LENGTH,
        START,
        MAX_QUERY_LEN,
        MAX_KV_LEN
    } what;
    int sequence, entry, value;
    int first_nan, end_nan; /* tokens */
    const char *report;     /* NULL if the change is harmless */
} change;

static void apply_change(inputs *in) {
    switch (change.what) {
    case PAGE: in->table[change.sequence * in->sizes.table_stride + change.entry] = change.value; break;
    case LENGTH: in->lengths[change.sequence] = change.value; break;
    case START: in->starts[change.sequence] = change.value; break;
    case MAX_QUERY_LEN: in->sizes.max_query_len = change.value; break;
    case MAX_KV_LEN: in->sizes.max_kv_len = change.value; break;
    }
}

static const struct change changes[] = {
    {PAGE, PREFILLED, 4, 1000, 0, 40,
     "gave sequence 0 the page 1000"}, /* which its first tokens do not see */
    {PAGE, PREFILLED, 0, -1, 0, 40, "gave sequence 0 the page -1"},
    {PAGE, CUT, 68, INT32_MAX, 40, 41, "gave sequence 1 the page 2147483647"},
    {PAGE, CUT, 9, -5, 40, 41, "gave sequence 1 the page -5"}, /* in a whole block, which TMA may load */
    {PAGE, DECODED, 1, INT32_MIN, 41, 43, "gave sequence 3 the page -2147483648"},
    {PAGE, DECODED, 3, 1000, 0, 0, NULL},
    {PAGE, EMPTY, 0, 1000, 0, 0, NULL},
    {LENGTH, CUT, 0, 69 * 16 + 1, 40, 41, "kv_lengths[1] was 1105"},
    {LENGTH, LAST, 0, INT32_MAX, 43, 46, "kv_lengths[4] was 2147483647"},
    {LENGTH, PREFILLED, 0, 39, 0, 40, "it must include the new tokens"},
    {LENGTH, DECODED, 0, INT32_MIN, 41, 43, "kv_lengths[3] was -2147483648"},
    {LENGTH, EMPTY, 0, -7, 0, 0, NULL},
    {LENGTH, EMPTY, 0, INT32_MAX, 0, 0, NULL},
    {MAX_QUERY_LEN, 0, 0, 3, 0, 40, "sequence 0 had 40 new tokens, more than max_query_len"},
    {MAX_QUERY_LEN, 0, 0, 39, 0, 40, "more than max_query_len"},
    {MAX_KV_LEN, 0, 0, 70, 40, 41, "kv_lengths[1] was 1100"},
    {START, SEQUENCES, 0, 500, 43, 46, "query_starts[5] was 500"},
    {START, PREFILLED, 0, -3, 0, 40, "query_starts[0] was -3"},
    {START, LAST, 0, INT32_MIN, 41, 46, "query_starts[4] was -2147483648"},
    {START, CUT, 0, INT32_MAX, 0, 41, "query_starts[1] was 2147483647"},
    {START, DECODED, 0, 40, 40, 43, "query_starts[3] was 40"}, /* two sequences claim token 40 */
};

static void check_tokens(const float *got, const float *expected, size_t tokens, size_t width,
                         const char *what) {
    for (size_t token = 0; token < tokens; token++) {
        bool is_bad = (int)token >= change.first_nan && (int)token < change.end_nan, right = true;
        for (size_t i = token * width; i < (token + 1) * width; i++)
            right &= is_bad ? isnan(got[i]) : got[i] == expected[i];
        cr_assert(right, "%s: token %zu should %s", what, token, is_bad ? "be NaN" : "keep its bits");
    }
}

static void check_change(const rig *on, batch work, const result *expected) {
    size_t heads = (size_t)on->plan->desc.heads, tokens = expected->rows / heads;
    const char *what = test_text("%s, change %d to %d", on->plan->routes[work.route].variant,
                                 (int)change.what, change.value);
    work.edit = apply_change;
    result got = run_batch(on, &work);
    check_tokens(got.out, expected->out, tokens, heads * (size_t)on->plan->desc.head_dim, what);
    if (got.lse)
        check_tokens(got.lse, expected->lse, tokens, heads, what);
    cr_assert_eq(got.status, change.report ? SMF_ERROR_ARGUMENT : SMF_OK, "%s: %s", what, got.error.message);
    if (change.report)
        ASSERT_CONTAINS(got.error.message, change.report);
    cr_assert_eq(smf_context_synchronize(on->gpu, NULL), SMF_OK, "%s was reported twice", what);
}

static void check_changes(const char *device, int head_dim, const char *more, smf_plan_mode mode) {
    rig on =
        rig_open(device, SM_COUNT, test_text("heads: 4, kv_heads: 1, head_dim: %d", head_dim), more, mode);
    batch work = sound;
    for (work.route = 0; work.route < on.plan->route_count; work.route++) {
        if (on.plan->routes[work.route].numerics.depends_on_batch)
            continue;
        work.rounded = work.route % 2;
        result expected = run_batch(&on, &work);
        for (size_t i = 0; i < SMF_COUNT_OF(changes); i++) {
            change = changes[i];
            check_change(&on, work, &expected);
        }
    }
    rig_close(&on);
}

Test(bad_batches, on_mma) {
    check_changes("t4", 32, "dtype: f16", SMF_PLAN_BEST);
}

Test(bad_batches, without_tensor_cores) {
    check_changes("t4", 32, "dtype: f32", SMF_PLAN_BEST);
}

Test(slow_bad_batches, on_every_hopper_variant) {
    check_changes("h100", 32, "dtype: bf16", SMF_PLAN_EVERY_VARIANT);
}

Test(slow_bad_batches, on_every_tcgen05_variant) {
    check_changes("b200", 64, "dtype: bf16", SMF_PLAN_EVERY_VARIANT);
}

Test(bad_batches, only_pages_within_the_window_count) {
    rig on = rig_open("l4", SM_COUNT, "heads: 4, kv_heads: 1, head_dim: 32, window: 13", "dtype: f16",
                      SMF_PLAN_BEST);
    result expected = run_batch(&on, &sound);
    change = (struct change){PAGE, CUT, 66, 1000, 0, 0, NULL};
    check_change(&on, sound, &expected);
    change =
        (struct change){PAGE, CUT, 67, 1000, 40, 41, "the page 1000"}; /* it holds the window's first key */
    check_change(&on, sound, &expected);
    rig_close(&on);
}

static void drop_padding(inputs *in) {
    in->sizes.tokens = in->starts[in->sizes.sequences];
    apply_change(in);
}

Test(bad_batches, a_call_that_skips_decode_is_audited_too) {
    rig on = rig_open("l4", SM_COUNT, "heads: 4, kv_heads: 1, head_dim: 32", "dtype: f16", SMF_PLAN_BEST);
    change = (struct change){.what = PAGE, .sequence = 1, .entry = 2, .value = -1};
    result got =
        run_batch(&on, &(batch){.sequences = {{40, 40}, {40, 40}}, .count = 2, .edit = drop_padding});
    cr_assert_null(launch_named(&on, "decode"));
    cr_assert(got.status == SMF_ERROR_ARGUMENT && isfinite(got.lse[40 * 4 - 1]) && isnan(got.lse[40 * 4]));
    rig_close(&on);
}
