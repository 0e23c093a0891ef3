// A block's tensor memory: 128 lanes by 512 columns of 32 bits. An address is lane << 16 | column.
#ifndef SMF_SIM_MACHINE_TENSOR_MEMORY_H
#define SMF_SIM_MACHINE_TENSOR_MEMORY_H

#include "ptx/program.h"

enum {
    SIM_TMEM_LANES = 128,
    SIM_TMEM_COLUMNS = 512,
    SIM_TMEM_LEAST_COLUMNS = 32, // of an allocation
    SIM_TMEM_BAND_LANES = 16,    // accesses are tracked for so many lanes of a column together
    SIM_TMEM_BANDS = SIM_TMEM_LANES / SIM_TMEM_BAND_LANES,
    SIM_TMEM_READERS = 10, // the eight warps that can share a lane, and two that issue MMAs
    SIM_TMEM_PITCH = 4 * (SIM_TMEM_COLUMNS + 8) // see sim_tmem_index; padded for the host's cache
};

// See check/tensor_memory.c.
typedef struct sim_tmem_stamp {
    uint32_t time; // 0 for none
    uint32_t line;
    uint16_t agent;
    uint8_t use;
} sim_tmem_stamp;

typedef struct sim_tmem_cell {
    uint32_t read_count;
    sim_tmem_stamp write;
    sim_tmem_stamp reads[SIM_TMEM_READERS];
} sim_tmem_cell;

typedef struct sim_tmem_allocation {
    uint32_t column;
    uint32_t columns;
    uint32_t line;
} sim_tmem_allocation;

typedef struct sim_tmem {
    uint32_t words[SIM_TMEM_LANES / 4 * SIM_TMEM_PITCH];
    sim_tmem_cell cells[SIM_TMEM_BANDS][SIM_TMEM_COLUMNS];
    sim_tmem_allocation allocations[SIM_TMEM_COLUMNS / SIM_TMEM_LEAST_COLUMNS];
    uint32_t allocation_count;
    uint32_t largest_next;      // no allocation may be larger than the one before
    uint32_t relinquished_line; // or 0
    sim_warp *awaits_peer;      // in an alloc or dealloc of a pair
    bool peer_came;
} sim_tmem;

// What a warp has under way.
typedef struct sim_tmem_user {
    uint64_t unfinished[2][SIM_TMEM_COLUMNS / 64]; // columns that it loads, and that it stores
    uint32_t issuing_lane;                         // of its latest mma or cp
    uint32_t uncommitted_line;                     // of that instruction, until a commit
    uint64_t collected;                            // the operand in the collector buffer
    bool collector_is_full;
    bool has_issued;
} sim_tmem_user;

// Four lanes of a column lie together, so that eight columns of them are half a sim_tile.
static inline uint32_t sim_tmem_index(uint32_t lane, uint32_t column) {
    return lane / 4 * SIM_TMEM_PITCH + 4 * column + lane % 4;
}

static inline uint32_t sim_tmem_lane(uint32_t address) {
    return address >> 16;
}

static inline uint32_t sim_tmem_column(uint32_t address) {
    return address & 0xFFFF;
}

#endif
