// Global memory. Each allocation lies alone in a huge slot of the address space, so that one shift
// finds it and no overrun reaches a neighbour.
#ifndef SMF_SIM_MACHINE_HEAP_H
#define SMF_SIM_MACHINE_HEAP_H

#include "control.h"
#include "support/bits.h"

#include <stdatomic.h>
#include <stddef.h>

enum {
    SIM_HEAP_SLOTS = 1 << 16,
    SIM_SLOT_SHIFT = 38,
    SIM_SECTOR = 32
};
#define SIM_HEAP_START (UINT64_C(1) << 48)

typedef struct sim_allocation {
    uint64_t address;
    uint64_t size;
    uint8_t
        *inverted;   // its bytes' complements: pages that were never touched cost nothing and read as poison
    uint8_t *stored; // a flag for each byte, if stores are tracked
    void *owner;
    _Atomic(_Atomic(uint64_t) *) sectors_read; // a bit for each, during a launch
    uint64_t read_by;                          // serial numbers of launches
    uint64_t written_by;
    uint64_t staged_before; // an upload to it lasts until its context's legacy_waits reach this
} sim_allocation;

typedef struct sim_heap {
    sim_allocation *slots[SIM_HEAP_SLOTS];
    uint32_t next_slot; // goes round, so that a freed address stays invalid for long
} sim_heap;

// NULL when the host cannot provide it.
sim_allocation *sim_heap_allocate(sim_heap *heap, uint64_t size);
void sim_heap_free(sim_heap *heap, sim_allocation *allocation);
// False when the host has no room for the flags.
bool sim_track_stores(sim_allocation *allocation);
void sim_flag_stored(const sim_allocation *allocation, uint64_t offset, uint64_t size);

static inline void sim_note_store(const sim_allocation *allocation, uint64_t offset, uint64_t size) {
    if (allocation->stored) {
        sim_flag_stored(allocation, offset, size);
    }
}

// The allocation that an address lies in or near, or NULL.
static inline sim_allocation *sim_heap_nearest(const sim_heap *heap, uint64_t address) {
    uint64_t slot = (address - SIM_HEAP_START) >> SIM_SLOT_SHIFT;
    return slot < SIM_HEAP_SLOTS ? heap->slots[slot] : NULL;
}

static inline bool sim_allocation_holds(const sim_allocation *allocation, uint64_t address, uint64_t size) {
    uint64_t offset = address - allocation->address;
    return offset < allocation->size && size <= allocation->size - offset;
}

// Copies into or out of an allocation.
SIM_INLINE void sim_copy_inverted(void *restrict to, const void *restrict from, size_t size) {
    size_t done = 0;
    for (; done + sizeof(uint64_t) <= size; done += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, (const uint8_t *)from + done, sizeof word);
        word = ~word;
        memcpy((uint8_t *)to + done, &word, sizeof word);
    }
    for (; done < size; done++) {
        ((uint8_t *)to)[done] = (uint8_t) ~((const uint8_t *)from)[done];
    }
}

#endif
