/* What a grouped GEMM's planned routes do with launches and memory, counted by the simulator. */
#include "rig.h"

#include "internal/calls.h"

#include <smforge/memory.h>
#include <smforge/pack.h>

enum {
    DECODE_EXPERTS = 64,
    PREFILL_EXPERTS = 22,
    TOP_K = 8,
    N = 1024,
    SHORT_K = 256,
    PACKED_K = 2048, /* with fewer bytes, a call is too short for more blocks to gain anything */
    DECODE_TOKENS = 4,
    MOST_TOKENS = 128,
    SECTOR_BYTES = 32,
};

typedef struct experts {
    gemm_rig rig;
    const smf_op *op;
    smf_grouped_gemm_args args;
    const void *weights;
    uint64_t expert_bytes;
} experts;

/* The values do not matter here, so the inputs stay as they were allocated. */
static experts open_experts(const char *device, const char *dtype, int tokens, int count, const char *keys) {
    size_t k = *keys ? PACKED_K : SHORT_K;
    const char *rest = test_text(
        "tokens: {max: %d}\nops: [{name: op, grouped_gemm: {n: %d, k: %zu, experts: %d, top_k: %d%s}}]",
        tokens, N, k, count, TOP_K, keys);
    experts made = {rig_open(plan_for(device, dtype, SMF_PLAN_BEST, rest), device, 0),
                    .args = {.struct_size = sizeof made.args}};
    smf_error error;
    made.op = smf_op_at(made.rig.context, 0);
    const smf_op_desc *desc = &smf_op_plan_of(made.op)->desc;
    made.expert_bytes = desc->weight_format ? smf_op_packed_matrix_bytes(made.op) : sizeof(uint16_t) * N * k;
    made.weights = device_bytes(&made.rig, (size_t)count * made.expert_bytes);
    *(desc->weight_format ? &made.args.packed : &made.args.w) = made.weights;
    made.args.packed_layout = desc->weight_format ? smf_packed_layout_id(desc) : 0;
    made.args.x = device_bytes(&made.rig, sizeof(uint16_t) * k * (size_t)tokens);
    made.args.y = device_bytes(&made.rig, sizeof(uint16_t) * N * TOP_K * (size_t)tokens);
    made.args.expert_ids = device_bytes(&made.rig, sizeof(int32_t) * TOP_K * (size_t)tokens);
    ASSERT_OK(smf_op_workspace_bytes(made.op, NULL, &made.args.workspace_bytes, &error));
    made.args.workspace = device_bytes(&made.rig, made.args.workspace_bytes);
    return made;
}

/* The pairs take every third of the first experts in turn. Returns the last launch, and their number. */
static const smf_sim_launch *launch(experts *on, int tokens, int experts_in_use, size_t *launches) {
    smf_error error;
    int32_t ids[MOST_TOKENS * TOP_K];
    for (int pair = 0; pair < tokens * TOP_K; pair++)
        ids[pair] = pair % experts_in_use * 3;
    ASSERT_OK(smf_memory_upload(on->rig.context, (void *)on->args.expert_ids, ids,
                                sizeof *ids * TOP_K * (size_t)tokens, &error));
    on->args.tokens = tokens;
    on->rig.sim.clear_log();
    ASSERT_OK(smf_grouped_gemm(on->op, &on->args, &error));
    for (*launches = 0; on->rig.sim.launch_at(*launches);)
        ++*launches;
    return on->rig.sim.launch_at(*launches - 1);
}

static smf_sim_traffic traffic_of(const smf_sim_launch *record, const void *memory) {
    for (size_t i = 0; i < record->traffic_count; i++)
        if (record->traffic[i].address == (uintptr_t)memory)
            return record->traffic[i];
    return (smf_sim_traffic){0};
}

/* A block of packed weights also reads its scales in the epilogue, once in each thread that needs them. */
static void check_decode(const char *device, const char *dtype, const char *keys, size_t expected_launches) {
    experts on = open_experts(device, dtype, DECODE_TOKENS, DECODE_EXPERTS, keys);
    for (int tokens = 1; tokens <= DECODE_TOKENS; tokens += DECODE_TOKENS - 1) {
        int in_use = tokens == 1 ? TOP_K : TOP_K + 3;
        size_t launches = 0;
        const smf_sim_launch *record = launch(&on, tokens, in_use, &launches);
        const char *what = test_text("%s on %s, %d tokens", record->kernel, device, tokens);
        smf_sim_traffic weights = traffic_of(record, on.weights);
        double bytes = (double)on.expert_bytes * in_use;
        double fetched = (double)record->total.global_read_sectors * SECTOR_BYTES / bytes;
        cr_expect_eq(launches, expected_launches, "%s: %zu launches", what, launches);
        cr_expect_float_eq((double)weights.unique_read_bytes / bytes, 1, 0.02,
                           "%s reads %.3f of the experts in use", what,
                           (double)weights.unique_read_bytes / bytes);
        cr_expect(*keys || (double)weights.read_bytes == bytes, "%s does not read each weight once", what);
        cr_expect(tokens > 1 || fetched < 1.25, "%s fetches %.3f times the weights", what, fetched);
        /* With one token, every block has work. 128 blocks on 132 SMs count as all. */
        cr_expect_geq(record->grid[0], 0.96 * smf_context_device(on.rig.context).sm_count, "%s: %u blocks",
                      what, record->grid[0]);
        cr_expect_eq(record->total.shared_bank_conflicts, 0, "%s has bank conflicts", what);
        cr_expect_eq(record->total.local_bytes, 0, "%s spills", what);
    }
    rig_close(&on.rig);
}

Test(grouped, decode_is_one_launch_that_reads_the_experts_in_use_once) {
    check_decode("h100", "bf16", "", 1);
}

Test(slow_grouped, decode_is_one_launch_that_reads_the_experts_in_use_once) {
    check_decode("t4", "f16", "", 1);
    check_decode("a100", "bf16", "", 1);
    check_decode("b200", "bf16", "", 1);
    check_decode("h100", "bf16", ", weight_format: mxfp4", 1);
    check_decode("h100", "bf16", ", weight_format: fp8_block, activation_scales: block", 2);
}

static void check_prefill(const char *device) {
    experts on = open_experts(device, "bf16", MOST_TOKENS, PREFILL_EXPERTS, "");
    size_t launches = 0;
    const smf_sim_launch *record = launch(&on, MOST_TOKENS, TOP_K, &launches);
    cr_expect_eq(launches, 2, "%s: sorting and multiplying take %zu launches", device, launches);
    cr_expect_eq(record->total.global_write_bytes, sizeof(uint16_t) * MOST_TOKENS * TOP_K * N, "%s",
                 record->kernel);
    cr_expect_eq(traffic_of(record, on.weights).unique_read_bytes, TOP_K * on.expert_bytes, "%s",
                 record->kernel);
    cr_expect_eq(record->in_mma_loops.shared_bank_conflicts, 0, "%s has bank conflicts", record->kernel);
    cr_expect_eq(record->total.mma_products, (uint64_t)MOST_TOKENS * TOP_K * N * SHORT_K,
                 "%s multiplies padding", record->kernel);
    cr_expect_eq(record->total.global_write_sectors * SECTOR_BYTES, record->total.global_write_bytes,
                 "%s writes parts of sectors", record->kernel);
    rig_close(&on.rig);
}

Test(slow_grouped, prefill_multiplies_no_padding_and_writes_whole_sectors) {
    check_prefill("a100");
    check_prefill("h100");
    check_prefill("b200");
}

/* One more launch quantises x. */
Test(slow_grouped, scaled_mma_reads_the_experts_once_and_has_no_bank_conflict) {
    check_decode("rtx-5090", "bf16", ", whole_n: 4096, weight_format: mxfp8, activation_scales: mxfp8", 2);

    experts on = open_experts("rtx-5090", "bf16", MOST_TOKENS, PREFILL_EXPERTS,
                              ", whole_n: 4096, weight_format: nvfp4, activation_scales: nvfp4");
    size_t launches = 0;
    const smf_sim_launch *record = launch(&on, MOST_TOKENS, TOP_K, &launches);
    cr_expect_eq(launches, 3, "%s: %zu launches", record->kernel, launches);
    cr_expect_eq(record->total.mma_products, (uint64_t)MOST_TOKENS * TOP_K * N * PACKED_K,
                 "%s multiplies padding", record->kernel);
    cr_expect_eq(record->in_mma_loops.shared_bank_conflicts, 0, "%s has bank conflicts", record->kernel);
    cr_expect_eq(record->total.local_bytes, 0, "%s spills", record->kernel);
    cr_expect_eq(record->total.global_write_sectors * SECTOR_BYTES, record->total.global_write_bytes,
                 "%s writes parts of sectors", record->kernel);
    rig_close(&on.rig);
}

/* The last of three experts starts 6 GiB after the first. Only it is ever written, so the rest cost no
 * memory. */
static void check_far_expert(const char *device) {
    const int64_t stride = INT64_C(3) << 29;
    const char *rest = "tokens: {max: 1}\nops: [{name: op, grouped_gemm: {n: 16, k: 16, experts: 3}}]";
    gemm_rig rig = rig_open(plan_for(device, "f16", SMF_PLAN_BEST, rest), device, 0);
    struct {
        uint16_t x[16], w[16][16];
        float y[16];
        int32_t id;
    } host = {.id = 2};
    for (int i = 0; i < 16; i++) {
        smf_convert_from_f32(SMF_DTYPE_F16, &host.x[i], &(float){(float)i}, 1);
        smf_convert_from_f32(SMF_DTYPE_F16, &host.w[i][15 - i], &(float){2}, 1);
    }
    smf_error error;
    __typeof__(host) *near = device_bytes(&rig, sizeof host);
    uint16_t *w = device_bytes(&rig, 2 * (size_t)stride * sizeof *w + sizeof host.w);
    ASSERT_OK(smf_memory_upload(rig.context, near, &host, sizeof host, &error));
    ASSERT_OK(smf_memory_upload(rig.context, w + 2 * stride, host.w, sizeof host.w, &error));
    const smf_op *op = smf_op_at(rig.context, 0);
    smf_grouped_gemm_args args = {sizeof args,
                                  .tokens = 1,
                                  .x = near->x,
                                  .w = w,
                                  .expert_ids = &near->id,
                                  .y = near->y,
                                  .w_expert_stride = stride,
                                  .out_dtype = SMF_DTYPE_F32};
    ASSERT_OK(smf_op_workspace_bytes(op, NULL, &args.workspace_bytes, &error));
    args.workspace = device_bytes(&rig, args.workspace_bytes);
    ASSERT_OK(smf_grouped_gemm(op, &args, &error));
    ASSERT_OK(smf_memory_download(rig.context, &host, near, sizeof host, &error));
    for (int i = 0; i < 16; i++)
        cr_expect_eq(host.y[i], 2.0F * (float)(15 - i), "%s: y[%d] is %g", device, i, host.y[i]);
    rig_close(&rig);
}

Test(slow_grouped, an_expert_may_lie_beyond_4_gib) {
    check_far_expert("a100");
    check_far_expert("h100");
    check_far_expert("b200");
}
