/* A column has the same bits alone, in a fused GEMM, and in a tensor-parallel rank's share. */
#include "rig.h"

#include "base/arithmetic.h"
#include "internal/calls.h"

#include <smforge/smforge.h>

#include <stdlib.h>

static smf_error error;

static const smf_op_plan *planned(const smf_plan *plan, const char *name) {
    const smf_target_plan *target = plan->targets;
    for (const smf_op_plan *op = target->ops; op < target->ops + target->op_count; op++)
        if (strcmp(op->desc.name, name) == 0)
            return op;
    cr_assert_fail("the plan has no %s", name);
    return NULL;
}

static float *run_to_f32(gemm_call *call, const smf_op_plan *op) {
    return call_run(call, route_for_rows(op, call->args.m), SMF_DTYPE_F32);
}

/* Runs the slice on rows near the end of the whole weight, off any tile boundary. */
static int64_t count_other_bits(const gemm_rig *rig, size_t whole, size_t slice, int64_t m) {
    const smf_op_plan *whole_op = smf_op_plan_of(smf_op_at(rig->context, whole));
    const smf_op_plan *slice_op = smf_op_plan_of(smf_op_at(rig->context, slice));
    int64_t whole_n = whole_op->desc.n, n = slice_op->desc.n, first = whole_n - n - 8;
    gemm_call all = call_create(rig, whole, m, whole_n), part = all;
    part.op = smf_op_at(rig->context, slice);
    part.desc = &slice_op->desc;
    part.args.y_stride = n;
    part.args.w = (const char *)all.args.w +
                  first * all.args.w_stride * (int64_t)smf_dtype_size(all.desc->weight_dtype);
    part.args.bias = (const char *)all.args.bias + first * (int64_t)smf_dtype_size(all.desc->output_dtype);
    part.args.w_scale = all.args.w_scale ? all.args.w_scale + first : NULL;
    float *expected = run_to_f32(&all, whole_op), *got = run_to_f32(&part, slice_op);
    int64_t others = 0;
    for (int64_t i = 0; i < m * n; i++)
        others += got[i] != expected[i / n * whole_n + first + i % n];
    free(expected);
    free(got);
    call_destroy(&all);
    return others;
}

/* The whole weight is too wide for split-K, but a slice of it would use split-K if it stood alone. */
#define UNSPLIT_WHOLE                                                                                        \
    "tokens: 1\nops: [{name: whole, gemm: {n: 1536, k: 2048}}, "                                             \
    "{name: slice, gemm: {n: 256, k: 2048, whole_n: 1536}}, {name: alone, gemm: {n: 256, k: 2048}}]"

static void assert_slice_keeps_its_bits(const char *device, const char *dtype) {
    gemm_rig rig = rig_open(plan_for(device, dtype, SMF_PLAN_BEST, UNSPLIT_WHOLE), device, 0);
    cr_assert_eq(count_other_bits(&rig, 0, 1, 1), 0, "%s on %s", dtype, device);
    cr_assert_gt(count_other_bits(&rig, 0, 2, 1), 0, "the inputs must tell the two orders apart");
    rig_close(&rig);
}

Test(slices, a_slice_has_the_bits_of_the_whole) {
    assert_slice_keeps_its_bits("rtx-3090", "f16");
}

Test(slow_slices, so_it_has_with_wgmma) {
    assert_slice_keeps_its_bits("h100", "bf16");
}

/* There the slice's tiles are narrower than the whole's. */
Test(slow_slices, so_it_has_with_tcgen05) {
    assert_slice_keeps_its_bits("b200", "bf16");
}

Test(slow_slices, so_it_has_in_fp8) {
    assert_slice_keeps_its_bits("l4", "fp8");
}

/* Alone, the slice would cut k into 16 segments, and the whole cuts it into 8. */
Test(slow_slices, a_slice_of_a_whole_that_splits_k_folds_the_same_segments) {
    const char *ops =
        "tokens: 40\nops: [{name: whole, gemm: {n: 1024, k: 8192}}, {name: slice, gemm: {n: 72, "
        "k: 8192, whole_n: 1024}}, {name: alone, gemm: {n: 72, k: 8192}}]";
    gemm_rig rig = rig_open(plan_for("a100", "bf16", SMF_PLAN_BEST, ops), "a100", 0);
    cr_assert_eq(count_other_bits(&rig, 0, 1, 1), 0);
    cr_assert_eq(count_other_bits(&rig, 0, 1, 40), 0);
    cr_assert_gt(count_other_bits(&rig, 0, 2, 1), 0);
    rig_close(&rig);
}

static smf_plan *plan_model(const char *target, const char *dtype, const char *config, const char *settings) {
    scratch_file("config.json", config);
    return plan_for(target, dtype, SMF_PLAN_BEST, test_text("tokens: 64\nmodel: config.json\n%s", settings));
}

/* Every width here falls to 1024 or below on some rank. */
#define NARROW_MODEL                                                                                         \
    "{\"model_type\": \"qwen2_moe\", \"hidden_size\": 8192, \"num_attention_heads\": 64, "                   \
    "\"num_key_value_heads\": 2, \"num_hidden_layers\": 2, \"decoder_sparse_step\": 2, "                     \
    "\"intermediate_size\": 2048, \"moe_intermediate_size\": 512, \"num_experts\": 8, "                      \
    "\"shared_expert_intermediate_size\": 1024, \"vocab_size\": 1000}"

Test(slices, a_models_column_parallel_gemms_keep_their_signature_on_any_rank) {
    static const char *const names[] = {"qkv",    "mlp_up",  "expert_up", "shared_expert_up",
                                        "router", "lm_head", "attention"};
    static const char *const targets[][2] = {{"sm_75", "f16"}, {"sm_86", "bf16"}, {"sm_90", "fp8"}};
    static const char *const settings[] = {"tensor_parallel: 2", "tensor_parallel: 16", "vocab_multiple: 100",
                                           "vocab_multiple: 2048"};
    for (size_t t = 0; t < SMF_COUNT_OF(targets); t++) {
        smf_plan *whole = plan_model(targets[t][0], targets[t][1], NARROW_MODEL, "");
        for (size_t s = 0; s < SMF_COUNT_OF(settings); s++) {
            smf_plan *share = plan_model(targets[t][0], targets[t][1], NARROW_MODEL, settings[s]);
            for (size_t i = 0; i < SMF_COUNT_OF(names); i++) {
                const smf_op_plan *op = planned(share, names[i]), *unsharded = planned(whole, names[i]);
                cr_assert_eq(op->desc.whole_n, unsharded->desc.n, "%s with %s", names[i], settings[s]);
                for (size_t r = 0; r < op->route_count; r++)
                    cr_assert(smf_numerics_agree(&op->routes[r].numerics, &unsharded->routes->numerics,
                                                 op->desc.input_dtype, whole->targets->cc),
                              "%s on %s with %s", names[i], targets[t][0], settings[s]);
            }
            smf_plan_destroy(share);
        }
        smf_plan_destroy(whole);
    }
}

Test(slices, a_ranks_share_of_qkv_has_the_bits_of_the_unsharded_gemm) {
    const char *config = "{\"model_type\": \"llama\", \"hidden_size\": 2048, \"num_attention_heads\": 16, "
                         "\"num_key_value_heads\": 4, \"head_dim\": 64}";
    smf_plan *plan = plan_model("rtx-3090", "f16", config,
                                "tensor_parallel: 8\nops: [{name: unsharded, gemm: {n: 1536, k: 2048}}]");
    smf_target_plan *target = plan->targets;
    size_t unsharded = (size_t)(planned(plan, "unsharded") - target->ops);
    cr_assert(planned(plan, "qkv") == target->ops && target->ops->desc.n == 256);
    gemm_rig rig = rig_open(plan, "rtx-3090", 0);
    cr_assert_eq(count_other_bits(&rig, unsharded, 0, 1), 0);
    rig_close(&rig);
}

Test(slices, whole_n_is_at_least_n_and_for_gemms_alone) {
    smf_config *config = NULL;
    const char *path =
        scratch_file("p.yaml", "targets: 86\nops: [{name: g, gemm: {n: 64, k: 64, whole_n: 63}}]");
    ASSERT_FAILS(smf_config_load(path, &config, &error), SMF_ERROR_INPUT, "whole_n (63) is below n (64)");
    ASSERT_OK(smf_config_create(&config, &error));
    smf_op_desc op = {
        .struct_size = sizeof op, .name = "q", .kind = SMF_OP_QUANTIZE, .width = 8, .whole_n = 8};
    ASSERT_FAILS(smf_config_add_op(config, &op, &error), SMF_ERROR_ARGUMENT, "quantize has no whole_n");
    smf_config_destroy(config);
}

static void build_with(const char *engine, const char *shape) {
    scratch_file("p.yaml", test_text("targets: 86\ntokens: 1\nops: [{name: g, gemm: {%s}}]", shape));
    command_result built = run_command("smforge build p.yaml -o %s", engine);
    cr_assert_eq(built.status, 0, "%s", built.err);
}

Test(slices, an_engine_keeps_whole_n_and_diff_judges_it_by_the_signature) {
    build_with("plain", "n: 256, k: 2048");
    build_with("stated", "n: 256, k: 2048, whole_n: 256");
    build_with("same_order", "n: 256, k: 2048, whole_n: 512");
    build_with("other_order", "n: 256, k: 2048, whole_n: 1536");
    ASSERT_CONTAINS(run_command("smforge inspect plain --json").out, "\"whole_n\": 256");
    ASSERT_CONTAINS(run_command("smforge inspect other_order").out, "n=256 k=2048 whole_n=1536");
    cr_assert_eq(run_command("smforge diff plain stated --fail-on any").status, 0);
    cr_assert_eq(run_command("smforge diff plain same_order --fail-on numerics,breaking").status, 0);
    cr_assert_eq(run_command("smforge diff plain other_order --fail-on breaking").status, 0);
    cr_assert_eq(run_command("smforge diff plain other_order --fail-on numerics").status, 1);
}
