// Runs a launch: its clusters in a seeded order, on several host threads.
#ifndef SMF_SIM_MACHINE_GRID_H
#define SMF_SIM_MACHINE_GRID_H

#include "control.h"
#include "machine/heap.h"
#include "ptx/program.h"

enum {
    SIM_MAX_CLUSTER = 8,
    SIM_MAX_WORKERS = 64
};

typedef struct sim_grid {
    const sim_kernel *kernel;
    const sim_heap *heap;
    const void *owner; // of the allocations that the kernel may touch
    const uint8_t *parameters;
    uint32_t blocks[3];
    uint32_t threads[3];
    uint32_t cluster[3];
    uint32_t dynamic_shared_bytes;
    unsigned compute_capability; // of the device
    uint32_t sm_count;
    uint64_t seed;
    uint64_t sample_limit; // blocks; 0 for all
    uint32_t workers;
    uint64_t serial;     // of this launch, from 1
    uint64_t overlapped; // the launch that may still be running until griddepcontrol.wait, or 0
} sim_grid;

static inline uint64_t sim_volume(const uint32_t extent[3]) {
    return (uint64_t)extent[0] * extent[1] * extent[2];
}

// The workers' memory, kept from one launch to the next.
typedef struct sim_pool {
    struct sim_cluster *clusters[SIM_MAX_WORKERS];
} sim_pool;

typedef struct sim_outcome {
    sim_error fault;
    sim_error warning; // the first, if its code is not CUDA_SUCCESS
    smf_sim_launch record;
} sim_outcome;

// Fills a zeroed outcome. Free its record afterwards, whatever happened.
void sim_grid_run(const sim_grid *grid, sim_pool *pool, sim_outcome *outcome);
void sim_record_free(smf_sim_launch *record);
void sim_pool_free(sim_pool *pool);

#endif
