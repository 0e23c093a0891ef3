// What a launch asked of the memory system.
#ifndef SMF_SIM_CHECK_COUNTERS_H
#define SMF_SIM_CHECK_COUNTERS_H

#include "machine/machine.h"

// One request by the lanes in `mask`, none of which crosses a sector.
void sim_count_global(const sim_warp *warp, const uint64_t *addresses, uint32_t mask, uint64_t bytes,
                      bool writes);

// One contiguous run of a bulk copy.
void sim_count_global_run(const sim_warp *warp, uint64_t address, uint64_t bytes, bool writes);

// One request of `size` bytes for each lane in `mask`.
void sim_count_shared(const sim_warp *warp, const uint64_t *addresses, uint32_t mask, unsigned size);

// Adds up the first `workers` of the pool. False when memory runs out.
bool sim_gather_counters(const sim_grid *grid, const sim_pool *pool, uint32_t workers,
                         smf_sim_launch *record);

#endif
