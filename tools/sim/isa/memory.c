// Loads and stores.
#include "isa/isa.h"

#include "check/bounds.h"
#include "check/counters.h"
#include "check/race.h"

#include <stdatomic.h>

enum {
    WIDEST_ACCESS = 32
};

// Each lane's bytes on their way between memory and registers.
typedef struct staging {
    _Alignas(WIDEST_ACCESS) uint8_t lanes[SIM_LANES][WIDEST_ACCESS];
} staging;

sim_space sim_take_space(sim_parser *parser) {
    static const sim_space spaces[] = {SIM_SHARED, SIM_SHARED, SIM_SHARED, SIM_GLOBAL,
                                       SIM_LOCAL,  SIM_PARAM,  SIM_PARAM,  SIM_CONST};
    int position =
        sim_take_any(parser, "shared::cluster shared::cta shared global local param param::entry const");
    sim_need_target(parser, position == 0 ? 90 : 0);
    return position < 0 ? SIM_GENERIC : spaces[position];
}

sim_space sim_take_shared_space(sim_parser *parser) {
    sim_space space = sim_take_space(parser);
    if (space != SIM_GENERIC && space != SIM_SHARED) {
        sim_refuse(parser, "the address must be shared or generic");
    }
    return space;
}

bool sim_take_ordering(sim_parser *parser) {
    sim_need_target(parser, sim_take_any(parser, "cluster cta gpu sys") == 0 ? 90 : 0);
    return sim_take_any(parser, "relaxed acquire release acq_rel") >= 0;
}

bool sim_take_cache_hints(sim_parser *parser) {
    while (sim_take_any(
               parser,
               "L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last L1::no_allocate "
               "L2::evict_normal L2::evict_unchanged L2::evict_first L2::evict_last L2::64B L2::128B") >= 0) {
    }
    int newer = sim_take_any(parser, "L2::256B");
    bool has_policy = sim_take(parser, "L2::cache_hint");
    sim_need_target(parser, has_policy || newer >= 0 ? 80 : 0);
    return has_policy;
}

sim_step sim_access_by_space(sim_warp *warp, const sim_instruction *instruction, uint32_t mask,
                             const sim_operand *address, sim_space_access *access) {
    uint64_t addresses[SIM_LANES];
    sim_addresses(warp, address, addresses);
    uint64_t first = addresses[sim_first_lane(mask)];
    bool names_module_variable = instruction->space == SIM_GLOBAL && sim_space_of(first) == SIM_CONST;
    if (instruction->space != SIM_GENERIC && !names_module_variable) {
        return access(warp, instruction, mask, instruction->space, addresses);
    }
    uint32_t lanes[SIM_CONST + 1] = {0};
    SIM_EACH_LANE(lane, mask) {
        sim_space space = sim_space_of(addresses[lane]);
        lanes[space] |= 1U << lane;
        addresses[lane] -= sim_window(space);
    }
    sim_step step = SIM_NEXT;
    for (unsigned space = SIM_GLOBAL; space <= SIM_CONST && step == SIM_NEXT; space++) {
        step = lanes[space] ? access(warp, instruction, lanes[space], (sim_space)space, addresses) : SIM_NEXT;
    }
    return step;
}

SIM_INLINE bool move_global(sim_warp *warp, uint32_t mask, const uint64_t *addresses, staging *data,
                            uint32_t size, bool writes) {
    SIM_EACH_LANE(lane, mask) {
        uint8_t *bytes = sim_locate_global(warp, lane, (sim_span){addresses[lane], size, size}, writes);
        if (!bytes) {
            return false;
        }
        sim_copy_inverted(writes ? bytes : data->lanes[lane], writes ? data->lanes[lane] : bytes, size);
    }
    sim_count_global(warp, addresses, mask, (uint64_t)size * (unsigned)__builtin_popcount(mask), writes);
    return true;
}

// Neighbours that read one address are checked together.
SIM_INLINE bool read_shared(sim_warp *warp, uint32_t mask, const uint64_t *addresses, staging *data,
                            uint32_t size) {
    sim_accessor accessor = sim_access_by(warp, SIM_THREADS, mask);
    while (mask) {
        unsigned lane = sim_first_lane(mask);
        sim_place place = sim_locate_shared(warp, lane, (sim_span){addresses[lane], size, size});
        if (!place.block) {
            return false;
        }
        uint32_t together = 0;
        for (; mask && addresses[sim_first_lane(mask)] == addresses[lane]; mask &= mask - 1) {
            memcpy(data->lanes[sim_first_lane(mask)], place.block->shared + place.offset, size);
            together++;
        }
        if (!sim_shared_check_read(&accessor, together > 1 ? SIM_SEVERAL_LANES + lane : lane, place.block,
                                   place.offset, size)) {
            return false;
        }
    }
    return true;
}

static bool write_shared(sim_warp *warp, uint32_t mask, const uint64_t *addresses, const staging *data,
                         uint32_t size) {
    sim_accessor accessor = sim_access_by(warp, SIM_THREADS, mask);
    SIM_EACH_LANE(lane, mask) {
        sim_place place = sim_locate_shared(warp, lane, (sim_span){addresses[lane], size, size});
        if (!place.block ||
            !sim_shared_write(&accessor, lane, place.block, place.offset, data->lanes[lane], size)) {
            return false;
        }
    }
    return true;
}

SIM_INLINE bool move_plain(sim_warp *warp, uint32_t mask, sim_space space, const uint64_t *addresses,
                           staging *data, uint32_t size, bool writes) {
    uint8_t *bytes = NULL;
    uint64_t located = 0;
    SIM_EACH_LANE(lane, mask) {
        if (!bytes || located != addresses[lane] || space == SIM_LOCAL) {
            located = addresses[lane];
            bytes = sim_locate_plain(warp, lane, space, (sim_span){located, size, size}, writes);
        }
        if (!bytes) {
            return false;
        }
        memcpy(writes ? bytes : data->lanes[lane], writes ? data->lanes[lane] : bytes, size);
    }
    return true;
}

SIM_INLINE bool move_sized(sim_warp *warp, uint32_t mask, sim_space space, const uint64_t *addresses,
                           staging *data, uint32_t size, bool writes) {
    if (space == SIM_GLOBAL) {
        return move_global(warp, mask, addresses, data, size, writes);
    }
    if (space != SIM_SHARED) {
        return move_plain(warp, mask, space, addresses, data, size, writes);
    }
    sim_count_shared(warp, addresses, mask, size);
    return writes ? write_shared(warp, mask, addresses, data, size)
                  : read_shared(warp, mask, addresses, data, size);
}

// With the size a constant, each copy is a single move.
SIM_INLINE bool move(sim_warp *warp, uint32_t mask, sim_space space, const uint64_t *addresses, staging *data,
                     bool writes) {
    const sim_instruction *instruction = warp->current;
    switch (instruction->count * sim_types[instruction->type].bits / 8) {
    case 1: return move_sized(warp, mask, space, addresses, data, 1, writes);
    case 2: return move_sized(warp, mask, space, addresses, data, 2, writes);
    case 4: return move_sized(warp, mask, space, addresses, data, 4, writes);
    case 8: return move_sized(warp, mask, space, addresses, data, 8, writes);
    case 16: return move_sized(warp, mask, space, addresses, data, 16, writes);
    default: return move_sized(warp, mask, space, addresses, data, WIDEST_ACCESS, writes);
    }
}

// One element of the vector, between the staging area and its register.
SIM_INLINE void exchange_sized(const sim_warp *warp, const sim_operand *operand, uint32_t mask, staging *data,
                               size_t element, size_t size) {
    bool is_signed = sim_types[warp->current->type].kind == 's';
    bool exact = operand->bits == 8 * size;
    if (exact && mask == SIM_ALL_LANES && size == sizeof(uint32_t)) {
        uint32_t *words = sim_words(warp, operand);
        for (unsigned lane = 0; lane < SIM_LANES; lane++) {
            uint8_t *bytes = data->lanes[lane] + element * size;
            memcpy(operand->written ? (void *)&words[lane] : bytes,
                   operand->written ? (void *)bytes : &words[lane], size);
        }
        return;
    }
    SIM_EACH_LANE(lane, mask) {
        uint64_t value = operand->written ? 0 : sim_lane(warp, operand, lane);
        if (operand->written) {
            memcpy(&value, data->lanes[lane] + element * size, size);
            sim_set_lane(warp, operand, lane,
                         exact ? value : sim_extend(value, 8 * (unsigned)size, is_signed));
        } else {
            memcpy(data->lanes[lane] + element * size, &value, size);
        }
    }
}

static void exchange(const sim_warp *warp, const sim_operand *operands, uint32_t mask, staging *data) {
    for (size_t element = 0; element < warp->current->count; element++) {
        const sim_operand operand = operands[element];
        switch (sim_types[warp->current->type].bits) {
        case 8: exchange_sized(warp, &operand, mask, data, element, 1); break;
        case 16: exchange_sized(warp, &operand, mask, data, element, 2); break;
        case 32: exchange_sized(warp, &operand, mask, data, element, 4); break;
        default: exchange_sized(warp, &operand, mask, data, element, 8); break;
        }
    }
}

static sim_step load_from(sim_warp *warp, const sim_instruction *instruction, uint32_t mask, sim_space space,
                          const uint64_t *addresses) {
    staging data;
    if (!move(warp, mask, space, addresses, &data, false)) {
        return SIM_FAULT;
    }
    exchange(warp, instruction->operands, mask, &data);
    return SIM_NEXT;
}

static sim_step store_to(sim_warp *warp, const sim_instruction *instruction, uint32_t mask, sim_space space,
                         const uint64_t *addresses) {
    staging data;
    exchange(warp, instruction->operands + 1, mask, &data);
    return move(warp, mask, space, addresses, &data, true) ? SIM_NEXT : SIM_FAULT;
}

// Blocks run on several threads, and an Arm host does not keep their plain loads and stores in order.
static void order_host_accesses(const sim_instruction *instruction) {
    if (instruction->traits & SIM_IS_ATOMIC) {
        atomic_thread_fence(memory_order_acq_rel);
    }
}

static sim_step load(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    sim_step step =
        sim_access_by_space(warp, instruction, mask, &instruction->operands[instruction->count], load_from);
    order_host_accesses(instruction);
    return step;
}

static sim_step load_noncoherent(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    SIM_EACH_LANE(lane, warp->cluster->grid->overlapped ? mask : 0) {
        if (!sim_check_noncoherent(
                warp, lane, sim_lane_address(warp, &instruction->operands[instruction->count], lane))) {
            return SIM_FAULT;
        }
    }
    return load(warp, instruction, mask);
}

static sim_step store(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    order_host_accesses(instruction);
    return sim_access_by_space(warp, instruction, mask, &instruction->operands[0], store_to);
}

static void decode_access(sim_parser *parser, unsigned writes) {
    sim_instruction *instruction = &parser->instruction;
    sim_type type = sim_need_type(parser, SIM_VALUE_TYPES | SIM_BYTE_TYPES);
    sim_space space = sim_take_space(parser);
    unsigned count = 1U << (1 + sim_take_any(parser, "v2 v4 v8"));
    unsigned size = count * sim_types[type].bits / 8;
    if (size > WIDEST_ACCESS ||
        (size == WIDEST_ACCESS && (space > SIM_GLOBAL || parser->module->target < 100))) {
        sim_refuse(parser, "the vector is too wide");
    }
    sim_need_version(parser, size == WIDEST_ACCESS ? 88 : 0);
    instruction->traits |= SIM_IS_COUNTED | (sim_take_ordering(parser) ? SIM_IS_ATOMIC : 0);
    sim_take_any(parser, "weak volatile");
    sim_take_any(parser, writes ? "wb cg cs wt" : "ca cg cs lu cv");
    bool has_policy = sim_take_cache_hints(parser);
    if (writes) {
        sim_bind_address(parser, space, 0);
        sim_bind(parser, type, count, SIM_MAY_BE_WIDER);
        instruction->run = store;
    } else {
        instruction->run = space == SIM_GLOBAL && sim_take(parser, "nc") ? load_noncoherent : load;
        sim_bind(parser, type, count, SIM_WRITE | SIM_MAY_BE_WIDER);
        sim_bind_address(parser, space, 0);
    }
    if (has_policy) {
        sim_bind_source(parser, SIM_B64);
    }
    instruction->type = (uint8_t)type;
    instruction->space = (uint8_t)space;
    instruction->count = (uint16_t)count;
}

static void decode_prefetch(sim_parser *parser, unsigned variant) {
    (void)variant;
    sim_space space = sim_take_space(parser);
    sim_take_cache_hints(parser);
    sim_need_target(parser, sim_take_any(parser, "tensormap L1 L2") == 0 ? 90 : 0);
    sim_bind_address(parser, space, 0);
    parser->instruction.run = sim_do_nothing;
}

const sim_opcode sim_memory_opcodes[] = {
    {"ld", .decode = decode_access, .variant = false}, {"ldu", .decode = decode_access, .variant = false},
    {"st", .decode = decode_access, .variant = true},  {"prefetch", .decode = decode_prefetch},
    {"prefetchu", .decode = decode_prefetch},          {0},
};
