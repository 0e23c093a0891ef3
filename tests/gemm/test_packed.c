/* Quantised weights: what their decode routes do, counted on a few simulated blocks, and the C packer's
 * refusals. */
#include "rig.h"

#include "base/arithmetic.h"
#include "formats/weights.h"
#include "internal/calls.h"

#include <smforge/pack.h>

enum {
    SIDE = 4096,
    SECTOR_BYTES = 32,
    SAMPLED_BLOCKS = 2,
    WARP_LANES = 32,
    ROWS = 16,
    PREFILL_ROWS = 1280,
};

/* The values do not matter here, so the inputs stay as they were allocated. Returns the launch that
 * multiplies. */
static const smf_sim_launch *launch(const gemm_rig *rig, const smf_op *op, void *packed, int64_t m) {
    smf_error error;
    smf_gemm_args args = {.struct_size = sizeof args,
                          .m = m,
                          .x = device_bytes(rig, (size_t)m * SIDE * 2),
                          .y = device_bytes(rig, (size_t)m * SIDE * 2),
                          .packed = packed,
                          .packed_layout = smf_packed_layout_id(&smf_op_plan_of(op)->desc)};
    ASSERT_OK(smf_op_workspace_bytes(op, NULL, &args.workspace_bytes, &error));
    args.workspace = device_bytes(rig, args.workspace_bytes);
    rig->sim.clear_log();
    rig->sim.sample_blocks(SAMPLED_BLOCKS);
    ASSERT_OK(smf_gemm(op, &args, &error));
    size_t index = 0;
    while (rig->sim.launch_at(index) && rig->sim.launch_at(index)->total.mma_instructions == 0)
        index++;
    cr_assert_not_null(rig->sim.launch_at(index), "no kernel used tensor cores");
    return rig->sim.launch_at(index);
}

/* `overlap` is the share of the packed bytes that blocks fetch beside their own, in sectors that they share.
 */
static void check_overlapping_decode(const char *device, const char *dtype, const char *format,
                                     double most_instructions, double overlap) {
    const char *rest =
        test_text("tokens: {max: %d}\nops: [{name: square, gemm: {n: %d, k: %d, weight_format: %s}}]", ROWS,
                  SIDE, SIDE, format);
    gemm_rig rig = rig_open(plan_for(device, dtype, SMF_PLAN_BEST, rest), device, 0);
    const smf_op *op = smf_op_at(rig.context, 0);
    void *packed = device_bytes(&rig, smf_op_packed_bytes(op));
    int sm_count = smf_context_device(rig.context).sm_count;
    for (int64_t m = 1; m <= ROWS; m += ROWS - 1) {
        const smf_sim_launch *record = launch(&rig, op, packed, m);
        const char *what = test_text("%s on %s, %s", format, device, record->kernel);
        double blocks = (double)record->grid[0] * record->grid[1],
               whole = blocks / (double)record->blocks_run;
        double bytes = (double)smf_op_packed_bytes(op), covered = 0;
        for (size_t i = 0; i < record->traffic_count; i++)
            if (record->traffic[i].address == (uintptr_t)packed)
                covered = (double)record->traffic[i].unique_read_bytes * whole / bytes;
        double fetched = (double)record->total.global_read_sectors * SECTOR_BYTES * whole / bytes;
        double instructions = (double)record->in_mma_loops.instructions * WARP_LANES * whole / SIDE / SIDE;
        cr_expect_float_eq(covered, 1 + overlap, 0.01, "%s: the blocks' shares are %.3f of the weights", what,
                           covered);
        /* Each block also fetches x, and each warp block scales. Half-used sectors would double the figure.
         */
        cr_expect(m > 1 || fetched < 1.2 + overlap, "%s fetches %.3f times the weights", what, fetched);
        cr_expect_geq(blocks, 0.96 * sm_count, "%s: %.0f blocks for %d SMs", what, blocks, sm_count);
        cr_expect_eq(record->total.shared_bank_conflicts, 0, "%s has bank conflicts", what);
        cr_expect_eq(record->total.local_bytes, 0, "%s spills", what);
        cr_expect_leq(instructions, most_instructions, "%s takes %.2f instructions a weight", what,
                      instructions);
    }
    rig_close(&rig);
}

static void check_decode(const char *device, const char *dtype, const char *format,
                         double most_instructions) {
    check_overlapping_decode(device, dtype, format, most_instructions, 0);
}

Test(packed, a_wrong_call_of_the_packer_is_refused) {
    const char *rest = "tokens: {max: 1}\nops: [{name: op, gemm: {n: 16, k: 32, weight_format: int8}}]";
    gemm_rig rig = rig_open(plan_for("a100", "f16", SMF_PLAN_BEST, rest), "a100", 0);
    const smf_op *op = smf_op_at(rig.context, 0);
    static const int8_t codes[16][32];
    smf_checkpoint_tensor tensors[] = {{"weight", "I8", (int64_t[]){16, 32}, 2, codes},
                                       {"weight_scale", "F32", .data = &(float){1}}};
    _Alignas(16) char packed[2048];
    const smf_pack_args valid = {sizeof valid,           &(smf_checkpoint_layer){tensors, 2}, 1, NULL, packed,
                                 smf_op_packed_bytes(op)};
    smf_error error;
    uint64_t layout = 0;
    ASSERT_OK(smf_pack(op, &valid, &layout, &error));
    cr_assert_neq(layout, 0);

    smf_pack_args args = valid;
    args.packed_bytes--;
    ASSERT_FAILS(smf_pack(op, &args, &layout, &error), SMF_ERROR_ARGUMENT, "smf_op_packed_bytes");
    cr_assert_eq(layout, 0, "a failure leaves a layout that a call would accept");
    args = valid, args.packed = packed + 8;
    ASSERT_FAILS(smf_pack(op, &args, &layout, &error), SMF_ERROR_ARGUMENT, "aligned to 16");
    tensors[0].data = packed + valid.packed_bytes - 1;
    ASSERT_FAILS(smf_pack(op, &valid, &layout, &error), SMF_ERROR_ARGUMENT, "packed overlaps weight");
    args = valid, args.layers = NULL;
    ASSERT_FAILS(smf_pack(op, &args, &layout, &error), SMF_ERROR_ARGUMENT, "0 layers");
    ASSERT_FAILS(smf_pack(op, &valid, NULL, &error), SMF_ERROR_ARGUMENT, "a place for the layout");
    tensors[0].shape = (int64_t[]){INT64_MAX, INT64_MAX};
    ASSERT_FAILS(smf_pack(op, &valid, &layout, &error), SMF_ERROR_INPUT, "weight has the shape");
    tensors[1].data = NULL;
    ASSERT_FAILS(smf_pack(op, &valid, &layout, &error), SMF_ERROR_ARGUMENT, "tensor 1 of a layer");
    rig_close(&rig);
}

/* The budgets count PTX instructions in the whole main loop, of which unpacking takes about two. */
#define AWQ "int4, group_size: 128, zero_points: true", 4.6
#define BLOCK_FP8 "fp8_block, activation_scales: block", 6

Test(packed, decode_reads_each_byte_once_on_all_sms) {
    check_decode("a100", "f16", AWQ);
    check_decode("h100", "bf16", BLOCK_FP8);
}

Test(slow_packed, decode_reads_each_byte_once_on_all_sms) {
    const char *devices[] = {"t4", "a10", "rtx-4090", "h100", "rtx-5090"};
    for (size_t i = 0; i < SMF_COUNT_OF(devices); i++) {
        const char *dtype = i == 0 ? "f16" : "bf16";
        check_decode(devices[i], dtype, AWQ);
        check_decode(devices[i], dtype, BLOCK_FP8);
        check_decode(devices[i], dtype, "nvfp4", 5.7);
        check_decode(devices[i], dtype, "int8, activation_scales: token", 2.5);
    }
}

#define MICROSCALED(format) format ", activation_scales: " format

/* A tile of 16 rows uses a quarter of each sector of scales, and three neighbours use the rest. Scales are a
 * ninth, a 17th and a 33rd of the bytes. */
Test(slow_packed, scaled_mma_decode_reads_each_byte_once_on_all_sms) {
    check_overlapping_decode("rtx-5090", "bf16", MICROSCALED("nvfp4"), 1.3, 3.0 / 9);
    check_overlapping_decode("rtx-5090", "bf16", MICROSCALED("mxfp4"), 1.1, 3.0 / 17);
    check_overlapping_decode("rtx-5090", "bf16", MICROSCALED("mxfp8"), 2.1, 3.0 / 33);
}

static void check_scaled_prefill(const char *format, double most_instructions) {
    const char *rest =
        test_text("tokens: {max: %d}\nops: [{name: square, gemm: {n: %d, k: %d, weight_format: %s}}]",
                  PREFILL_ROWS, SIDE, SIDE, format);
    gemm_rig rig = rig_open(plan_for("rtx-5090", "bf16", SMF_PLAN_BEST, rest), "rtx-5090", 0);
    const smf_op *op = smf_op_at(rig.context, 0);
    const smf_sim_launch *record =
        launch(&rig, op, device_bytes(&rig, smf_op_packed_bytes(op)), PREFILL_ROWS);
    const char *what = record->kernel;
    double instructions = (double)record->in_mma_loops.instructions / (double)record->total.mma_instructions;
    cr_expect_geq((int)record->grid[0], smf_context_device(rig.context).sm_count, "%s leaves SMs idle", what);
    cr_expect_eq(record->total.mma_products, record->total.global_write_bytes / sizeof(uint16_t) * SIDE,
                 "%s multiplies padding", what);
    cr_expect_eq(record->total.global_write_sectors * SECTOR_BYTES, record->total.global_write_bytes,
                 "%s writes parts of sectors", what);
    cr_expect_eq(record->total.shared_bank_conflicts, 0, "%s has bank conflicts", what);
    cr_expect_eq(record->total.local_bytes, 0, "%s spills", what);
    cr_expect_leq(instructions, most_instructions, "%s takes %.2f instructions a product", what,
                  instructions);
    rig_close(&rig);
}

/* At its rating, a scheduler has 16 clocks for each product. */
Test(slow_packed, scaled_mma_prefill_keeps_the_tensor_cores_fed) {
    check_scaled_prefill(MICROSCALED("nvfp4"), 4.3);
    check_scaled_prefill(MICROSCALED("mxfp4"), 4);
    check_scaled_prefill(MICROSCALED("mxfp8"), 3.6);
}
