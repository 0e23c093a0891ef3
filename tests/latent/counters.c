/* What makes the kernels fast, as far as the simulator can count it. */
#include "internal/support.h"
#include "latent/rig.h"

#include <smforge/smforge.h>

enum {
    SECTOR = 32,
    SEGMENT = 512,
};

/* Gives the first launch, which must read each of these bytes of the cache once, in whole sectors. */
static const smf_sim_launch *check_reads(const rig *on, batch work, uint64_t cache_bytes) {
    on->sim.clear_log();
    result found = run_batch(&on->gpu, work);
    const smf_sim_launch *launch = on->sim.launch_at(0);
    smf_sim_traffic cache = {0};
    for (size_t i = 0; i < launch->traffic_count; i++)
        cache = launch->traffic[i].address == found.cache ? launch->traffic[i] : cache;
    cr_expect_eq(cache.read_bytes, cache_bytes, "%s reads %.0f bytes", launch->kernel,
                 (double)cache.read_bytes);
    cr_expect_eq(cache.unique_read_bytes, cache_bytes, "%s", launch->kernel);
    cr_expect_leq(launch->in_mma_loops.global_read_sectors * SECTOR,
                  launch->in_mma_loops.global_read_bytes * 105 / 100, "%s", launch->kernel);
    cr_expect_eq(launch->total.shared_bank_conflicts, 0, "%s has %.0f conflicts", launch->kernel,
                 (double)launch->total.shared_bank_conflicts);
    cr_expect_eq(launch->total.local_bytes, 0, "%s", launch->kernel);
    return launch;
}

/* The CTAs without work cost the same in both calls, so the difference is what one more segment costs. */
static void check_decode(const char *device, const char *op) {
    const uint64_t segment_bytes = SEGMENT * 576ULL * 2;
    rig on = rig_open(device, op, "*_mma_*");
    uint64_t before =
        check_reads(&on, (batch){1, 1, 2 * SEGMENT, {0}}, 2 * segment_bytes)->total.instructions;
    const smf_sim_launch *launch = check_reads(&on, (batch){1, 1, 3 * SEGMENT, {0}}, 3 * segment_bytes);
    cr_expect(on.sim.launch_at(1) && strstr(on.sim.launch_at(1)->kernel, "_fold_") && launch->blocks_run >= 3,
              "a CTA for each segment");
    /* An SM issues about 9 instructions while its share of an H100's memory moves 32 bytes. */
    double per_sector = (double)(launch->total.instructions - before) * SECTOR / (double)segment_bytes;
    cr_expect_leq(per_sector, 3.5, "%s: %.2f instructions for each sector", launch->kernel, per_sector);
    rig_close(&on);
}

Test(slow_counters, decode_with_16_heads_reads_the_cache_once) {
    check_decode("h100", DEEPSEEK("heads: 16"));
    check_decode("l4", DEEPSEEK("heads: 16"));
    check_decode("h100", DEEPSEEK("heads: 16, top_k: 1536"));
}

Test(slow_counters, the_indexer_reads_its_keys_once_in_bounded_workspace) {
    smf_error error;
    rig on = rig_open("h100", "indexer: {heads: 64, head_dim: 128, top_k: 2048}",
                      "*_mma_*_spread *_mma_*_streamed");
    cr_expect_gt(check_reads(&on, (batch){1, 1, 4096, {0}}, 4096ULL * 128 * 2)->blocks_run, 1);
    for (int64_t tokens = 1; tokens <= 8192; tokens *= 2) {
        size_t bytes = 0;
        smf_call_shape shape = {sizeof shape, tokens, 1, tokens, 131072, 64};
        ASSERT_OK(smf_route_workspace_bytes(on.gpu.op, SMF_DISPATCH, &shape, &bytes, &error));
        cr_expect_leq(bytes, 129 << 20, "%d tokens take %zu bytes", (int)tokens, bytes);
    }
    rig_close(&on);
}
