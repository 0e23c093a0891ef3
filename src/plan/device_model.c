/* The occupancy and rates of a device, as cost models see them. */
#include "plan/variant.h"

#include "base/arithmetic.h"

enum {
    WARP_SIZE = 32,
    REGISTER_GRANULE = 8,
    SHARED_GRANULE = 128,
    SM_PARTITIONS = 4
};

static const double TYPICAL_CLOCK_RATE = 1.5e9;
/* Cards from a T4 to a B200 have 6 to 50 GB/s for each SM; the ones that do not report it are near 12. */
static const double TYPICAL_MEMORY_RATE_PER_SM = 12e9;

int smf_blocks_per_sm(const smf_problem *problem, int threads, int registers, int shared_bytes) {
    const smf_architecture *architecture = problem->architecture;
    int64_t warps = smf_ceil_div(threads, WARP_SIZE);
    int64_t registers_per_warp = smf_round_up(smf_max(registers, 1), REGISTER_GRANULE) * WARP_SIZE;
    /* Each partition of an SM has its own register file, and a warp lives in one. */
    int64_t warps_by_registers =
        architecture->registers_per_sm / SM_PARTITIONS / registers_per_warp * SM_PARTITIONS;
    int64_t warps_per_sm = smf_min(warps_by_registers, architecture->max_threads_per_sm / WARP_SIZE);
    int64_t blocks = smf_min(architecture->max_blocks_per_sm, warps_per_sm / warps);
    int64_t shared = smf_round_up(shared_bytes + architecture->shared_reserved_per_block, SHARED_GRANULE);
    return (int)(shared ? smf_min(blocks, architecture->shared_per_sm / shared) : blocks);
}

double smf_clock_rate(const smf_problem *problem) {
    return problem->device->clock_khz > 0 ? 1e3 * problem->device->clock_khz : TYPICAL_CLOCK_RATE;
}

double smf_memory_rate(const smf_problem *problem) {
    uint64_t reported = problem->device->memory_bandwidth_bytes_per_second;
    return reported ? (double)reported : TYPICAL_MEMORY_RATE_PER_SM * problem->device->sm_count;
}
