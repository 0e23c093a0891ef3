#include "machine/heap.h"

#include <stdlib.h>
#include <sys/mman.h>

enum {
    ALIGNMENT = 256,
    LARGEST_FROM_MALLOC = 1 << 20
};
#define HALF_SLOT (UINT64_C(1) << (SIM_SLOT_SHIFT - 1))

static uint8_t *map_zeros(uint64_t size) {
    if (size <= LARGEST_FROM_MALLOC) {
        return calloc(size, 1);
    }
    void *pages =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

static void unmap(uint8_t *bytes, uint64_t size) {
    if (size <= LARGEST_FROM_MALLOC) {
        free(bytes);
    } else if (bytes) {
        munmap(bytes, size);
    }
}

static bool find_free_slot(sim_heap *heap, uint32_t *slot) {
    for (uint32_t tried = 0; tried < SIM_HEAP_SLOTS; tried++) {
        *slot = heap->next_slot++ % SIM_HEAP_SLOTS;
        if (!heap->slots[*slot]) {
            return true;
        }
    }
    return false;
}

sim_allocation *sim_heap_allocate(sim_heap *heap, uint64_t size) {
    uint32_t slot = 0;
    sim_allocation *allocation =
        size <= HALF_SLOT && find_free_slot(heap, &slot) ? calloc(1, sizeof *allocation) : NULL;
    if (!allocation) {
        return NULL;
    }
    allocation->inverted = map_zeros(size);
    if (!allocation->inverted) {
        free(allocation);
        return NULL;
    }
    // No better aligned than the driver promises, and just below a carry out of the low 32 bits.
    allocation->address = SIM_HEAP_START + ((uint64_t)slot << SIM_SLOT_SHIFT) + HALF_SLOT - ALIGNMENT;
    allocation->size = size;
    heap->slots[slot] = allocation;
    return allocation;
}

void sim_heap_free(sim_heap *heap, sim_allocation *allocation) {
    heap->slots[(allocation->address - SIM_HEAP_START) >> SIM_SLOT_SHIFT] = NULL;
    unmap(allocation->inverted, allocation->size);
    unmap(allocation->stored, allocation->size);
    free(allocation);
}

bool sim_track_stores(sim_allocation *allocation) {
    if (!allocation->stored) {
        allocation->stored = map_zeros(allocation->size);
    }
    return allocation->stored != NULL;
}

// Workers may store to one byte at once, as atomics do.
void sim_flag_stored(const sim_allocation *allocation, uint64_t offset, uint64_t size) {
    for (uint8_t *flag = allocation->stored + offset, *end = flag + size; flag < end; flag++) {
        __atomic_store_n(flag, SMF_SIM_STORED, __ATOMIC_RELAXED);
    }
}
