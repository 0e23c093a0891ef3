/* verify must pass the kernels, and must catch what is planted in them. */
#include "base/arithmetic.h"
#include "verify/engines.h"

#define LIMITS "targets: sm_80\ndtype: f16\ntokens: 64\ncontext: 600\n"
#define DENSE "latent_attention: {heads: 3, head_dim: 48, latent_dim: 32, scale: 0.2}"
#define LISTED "latent_attention: {heads: 3, head_dim: 48, latent_dim: 32, scale: 0.2, top_k: 530}"
#define INDEXER "indexer: {heads: 3, head_dim: 48, top_k: 24}"

Test(slow_verified, every_variant_passes_verify_and_bench) {
    scratch_file("p.yaml", LIMITS "ops: [{name: a, " DENSE "}, {name: b, weight_dtype: fp8, " LISTED
                                  "}, {name: c, " INDEXER "}]\n");
    command_result result = run_command(
        "smforge build p.yaml --every-variant -o e && smforge verify e && smforge verify e --on cpu && "
        "smforge bench e --sim a100 --check-only --section prefill,mixed");
    cr_assert_eq(result.status, 0, "%s%s", result.out, result.err);
}

/* verify fails an engine with a kernel that never runs, as a fold of one segment would be. */
Test(slow_verified, so_do_a_context_and_a_list_of_one_segment) {
    scratch_file("short.yaml",
                 "targets: sm_80\ndtype: f16\ntokens: 8\ncontext: 512\nops: [{name: a, " DENSE "}]\n");
    scratch_file("few.yaml",
                 LIMITS "ops: [{name: a, latent_attention: {heads: 3, head_dim: 48, latent_dim: 32, "
                        "scale: 0.2, top_k: 20}}]\n");
    command_result result = run_command("smforge build short.yaml -o e && smforge verify e && "
                                        "smforge build few.yaml -o e && smforge verify e");
    cr_assert_eq(result.status, 0, "%s%s", result.out, result.err);
}

static const struct {
    const char *op, *variants;
    fault planted;
} faults[] = {
    {DENSE,
     "*_mma_*",
     {"a sum that misses a rescaling", "*_prefill_*", "latent_attention/tiles.cu",
      "sums\\[f\\]\\[2\\], lower", "sums[f][2], 1.0f", "accuracy", "not"}},
    {LISTED,
     "*_mma_*",
     {"a list that is not read", "*_decode_*", "latent_attention/schedule.cuh", "list\\[slot\\]", "slot",
      "accuracy", "not"}},
    {INDEXER,
     "*_mma_*_streamed",
     {"a score that is a little off", "*_streamed_*", "indexer/select.cuh", "rank >> 31 \\?",
      "(rank ^= 1 << 16) >> 31 ?", "accuracy", "not"}},
};

Test(slow_verified, planted_faults_are_caught) {
    for (size_t i = 0; i < SMF_COUNT_OF(faults); i++) {
        const fault *planted = &faults[i].planted;
        smf_engine *sound =
            build_variants(test_text(LIMITS "ops: [{name: op, %s}]\n", faults[i].op), faults[i].variants);
        smf_engine *faulty = plant(sound, planted);
        json_object *report = verify_with(faulty, (verify_options){0});
        cr_expect(matches(cli_string(find_check(report, planted->check), "first_failure"), planted->message),
                  "%s should fail %s with '%s', but gave:%s", planted->name, planted->check, planted->message,
                  failures_of(report));
        json_object_put(report);
        smf_engine_close(faulty);
        smf_engine_close(sound);
    }
}
