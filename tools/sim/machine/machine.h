// The state of a running cluster of blocks. A launch without clusters has clusters of one block.
#ifndef SMF_SIM_MACHINE_MACHINE_H
#define SMF_SIM_MACHINE_MACHINE_H

#include "machine/grid.h"
#include "machine/tensor_memory.h"

enum {
    SIM_MAX_WARPS = 32,
    SIM_NAMED_BARRIERS = 16,
    SIM_MAX_MBARRIERS = 128,
    SIM_MAX_GROUPS = 32,
    SIM_WARPGROUP_WARPS = 4,
    SIM_WARPGROUP_LAG = 64 // instructions by which a warp may be ahead of its warpgroup
};

typedef struct sim_block sim_block;
typedef struct sim_cluster sim_cluster;

// Whatever touches shared memory on its own time is an agent. A warp has these four, and each
// mbarrier has one, for the bulk copies that complete on it.
typedef enum sim_agent_kind {
    SIM_THREADS,
    SIM_CP_ASYNC,
    SIM_WGMMA,
    SIM_BULK_STORE,
    SIM_AGENTS_PER_WARP,
    SIM_TCGEN05 = SIM_WGMMA // its mma and cp; no target has both
} sim_agent_kind;

// A vector clock has one of these for every agent.
typedef struct sim_time {
    uint32_t seen;   // the agent's accesses up to this time happened before now
    uint32_t fenced; // and those up to this time are visible to the async proxy; for SIM_TCGEN05, were issued
} sim_time;

// Asynchronous operations that were committed in groups and not yet waited for, oldest first.
typedef struct sim_groups {
    struct sim_group {
        uint32_t time;
        uint32_t issued; // lanes with operations at that time
        uint32_t committed;
    } closed[SIM_MAX_GROUPS];
    uint32_t count;
    uint32_t open_time;
    uint32_t open_lanes;
} sim_groups;

typedef enum sim_wait {
    SIM_RUNNING,
    SIM_AWAITS_LANES,
    SIM_AWAITS_BARRIER,
    SIM_AWAITS_CLUSTER,
    SIM_AWAITS_MBARRIER,
    SIM_AWAITS_WARPGROUP,
    SIM_AWAITS_REGISTERS,
    SIM_AWAITS_COLUMNS,
    SIM_AWAITS_PEER
} sim_wait;

// Lanes of one warp that are at the same instruction.
typedef struct sim_path {
    uint32_t position;
    uint32_t lanes;
    sim_wait wait;
    uint64_t blocked_at; // the cluster's event count when it last had to wait
} sim_path;

// See check/wgmma_registers.c.
typedef struct sim_register_marks {
    uint32_t in_flight;
    uint32_t touched;
} sim_register_marks;

struct sim_warp {
    uint32_t *registers;
    const sim_instruction *current;
    sim_path *path; // the running one
    sim_block *block;
    sim_cluster *cluster;
    sim_time *clock;
    uint32_t index;                        // in its block
    uint32_t agent;                        // the first of its four
    uint32_t launched;                     // lanes
    uint32_t live;                         // lanes that have not exited
    uint32_t reached[SIM_AGENTS_PER_WARP]; // each own agent's time as the issuing lane sees it
    uint32_t timed_out;                    // lanes whose next unsuccessful mbarrier wait returns false
    uint32_t cluster_phase;                // the cluster barrier's phase that it waits for, or 0
    bool at_barrier;                       // arrived at a named barrier and has not left
    bool released;
    bool wgmma_in_flight;
    uint32_t chosen_lanes; // for SIM_BRANCH_CHOSEN
    uint32_t barrier_votes;
    uint32_t barrier_voters;
    uint32_t dependency_met_at; // the time of its griddepcontrol.wait, or UINT32_MAX
    uint32_t register_limit;    // of a thread, as setmaxnreg leaves it; 0 if that has no effect
    uint32_t warpgroup_steps;
    uint32_t wgmma_fences;
    sim_register_marks *wgmma_marks;
    sim_tmem_user tmem_user;
    uint8_t *local; // one lane after another
    uint64_t executed;
    uint32_t path_count;
    sim_path paths[SIM_LANES];
    sim_groups groups[SIM_AGENTS_PER_WARP]; // the first is unused
};

typedef struct sim_barrier {
    uint32_t arrived; // threads
    uint32_t expected;
    uint32_t present; // a bit for each warp that has arrived
    uint32_t waiting;
    uint32_t votes;
    uint32_t voters;
    sim_time *clock;
} sim_barrier;

typedef struct sim_mbarrier {
    uint32_t offset;
    uint32_t agent;
    uint32_t phase;        // phases completed at this address, so that time never goes back
    uint32_t first_phase;  // `phase` at the last mbarrier.init
    uint32_t awaited;      // phases that a wait has seen complete
    uint32_t copies_until; // the phase that follows its latest bulk copy
    bool valid;
    int64_t expected;
    int64_t pending;
    int64_t bytes;
    sim_time *gathering;
    sim_time *completed;
} sim_mbarrier;

// The latest instructions that a warpgroup must execute as one. See check/warpgroup.h.
typedef struct sim_warpgroup {
    struct sim_warpgroup_step {
        const sim_instruction *instruction;
        uint64_t descriptors[2];
    } steps[SIM_WARPGROUP_LAG];
    uint32_t count;
    bool holds_back; // a warp waits for the others to catch up
} sim_warpgroup;

// Memory that only grows.
typedef struct sim_buffer {
    void *data;
    size_t size;
} sim_buffer;

// See check/race.c.
typedef struct sim_cell {
    uint64_t write;
    uint64_t readers;
} sim_cell;

// The top byte of a shared address is its block's rank in the cluster, even for the thread's own block.
enum {
    SIM_RANK_SHIFT = 24
};

static inline uint64_t sim_in_block(uint64_t shared_address, uint32_t rank) {
    return (shared_address & ~(UINT64_C(0xFF) << SIM_RANK_SHIFT)) | (uint64_t)rank << SIM_RANK_SHIFT;
}

struct sim_block {
    uint8_t *shared; // indexed by an address without its rank
    sim_tmem *tmem;  // NULL unless the kernel has tcgen05 instructions
    uint32_t shared_end;
    uint32_t granules; // of 16 bytes, up to shared_end
    sim_cell *cells;
    uint64_t *reads;
    sim_warp *warps;
    uint32_t index[3];
    uint32_t rank;
    uint32_t running_warps;
    uint32_t spare_registers; // given up by setmaxnreg, for one thread of a warp
    sim_warpgroup warpgroups[SIM_MAX_WARPS / SIM_WARPGROUP_WARPS];
    sim_barrier barriers[SIM_NAMED_BARRIERS];
    uint32_t mbarrier_count;
    sim_mbarrier mbarriers[SIM_MAX_MBARRIERS];
};

typedef struct sim_traffic {
    sim_allocation *allocation;
    _Atomic(uint64_t) *sectors_read;
    uint64_t read_bytes;
    uint64_t new_sectors;
    uint64_t write_bytes;
} sim_traffic;

// One worker's. It is laid out once per launch and started afresh for each cluster.
struct sim_cluster {
    const sim_grid *grid;
    const sim_instruction *code;
    sim_warp *warps;
    uint32_t block_count;
    uint32_t warps_per_block;
    uint32_t warp_count;
    uint32_t agent_count;
    uint32_t agent_limit;
    sim_time *spare_clocks; // for mbarriers
    uint64_t events;        // grows whenever a waiting lane might go on
    uint64_t random;
    uint32_t barrier_phase;
    sim_time *barrier_gathering;
    sim_time *barrier_completed;
    uint64_t *executed; // for each instruction
    smf_sim_counters *counters;
    uint32_t rounding_evidence; // a bit for each smf_sim_rounding that a model in use has
    SIM_LIST(sim_traffic) traffic;
    sim_traffic *recent_traffic;
    sim_error fault;
    sim_error warning;
    sim_buffer state; // all of the above that varies in size
    sim_buffer reads;
    sim_block blocks[SIM_MAX_CLUSTER];
};

// cluster.c
bool sim_cluster_prepare(sim_cluster *cluster, const sim_grid *grid);
void sim_cluster_start(sim_cluster *cluster, uint64_t index);
void sim_cluster_free(sim_cluster *cluster);

// The linear index in the grid of one block of a cluster, and its coordinates.
uint64_t sim_locate_block(const sim_grid *grid, uint64_t cluster, uint32_t rank, uint32_t coordinates[3]);
void sim_unflatten(uint64_t index, const uint32_t extent[3], uint32_t coordinates[3]);

// scheduler.c. False after a fault.
bool sim_cluster_run(sim_cluster *cluster);

// Ends the cluster barrier's phase if no warp is missing.
void sim_cluster_barrier_update(sim_cluster *cluster);

// SIM_NEXT once every live lane of `members` is here; until then this path waits.
sim_step sim_converge(sim_warp *warp, uint32_t mask, uint32_t members);

// The same, for instructions that need all 32 lanes.
sim_step sim_converge_whole_warp(sim_warp *warp, uint32_t mask);

static inline sim_step sim_block_on(sim_warp *warp, sim_wait wait) {
    warp->path->wait = wait;
    return SIM_BLOCKED;
}

// fault.c. Both name the kernel, the current instruction's line, the block and the lane's thread.
sim_step sim_fault(sim_warp *warp, unsigned lane, CUresult code, const char *format, ...) SIM_PRINTF(4)
    __attribute__((cold));
void sim_warn(sim_warp *warp, const char *format, ...) SIM_PRINTF(2) __attribute__((cold));
void sim_report_stall(sim_cluster *cluster);

#define SIM_EACH_LANE(lane, mask)                                                                            \
    for (uint32_t lanes_left = (mask), lane; lanes_left && ((lane) = sim_first_lane(lanes_left), true);      \
         lanes_left &= lanes_left - 1)

SIM_INLINE unsigned sim_first_lane(uint32_t mask) {
    return (unsigned)__builtin_ctz(mask);
}

SIM_INLINE smf_sim_counters *sim_counters(const sim_warp *warp) {
    return &warp->cluster->counters[warp->current->target];
}

#endif
