/* The tcgen05 attention variants pass verify, in every form and on every target. */
#include "verify/engines.h"

static void assert_variants_pass(const char *target, const char *dtype, const char *keys) {
    scratch_file("p.yaml", test_text("targets: %s\ndtype: %s\ntokens: {max: 300}\ncontext: 1400\n"
                                     "ops: [{name: op, attention: {%s}}]\n",
                                     target, dtype, keys));
    command_result result =
        run_command("smforge build p.yaml --every-variant -o e --quiet && smforge verify e --strict");
    cr_expect_eq(result.status, 0, "%s, %s: %s%s", target, keys, result.out, result.err);
}

Test(slow_attention_tcgen05, llamas_heads) {
    assert_variants_pass("sm_100", "bf16", "heads: 8, kv_heads: 2, head_dim: 128");
}

Test(slow_attention_tcgen05, seven_heads_to_one_with_spans_sinks_a_window_and_a_cap) {
    assert_variants_pass(
        "sm_103", "f16",
        "heads: 7, kv_heads: 1, head_dim: 64, window: 300, sinks: true, spans: true, softcap: 30");
}

Test(slow_attention_tcgen05, chunks_a_window_on_both_sides_and_a_large_cap) {
    assert_variants_pass("sm_110", "f16",
                         "heads: 2, head_dim: 128, window: 200, chunk: 500, causal: false, softcap: 1000");
}
