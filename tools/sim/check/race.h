// Every access to shared memory goes through here, and fails if it is not ordered after the earlier
// ones that it conflicts with. That holds whatever order the warps happened to run in.
#ifndef SMF_SIM_CHECK_RACE_H
#define SMF_SIM_CHECK_RACE_H

#include "machine/machine.h"

enum {
    SIM_GRANULE = 16,
    SIM_READERS_PER_WARP = 2, // its threads, and its asynchronous operations
    SIM_WHOLE_WARP = 32,      // in place of a lane: the warp acts as one, as in ldmatrix
    SIM_SEVERAL_LANES = 64,   // added to a lane: it and others
};

// A cell for each granule, each of its words and each of its bytes.
static inline size_t sim_shadow_cells(const sim_block *block) {
    return (size_t)block->granules * (1 + 4 + SIM_GRANULE);
}

// Who accesses, and when.
typedef struct sim_accessor {
    sim_warp *warp; // whose clock says what came before
    uint64_t stamp; // without a lane
    unsigned reader;
    bool asynchronous;
    bool async_proxy;
} sim_accessor;

// For the warp's current instruction. `lanes` matters only for asynchronous kinds.
sim_accessor sim_access_by(sim_warp *warp, sim_agent_kind kind, uint32_t lanes);

// For a bulk copy that completes in the mbarrier's present phase.
sim_accessor sim_access_through(sim_warp *warp, const sim_mbarrier *mbarrier);

// The bytes must be in bounds, and aligned to their size or to 16. All return false after a fault.
bool sim_shared_check_read(const sim_accessor *accessor, unsigned lane, sim_block *block, uint32_t offset,
                           uint32_t size);
bool sim_shared_write(const sim_accessor *accessor, unsigned lane, sim_block *block, uint32_t offset,
                      const void *data, uint32_t size);

// Whole granules of one block, read by the whole warp into `rows`, one after another.
bool sim_shared_read_rows(const sim_accessor *accessor, sim_block *block, const uint32_t *offsets,
                          unsigned count, void *rows);

#endif
