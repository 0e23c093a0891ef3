/* Operations whose results are judged in pieces, or that do not fit in memory whole. */
#include "base/arithmetic.h"
#include "verify/cases.h"
#include "verify/engines.h"
#include "verify/trial.h"

enum {
    WIDTH = VERIFY_PIECE_VALUES + 1024
};

static json_object *verify_on_cpu(const char *op) {
    command_result result =
        run_command("echo '{targets: cpu, ops: [{name: op, %s}]}' >p.yaml && smforge build "
                    "p.yaml -o e >/dev/null && smforge verify e --json",
                    op);
    cr_assert_eq(result.status, 0, "%s%s", result.out, result.err);
    return parse_json(result.out);
}

Test(huge, every_value_of_a_row_of_two_pieces_is_checked) {
    json_object *report = verify_on_cpu(test_text("quantize: {width: %d}", WIDTH));
    long long result = WIDTH + 1, prefill = VERIFY_ROW_TOKENS, steps = 3, chunk = 2, variant = 3, batch = 2;
    cr_expect_eq(cli_int(find_check(report, "accuracy"), "compared"),
                 (prefill + steps + chunk + variant + batch) * result);
    cr_expect_eq(cli_int(find_check(report, "prefill_decode_bits"), "compared"), steps * result);
    cr_expect_eq(cli_int(find_check(report, "rounded_output"), "compared"), (prefill + variant) * result);
    json_object_put(report);
}

Test(huge, a_norm_runs_at_its_real_width_and_with_all_its_heads_but_not_both) {
    smf_arena arena = {0};
    smf_route route = {.variant = "only"};
    smf_op_plan op = {.desc = {.kind = SMF_OP_NORM, .width = 1 << 23, .heads = 1024},
                      .max_tokens = 64,
                      .routes = &route,
                      .route_count = 1};
    verify_cases cases = {.arena = &arena, .op = &op, .budget.bytes = 512e6};
    verify_rows_list_cases(&cases);
    cr_assert_eq(cases.shape_count, 2);
    cr_expect(cases.shapes[0].desc.width == 1 << 23 && cases.shapes[0].desc.heads == 2);
    cr_expect(cases.shapes[1].desc.width == 2048 && cases.shapes[1].desc.heads == 1024);
    cr_expect_str_eq(cases.left_out.items[0], "the real width with more than 2 of its heads");
    unsigned narrowed_tokens = 0;
    for (const verify_case *item = cases.items; item < cases.items + cases.count; item++) {
        for (int64_t i = 0; item->shape == 0 && item->again_narrow && i < item->rows.tokens; i++)
            narrowed_tokens |= 1U << (item->rows.first_token + i);
        cr_expect(item->shape == 1 || item->rows.tokens <= 2);
    }
    cr_expect_eq(narrowed_tokens, (1U << VERIFY_ROW_TOKENS) - 1);
    smf_arena_release(&arena);
}

Test(slow_huge, what_does_not_fit_is_narrowed_and_named) {
    static const struct {
        const char *op, *left_out, *narrowed;
    } ops[] = {
        {"gemm: {n: 64, k: 16777216}", "the real k with more than 2 rows or columns", "n=2 k=16777216"},
        {"attention: {heads: 1024, kv_heads: 1, head_dim: 1024}", "the real head count with prompts",
         "heads=128 kv_heads=1"},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(ops); i++) {
        json_object *report = verify_on_cpu(ops[i].op);
        ASSERT_CONTAINS(json_object_to_json_string(report), ops[i].left_out);
        ASSERT_CONTAINS(json_object_to_json_string(report), ops[i].narrowed);
        json_object_put(report);
    }
}

/* The planted fault changes the last bits of a row's last values, and only in a call of one token. */
Test(slow_huge, digests_catch_a_bit_in_the_second_piece) {
    const fault planted = {
        "a last bit that follows the batch",
        "*",
        "quantize/quantize.cu",
        "\\], inverse\\)",
        "], tokens == 1 && place.offset / kChunk + 1 == row_chunks ? inverse * 1.0000002f : inverse)",
        "prefill_decode_bits",
        "y\\[0, 2097920\\] or one of the next 255 values had other bits"};
    smf_engine *sound = build_variants(
        test_text("targets: sm_80\nops: [{name: op, quantize: {width: %d}}]\n", WIDTH), "*_vector_*");
    smf_engine *faulty = plant(sound, &planted);
    json_object *report = verify_with(faulty, (verify_options){0});
    cr_expect(matches(cli_string(find_check(report, planted.check), "first_failure"), planted.message), "%s",
              failures_of(report));
    json_object_put(report);
    smf_engine_close(faulty);
    smf_engine_close(sound);
}
