// Which accesses happen before which: vector clocks, and the groups of asynchronous operations.
//
// Clocks are kept per warp, so what one lane releases or acquires counts for its whole warp.
#ifndef SMF_SIM_CHECK_CLOCK_H
#define SMF_SIM_CHECK_CLOCK_H

#include "machine/machine.h"

enum {
    SIM_TIME_BITS = 28
};

void sim_clock_join(const sim_cluster *cluster, sim_time *restrict into, const sim_time *restrict from);

// Orders the warp's lanes among themselves.
void sim_clock_sync_warp(sim_warp *warp);

// Adds all that the warp has done, or knows to be done, to a barrier's clock.
void sim_clock_release(sim_warp *warp, sim_time *into);

// Makes all that happened before now visible to the async proxy.
void sim_clock_fence_proxy(sim_warp *warp);

// Notes that `lanes` start an operation, and gives its time.
static inline uint32_t sim_groups_issue(sim_groups *groups, uint32_t lanes) {
    groups->open_lanes |= lanes;
    return groups->open_time;
}

// Ends the present time, as a group for `lanes`, and gives that time.
uint32_t sim_groups_commit(sim_groups *groups, uint32_t lanes);

// Completes all but the newest `pending` groups of those lanes.
void sim_groups_wait(sim_warp *warp, sim_agent_kind kind, uint32_t lanes, unsigned pending);

// The lanes with operations that were not waited for.
uint32_t sim_groups_unfinished(const sim_groups *groups);

#endif
