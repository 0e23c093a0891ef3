/* Sinks, chunks, two-sided windows and spans: what each changes, and what it must leave alone. */
#include "attention/rig.h"

#include "base/arithmetic.h"

#include <math.h>

#define HEADS "heads: 4, kv_heads: 1, head_dim: 32"

enum {
    SM_COUNT = 3,
    ROW = 4 * 32,
    IMAGE_START = 45,
    IMAGE_END = 150,
    PROMPT = 170,
};

static bool same_tokens(const result *a, const result *b, int first, int end) {
    size_t start = (size_t)first * ROW, count = (size_t)(end - first) * ROW;
    return memcmp((const void *)(a->out + start), (const void *)(b->out + start), count * sizeof(float)) == 0;
}

static result run_once(const char *device, const char *op, const char *dtype, const batch *work) {
    rig on = rig_open(device, SM_COUNT, op, test_text("dtype: %s", dtype), SMF_PLAN_BEST);
    result got = run_batch(&on, work);
    assert_matches_cpu(&on, work, &got, 0.01);
    rig_close(&on);
    return got;
}

static void add_image(inputs *in) {
    for (int token = IMAGE_START; token < IMAGE_END; token++)
        in->span_ends[token] = IMAGE_END;
}

static void leave_out_spans(inputs *in) {
    in->span_ends = NULL;
}

static void check_text_keeps_its_bits(const char *device, const char *dtype) {
    batch work = {.sequences = {{PROMPT, PROMPT}}, .count = 1};
    result causal = run_once(device, HEADS, dtype, &work);
    work.edit = leave_out_spans;
    result without = run_once(device, HEADS ", spans: true", dtype, &work);
    work.edit = add_image;
    result with = run_once(device, HEADS ", spans: true", dtype, &work);
    cr_expect(same_tokens(&without, &causal, 0, PROMPT));
    cr_expect(same_tokens(&with, &causal, 0, IMAGE_START) &&
              same_tokens(&with, &causal, IMAGE_END - 1, PROMPT));
    for (int token = IMAGE_START; token < IMAGE_END - 1; token++)
        cr_assert(!same_tokens(&with, &causal, token, token + 1), "token %d did not see its span", token);
}

Test(forms, tokens_outside_spans_keep_their_bits) {
    check_text_keeps_its_bits("t4", "f16");
}

Test(slow_forms, tokens_outside_spans_keep_their_bits_on_hopper_and_without_tensor_cores) {
    check_text_keeps_its_bits("h100", "bf16");
    check_text_keeps_its_bits("t4", "f32");
}

static int bad_token, bad_end;

static void spoil_span(inputs *in) {
    add_image(in);
    in->span_ends[bad_token] = bad_end;
}

/* Each tensor is an allocation of its own, so the simulator fails a launch that leaves one. */
static void check_bad_spans(const char *device, const char *dtype) {
    static const struct {
        int token, end, reported, first_nan, end_nan;
    } cases[] = {
        {PROMPT - 1, PROMPT + 1, PROMPT - 1, 0, PROMPT},
        {0, INT32_MAX, 0, 0, PROMPT},
        {3, 3, 3, 0, PROMPT},
        {3, -1, 3, 0, PROMPT},
        {100, 0, 99, 0, PROMPT},                            /* a gap in the image */
        {PROMPT, 1101, PROMPT, PROMPT, PROMPT + 1},         /* decode cuts this sequence into pieces */
        {PROMPT + 1, 9, PROMPT + 1, PROMPT + 1, PROMPT + 3} /* its last token does not repeat the end */
    };
    rig on = rig_open(device, SM_COUNT, HEADS ", spans: true", test_text("dtype: %s", dtype), SMF_PLAN_BEST);
    batch work = {.sequences = {{PROMPT, PROMPT}, {1, 1100}, {2, 9}}, .count = 3, .edit = add_image};
    result expected = run_batch(&on, &work);
    work.edit = spoil_span;
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        bad_token = cases[i].token, bad_end = cases[i].end;
        result got = run_batch(&on, &work);
        cr_assert_eq(got.status, SMF_ERROR_ARGUMENT, "case %zu", i);
        ASSERT_CONTAINS(got.error.message, test_text("span_ends[%d] was", cases[i].reported));
        for (int value = cases[i].first_nan * ROW; value < cases[i].end_nan * ROW; value++)
            cr_assert(isnan(got.out[value]), "case %zu", i);
        cr_expect(same_tokens(&got, &expected, 0, cases[i].first_nan) &&
                  same_tokens(&got, &expected, cases[i].end_nan, PROMPT + 3));
    }
    rig_close(&on);
}

Test(forms, a_bad_span_spoils_only_its_sequence_and_is_reported) {
    check_bad_spans("t4", "f16");
}

Test(slow_forms, a_bad_span_on_hopper) {
    check_bad_spans("h100", "bf16");
}

static void silence_sinks(inputs *in) {
    for (int head = 0; head < 4; head++)
        in->sink_logits[head] = -INFINITY;
}

Test(slow_forms, a_sink_of_minus_infinity_is_no_sink) {
    batch work = {.sequences = {{40, 70}, {1, 1100}}, .count = 2};
    result plain = run_once("t4", HEADS, "f16", &work),
           sunk = run_once("t4", HEADS ", sinks: true", "f16", &work);
    work.edit = silence_sinks;
    result silent = run_once("t4", HEADS ", sinks: true", "f16", &work);
    cr_expect(same_tokens(&silent, &plain, 0, 41) && !same_tokens(&sunk, &plain, 40, 41));
    cr_expect_arr_eq(silent.lse, plain.lse, plain.rows * sizeof(float));
}

static void free_first_chunk(inputs *in) {
    in->table[5] = 1000; /* positions 80 to 95 */
}

static void free_straddling_page(inputs *in) {
    in->table[6] = 1000;
}

Test(slow_forms, only_pages_within_the_chunk_count) {
    rig on = rig_open("l4", SM_COUNT, HEADS ", chunk: 100", "dtype: f16", SMF_PLAN_BEST);
    batch work = {.sequences = {{30, 130}}, .count = 1, .edit = free_first_chunk};
    cr_expect_eq(run_batch(&on, &work).status, SMF_OK);
    work.edit = free_straddling_page;
    ASSERT_CONTAINS(run_batch(&on, &work).error.message, "the page 1000");
    rig_close(&on);
}
