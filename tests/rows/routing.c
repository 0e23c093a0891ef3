/* Routing and combining: known values, bad logits, refusals and traffic. */
#include "rows/bound.h"
#include "sim/control.h"

#include <math.h>

#define F32 SMF_DTYPE_F32
#define IDS(...) ((const int32_t[]){__VA_ARGS__})

enum {
    SECTOR_BYTES = 32
};

TestSuite(routing, .fini = release_op);

static void assert_routed(const smf_op *op, smf_routing_args args, const int32_t *ids, const float *weights,
                          size_t count) {
    args.struct_size = sizeof args;
    args.expert_ids = device_memory(count * sizeof(int32_t));
    args.weights = device_memory(count * sizeof(float));
    ASSERT_OK(smf_routing(op, &args, &error));
    for (size_t i = 0; i < count; i++) {
        float bits = value_on_device(F32, args.expert_ids, i);
        int32_t id = 0;
        memcpy(&id, &bits, sizeof id);
        cr_assert_eq(id, ids[i], "choice %zu is expert %d, not %d", i, id, ids[i]);
    }
    assert_values(F32, args.weights, 1e-6, weights, count);
}

Test(routing, ties_go_to_the_lower_index_and_bad_logits_give_distinct_experts) {
    const float no = -INFINITY;
    ON_EACH_BACKEND {
        const smf_op *op = bind_op(device, "routing: {experts: 4, top_k: 2}");
        const void *logits = on_device(F32, FLOATS(-0.F, 0, 0, 0, no, no, 1e30F, no, no, no, no, no, 1, 2, 3,
                                                   NAN, 1, INFINITY, 2, INFINITY, NAN, -NAN, NAN, NAN));
        assert_routed(op, (smf_routing_args){.tokens = 6, .logits = logits},
                      IDS(0, 1, 2, 0, 0, 1, 3, 2, 1, 3, 0, 1),
                      FLOATS(0.25F, 0.25F, 1, 0, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN));
    }
}

Test(routing, the_bias_chooses_and_the_score_weighs) {
    ON_EACH_BACKEND {
        const smf_op *op =
            bind_op(device, "routing: {experts: 3, top_k: 2, scoring: sigmoid, normalize: true, scale: 3}");
        smf_routing_args args = {.tokens = 2,
                                 .logits = on_device(F32, FLOATS(0, 50, 50, -200, -200, -200)),
                                 .bias = on_device(F32, FLOATS(2, -1, 0)),
                                 .expert_scale = on_device(F32, FLOATS(1, 1, 10))};
        assert_routed(op, args, IDS(0, 2, 0, 2), FLOATS(1, 20, 0, 0));
    }
}

Test(routing, a_group_counts_its_two_best_or_its_best) {
    ON_EACH_BACKEND {
        for (int by_max = 0; by_max < 2; by_max++) {
            const smf_op *op =
                bind_op(device, test_text("routing: {experts: 6, top_k: 2, groups: 3, top_groups: "
                                          "1, scoring: top_softmax, groups_by_max: %s}",
                                          by_max ? "true" : "false"));
            const void *logits = on_device(F32, FLOATS(-300, 9, 5, 5, 5, 5, 1, 1, 1, NAN, 1, 1));
            assert_routed(op, (smf_routing_args){.tokens = 2, .logits = logits},
                          by_max ? IDS(1, 0, 3, 2) : IDS(2, 3, 3, 2),
                          FLOATS(by_max ? 1 : 0.5F, by_max ? 0 : 0.5F, NAN, NAN));
        }
    }
}

Test(routing, combining_never_reads_a_dropped_choice_and_may_replace_the_shared_expert) {
    ON_EACH_BACKEND {
        const smf_op *op = bind_op(device, "combine: {width: 2, top_k: 3}");
        smf_combine_args args = {sizeof args,
                                 .tokens = 1,
                                 .x = on_device(F32, FLOATS(1, 2, NAN, INFINITY, 10, 20)),
                                 .weights = on_device(F32, FLOATS(3, NAN, 0.5F)),
                                 .expert_ids = INDICES(int32_t, 7, -1, 0),
                                 .shared_gate = on_device(F32, FLOATS(0))};
        args.shared = args.y = on_device(F32, FLOATS(100, 200));
        ASSERT_OK(smf_combine(op, &args, &error));
        assert_values(F32, args.y, 0, FLOATS(58, 116));
    }
}

Test(routing, a_description_that_cannot_be_met_is_refused) {
    static const char *const cases[][2] = {
        {"experts: 4, top_k: 5", "only 4 experts to choose from"},
        {"experts: 8, top_k: 3, groups: 4, top_groups: 1", "only 2 experts to choose from"},
        {"experts: 8, top_k: 1, groups: 3", "do not divide into 3 groups"},
        {"experts: 8, top_k: 1, groups: 2, top_groups: 3", "top_groups is 3"},
        {"experts: 4, top_k: 1, groups: 4, top_groups: 2", "has no two best"},
        {"experts: 8, top_k: 2, groups: 2, scoring: sparse_mixer", "has no groups"},
        {"experts: 8, top_k: 2, epsilon: 0.01", "leave it out for softmax"},
        {"experts: 1025, top_k: 2", "1024"},
    };
    for (size_t i = 0; i < SMF_COUNT_OF(cases); i++) {
        scratch_file("p.yaml", test_text("targets: sm_90\nops: [{name: op, routing: {%s}}]\n", cases[i][0]));
        command_result result = run_command("smforge plan p.yaml");
        cr_assert_neq(result.status, 0);
        ASSERT_CONTAINS(result.err, cases[i][1]);
    }
}

static void assert_one_clean_launch(size_t input_bytes, uint32_t least_blocks) {
    smf_sim_control sim;
    cr_assert(smf_sim_control_load(dlopen(SIMULATOR_PATH, RTLD_NOW), &sim));
    const smf_sim_launch *launch = sim.launch_at(0);
    cr_assert(launch && !sim.launch_at(1));
    cr_assert_geq(launch->grid[0] * launch->grid[1], least_blocks);
    cr_assert_eq(launch->total.shared_requests + launch->total.local_bytes, 0);
    cr_assert_eq(launch->total.global_write_sectors * SECTOR_BYTES, launch->total.global_write_bytes);
    cr_assert_eq(launch->total.global_read_sectors * SECTOR_BYTES, input_bytes);
}

Test(routing, reads_each_logit_once_in_whole_sectors) {
    const size_t tokens = 64, bytes = tokens * 512 * 2;
    const smf_op *op = bind_op("sm_90", "dtype: bf16, routing: {experts: 512, top_k: 8}");
    smf_routing_args args = {sizeof args, (int64_t)tokens, .logits = device_memory(bytes),
                             .expert_ids = device_memory(tokens * 32), .weights = device_memory(tokens * 32)};
    ASSERT_OK(smf_routing(op, &args, &error));
    assert_one_clean_launch(bytes, 16);
}

Test(routing, combining_reads_each_value_once_on_every_sm) {
    const size_t tokens = 36, row_bytes = (size_t)7168 * 2, bytes = tokens * 6 * row_bytes;
    const smf_op *op = bind_op("sm_90", "dtype: bf16, combine: {width: 7168, top_k: 6}");
    smf_combine_args args = {sizeof args, (int64_t)tokens, .x = device_memory(bytes),
                             .y = device_memory(tokens * row_bytes)};
    ASSERT_OK(smf_combine(op, &args, &error));
    assert_one_clean_launch(bytes, 132);
}
