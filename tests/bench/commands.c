#include "base/arithmetic.h"
#include "bench/bed.h"

static void build_engine(void) {
    small_profile("p.yaml", GEMM_OP ATTENTION_OP, "");
    cr_assert_eq(run_command("smforge build p.yaml -o e.engine").status, 0);
}

static const char *output_of(const char *command, int status) {
    command_result result = run_command("%s", command);
    cr_assert_eq(result.status, status, "%s gave %d: %s%s", command, result.status, result.out, result.err);
    return status ? result.err : result.out;
}

static void assert_output(const char *command, int status, const char *part) {
    const char *output = output_of(command, status);
    ASSERT_CONTAINS(output, part);
}

Test(commands, bench_checks_every_section_on_the_simulator, .init = build_engine) {
    json_object *report =
        json_tokener_parse(output_of("smforge --sim rtx-3090 bench e.engine --check-only --json", 0));
    cr_assert(json_object_get_boolean(json_at(report, "/passed")));
    cr_assert_str_eq(json_object_get_string(json_at(report, "/on")), "sim");
    const char *cases = json_object_to_json_string(json_at(report, "/cases"));
    for (int section = 0; section < BENCH_ROUTES; section++)
        ASSERT_CONTAINS(cases, test_text("\"section\": \"%s\"", bench_section_names[section]));
    ASSERT_CONTAINS(cases, "\"microseconds\": null");
    cr_assert_null(json_at(report, "/copy_gigabytes_per_second"));
    json_object_put(report);
    assert_output(
        "smforge --sim h100 bench e.engine --check-only --device cuda:0 --target sm_86 --op 'pr*' --rows 2",
        0, "sm_86 by ptx, bit-exact; checked, not timed");
}

static void check_recurrent_layers(const char *target, const char *command) {
    scratch_file(
        "p.yaml",
        "tokens: {max: 20}\nops:\n- {name: convolution, convolution: {width: 64, taps: 4}}\n"
        "- {name: recurrence, recurrence: {rule: gated_delta, heads: 2, head_dim: 16, value_dim: 8}}\n"
        "- {name: other, recurrence: {rule: mamba2, heads: 2, kv_heads: 1, head_dim: 8, value_dim: 16}}\n"
        "- {name: recurrent_norm, norm: {width: 8, heads: 2, gate: after}}\n");
    output_of(test_text("smforge build p.yaml --target %s -o e", target), 0);
    const char *text = output_of(test_text("%s e --check-only --section recurrent --json", command), 0);
    ASSERT_CONTAINS(text, "\"16 x 1\"");
    ASSERT_CONTAINS(text, "\"1 x 20\"");
    ASSERT_CONTAINS(text, "\"20 rows\"");
}

Test(commands, bench_checks_recurrent_layers_on_the_cpu) {
    check_recurrent_layers("cpu", "smforge bench");
}

Test(slow_commands, bench_checks_recurrent_layers_on_the_simulator) {
    check_recurrent_layers("sm_86", "smforge --sim rtx-3090 bench");
}

Test(commands, tune_checks_every_variant_on_the_simulator) {
    small_profile("p.yaml", GEMM_OP, "");
    assert_output("smforge --sim rtx-3090 tune p.yaml --check-only", 0, "right results on 3 workloads");
}

Test(commands, bench_compares_the_cpu_with_openblas) {
    small_profile("p.yaml", GEMM_OP, "");
    output_of("smforge build p.yaml --dtype f32 -o e.engine", 0);
    assert_output("SMFORGE_OPENBLAS=./none.so smforge bench e.engine --on cpu --check-only", 0,
                  "note: OpenBLAS: cannot load OpenBLAS from SMFORGE_OPENBLAS");
    const char *text = output_of("smforge bench e.engine --on cpu --check-only --json", 0);
    if (strstr(text, "OpenBLAS was not found"))
        cr_skip("OpenBLAS is not installed");
    ASSERT_CONTAINS(text, "\"baseline\": \"OpenBLAS sgemm\"");
}

Test(commands, an_engine_for_the_cpu_alone_is_measured_there) {
    small_profile("p.yaml", GEMM_OP, "");
    output_of("smforge build p.yaml --target cpu -o e.engine", 0);
    use_simulator("rtx-3090");
    assert_output("smforge bench e.engine --check-only --no-peers --json", 0, "\"on\": \"cpu\"");
}

Test(slow_commands, quantised_weights_are_timed_against_dense_ones_of_their_shape) {
    scratch_file("p.yaml", "targets: cpu\ntokens: {max: 1}\nops:\n- {name: other, gemm: {n: 64, k: 128}}\n"
                           "- {name: packed, gemm: {n: 64, k: 256, weight_format: mxfp4}}\n"
                           "- {name: twin, gemm: {n: 64, k: 256}}\n");
    json_object *report = json_tokener_parse(
        run_command("smforge build p.yaml -o e --quiet && smforge bench e --no-peers --json").out);
    cr_assert_null(json_at(report, "/cases/0/speedup_over_dense"));
    cr_assert_gt(json_object_get_double(json_at(report, "/cases/1/speedup_over_dense")), 0);
    json_object_put(report);
}

Test(commands, having_nothing_to_measure_is_an_error) {
    scratch_file("k.cu", "extern \"C\" __global__ void own() {}\n");
    scratch_file("own.yaml", "targets: rtx-3090\nkernels: [{name: own, source: k.cu}]\n");
    small_profile("p.yaml", GEMM_OP "  - {name: norm, norm: {width: 8}}\n", "");
    assert_output("smforge --sim rtx-3090 tune own.yaml --check-only", 2, "the profile has neither");
    assert_output("smforge --sim rtx-3090 tune p.yaml --check-only --op norm", 2, "--op has neither");
    assert_output("smforge build own.yaml -o e.engine && smforge --sim rtx-3090 bench e.engine --check-only",
                  2, "only your own kernels");
}

Test(slow_commands, bench_times_the_cpu) {
    small_profile("p.yaml", GEMM_OP, "");
    output_of("smforge build p.yaml --dtype f32 -o e.engine", 0);
    const char *text = output_of("smforge bench e.engine --on cpu --rows 1 --threads 2", 0);
    ASSERT_CONTAINS(text, "GB/s by a large copy");
    ASSERT_CONTAINS(text, "CPU GEMM at one row");
}

Test(commands, refusals_name_the_cause_and_keep_files, .init = build_engine) {
    static const struct {
        const char *command;
        int status;
        const char *message;
    } refusals[] = {
        {"smforge --sim rtx-3090 bench e.engine", 1, "a simulated device has no clock"},
        {"smforge --sim rtx-3090 tune p.yaml -o new.json", 1, "a simulated device has no clock"},
        {"smforge --sim h100 tune p.yaml --check-only", 1,
         "is sm_90, which is not among the profile's targets"},
        {"smforge --sim t4 bench e.engine --check-only", 1, "sm_75"},
        {"SMFORGE_DRIVER=./none.so smforge bench e.engine --on gpu", 3, "none.so"},
        {"SMFORGE_DRIVER=./none.so smforge tune p.yaml -o new.json", 3, "none.so"},
        {"smforge bench none.engine", 2, "none.engine"},
        {"smforge bench e.engine --on tpu", 2, "gpu or cpu"},
        {"smforge bench e.engine --on cpu --target sm_86", 2, "does not go with"},
        {"smforge bench e.engine --section gem", 2, "takes gemm, prefill"},
        {"smforge bench e.engine --rows 1,x", 2, "'x'; give a whole number"},
        {"smforge bench e.engine --on cpu --rows 17", 2, "tokens.max"},
        {"smforge bench e.engine --on cpu --op prj", 2, "proj"},
        {"smforge bench e.engine --on cpu --op proj --section decode", 2, "change --op or --section"},
        {"smforge tune p.yaml", 2, "add -o FILE"},
        {"smforge tune p.yaml --check-only -o new.json", 2, "writes no file"},
        {"smforge tune p.yaml -o notes.json", 2, "not a timing file"},
    };
    const char *notes = scratch_file("notes.json", "{}");
    for (size_t i = 0; i < SMF_COUNT_OF(refusals); i++)
        assert_output(refusals[i].command, refusals[i].status, refusals[i].message);
    cr_assert_str_eq(read_text_file(notes), "{}");
    cr_assert_neq(run_command("test -e new.json").status, 0);
}
