// Reading and writing operands across a warp. Registers of up to 32 bits hold their value
// zero-extended in a word.
#ifndef SMF_SIM_MACHINE_LANES_H
#define SMF_SIM_MACHINE_LANES_H

#include "machine/machine.h"

// Each lane's bit. A table, because a loop over it vectorises where a shift would not.
extern const uint32_t sim_lane_bits[SIM_LANES];

SIM_INLINE uint32_t *sim_words(const sim_warp *warp, const sim_operand *operand) {
    return warp->registers + operand->at;
}

SIM_INLINE uint64_t *sim_wide_words(const sim_warp *warp, const sim_operand *operand) {
    return (uint64_t *)sim_words(warp, operand);
}

SIM_INLINE uint32_t sim_predicate(const sim_warp *warp, const sim_operand *operand) {
    return *sim_words(warp, operand) ^ (operand->negated ? SIM_ALL_LANES : 0);
}

SIM_INLINE uint64_t sim_lane_as(const sim_warp *warp, const sim_operand *operand, unsigned lane,
                                unsigned bits) {
    return bits == 64 ? sim_wide_words(warp, operand)[lane] : sim_words(warp, operand)[lane];
}

SIM_INLINE uint64_t sim_lane(const sim_warp *warp, const sim_operand *operand, unsigned lane) {
    return sim_lane_as(warp, operand, lane, operand->bits);
}

SIM_INLINE void sim_set_lane(const sim_warp *warp, const sim_operand *operand, unsigned lane,
                             uint64_t value) {
    if (operand->bits == 64) {
        sim_wide_words(warp, operand)[lane] = value;
    } else {
        sim_words(warp, operand)[lane] = (uint32_t)(value & sim_low_bits(operand->bits));
    }
}

SIM_INLINE uint64_t sim_lane_address(const sim_warp *warp, const sim_operand *operand, unsigned lane) {
    uint64_t address = sim_lane(warp, operand, lane) + (uint64_t)operand->displacement;
    return operand->bits == 64 ? address : (uint32_t)address;
}

SIM_INLINE void sim_addresses(const sim_warp *warp, const sim_operand *operand,
                              uint64_t *restrict addresses) {
    uint64_t displacement = (uint64_t)operand->displacement;
    if (operand->bits == 64) {
        const uint64_t *bases = sim_wide_words(warp, operand);
        for (unsigned lane = 0; lane < SIM_LANES; lane++) {
            addresses[lane] = bases[lane] + displacement;
        }
    } else {
        const uint32_t *bases = sim_words(warp, operand);
        for (unsigned lane = 0; lane < SIM_LANES; lane++) {
            addresses[lane] = bases[lane] + (uint32_t)displacement;
        }
    }
}

SIM_INLINE void sim_set_predicate(const sim_warp *warp, const sim_operand *operand, uint32_t value,
                                  uint32_t mask) {
    uint32_t *word = sim_words(warp, operand);
    *word = (*word & ~mask) | (value & mask);
}

SIM_INLINE void sim_set_words(const sim_warp *warp, const sim_operand *operand,
                              const uint32_t *restrict values, uint32_t mask) {
    uint32_t *restrict words = sim_words(warp, operand);
    if (mask == SIM_ALL_LANES) {
        memcpy(words, values, SIM_LANES * sizeof *words);
        return;
    }
    for (unsigned lane = 0; lane < SIM_LANES; lane++) {
        uint32_t taken = mask & sim_lane_bits[lane] ? UINT32_MAX : 0;
        words[lane] = (values[lane] & taken) | (words[lane] & ~taken);
    }
}

SIM_INLINE void sim_set_wide_words(const sim_warp *warp, const sim_operand *operand,
                                   const uint64_t *restrict values, uint32_t mask) {
    uint64_t *restrict words = sim_wide_words(warp, operand);
    if (mask == SIM_ALL_LANES) {
        memcpy(words, values, SIM_LANES * sizeof *words);
        return;
    }
    SIM_EACH_LANE(lane, mask) {
        words[lane] = values[lane];
    }
}

// What an instruction computes for one lane.
typedef uint64_t sim_lane_function(const sim_warp *warp, const sim_instruction *instruction, unsigned lane);

// Sets operand 0 from a function that is safe to call for every lane. With constant arguments this
// inlines to a vector loop.
SIM_INLINE sim_step sim_map_lanes(const sim_warp *warp, const sim_instruction *instruction, uint32_t mask,
                                  unsigned result_bits, sim_lane_function *function) {
    if (result_bits == 64) {
        uint64_t results[SIM_LANES];
        for (unsigned lane = 0; lane < SIM_LANES; lane++) {
            results[lane] = function(warp, instruction, lane);
        }
        sim_set_wide_words(warp, &instruction->operands[0], results, mask);
    } else {
        uint32_t results[SIM_LANES];
        for (unsigned lane = 0; lane < SIM_LANES; lane++) {
            results[lane] = (uint32_t)(function(warp, instruction, lane) & sim_low_bits(result_bits));
        }
        sim_set_words(warp, &instruction->operands[0], results, mask);
    }
    return SIM_NEXT;
}

// Defines the handler `name` from an expression over `warp`, `instruction`, `operands` and `lane`.
#define SIM_LANEWISE(name, result_bits, expression)                                                          \
    SIM_INLINE uint64_t name##_lane(const sim_warp *warp, const sim_instruction *instruction,                \
                                    unsigned lane) {                                                         \
        const sim_operand *operands = instruction->operands;                                                 \
        return expression;                                                                                   \
    }                                                                                                        \
    SIM_VECTORISED static sim_step name(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) { \
        return sim_map_lanes(warp, instruction, mask, result_bits, name##_lane);                             \
    }

// The same for rarer instructions, one lane at a time and for a result of any width.
#define SIM_EACH_LANE_HANDLER(name, function)                                                                \
    static sim_step name(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {                \
        SIM_EACH_LANE(lane, mask) {                                                                          \
            sim_set_lane(warp, &instruction->operands[0], lane, function(warp, instruction, lane));          \
        }                                                                                                    \
        return SIM_NEXT;                                                                                     \
    }

#endif
