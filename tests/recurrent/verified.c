/* verify on the kernels of recurrent layers: it must pass them, and must catch what is planted in them. */
#include "base/arithmetic.h"
#include "verify/engines.h"

#define EVERY_KERNEL SMF_SOURCE_DIR "/tools/verify/report/variants-recurrent.yaml"
#define CONVOLUTION "convolution: {width: 64, taps: 4}"
#define GATED_DELTA "recurrence: {rule: gated_delta, heads: 2, kv_heads: 1, head_dim: 40, value_dim: 40}"
#define MAMBA2                                                                                               \
    "recurrence: {rule: mamba2, heads: 2, head_dim: 16, value_dim: 8, step_min: 0.01, step_max: 0.5}"
#define GATED_NORM "norm: {width: 64, heads: 2, gate: before}"

static void assert_succeeds(command_result result) {
    cr_assert_eq(result.status, 0, "%s%s", result.out, result.err);
}

/* Few tokens in a call make verify cut its cases in other places. */
Test(verified, on_the_cpu_and_on_a_simulated_card) {
    scratch_file("p.yaml",
                 "targets: sm_80\ndtype: f16\nops: [{name: a, " CONVOLUTION "}, {name: b, " GATED_DELTA
                 "}, {name: c, " MAMBA2 "}, {name: d, " GATED_NORM "}]\n");
    assert_succeeds(
        run_command("smforge build p.yaml -o e && smforge verify e && smforge verify e --on cpu && "
                    "echo 'tokens: 3' >>p.yaml && smforge build p.yaml -o e && smforge verify e"));
}

Test(slow_verified, every_variant_on_every_kind_of_target) {
    assert_succeeds(run_command("smforge build " EVERY_KERNEL
                                " --every-variant -o e && smforge verify e && smforge verify e --on cpu"));
}

static const struct {
    const char *op, *variants;
    fault planted;
} faults[] = {
    {CONVOLUTION,
     "*_vector_*",
     {"a state that lacks a long prompt's end", "*", "convolution/convolution.cu", "end < sequence.end",
      "false", "chunked_prefill_bits", "was 0x"}},
    {CONVOLUTION,
     "*_vector_*",
     {"a fresh sequence that reads its slot", "*", "convolution/convolution.cu", "sequence.read_slot",
      "max(sequence.read_slot, sequence.write_slot)", "accuracy", "nan"}},
    {CONVOLUTION,
     "*_vector_*",
     {"a shared slot that nobody sees", "*", "recurrent/batch.cuh", "other.write_slot == own.read_slot",
      "false", "guards", "not reported"}},
    {GATED_DELTA,
     "*_direct_* *_staged_*",
     {"another order of sums in prefill", "*_staged_*", "recurrence/staged.cu",
      "__fadd_rn\\(lower.at\\[i\\], upper.at\\[i\\]\\)",
      "__fadd_rn(__fadd_rn(lower.at[i], 0x1p-30f), upper.at[i])", "prefill_decode_bits", "was 0x"}},
    {GATED_DELTA,
     "*_direct_* *_staged_*",
     {"a stage that is used too early", "*_staged_*", "recurrence/staged.cu", "__syncthreads\\(\\);", "",
      "execution", "race|never written|uninitiali"}},
    {GATED_DELTA,
     "*_direct_* *_staged_*",
     {"a state that decode stores where it read it", "*_direct_*", "recurrence/direct.cu",
      "sequence.write_slot", "sequence.read_slot", "accuracy", "nan"}},
    {GATED_DELTA,
     "*_direct_* *_staged_*",
     {"a recall that does not decay", "*_staged_*", "recurrence/step.cuh", "-gates.decay", "-1.0f",
      "accuracy", "not"}},
    {MAMBA2,
     "*_direct_* *_staged_*",
     {"a step without its floor", "*_staged_*", "recurrence/step.cuh", "step < step_min", "false", "accuracy",
      "not"}},
    {GATED_NORM,
     "*_vector_*",
     {"a gate on the wrong side", "*", "norm/norm.cu", "= NORM_GATE_BEFORE, kGatesAfter = !",
      "= false, kGatesAfter = ", "accuracy", "not"}},
};

Test(slow_verified, planted_faults_are_caught) {
    for (size_t i = 0; i < SMF_COUNT_OF(faults); i++) {
        const fault *planted = &faults[i].planted;
        smf_engine *sound =
            build_variants(test_text("targets: sm_80\ndtype: f16\nops: [{name: op, %s}]\n", faults[i].op),
                           faults[i].variants);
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
