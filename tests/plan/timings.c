/* What a timing file does to a plan. */
#include "config/timings.h"
#include "base/arithmetic.h"
#include "plan/plans.h"

#define WORK "timings: t.json\ntokens: {max: 16, opt: 16}\nops: [{name: op, gemm: {n: 4096, k: 4096}}]\n"
#define FAST_TILE "gemm_mma_f16_64x64x64_s3"
#define SLOW_TILE "gemm_mma_f16_128x64x64_s4"

/* Only the first range of rows is timed. */
static void write_timings(const char *card, const char *fastest) {
    smf_error error;
    const char *shape = "gemm f16 f16 f16 n=4096 k=4096";
    smf_timing items[] = {{SMF_CC_SM86, card, shape, {.rows = 8}, "gemm_mma_f16_16x16x128_s4", 2e-6},
                          {SMF_CC_SM86, card, shape, {.rows = 8}, SLOW_TILE, 1e-6},
                          {SMF_CC_SM86, card, shape, {.rows = 8}, fastest, 1e-7}};
    ASSERT_OK(smf_timings_save(scratch_path("t.json"), &(smf_timings){items, SMF_COUNT_OF(items)}, &error));
}

Test(timings, the_fastest_known_variant_wins_where_there_are_times) {
    write_timings("NVIDIA GeForce RTX 3060", "a_variant_of_another_release");
    const smf_target_plan *target = plan_of("targets: sm_86\n" WORK)->targets;
    cr_assert_eq(target->ops->route_count, 2);
    cr_assert_str_eq(target->ops->routes[0].variant, SLOW_TILE);
    cr_assert_eq(target->ops->routes[0].max_rows, 8);
    ASSERT_CONTAINS(warnings_of(target), "variant 'a_variant_of_another_release' for op is unknown, so");
}

Test(timings, a_misspelt_variant_is_named_once_and_only_where_it_counts) {
    write_timings("NVIDIA GeForce RTX 3090", "gemm_mma_f16_16x16x128_s44");
    const smf_plan *plan =
        plan_of("targets: [sm_80, sm_86]\ntimings: t.json\ntokens: 8\nops: [{name: a, gemm: "
                "{n: 4096, k: 4096}}, {name: b, gemm: {n: 4096, k: 4096}}]\n");
    cr_assert_null(strstr(warnings_of(&plan->targets[0]), "unknown"));
    cr_assert_eq(plan->targets[1].warnings.count, 1);
    ASSERT_CONTAINS(warnings_of(&plan->targets[1]), "(the nearest is gemm_mma_f16_16x16x128_s4)");
}

Test(timings, a_known_variant_that_the_profile_excludes_is_no_warning) {
    write_timings("NVIDIA GeForce RTX 3090", FAST_TILE);
    cr_assert_str_eq(warnings_of(plan_of("targets: sm_86\nexclude: " FAST_TILE "\n" WORK)->targets), "");
}

Test(timings, times_of_another_target_or_card_warn) {
    write_timings("NVIDIA GeForce RTX 3090", FAST_TILE);
    cr_assert_str_eq(warnings_of(plan_of("targets: rtx-3090\n" WORK)->targets), "");
    ASSERT_CONTAINS(warnings_of(plan_of("targets: a10\n" WORK)->targets),
                    "measured on NVIDIA GeForce RTX 3090, and the plan is for NVIDIA A10");
    ASSERT_CONTAINS(warnings_of(plan_of("targets: l4\n" WORK)->targets), "op is ranked by the cost model");
}
