// Every access to tensor memory goes through here. It must lie in one allocation, read only what was written,
// and be ordered after the earlier ones that it conflicts with, whatever order the warps happened to run in.
#ifndef SMF_SIM_CHECK_TENSOR_MEMORY_H
#define SMF_SIM_CHECK_TENSOR_MEMORY_H

#include "machine/machine.h"

typedef enum sim_tmem_use {
    SIM_TMEM_LOAD,
    SIM_TMEM_STORE,
    SIM_TMEM_COPY,
    SIM_TMEM_READ_A,
    SIM_TMEM_READ_SCALES,
    SIM_TMEM_SET_D,
    SIM_TMEM_ADD_TO_D,
    SIM_TMEM_FREE
} sim_tmem_use;

enum {
    SIM_EVERY_BAND = (1 << SIM_TMEM_BANDS) - 1
};

typedef struct sim_tmem_region {
    uint32_t bands; // a bit for each 16 lanes
    uint32_t column;
    uint32_t columns;
} sim_tmem_region;

void sim_tmem_start(sim_block *block);

// For the last warp of a block, as it exits.
sim_step sim_tmem_check_exit(sim_warp *warp);

// Makes a new allocation's columns unwritten.
void sim_tmem_clear(sim_tmem *tmem, const sim_tmem_allocation *allocation);

// For the warp's current instruction, in its own block or its peer. False after a fault.
bool sim_tmem_access(sim_warp *warp, const sim_block *block, sim_tmem_region region, sim_tmem_use use);

// Ends the warp's loads, or its stores.
void sim_tmem_wait(sim_warp *warp, sim_tmem_use use);

#endif
