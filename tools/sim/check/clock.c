#include "check/clock.h"

SIM_VECTORISED static void join(sim_time *restrict into, const sim_time *restrict from, uint32_t count) {
    for (uint32_t agent = 0; agent < count; agent++) {
        into[agent].seen = into[agent].seen > from[agent].seen ? into[agent].seen : from[agent].seen;
        into[agent].fenced =
            into[agent].fenced > from[agent].fenced ? into[agent].fenced : from[agent].fenced;
    }
}

void sim_clock_join(const sim_cluster *cluster, sim_time *restrict into, const sim_time *restrict from) {
    join(into, from, cluster->agent_count);
}

// Enters the warp's own agents in a clock, and starts a new time for its threads.
static void publish(sim_warp *warp, sim_time *into) {
    for (unsigned kind = 0; kind < SIM_AGENTS_PER_WARP; kind++) {
        sim_time *time = &into[warp->agent + kind];
        time->seen = (uint32_t)sim_max(time->seen, warp->reached[kind]);
    }
    warp->reached[SIM_THREADS]++;
}

void sim_clock_sync_warp(sim_warp *warp) {
    publish(warp, warp->clock);
}

void sim_clock_release(sim_warp *warp, sim_time *into) {
    sim_clock_join(warp->cluster, into, warp->clock);
    publish(warp, into);
}

void sim_clock_fence_proxy(sim_warp *warp) {
    for (uint32_t agent = 0; agent < warp->cluster->agent_count; agent++) {
        warp->clock[agent].fenced = (uint32_t)sim_max(warp->clock[agent].fenced, warp->clock[agent].seen);
    }
    for (unsigned kind = 0; kind < SIM_AGENTS_PER_WARP; kind++) {
        sim_time *time = &warp->clock[warp->agent + kind];
        time->fenced = (uint32_t)sim_max(time->fenced, warp->reached[kind]);
    }
    warp->reached[SIM_THREADS]++;
}

static void drop_oldest(sim_groups *groups, uint32_t count) {
    groups->count -= count;
    memmove(groups->closed, groups->closed + count, groups->count * sizeof *groups->closed);
}

uint32_t sim_groups_commit(sim_groups *groups, uint32_t lanes) {
    if (groups->count == SIM_MAX_GROUPS) {
        groups->closed[1].issued |= groups->closed[0].issued;
        drop_oldest(groups, 1);
    }
    groups->closed[groups->count++] = (struct sim_group){groups->open_time, groups->open_lanes, lanes};
    groups->open_lanes = 0;
    return groups->open_time++;
}

void sim_groups_wait(sim_warp *warp, sim_agent_kind kind, uint32_t lanes, unsigned pending) {
    sim_groups *groups = &warp->groups[kind];
    if (pending >= groups->count) {
        return;
    }
    // Lanes may have committed different numbers of groups. Going back in time, more_than[n] is
    // those that have committed more than n since.
    uint32_t more_than[SIM_MAX_GROUPS] = {0};
    for (uint32_t i = groups->count; i-- > 0;) {
        for (unsigned n = pending; n > 0; n--) {
            more_than[n] |= more_than[n - 1] & groups->closed[i].committed;
        }
        more_than[0] |= groups->closed[i].committed;
        groups->closed[i].issued &= ~(more_than[pending] & lanes);
    }
    uint32_t finished = 0;
    while (finished < groups->count && !groups->closed[finished].issued) {
        warp->reached[kind] = groups->closed[finished++].time;
    }
    drop_oldest(groups, finished);
}

uint32_t sim_groups_unfinished(const sim_groups *groups) {
    uint32_t lanes = groups->open_lanes;
    for (uint32_t i = 0; i < groups->count; i++) {
        lanes |= groups->closed[i].issued;
    }
    return lanes;
}
