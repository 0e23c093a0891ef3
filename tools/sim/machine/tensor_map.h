// What the simulator keeps in a CUtensorMap, and the swizzles that TMA and wgmma share.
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

// Dimensions are innermost first.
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
    uint8_t unused;
} sim_tensor_map;

_Static_assert(sizeof(sim_tensor_map) == 104, "the checksum must cover no padding");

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

// The 16-byte chunks of each row are permuted by the address's bits from 7 up, less `base_offset`.
static inline uint32_t sim_swizzle(uint32_t address, uint32_t row_bytes, uint32_t base_offset) {
    uint32_t chunk_bits = row_bytes ? row_bytes - 1 : 0;
    return address ^ (((address >> 7) - base_offset) << 4 & chunk_bits);
}

#endif
