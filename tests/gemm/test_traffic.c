/* What the planned routes of a real shape do with memory, counted on a few simulated blocks. */
#include "rig.h"

#include "internal/calls.h"

#include <smforge/memory.h>

enum {
    SIDE = 4096,
    VALUE_BYTES = 2,
    MATRIX_BYTES = SIDE * SIDE * VALUE_BYTES,
    SECTOR_BYTES = 32,
    SAMPLED_BLOCKS = 2,
};

static gemm_rig open_square(const char *device, int rows) {
    const char *rest =
        test_text("tokens: {max: %d}\nops: [{name: square, gemm: {n: %d, k: %d}}]", rows, SIDE, SIDE);
    smf_plan *plan = plan_for(device, "f16", SMF_PLAN_BEST, rest);
    return rig_open(plan, device, 0);
}

/* The values do not matter here, so the inputs stay as they were allocated. */
static const smf_sim_launch *launch(const gemm_rig *rig, int64_t m, uint64_t *weight_bytes) {
    smf_error error;
    size_t row_bytes = (size_t)SIDE * VALUE_BYTES;
    void *x = device_bytes(rig, (size_t)m * row_bytes), *w = device_bytes(rig, MATRIX_BYTES);
    smf_gemm_args args = {
        .struct_size = sizeof args, .m = m, .x = x, .w = w, .y = device_bytes(rig, (size_t)m * row_bytes)};
    rig->sim.clear_log();
    rig->sim.sample_blocks(SAMPLED_BLOCKS);
    ASSERT_OK(smf_gemm(smf_op_at(rig->context, 0), &args, &error));
    const smf_sim_launch *record = rig->sim.launch_at(0);
    *weight_bytes = 0;
    for (size_t i = 0; i < record->traffic_count; i++)
        if (record->traffic[i].address == (uintptr_t)w)
            *weight_bytes = record->traffic[i].read_bytes * record->grid[0] / record->blocks_run;
    smf_memory_free(rig->context, x);
    smf_memory_free(rig->context, w);
    smf_memory_free(rig->context, args.y);
    return record;
}

static void assert_full_read_sectors(const smf_sim_launch *record) {
    cr_assert_eq(record->total.global_read_sectors * SECTOR_BYTES, record->total.global_read_bytes, "%s",
                 record->kernel);
}

static void check_decode(const char *device) {
    gemm_rig rig = open_square(device, 16);
    int sm_count = smf_context_device(rig.context).sm_count;
    for (int64_t m = 1; m <= 16; m += 15) {
        uint64_t weight_bytes = 0;
        const smf_sim_launch *record = launch(&rig, m, &weight_bytes);
        cr_assert_eq(weight_bytes, MATRIX_BYTES, "%s does not read each weight once", record->kernel);
        /* A power-of-two n cannot be dealt evenly: 128 blocks on 132 SMs count as all. */
        cr_assert_geq(record->grid[0], 0.96 * sm_count, "%s: %u blocks for %d SMs", record->kernel,
                      record->grid[0], sm_count);
        assert_full_read_sectors(record);
    }
    rig_close(&rig);
}

static void check_prefill(const char *device) {
    gemm_rig rig = open_square(device, 1024);
    uint64_t weight_bytes = 0;
    const smf_sim_launch *record = launch(&rig, 1024, &weight_bytes);
    assert_full_read_sectors(record);
    cr_assert_gt(record->total.global_write_bytes, 0);
    cr_assert_eq(record->total.global_write_sectors * SECTOR_BYTES, record->total.global_write_bytes, "%s",
                 record->kernel);
    rig_close(&rig);
}

Test(traffic, decode_reads_each_weight_once_on_all_sms) {
    const char *devices[] = {"t4", "a100", "rtx-3090", "rtx-4090", "h100", "rtx-5090"};
    for (size_t i = 0; i < sizeof devices / sizeof *devices; i++)
        check_decode(devices[i]);
}

Test(slow_traffic, prefill_moves_full_sectors) {
    check_prefill("t4");
    check_prefill("a100");
    check_prefill("h100");
}
