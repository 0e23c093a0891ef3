/* The verdicts on the speed targets, from made-up times. */
#include "base/arithmetic.h"
#include "bench/bed.h"

static const smf_op_desc op = {.name = "op", .input_dtype = SMF_DTYPE_BF16, .weight_dtype = SMF_DTYPE_BF16};
static json_object *report;

static void release(void) {
    json_object_put(report);
}

TestSuite(summary, .fini = release);

static void summarize(bench_case *cases, size_t count) {
    bench_results results = {.cases = {cases, count},
                             .copy_rate = 100,
                             .peak_rates[SMF_DTYPE_BF16] = 1000,
                             .compares_exactness = true};
    for (size_t i = 0; i < count; i++) {
        cases[i].desc = cases[i].desc ? cases[i].desc : &op;
        cases[i].has_run = true;
    }
    bool failed;
    smf_json root = smf_json_root(&failed);
    bench_report_results(&(bench_rig){.device.backend = SMF_BACKEND_CUDA}, &results, root);
    release();
    report = smf_json_finish(root);
}

static double number_at(const char *path) {
    return json_object_get_double(json_at(report, path));
}

static bool is_met(int line) {
    return json_object_get_boolean(json_at(report, test_text("/summary/%d/met", line)));
}

Test(summary, gemm_needs_both_the_mean_and_the_worst) {
    static const struct {
        double first, second;
        bool is_met;
    } speeds[] = {{0.81, 1.21, true}, {0.79, 2, false}, {0.9, 0.99, false}};
    for (size_t i = 0; i < SMF_COUNT_OF(speeds); i++) {
        bench_case cases[] = {{.sizes.rows = 1, .seconds = 1, .baseline_seconds = speeds[i].first},
                              {.sizes.rows = 64, .seconds = 1, .baseline_seconds = speeds[i].second},
                              {.sizes.rows = 128, .seconds = 9}, /* without a peer */
                              {.sizes.rows = 256, .wrong = "wrong", .baseline_seconds = 1}};
        summarize(cases, SMF_COUNT_OF(cases));
        cr_assert_eq(is_met(0), speeds[i].is_met);
        cr_assert_eq(number_at("/summary/0/cases"), 2);
        cr_assert_eq(number_at("/summary/0/worst"), speeds[i].first);
        cr_assert(i > 0 || number_at("/summary/0/geometric_mean") == 0.99);
    }
}

Test(summary, quantised_weights_have_targets_of_their_own) {
    smf_op_desc small = op, large;
    small.weight_format = SMF_WEIGHTS_INT4, small.n = small.k = 4096;
    large = small, large.n = 28672;
    bench_case cases[] = {
        {.desc = &small, .sizes.rows = 1, .seconds = 1, .baseline_seconds = 1.1, .dense_seconds = 2},
        {.desc = &large, .sizes.rows = 16, .seconds = 1, .dense_seconds = 3.5},
        {.desc = &large, .sizes.rows = 2048, .seconds = 1, .dense_seconds = 0.8}};
    summarize(cases, SMF_COUNT_OF(cases));
    ASSERT_CONTAINS(json_object_get_string(json_at(report, "/summary/0/needs")), "cuBLASLt");
    cr_assert(is_met(7) && is_met(8) && !is_met(9));
    cr_assert_eq(number_at("/summary/8/worst"), 3.5);
    cr_assert_eq(number_at("/summary/9/worst"), 0.8);
}

static json_object *line_named(const char *name) {
    for (int line = 0;; line++)
        if (strcmp(json_object_get_string(json_at(report, test_text("/summary/%d/name", line))), name) == 0)
            return json_at(report, test_text("/summary/%d", line));
}

static double figure_in(const char *line, const char *path) {
    return json_object_get_double(json_at(line_named(line), path));
}

Test(summary, a_recurrence_counts_with_the_rest_of_its_own_layer) {
    static const smf_op_desc ops[] = {
        {.name = "a_recurrence", .kind = SMF_OP_RECURRENCE, .rule = SMF_RULE_MAMBA2},
        {.name = "a_convolution", .kind = SMF_OP_CONVOLUTION},
        {.name = "a_recurrent_in", .kind = SMF_OP_GEMM},
        {.name = "b_recurrent_in", .kind = SMF_OP_GEMM},
        {.name = "a_recurrent_norm", .kind = SMF_OP_NORM},
        {.name = "a_recurrent_out", .kind = SMF_OP_GEMM}};
    const bench_sizes prompt = {.groups = {{1, 2048, 0}}}, decode = {.groups = {{64, 1, 0}}},
                      rows = {.rows = 2048};
    bench_case cases[] = {
        {BENCH_RECURRENT, .desc = &ops[0], .sizes = prompt, .seconds = 4, .baseline_seconds = 2, .bytes = 1},
        {BENCH_RECURRENT, .desc = &ops[0], .sizes = decode, .seconds = 1, .bytes = 90},
        {BENCH_RECURRENT, .desc = &ops[1], .sizes = prompt, .seconds = 1},
        {BENCH_RECURRENT, .desc = &ops[1], .sizes = decode, .seconds = 100, .bytes = 1},
        {BENCH_GEMM, .desc = &ops[2], .sizes = rows, .seconds = 100},
        {BENCH_RECURRENT, .desc = &ops[2], .sizes = rows, .seconds = 4},
        {BENCH_RECURRENT, .desc = &ops[3], .sizes = rows, .seconds = 100},
        {BENCH_RECURRENT, .desc = &ops[4], .sizes = rows, .seconds = 1},
        {BENCH_RECURRENT, .desc = &ops[5], .sizes = rows, .seconds = 2}};
    summarize(cases, SMF_COUNT_OF(cases));
    cr_assert_eq(figure_in("recurrent_decode", "/worst"), 0.9);
    cr_assert_eq(figure_in("recurrent_prefill", "/worst"), 1.2);
    cr_assert(json_object_get_boolean(json_at(line_named("recurrent_prefill"), "/met")));
    summarize(cases, SMF_COUNT_OF(cases) - 1);
    cr_assert_eq(figure_in("recurrent_prefill", "/cases"), 0);
}

Test(summary, times_must_stay_low_and_shares_high) {
    bench_case cases[] = {
        {BENCH_GEMM, .sizes.rows = 16, .seconds = 1, .bytes = 86, .flops = 100, .other_engine_seconds = 1},
        {BENCH_GEMM, .sizes.rows = 17, .seconds = 1.06, .bytes = 1, .flops = 530, .other_engine_seconds = 1},
        {BENCH_DECODE, .sizes.groups = {{1, 1, 8192}}, .seconds = 1, .bytes = 84},
        {BENCH_MIXED, .seconds = 1.04, .baseline_seconds = 1},
        {BENCH_BOUND, .sizes.kv_bound = 8192, .seconds = 1, .baseline_seconds = 1},
    };
    summarize(cases, SMF_COUNT_OF(cases));
    cr_assert_eq(number_at("/cases/0/roofline_share"), 0.86);
    cr_assert_eq(number_at("/cases/1/roofline_share"), 0.5);
    cr_assert(is_met(2) && !is_met(3) && is_met(4) && !is_met(6));
    cr_assert_eq(number_at("/summary/6/worst"), 1.06);
    ASSERT_CONTAINS(json_object_get_string(json_at(report, "/summary/1/needs")), "PyTorch");
    ASSERT_CONTAINS(json_object_get_string(json_at(report, "/summary/5/needs")), "131072");
}
