// What the simulator keeps in a CUtensorMap, and the swizzles that TMA and the tensor cores share.
#ifndef SMF_SIM_MACHINE_TENSOR_MAP_H
#define SMF_SIM_MACHINE_TENSOR_MAP_H

#include <stdbool.h>
#include <stdint.h>

enum {
    SIM_MAX_RANK = 5,
    SIM_TENSOR_MAP_SIZE = 128,
    SIM_TENSOR_MAP_ALIGNMENT = 64
};

// In a map's second word. Blackwell's driver sets it even where it causes illegal addresses, and NVIDIA's
// workaround is for the program to clear it.
#define SIM_MAP_BLACKWELL_BIT (UINT64_C(1) << 21)

// Dimensions are innermost first. A tensor of fp4 or fp6 is kept as one of bytes.
typedef struct sim_tensor_map {
    uint64_t checksum; // of the rest, so that anything but a map from the driver is refused
    uint64_t flags;    // SIM_MAP_BLACKWELL_BIT, which the checksum leaves out
    uint64_t address;
    uint64_t strides[SIM_MAX_RANK]; // in bytes; the first is the element's size
    uint32_t last_index[SIM_MAX_RANK];
    uint16_t box[SIM_MAX_RANK]; // elements copied
    uint8_t steps[SIM_MAX_RANK];
    uint8_t rank;
    uint8_t swizzle;   // bytes in a row of the pattern; 0 for none
    uint8_t fills_nan; // outside the tensor
    uint8_t needs_workaround;
    uint8_t swizzle_atom;  // bytes that a swizzle keeps together
    uint8_t value_bits;    // 4 or 6 where the first coordinate counts such values; else 0
    uint8_t granule_bytes; // of each 16 in shared memory, those that are not padding
    uint8_t unused[6];
} sim_tensor_map;

_Static_assert(sizeof(sim_tensor_map) == 112, "the checksum must cover no padding");

static inline uint64_t sim_tensor_map_checksum(const sim_tensor_map *map) {
    uint64_t words[sizeof *map / sizeof(uint64_t)];
    __builtin_memcpy(words, map, sizeof words);
    words[1] &= ~SIM_MAP_BLACKWELL_BIT;
    uint64_t sum = 1;
    for (unsigned i = 1; i < sizeof words / sizeof *words; i++) {
        sum = (sum ^ words[i]) * UINT64_C(0x100000001B3);
    }
    return sum;
}

// A row of the box in shared memory, with any padding.
static inline uint32_t sim_shared_row_bytes(const sim_tensor_map *map) {
    return map->box[0] * (uint32_t)map->strides[0] * 16 / map->granule_bytes;
}

// The atoms of each row are permuted by the address's bits from 7 up, less `base_offset`.
static inline uint32_t sim_swizzle(uint32_t address, uint32_t row_bytes, uint32_t atom_bytes,
                                   uint32_t base_offset) {
    uint32_t chunk_bits = row_bytes ? row_bytes - 1 : 0;
    return address ^ (((address >> 7) - base_offset) * atom_bytes & chunk_bits);
}

#endif
