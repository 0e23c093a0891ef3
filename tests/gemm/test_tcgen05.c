/* What the planner makes of tcgen05, and what its kernels do with memory, counted by the simulator. */
#include "rig.h"

#include "base/arithmetic.h"
#include "internal/calls.h"

#include <smforge/builder.h>
#include <smforge/memory.h>
#include <smforge/pack.h>

enum {
    SECTOR_BYTES = 32,
    SHORT_K = 256,
    PAIR_SIDE = 256, /* of the tile of y that two blocks share */
};

#define FP8 ", weight_format: fp8, activation_scales: token"
#define FP8_BLOCKS ", weight_format: fp8_block, activation_scales: block"
#define NVFP4 ", weight_format: nvfp4, activation_scales: nvfp4"
#define MXFP4 ", weight_format: mxfp4, activation_scales: mxfp4"
#define MXFP8 ", weight_format: mxfp8, activation_scales: mxfp8"

static smf_plan *plan_three_shapes(const char *target, const char *keys) {
    return plan_for(target, "bf16", SMF_PLAN_BEST,
                    test_text("ops:\n- {name: wide, gemm: {n: 6144, k: 4096%s}}\n"
                              "- {name: narrow, gemm: {n: 512, k: 8192%s}}\n"
                              "- {name: experts, grouped_gemm: {n: 4096, k: 4096, experts: 8, top_k: 2%s}}",
                              keys, keys, keys));
}

static void expect_only(const char *target, const char *keys, smf_mma_kind mma) {
    smf_plan *plan = plan_three_shapes(target, keys);
    const smf_target_plan *planned = plan->targets;
    for (const smf_op_plan *op = planned->ops; op < planned->ops + planned->op_count; op++)
        for (const smf_route *route = op->routes; route < op->routes + op->route_count; route++)
            cr_expect_eq(route->numerics.mma, mma, "%s on %s", route->variant, target);
    cr_expect(smf_target_plan_is_bit_exact(planned, planned->cc), "%s%s", target, keys);
    cr_expect_eq(smf_target_is_family_specific(planned), mma == SMF_MMA_TCGEN05, "%s%s", target, keys);
    smf_plan_destroy(plan);
}

Test(tcgen05, serves_every_row_count_of_the_formats_that_it_multiplies) {
    static const char *const targets[] = {"sm_100", "sm_103", "sm_110"};
    static const char *const formats[] = {"",         ", dtype: f16", ", dtype: fp8", FP8,
                                          FP8_BLOCKS, NVFP4,          MXFP4,          MXFP8};
    for (size_t t = 0; t < SMF_COUNT_OF(targets); t++)
        for (size_t f = 0; f < SMF_COUNT_OF(formats); f++)
            expect_only(targets[t], formats[f], SMF_MMA_TCGEN05);
}

Test(tcgen05, the_rest_keeps_to_portable_mma_sync) {
    expect_only("sm_100", ", weight_format: nvfp4", SMF_MMA_WARP);
    expect_only("sm_100", ", weight_format: int8, activation_scales: token", SMF_MMA_WARP);
    expect_only("sm_107", NVFP4, SMF_MMA_WARP);
    /* Thor before CUDA 13 takes the target sm_100, but is not of its family. */
    scratch_file("thor.json",
                 run_command("smforge --sim thor probe --backend cuda --json | sed -E "
                             "'s/(_major\": )11/\\110/; s/(_minor\": )0/\\11/; s/sm_110/sm_101/'")
                     .out);
    expect_only("thor.json", "", SMF_MMA_WARP);
}

Test(tcgen05, excluding_it_gives_an_exact_plan_on_mma_sync) {
    static const char *const formats[] = {"", ", dtype: fp8", FP8_BLOCKS, NVFP4, MXFP4, MXFP8};
    for (size_t f = 0; f < SMF_COUNT_OF(formats); f++) {
        const char *keys = formats[f];
        smf_plan *plan = plan_for(
            "b200, b300, thor", "bf16", SMF_PLAN_BEST,
            test_text("exclude: ['*tcgen05*']\nops:\n- {name: narrow, gemm: {n: 512, k: 8192%s}}\n"
                      "- {name: experts, grouped_gemm: {n: 4096, k: 4096, experts: 8, top_k: 2%s}}\n%s",
                      keys, keys, f ? "" : "- {name: attend, attention: {heads: 8, head_dim: 128}}"));
        cr_assert_eq(plan->target_count, 3);
        for (const smf_target_plan *own = plan->targets; own < plan->targets + plan->target_count; own++) {
            for (const smf_op_plan *op = own->ops; op < own->ops + own->op_count; op++)
                for (const smf_route *route = op->routes; route < op->routes + op->route_count; route++)
                    cr_expect_eq(route->numerics.mma, SMF_MMA_WARP, "%s", route->variant);
            cr_expect(smf_target_plan_is_bit_exact(own, own->cc), "sm_%d%s", (int)own->cc, keys);
            cr_expect_not(smf_target_is_family_specific(own));
            cr_expect_eq(own->warnings.count, 0, "sm_%d%s", (int)own->cc, keys);
        }
        smf_plan_destroy(plan);
    }
}

/* The simulator gives the two the same bits, so no run there could tell. */
Test(tcgen05, never_shares_a_signature_with_mma_sync) {
    smf_numerics warp = {"chain-r1", SMF_MMA_WARP, 16, false}, own = {"chain-r1", SMF_MMA_TCGEN05, 16, false};
    for (size_t i = 0; smf_compute_capability_at(i) != SMF_CC_NONE; i++)
        cr_expect_not(smf_numerics_agree(&warp, &own, SMF_DTYPE_BF16, smf_compute_capability_at(i)));
}

Test(tcgen05, long_prefill_takes_pairs) {
    static const char *const formats[] = {"", FP8, FP8_BLOCKS, NVFP4};
    for (size_t f = 0; f < SMF_COUNT_OF(formats); f++) {
        smf_plan *plan = plan_three_shapes("sm_100", formats[f]);
        for (size_t i = 0; i < plan->targets->op_count; i += 2) {
            const smf_op_plan *op = &plan->targets->ops[i];
            ASSERT_CONTAINS(op->routes[route_for_rows(op, 8192)].variant, "_pair");
        }
        smf_plan_destroy(plan);
    }
}

typedef struct counted {
    const smf_sim_launch *launch; /* the last */
    smf_sim_traffic weights;
} counted;

/* Runs all blocks. The values do not matter here, so the inputs stay as they were allocated. */
static counted count(const gemm_rig *rig, size_t index, int64_t m) {
    smf_error error;
    const smf_op *op = smf_op_at(rig->context, index);
    const smf_op_desc *desc = &smf_op_plan_of(op)->desc;
    const void *w =
        device_bytes(rig, desc->weight_format ? smf_op_packed_bytes(op) : (size_t)(2 * desc->n * desc->k));
    smf_gemm_args args = {sizeof args, .m = m, .x = device_bytes(rig, (size_t)(2 * m * desc->k)),
                          .y = device_bytes(rig, (size_t)(2 * m * desc->n))};
    *(desc->weight_format ? &args.packed : &args.w) = w;
    args.packed_layout = desc->weight_format ? smf_packed_layout_id(desc) : 0;
    ASSERT_OK(smf_op_workspace_bytes(op, NULL, &args.workspace_bytes, &error));
    args.workspace = device_bytes(rig, args.workspace_bytes);
    rig->sim.clear_log();
    ASSERT_OK(smf_gemm(op, &args, &error));

    counted result = {0};
    for (size_t i = 0; rig->sim.launch_at(i); i++)
        result.launch = rig->sim.launch_at(i);
    for (size_t i = 0; i < result.launch->traffic_count; i++)
        if (result.launch->traffic[i].address == (uintptr_t)w)
            result.weights = result.launch->traffic[i];
    cr_expect_eq(result.launch->total.shared_bank_conflicts, 0, "%s has bank conflicts",
                 result.launch->kernel);
    cr_expect_eq(result.launch->total.local_bytes, 0, "%s spills", result.launch->kernel);
    return result;
}

/* The last tile moves back to end with w, so fewer rows than it has are read twice. */
Test(tcgen05, decode_reads_each_weight_once_on_all_sms) {
    gemm_rig rig = rig_open(plan_for("b200", "f16", SMF_PLAN_BEST,
                                     "tokens: {max: 16}\nops: [{name: a, gemm: {n: 4096, k: 256}}, "
                                     "{name: b, gemm: {n: 6144, k: 256}}]"),
                            "b200", 0);
    int sm_count = smf_context_device(rig.context).sm_count;
    for (size_t op = 0; op < 2; op++) {
        counted decode = count(&rig, op, op ? 16 : 1);
        uint64_t bytes = 2 * SHORT_K * (uint64_t)smf_op_plan_of(smf_op_at(rig.context, op))->desc.n;
        uint32_t blocks = decode.launch->grid[0];
        cr_expect(blocks >= 0.96 * sm_count && blocks <= (uint32_t)sm_count, "%u blocks", blocks);
        cr_expect_eq(decode.weights.unique_read_bytes, bytes);
        cr_expect_lt(decode.weights.read_bytes - bytes, decode.weights.read_bytes / blocks);
        cr_expect_eq(decode.launch->total.global_read_sectors * SECTOR_BYTES,
                     decode.launch->total.global_read_bytes);
    }
    rig_close(&rig);
}

/* One pair of SMs takes four tiles. `chains` is how many sums of each value leave tensor memory. */
static void check_prefill(const char *keys, int value_bits, uint64_t chains) {
    const uint64_t side = 2 * (uint64_t)PAIR_SIDE, values = side * side;
    const char *rest = test_text("tokens: {max: %d}\nops: [{name: op, gemm: {n: %d, k: %d%s}}]\n"
                                 "exclude: ['*_s?', '*_s1?', '*_128x128x*']",
                                 (int)side, (int)side, SHORT_K, keys);
    gemm_rig rig = rig_open(plan_for("b200", "bf16", SMF_PLAN_BEST, rest), "b200", 2);
    counted prefill = count(&rig, 0, (int64_t)side);
    const smf_sim_counters *total = &prefill.launch->total;
    const char *kernel = prefill.launch->kernel;
    cr_expect_eq(total->mma_products, values * SHORT_K, "%s multiplies padding", kernel);
    cr_expect_eq(total->mma_products / total->mma_instructions,
                 (uint64_t)(PAIR_SIDE * PAIR_SIDE * 256 / value_bits), "%s has small products", kernel);
    cr_expect_eq(total->tensor_memory_read_bytes, values * sizeof(float) * chains, "%s", kernel);
    cr_expect_eq(total->global_write_bytes, 2 * values, "%s", kernel);
    cr_expect_eq(total->global_write_sectors * SECTOR_BYTES, total->global_write_bytes, "%s", kernel);
    if (!*keys) /* packed weights share their allocation with the scales */
        cr_expect_eq(prefill.weights.read_bytes, side / PAIR_SIDE * side * SHORT_K * 2, "%s does not share w",
                     kernel);
    rig_close(&rig);
}

Test(slow_tcgen05, prefill_multiplies_whole_pairs_and_writes_whole_sectors) {
    check_prefill("", 16, 1);
    check_prefill(FP8, 8, 1);
    check_prefill(FP8_BLOCKS, 8, SHORT_K / 128);
    check_prefill(NVFP4, 4, 1);
}
