/* An engine's features follow from the tables. tests/release/old_runtime.c tries them on 0.1.0 itself. */
#include "engine/features.h"
#include "base/text.h"
#include "support/support.h"
#include "support/toy_plan.h"

static const char *listed(const smf_strings *features) {
    const char *text = "";
    for (size_t i = 0; i < features->count; i++)
        text = test_text("%s%s%s", text, i ? " " : "", features->items[i]);
    return text;
}

static const char *features_of(const smf_plan *plan) {
    smf_arena arena = {0};
    smf_strings features = {0};
    smf_add_plan_features(plan, &arena, &features);
    for (size_t i = 0; i < features.count; i++)
        cr_assert(smf_knows_feature(features.items[i], strlen(features.items[i])), "%s", features.items[i]);
    const char *text = listed(&features);
    smf_arena_release(&arena);
    return text;
}

Test(features, advisory_fields_need_none) {
    smf_plan *plan = TOY_PLAN(SMF_CC_SM80);
    plan->targets[0].ops[TOY_GEMM].desc.whole_n = 1024;
    plan->provenance.profile_digest = "0123";
    cr_assert_str_eq(features_of(plan), "");
}

Test(features, a_variable_is_found_in_any_expression_and_only_as_a_whole_word) {
    smf_plan *plan = TOY_PLAN(SMF_CC_SM80);
    smf_route *route = plan->targets[0].ops[TOY_ATTENTION].routes;
    route->when = "kv_heads < heads";
    cr_assert_str_eq(features_of(plan), "");
    route->when = "kv_heads<head_dim";
    route->launches[0].grid[2] = "1 + (index_report != 0)";
    cr_assert_str_eq(features_of(plan), "attention.variable.index_report attention.variable.head_dim");
}

Test(features, a_known_type_in_a_new_place_is_one) {
    smf_plan *plan = TOY_PLAN(SMF_CC_SM80);
    plan->cpu.ops[TOY_ATTENTION].desc.weight_dtype = SMF_DTYPE_FP8_E4M3;
    cr_assert_str_eq(features_of(plan), "attention.weight_dtype.fp8");
}

Test(features, a_new_row_of_a_record_is_one_wherever_it_has_a_value) {
    typedef struct launch {
        int32_t kernel, cluster, hint;
    } launch;
    typedef struct route {
        launch *launches;
        size_t count;
    } route;
    const smf_stored_field launch_fields[] = {
        {"smf_launch", "kernel", 1, 1, SMF_STORED_INTEGER, offsetof(launch, kernel), .size = 4},
        {"smf_launch", "cluster", 8, 1, SMF_STORED_INTEGER, offsetof(launch, cluster), .size = 4},
        {"smf_launch", "hint", 9, 1, SMF_STORED_INTEGER, offsetof(launch, hint), 4, .is_advisory = true},
        {0}};
    const smf_stored_field route_fields[] = {{"smf_route", "launches", 11, 1, SMF_STORED_RECORD, 0,
                                              sizeof(launch), launch_fields, 4,
                                              .count_offset = offsetof(route, count)},
                                             {0}};
    launch launches[] = {{1, 0, 1}, {2, 0, 1}};
    smf_arena arena = {0};
    smf_strings features = {0};
    smf_add_record_features(route_fields, &(route){launches, 2}, &arena, &features);
    cr_assert_str_eq(listed(&features), "");
    launches[1].cluster = 2;
    smf_add_record_features(route_fields, &(route){launches, 2}, &arena, &features);
    cr_assert_str_eq(listed(&features), "smf_launch.cluster");
    smf_arena_release(&arena);
}

Test(features, names_that_no_table_gives_are_unknown) {
    static const char *const names[] = {"",
                                        "gem",
                                        "gemm.",
                                        "norm.window",
                                        "activation.function.mish",
                                        "gemm.dtype.fp4",
                                        "smf_launch.cluster",
                                        "function.log2"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        cr_assert_not(smf_knows_feature(names[i], strlen(names[i])), "%s", names[i]);
}
