// Turns an address into host memory, or fails the launch if it is out of bounds or misaligned.
#ifndef SMF_SIM_CHECK_BOUNDS_H
#define SMF_SIM_CHECK_BOUNDS_H

#include "machine/machine.h"

typedef struct sim_span {
    uint64_t address;
    uint32_t size;
    uint32_t alignment;
} sim_span;

typedef struct sim_place {
    sim_block *block; // NULL after a fault
    uint32_t offset;
} sim_place;

static inline uint32_t sim_rank_of(const sim_warp *warp, uint64_t shared_address) {
    uint64_t rank = shared_address >> SIM_RANK_SHIFT;
    return rank < warp->cluster->block_count ? (uint32_t)rank : warp->block->rank;
}

sim_place sim_locate_shared_slowly(sim_warp *warp, unsigned lane, sim_span span);

SIM_INLINE sim_place sim_locate_shared(sim_warp *warp, unsigned lane, sim_span span) {
    uint32_t end = warp->block->shared_end;
    uint64_t offset = span.address - sim_in_block(0, warp->block->rank);
    if (offset >= SIM_SHARED_START && offset < end && offset + span.size <= end &&
        !(offset & (span.alignment - 1))) {
        return (sim_place){warp->block, (uint32_t)offset};
    }
    return sim_locate_shared_slowly(warp, lane, span);
}

// False, after a fault, if the mask names a block that the cluster lacks.
bool sim_check_multicast(sim_warp *warp, unsigned lane, uint32_t blocks);

// For operands that may be a shared or a generic address.
static inline uint64_t sim_shared_address(sim_space space, uint64_t address) {
    return space == SIM_GENERIC ? address - sim_window(SIM_SHARED) : address;
}

// Makes the allocation at the span the cluster's recent one. False after a fault.
bool sim_find_traffic(sim_warp *warp, unsigned lane, sim_span span, bool writes);

// False, after a fault, if ld.global.nc may find the allocation at the address stale.
bool sim_check_noncoherent(sim_warp *warp, unsigned lane, uint64_t address);
void sim_mark_sectors(sim_traffic *traffic, uint64_t first, uint64_t last);

// Gives inverted bytes (see heap.h), or NULL after a fault. Counts the allocation's traffic.
SIM_INLINE uint8_t *sim_locate_global(sim_warp *warp, unsigned lane, sim_span span, bool writes) {
    sim_traffic *traffic = warp->cluster->recent_traffic;
    if (!traffic || !sim_allocation_holds(traffic->allocation, span.address, span.size) ||
        (span.address & (span.alignment - 1)) || warp->dependency_met_at == UINT32_MAX) {
        if (!sim_find_traffic(warp, lane, span, writes)) {
            return NULL;
        }
        traffic = warp->cluster->recent_traffic;
    }
    uint64_t offset = span.address - traffic->allocation->address;
    if (writes) {
        traffic->write_bytes += span.size;
        sim_note_store(traffic->allocation, offset, span.size);
    } else {
        uint64_t first = offset / SIM_SECTOR;
        uint64_t last = (offset + span.size - 1) / SIM_SECTOR;
        traffic->read_bytes += span.size;
        if (first != last ||
            !(atomic_load_explicit(&traffic->sectors_read[first / 64], memory_order_relaxed) >> first % 64 &
              1)) {
            sim_mark_sectors(traffic, first, last);
        }
    }
    return traffic->allocation->inverted + offset;
}

// For local memory, parameters and constants. NULL after a fault.
uint8_t *sim_locate_plain(sim_warp *warp, unsigned lane, sim_space space, sim_span span, bool writes);

#endif
