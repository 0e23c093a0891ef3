/* verify on every row kernel: it must pass them, and must catch what is planted in them. */
#include "base/arithmetic.h"
#include "verify/engines.h"

#define EVERY_KERNEL SMF_SOURCE_DIR "/tools/verify/report/variants-rows.yaml"

static void assert_verified(const char *build_options, const char *verify_flags) {
    command_result result =
        run_command("smforge build " EVERY_KERNEL " %s -o e >/dev/null && smforge verify e %s", build_options,
                    verify_flags);
    cr_assert_eq(result.status, 0, "%s%s", result.out, result.err);
}

Test(verified, on_the_cpu_and_on_a_simulated_card) {
    assert_verified("--target sm_90", "&& smforge verify e --on cpu");
}

Test(slow_verified, every_variant_on_every_kind_of_target) {
    assert_verified("--every-variant", "");
}

Test(verified, an_engine_file_keeps_every_field) {
    command_result result =
        run_command("smforge build " EVERY_KERNEL
                    " --target sm_90 -o e >/dev/null && smforge inspect e | grep -e '^  [a-z_]*: ' >kept"
                    " && smforge plan " EVERY_KERNEL
                    " --target sm_90 | grep -e '^  [a-z_]*: ' | diff - kept && cat kept");
    cr_assert_eq(result.status, 0, "%s%s", result.out, result.err);
    ASSERT_CONTAINS(result.out, "layer width=1101 heads=3 epsilon=1e-05 weight-per-head");
}

#define NORM "norm: {width: 8200, type: layer}"

static const struct {
    const char *op;
    fault planted;
} faults[] = {
    {NORM,
     {"a dropped barrier", "*", "rows/team.cuh", "__syncthreads\\(\\);", "", "execution",
      "race|never written|uninitiali"}},
    {"dtype: bf16, norm: {width: 64}",
     {"sums that overflow", "*", "norm/norm.cu", "kMayOverflow &&", "false &&", "accuracy", "not"}},
    {NORM, {"no epsilon", "*", "norm/norm.cu", "variance, epsilon", "variance, 1e-30f", "accuracy", "not"}},
    {NORM,
     {"a second pass that forgets the residual", "*", "norm/norm.cu", "x\\.start = updated;", "", "accuracy",
      "not"}},
    {NORM,
     {"a residual that is not written back", "*", "norm/norm.cu", "store_chunk\\(updated",
      "if (place.slot > 0) store_chunk(updated", "accuracy", "residual\\["}},
    {NORM,
     {"an order of sums that follows the batch", "*", "norm/norm.cu", "float sum = 0;",
      "float sum = gridDim.x > 1 ? 0 : (team.member % 2 ? 3.0f : -3.0f);", "prefill_decode_bits", "was 0x"}},
    {"rotary: {heads: 2, head_dim: 32, rotary_dim: 16}",
     {"the wrong way round", "*", "rotary/rotary.cu", "-__fmul_rn", "__fmul_rn", "accuracy", "not"}},
    {"rotary: {heads: 2, head_dim: 32, rotary_dim: 16}",
     {"padding that is turned", "*", "rotary/rotary.cu", "position < 0", "position < -1", "execution",
      "bounds|outside"}},
    {"activation: {width: 512, function: gelu}",
     {"the tanh form for erf", "*", "activation/activation.cu", "ROWS_FUNCTION\\(", "gelu_tanh(", "accuracy",
      "not"}},
    {"activation: {width: 512, function: swiglu_oai, gated: true, limit: 7, interleaved: true}",
     {"an up that is cut off on one side", "*", "activation/activation.cu", "fabsf\\(up\\)", "up", "accuracy",
      "not"}},
    {"cache_write: {kv_heads: 2, head_dim: 16}",
     {"V at K's page stride", "*", "cache_write/cache_write.cu", "page \\* v_cache_page_stride",
      "page * k_cache_page_stride", "accuracy", "v_cache\\["}},
    {"weight_dtype: fp8, cache_write: {kv_heads: 2, head_dim: 16}",
     {"V with K's scale", "*", "cache_write/cache_write.cu", "value, v_scale", "value, k_scale", "accuracy",
      "v_cache\\["}},
    {"quantize: {width: 512}",
     {"ties rounded up", "*", "ptx/fp8.cuh", "0x7FFFFu \\+ \\(wide >> 20 & 1u\\)", "0x80000u",
      "rounded_output", "rounds to"}},
    {"quantize: {width: 512}",
     {"no floor under the scale", "*", "quantize/quantize.cu", "SMF_LEAST_SCALE", "0.0f", "accuracy", "nan"}},
    {"log_softmax: {width: 16384}",
     {"a maximum that starts at -inf", "*", "log_softmax/log_softmax.cu", "= -kLargestFloat",
      "= minus_infinity()", "accuracy", "nan"}},
    {"log_softmax: {width: 16384}",
     {"a sum that is not rescaled", "*", "log_softmax/log_softmax.cu", "weight_of\\(before, own_largest\\)",
      "1.0f + 0 * before", "accuracy", "not"}},
};

Test(slow_verified, planted_faults_are_caught) {
    for (size_t i = 0; i < SMF_COUNT_OF(faults); i++) {
        const fault *planted = &faults[i].planted;
        smf_engine *sound = build_variants(
            test_text("targets: sm_80\ndtype: f16\nops: [{name: op, %s}]\n", faults[i].op), "*_vector_*");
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
