/* verify on the routing and combining kernels: it must pass them, and must catch what is planted in them. */
#include "base/arithmetic.h"
#include "verify/engines.h"

#define EVERY_KERNEL SMF_SOURCE_DIR "/tools/verify/report/variants-routing.yaml"

static void assert_passes(const char *build_options, const char *commands) {
    command_result result =
        run_command("smforge build " EVERY_KERNEL " %s -o e >/dev/null && %s", build_options, commands);
    cr_assert_eq(result.status, 0, "%s%s", result.out, result.err);
}

Test(verified_routing, verify_and_bench_pass_on_the_cpu_and_on_a_simulated_card) {
    assert_passes("--target sm_90",
                  "smforge verify e && smforge verify e --on cpu && smforge --sim h100 bench e --check-only "
                  "--rows 3 && smforge bench e --on cpu --check-only --section rows --rows 3");
}

Test(slow_verified_routing, every_variant_on_every_kind_of_target) {
    assert_passes("--every-variant", "smforge verify e");
}

#define GROUPED "routing: {experts: 96, top_k: 6, scoring: sigmoid, groups: 4, top_groups: 2}"

Test(slow_verified_routing, planted_faults_are_caught) {
    static const struct {
        const char *op;
        fault planted;
    } faults[] = {
        {"routing: {experts: 96, top_k: 6}",
         {"ties that go to a lane's later expert", "*", "routing/routing.cu", "keys\\[slot\\] > key",
          "keys[slot] >= key", "accuracy", "expert_ids\\["}},
        {GROUPED,
         {"groups that count only their best", "*", "routing/routing.cu", "by_max \\? best", "next ? best",
          "accuracy", "not"}},
        {GROUPED,
         {"a bias that is left out", "*", "routing/routing.cu", "bias\\[expert\\]", "0.0f", "accuracy",
          "not"}},
        {"combine: {width: 64, top_k: 6}",
         {"a dropped choice that is added", "*", "combine/combine.cu", ">= 0\\)", ">= -1)", "accuracy",
          "not"}},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(faults); i++) {
        const fault *planted = &faults[i].planted;
        smf_engine *sound = build_variants(
            test_text("targets: sm_80\ndtype: f16\nops: [{name: op, %s}]\n", faults[i].op), "*");
        smf_engine *faulty = plant(sound, planted);
        json_object *report = verify_with(faulty, (verify_options){0});
        cr_expect(matches(cli_string(find_check(report, planted->check), "first_failure"), planted->message),
                  "%s should fail %s, but gave:%s", planted->name, planted->check, failures_of(report));
        json_object_put(report);
        smf_engine_close(faulty);
        smf_engine_close(sound);
    }
}
