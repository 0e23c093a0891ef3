// Runs the warps of a cluster in a seeded order, and the parted lanes of each warp so that they meet again.
#include "machine/machine.h"

#include "check/clock.h"
#include "check/tensor_memory.h"
#include "check/warpgroup.h"

enum {
    SHORTEST_TURN = 16, // branches
    LONGEST_TURN = 1024,
    FUTILE_TIMEOUTS = 64, // of mbarrier waits in a row, before they count as a deadlock
};
#define INSTRUCTION_LIMIT ((UINT64_C(1) << SIM_TIME_BITS) - (UINT64_C(2) << SIM_INSTRUCTION_BITS))

sim_step sim_converge(sim_warp *warp, uint32_t mask, uint32_t members) {
    uint32_t needed = members & warp->live;
    if (needed & ~warp->path->lanes) {
        return sim_block_on(warp, SIM_AWAITS_LANES);
    }
    if (needed & ~mask) {
        return sim_fault(
            warp, sim_first_lane(needed & ~mask), CUDA_ERROR_ILLEGAL_INSTRUCTION,
            "divergent barrier: this thread skips an instruction at which its warp waits for it");
    }
    if (mask & ~members) {
        return sim_fault(warp, sim_first_lane(mask & ~members), CUDA_ERROR_ILLEGAL_INSTRUCTION,
                         "this thread is not in its own member mask, 0x%08x", members);
    }
    return SIM_NEXT;
}

sim_step sim_converge_whole_warp(sim_warp *warp, uint32_t mask) {
    if (mask == SIM_ALL_LANES) {
        return SIM_NEXT;
    }
    if (warp->live != SIM_ALL_LANES) {
        return sim_fault(warp, sim_first_lane(mask), CUDA_ERROR_ILLEGAL_INSTRUCTION,
                         "divergent warp: this instruction needs all 32 lanes, and only 0x%08x are running",
                         warp->live);
    }
    return sim_converge(warp, mask, SIM_ALL_LANES);
}

void sim_cluster_barrier_update(sim_cluster *cluster) {
    bool any_arrived = false;
    for (uint32_t i = 0; i < cluster->warp_count; i++) {
        bool arrived = cluster->warps[i].cluster_phase > cluster->barrier_phase;
        if (cluster->warps[i].live && !arrived) {
            return;
        }
        any_arrived |= arrived;
    }
    if (any_arrived) {
        memcpy(cluster->barrier_completed, cluster->barrier_gathering,
               cluster->agent_limit * sizeof(sim_time));
        cluster->barrier_phase++;
        cluster->events++;
    }
}

static void remove_path(sim_warp *warp, sim_path *path) {
    *path = warp->paths[--warp->path_count];
}

static void merge_paths(sim_warp *warp) {
    for (uint32_t i = 0; i < warp->path_count; i++) {
        for (uint32_t j = warp->path_count - 1; j > i; j--) {
            if (warp->paths[j].position == warp->paths[i].position) {
                warp->paths[i].lanes |= warp->paths[j].lanes;
                warp->paths[i].blocked_at = 0;
                remove_path(warp, &warp->paths[j]);
            }
        }
    }
}

static uint64_t priority(const sim_warp *warp, const sim_path *path) {
    return (uint64_t)warp->cluster->code[path->position].rank << 32 | path->position;
}

static sim_path *choose_path(sim_warp *warp) {
    sim_path *best = NULL;
    merge_paths(warp);
    for (uint32_t i = 0; i < warp->path_count; i++) {
        sim_path *path = &warp->paths[i];
        if (path->blocked_at != warp->cluster->events &&
            (!best || priority(warp, path) < priority(warp, best))) {
            best = path;
        }
    }
    return best;
}

// Another block may get the shared memory at once, so nothing may still be on its way there.
static sim_step end_block(sim_warp *warp) {
    const sim_block *block = warp->block;
    for (uint32_t i = 0; i < block->mbarrier_count; i++) {
        if (block->mbarriers[i].awaited < block->mbarriers[i].copies_until) {
            return sim_fault(warp, 0, CUDA_ERROR_LAUNCH_FAILED,
                             "exit before the wait for a bulk copy on the mbarrier at 0x%x, which may still "
                             "write shared memory",
                             block->mbarriers[i].offset);
        }
    }
    return sim_tmem_check_exit(warp);
}

static sim_step end_warp(sim_warp *warp) {
    sim_cluster_barrier_update(warp->cluster);
    sim_step step = sim_leave_warpgroup(warp);
    return --warp->block->running_warps == 0 && step == SIM_NEXT ? end_block(warp) : step;
}

static sim_step end_lanes(sim_warp *warp, uint32_t lanes) {
    sim_cluster *cluster = warp->cluster;
    uint32_t storing = sim_groups_unfinished(&warp->groups[SIM_BULK_STORE]) & lanes;
    if (storing) {
        return sim_fault(warp, sim_first_lane(storing), CUDA_ERROR_LAUNCH_FAILED,
                         "exit before the wait for a bulk store, which still reads shared memory");
    }
    warp->live &= ~lanes;
    warp->path->lanes &= ~lanes;
    if (!warp->path->lanes) {
        remove_path(warp, warp->path);
    }
    cluster->events++;
    return warp->live ? SIM_NEXT : end_warp(warp);
}

static sim_step take_branch(sim_warp *warp, uint32_t lanes) {
    sim_path *path = warp->path;
    if (warp->executed > INSTRUCTION_LIMIT) {
        return sim_fault(warp, sim_first_lane(lanes), CUDA_ERROR_LAUNCH_TIMEOUT,
                         "deadlock or endless loop: this warp has run %llu instructions (blocks cannot wait "
                         "for one another)",
                         (unsigned long long)warp->executed);
    }
    if (lanes != path->lanes) {
        path->lanes &= ~lanes;
        path = &warp->paths[warp->path_count++];
    }
    *path = (sim_path){.position = warp->current->target, .lanes = lanes};
    return SIM_NEXT;
}

// Runs straight code, and gives the step that ended it and the lanes that took that step.
static sim_step run_straight(sim_warp *warp, uint32_t *mask) {
    const sim_instruction *code = warp->cluster->code;
    uint64_t *executed = warp->cluster->executed;
    const uint32_t *registers = warp->registers;
    sim_path *path = warp->path;
    const uint32_t lanes = path->lanes;
    const unsigned stop_at = warp->path_count > 1 ? SIM_IS_LEADER : 0;
    uint32_t position = path->position;
    uint32_t taking = 0;
    sim_step step = SIM_NEXT;
    do {
        const sim_instruction *instruction = &code[position];
        warp->current = instruction;
        taking = lanes & (registers[instruction->guard] ^ instruction->guard_flip);
        if (taking) {
            bool watched = warp->wgmma_in_flight || (instruction->traits & SIM_USES_WGMMA_REGISTER);
            bool allowed = !watched || sim_check_wgmma_registers(warp, instruction, taking);
            step = allowed ? instruction->run(warp, instruction, taking) : SIM_FAULT;
            if (step >= SIM_BLOCKED) {
                break;
            }
        }
        executed[position++]++;
    } while (step == SIM_NEXT && !(code[position].traits & stop_at));
    warp->executed += position - path->position;
    path->position = position;
    *mask = taking;
    return step;
}

static sim_step run_path(sim_warp *warp) {
    uint32_t mask = 0;
    warp->path->wait = SIM_RUNNING;
    sim_step step = run_straight(warp, &mask);
    warp->path->blocked_at = step == SIM_BLOCKED ? warp->cluster->events : 0;
    if (step == SIM_BRANCH || step == SIM_BRANCH_CHOSEN) {
        return take_branch(warp, step == SIM_BRANCH ? mask : warp->chosen_lanes);
    }
    return step == SIM_EXIT ? end_lanes(warp, mask) : step;
}

static uint32_t draw(sim_cluster *cluster, uint32_t bound) {
    cluster->random = sim_mix(cluster->random, 0);
    return (uint32_t)(((cluster->random >> 32) * bound) >> 32);
}

// SIM_NEXT if the warp did anything, else SIM_BLOCKED; or SIM_FAULT.
static sim_step take_turn(sim_warp *warp) {
    sim_step result = SIM_BLOCKED;
    for (uint32_t turn = SHORTEST_TURN + draw(warp->cluster, LONGEST_TURN); turn > 0; turn--) {
        warp->path = choose_path(warp);
        if (!warp->path) {
            break;
        }
        if (run_path(warp) == SIM_FAULT) {
            return SIM_FAULT;
        }
        result = SIM_NEXT;
    }
    return result;
}

static sim_step run_round(sim_cluster *cluster) {
    uint16_t order[SIM_MAX_CLUSTER * SIM_MAX_WARPS] = {0};
    for (uint32_t i = 0; i < cluster->warp_count; i++) {
        uint32_t other = draw(cluster, i + 1);
        order[i] = order[other];
        order[other] = (uint16_t)i;
    }
    sim_step result = SIM_BLOCKED;
    for (uint32_t i = 0; i < cluster->warp_count && result != SIM_FAULT; i++) {
        sim_step step = take_turn(&cluster->warps[order[i]]);
        result = step == SIM_BLOCKED ? result : step;
    }
    return result;
}

// A wait on an mbarrier blocks until nothing else can run. Then it returns false, as hardware may
// at any time, in case its thread only wanted to look.
static bool time_out_waits(sim_cluster *cluster) {
    bool any = false;
    for (uint32_t i = 0; i < cluster->warp_count; i++) {
        sim_warp *warp = &cluster->warps[i];
        for (sim_path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
            if (path->wait == SIM_AWAITS_MBARRIER) {
                warp->timed_out |= path->lanes;
                path->blocked_at = 0;
                any = true;
            }
        }
    }
    return any;
}

static bool has_finished(const sim_cluster *cluster) {
    uint32_t running = 0;
    for (uint32_t rank = 0; rank < cluster->block_count; rank++) {
        running += cluster->blocks[rank].running_warps;
    }
    return running == 0;
}

bool sim_cluster_run(sim_cluster *cluster) {
    uint64_t stalled_at = 0;
    unsigned timeouts = 0;
    while (!has_finished(cluster)) {
        sim_step step = run_round(cluster);
        if (step == SIM_FAULT) {
            return false;
        }
        if (step == SIM_BLOCKED) {
            timeouts = stalled_at == cluster->events ? timeouts + 1 : 0;
            stalled_at = cluster->events;
            if (timeouts == FUTILE_TIMEOUTS || !time_out_waits(cluster)) {
                sim_report_stall(cluster);
                return false;
            }
        }
    }
    return true;
}
