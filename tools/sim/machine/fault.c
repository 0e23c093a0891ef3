// Says where a kernel went wrong.
#include "machine/machine.h"

enum {
    OTHER_WAITS_LISTED = 6
};

sim_step sim_fault(sim_warp *warp, unsigned lane, CUresult code, const char *format, ...) {
    sim_cluster *cluster = warp->cluster;
    if (cluster->fault.code != CUDA_SUCCESS) {
        return SIM_FAULT;
    }
    const uint32_t *block = warp->block->index;
    uint32_t thread[3];
    sim_unflatten(warp->index * SIM_LANES + lane % SIM_LANES, cluster->grid->threads, thread);
    sim_error_set(&cluster->fault, code, "kernel %s, PTX line %u, block (%u,%u,%u), thread (%u,%u,%u): ",
                  cluster->grid->kernel->name, warp->current->line, block[0], block[1], block[2], thread[0],
                  thread[1], thread[2]);
    va_list arguments;
    va_start(arguments, format);
    sim_error_append_list(&cluster->fault, format, arguments);
    va_end(arguments);
    return SIM_FAULT;
}

void sim_warn(sim_warp *warp, const char *format, ...) {
    sim_cluster *cluster = warp->cluster;
    if (cluster->warning.code == CUDA_SUCCESS) {
        sim_error_set(&cluster->warning, CUDA_ERROR_UNKNOWN,
                      "kernel %s, PTX line %u: ", cluster->grid->kernel->name, warp->current->line);
        va_list arguments;
        va_start(arguments, format);
        sim_error_append_list(&cluster->warning, format, arguments);
        va_end(arguments);
    }
}

typedef struct waiter {
    sim_warp *warp;
    const sim_path *path;
} waiter;

static uint32_t line_of(waiter who) {
    return who.warp->cluster->code[who.path->position].line;
}

// Lanes that wait for an mbarrier explain why their siblings wait for them, so those come first.
static unsigned blame(waiter who) {
    static const unsigned order[] = {
        [SIM_AWAITS_COLUMNS] = 7,  [SIM_AWAITS_PEER] = 6,     [SIM_AWAITS_REGISTERS] = 5,
        [SIM_AWAITS_MBARRIER] = 4, [SIM_AWAITS_LANES] = 3,    [SIM_AWAITS_BARRIER] = 2,
        [SIM_AWAITS_CLUSTER] = 1,  [SIM_AWAITS_WARPGROUP] = 0};
    return order[who.path->wait];
}

// One waiter for each line at which lanes wait, the likeliest cause first.
static unsigned list_waiters(sim_cluster *cluster, waiter found[1 + OTHER_WAITS_LISTED]) {
    unsigned count = 0;
    for (sim_warp *warp = cluster->warps; warp < cluster->warps + cluster->warp_count; warp++) {
        for (uint32_t i = 0; i < warp->path_count; i++) {
            waiter who = {warp, &warp->paths[i]};
            unsigned at = 0;
            while (at < count && line_of(found[at]) != line_of(who)) {
                at++;
            }
            if (at < count || count > OTHER_WAITS_LISTED) {
                continue;
            }
            found[count++] = who;
            if (blame(who) > blame(found[0])) {
                found[at] = found[0];
                found[0] = who;
            }
        }
    }
    return count;
}

static const char *explain(waiter who) {
    const sim_warp *warp = who.warp;
    switch (who.path->wait) {
    case SIM_AWAITS_MBARRIER:
        return "deadlock: this mbarrier's phase never completes; arrivals or bytes are missing";
    case SIM_AWAITS_LANES:
        return "divergent barrier: other lanes of this warp never come to this instruction";
    case SIM_AWAITS_CLUSTER: return "deadlock: not every warp of the cluster arrives at its barrier";
    case SIM_AWAITS_WARPGROUP: return "divergent warpgroup: its other warps never come this far";
    case SIM_AWAITS_REGISTERS: return "deadlock: setmaxnreg asks for more registers than the block gives up";
    case SIM_AWAITS_COLUMNS:
        return "deadlock: tcgen05.alloc waits for columns of tensor memory that nobody frees; a block has "
               "512";
    case SIM_AWAITS_PEER:
        return "deadlock: with .cta_group::2, a warp of the pair's other block must run this alloc or "
               "dealloc too";
    default:
        return warp->block->running_warps < warp->cluster->warps_per_block
                   ? "divergent barrier, and so a deadlock: warps of this block exited without arriving here"
                   : "deadlock: too few threads arrive at this barrier";
    }
}

void sim_report_stall(sim_cluster *cluster) {
    waiter found[1 + OTHER_WAITS_LISTED];
    unsigned count = list_waiters(cluster, found);
    for (unsigned i = 0; i < count; i++) {
        sim_warp *warp = found[i].warp;
        unsigned lane = sim_first_lane(found[i].path->lanes);
        if (i == 0) {
            warp->current = &cluster->code[found[i].path->position];
            sim_fault(warp, lane, CUDA_ERROR_LAUNCH_TIMEOUT, "%s", explain(found[i]));
        } else {
            sim_error_append(&cluster->fault, "; warp %u, lane %u waits at line %u", warp->index, lane,
                             line_of(found[i]));
        }
    }
    for (const sim_warp *warp = cluster->warps; warp < cluster->warps + cluster->warp_count; warp++) {
        if (warp->tmem_user.uncommitted_line) {
            sim_error_append(&cluster->fault, "; no tcgen05.commit has followed line %u in warp %u",
                             warp->tmem_user.uncommitted_line, warp->index);
            break;
        }
    }
}
