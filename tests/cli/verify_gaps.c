/* What verify leaves out, and says so. */
#include "cli/commands.h"

static void build_for_two_cards(void) {
    scratch_file("p.yaml", "targets: [t4, l4]\ntokens: 1\nops: [{name: a, gemm: {n: 16, k: 64}}]\n");
    output_of("smforge build p.yaml -o e");
}

TestSuite(verify_gaps, .init = build_for_two_cards);

Test(verify_gaps, strict_fails_on_a_target_that_the_card_cannot_load) {
    ASSERT_CONTAINS(output_of("smforge --sim t4 verify e --on gpu"), "sm_89 was not run");
    assert_refused("smforge --sim t4 verify e --on gpu --strict", 1, "give --target");
    output_of("smforge --sim t4 verify e --on gpu --strict --target sm_75");
}

Test(verify_gaps, a_target_is_simulated_on_the_card_that_it_was_planned_for) {
    cr_assert_str_eq(json_at(output_of("smforge verify e --strict --json"), "/targets/1/device_name"),
                     "NVIDIA L4");
}
