// Bulk copies, plain and through tensor maps (TMA). Like cp.async they move their bytes at once, and
// the race checker keeps everyone from those until the mbarrier's phase or the group is waited for.
#include "isa/isa.h"

#include "check/bounds.h"
#include "check/counters.h"
#include "check/race.h"
#include "machine/tensor_map.h"

enum {
    TENSOR_ALIGNMENT = 128,
    NAN_FILL = 0x7FF7
};

// In sim_instruction.options. The count is the tensor's rank, or 0 for a plain copy.
enum {
    STORES = 1,
    MULTICASTS = 2,
    STAYS_IN_BLOCK = 4,
    SIGNALS_PAIR = 8 // .cta_group::2
};

// One lane's copy, for one block.
typedef struct transfer {
    sim_warp *warp;
    unsigned lane;
    bool stores;
    bool repeats;       // a multicast reads global memory once, however many blocks it feeds
    sim_tensor_map map; // a plain copy is a tensor of one row
    int64_t start[SIM_MAX_RANK];
    uint32_t row_bytes; // in global memory, as is what the mbarrier counts
    uint32_t bytes;
    sim_accessor accessor;
    sim_place place;
} transfer;

static bool read_tensor_map(transfer *copy, uint64_t address) {
    sim_space space = sim_space_of(address);
    sim_span span = {address - sim_window(space), SIM_TENSOR_MAP_SIZE, SIM_TENSOR_MAP_ALIGNMENT};
    if (space == SIM_SHARED || space == SIM_LOCAL) {
        sim_fault(copy->warp, copy->lane, CUDA_ERROR_ILLEGAL_ADDRESS,
                  "a tensor map must be in global or constant memory, or be a __grid_constant__ parameter");
        return false;
    }
    const uint8_t *bytes = space == SIM_GLOBAL ? sim_locate_global(copy->warp, copy->lane, span, false)
                                               : sim_locate_plain(copy->warp, copy->lane, space, span, false);
    if (!bytes) {
        return false;
    }
    space == SIM_GLOBAL ? sim_copy_inverted(&copy->map, bytes, sizeof copy->map)
                        : (void)memcpy(&copy->map, bytes, sizeof copy->map);
    return true;
}

static const char *tensor_problem(const transfer *copy, unsigned rank) {
    const sim_tensor_map *map = &copy->map;
    if (map->checksum != sim_tensor_map_checksum(map)) {
        return "this is not a tensor map that cuTensorMapEncodeTiled made";
    }
    if (map->rank != rank) {
        return "the tensor map has another number of dimensions";
    }
    bool padded = map->granule_bytes < SIM_GRANULE;
    if (padded && copy->stores) {
        return map->value_bits == 4 ? "a map of padded fp4 can only load"
                                    : "the simulator does not store padded fp6";
    }
    if (padded && copy->start[0] % 128) {
        return "misaligned: a box of padded fp4 or fp6 must start at a multiple of 128 values";
    }
    if (copy->start[0] * (map->value_bits ? map->value_bits : 8 * (int64_t)map->strides[0]) %
        (8 * SIM_GRANULE)) {
        return "misaligned: the box does not start at a multiple of 16 bytes";
    }
    for (unsigned axis = 0; copy->stores && axis < rank; axis++) {
        if (copy->start[axis] < 0) {
            return "out of bounds: a tensor store has a negative coordinate";
        }
    }
    bool narrow = map->swizzle && sim_shared_row_bytes(map) != map->swizzle;
    return narrow ? "the simulator does not model a box that is narrower than its swizzle" : NULL;
}

// `operands` are the map and its coordinates.
static bool describe_tensor(transfer *copy, const sim_operand *operands, unsigned rank) {
    if (!read_tensor_map(copy, sim_lane_address(copy->warp, &operands[0], copy->lane))) {
        return false;
    }
    for (unsigned axis = 0; axis < rank; axis++) {
        copy->start[axis] = (int32_t)sim_words(copy->warp, &operands[1 + axis])[copy->lane];
    }
    const char *problem = tensor_problem(copy, rank);
    if (problem) {
        sim_fault(copy->warp, copy->lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "%s", problem);
        return false;
    }
    // A GPU fails only now and then, and other compilers' launchers leave the bit set, so this only warns.
    if (copy->map.needs_workaround && copy->map.flags & SIM_MAP_BLACKWELL_BIT) {
        sim_warn(
            copy->warp,
            "this tensor map lacks the workaround for a Blackwell driver bug: its tensor is not dense and "
            "spans under 128 KiB, so a GPU may report an illegal address; after encoding it, clear bit 21 "
            "of its second 64-bit word");
    }
    if (copy->map.value_bits) {
        copy->start[0] = copy->start[0] * copy->map.value_bits / 8;
    }
    copy->row_bytes = copy->map.box[0] * (uint32_t)copy->map.strides[0];
    uint64_t bytes = copy->row_bytes;
    for (unsigned axis = 1; axis < rank; axis++) {
        bytes *= copy->map.box[axis];
    }
    copy->bytes = (uint32_t)sim_min(bytes, UINT32_MAX);
    return true;
}

static bool describe_plain(transfer *copy, const sim_operand *address, const sim_operand *size) {
    copy->bytes = copy->row_bytes = sim_words(copy->warp, size)[copy->lane];
    copy->map = (sim_tensor_map){.address = sim_lane_address(copy->warp, address, copy->lane),
                                 .strides = {1},
                                 .last_index = {copy->bytes - 1},
                                 .rank = 1,
                                 .granule_bytes = SIM_GRANULE};
    if (copy->bytes == 0 || copy->bytes % SIM_GRANULE) {
        sim_fault(copy->warp, copy->lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                  "misaligned: a bulk copy of %u bytes, not a multiple of 16", copy->bytes);
        return false;
    }
    return true;
}

// The part of a row of the box that lies inside the tensor: bytes [first, end), at `bytes`.
typedef struct row_part {
    uint32_t first, end;
    uint8_t *bytes;
} row_part;

static bool locate_row(const transfer *copy, uint32_t row, row_part *part) {
    const sim_tensor_map *map = &copy->map;
    *part = (row_part){0};
    uint64_t address = map->address;
    for (unsigned axis = 1; axis < map->rank; axis++) {
        int64_t index = copy->start[axis] + (int64_t)(row % map->box[axis]) * map->steps[axis];
        if (index < 0 || index > map->last_index[axis]) {
            return true;
        }
        address += (uint64_t)index * map->strides[axis];
        row /= map->box[axis];
    }
    int64_t start = copy->start[0] * (int64_t)map->strides[0];
    int64_t first = start < 0 ? -start : 0;
    int64_t end = ((int64_t)map->last_index[0] + 1) * (int64_t)map->strides[0] - start;
    end = end < copy->row_bytes ? end : copy->row_bytes;
    if (first >= end) {
        return true;
    }
    sim_span span = {address + (uint64_t)(start + first), (uint32_t)(end - first), SIM_GRANULE};
    *part = (row_part){(uint32_t)first, (uint32_t)end,
                       sim_locate_global(copy->warp, copy->lane, span, copy->stores)};
    if (part->bytes && copy->repeats) {
        copy->warp->cluster->recent_traffic->read_bytes -= span.size;
    } else if (part->bytes) {
        sim_count_global_run(copy->warp, span.address, span.size, copy->stores);
    }
    return part->bytes != NULL;
}

static bool move_granule(const transfer *copy, const row_part *part, uint32_t in_row, uint32_t offset) {
    sim_block *block = copy->place.block;
    uint32_t unpadded = (uint32_t)sim_min(copy->map.granule_bytes, SIM_GRANULE);
    uint32_t inside =
        in_row >= part->first && in_row < part->end ? (uint32_t)sim_min(part->end - in_row, unpadded) : 0;
    uint8_t *global = inside ? part->bytes + (in_row - part->first) : NULL;
    if (copy->stores) {
        sim_copy_inverted(global, block->shared + offset, inside);
        return sim_shared_check_read(&copy->accessor, copy->lane, block, offset, SIM_GRANULE);
    }
    uint16_t data[SIM_GRANULE / 2];
    if (inside == SIM_GRANULE) {
        sim_copy_inverted(data, global, SIM_GRANULE);
    } else {
        for (size_t i = 0; i < SIM_COUNT_OF(data); i++) {
            data[i] = copy->map.fills_nan ? NAN_FILL : 0;
        }
        sim_copy_inverted(data, global, inside);
        memset((uint8_t *)data + unpadded, SMF_SIM_POISON, SIM_GRANULE - unpadded);
    }
    return sim_shared_write(&copy->accessor, copy->lane, block, offset, data, SIM_GRANULE);
}

static bool move_box(transfer *copy, uint64_t shared_address) {
    uint32_t alignment = copy->warp->current->count ? TENSOR_ALIGNMENT : SIM_GRANULE;
    // A swizzle keeps each chunk within its own row, so the box's bytes are all that is touched.
    uint32_t step = copy->map.granule_bytes;
    sim_span span = {shared_address, copy->bytes / step * SIM_GRANULE, alignment};
    copy->place = sim_locate_shared(copy->warp, copy->lane, span);
    if (!copy->place.block) {
        return false;
    }
    for (uint32_t row = 0, offset = copy->place.offset; row < copy->bytes / copy->row_bytes; row++) {
        row_part part;
        if (!locate_row(copy, row, &part)) {
            return false;
        }
        for (uint32_t in_row = 0; in_row < copy->row_bytes; in_row += step, offset += SIM_GRANULE) {
            if (!move_granule(copy, &part, in_row,
                              sim_swizzle(offset, copy->map.swizzle, copy->map.swizzle_atom, 0))) {
                return false;
            }
        }
    }
    return true;
}

// The bit of a rank in which the mbarrier's block may differ from the destination's.
static uint32_t pair_bit(const sim_instruction *instruction) {
    return instruction->options & SIGNALS_PAIR ? 1 : 0;
}

static bool load_into(transfer *copy, uint64_t destination, uint64_t mbarrier_address) {
    uint32_t rank = sim_rank_of(copy->warp, destination);
    if ((rank ^ sim_rank_of(copy->warp, mbarrier_address)) > pair_bit(copy->warp->current) ||
        (rank != copy->warp->block->rank && (copy->warp->current->options & STAYS_IN_BLOCK))) {
        sim_fault(
            copy->warp, copy->lane, CUDA_ERROR_ILLEGAL_ADDRESS,
            "a bulk copy's destination and mbarrier must be in one block, or with .cta_group::2 in one pair; "
            "with .shared::cta, the destination is the thread's own");
        return false;
    }
    sim_mbarrier *mbarrier = sim_mbarrier_at(copy->warp, copy->lane, mbarrier_address);
    if (!mbarrier) {
        return false;
    }
    mbarrier->copies_until = mbarrier->phase + 1;
    copy->accessor = sim_access_through(copy->warp, mbarrier);
    return move_box(copy, destination) &&
           sim_mbarrier_update(copy->warp, copy->lane, mbarrier, 0, -(int64_t)copy->bytes) == SIM_NEXT;
}

// The operands are the destination, the source (with coordinates or a size), the mbarrier and the blocks.
static bool load_lane(sim_warp *warp, const sim_instruction *instruction, unsigned lane) {
    const sim_operand *operands = instruction->operands;
    unsigned rank = instruction->count;
    transfer copy = {.warp = warp, .lane = lane};
    if (!(rank ? describe_tensor(&copy, &operands[1], rank)
               : describe_plain(&copy, &operands[1], &operands[2]))) {
        return false;
    }
    const sim_operand *rest = &operands[2 + (rank ? rank : 1)];
    uint64_t destination = sim_lane_address(warp, &operands[0], lane);
    uint64_t mbarrier = sim_lane_address(warp, &rest[0], lane);
    if (!(instruction->options & MULTICASTS)) {
        return load_into(&copy, destination, mbarrier);
    }
    uint32_t blocks = sim_words(warp, &rest[1])[lane];
    bool ok = sim_check_multicast(warp, lane, blocks);
    SIM_EACH_LANE(block, blocks) {
        uint32_t signalled =
            (block & ~pair_bit(instruction)) | (sim_rank_of(warp, mbarrier) & pair_bit(instruction));
        ok = ok && load_into(&copy, sim_in_block(destination, block), sim_in_block(mbarrier, signalled));
        copy.repeats = true;
    }
    return ok;
}

// The operands are the destination (with any coordinates), the source and any size.
static bool store_lane(sim_warp *warp, const sim_instruction *instruction, unsigned lane) {
    const sim_operand *operands = instruction->operands;
    unsigned rank = instruction->count;
    transfer copy = {.warp = warp,
                     .lane = lane,
                     .stores = true,
                     .accessor = sim_access_by(warp, SIM_BULK_STORE, 1U << lane)};
    return (rank ? describe_tensor(&copy, &operands[0], rank)
                 : describe_plain(&copy, &operands[0], &operands[2])) &&
           move_box(&copy, sim_lane_address(warp, &operands[1 + rank], lane));
}

static sim_step bulk_copy(sim_warp *warp, const sim_instruction *instruction, uint32_t mask) {
    SIM_EACH_LANE(lane, mask) {
        if (!(instruction->options & STORES ? store_lane : load_lane)(warp, instruction, lane)) {
            return SIM_FAULT;
        }
    }
    return SIM_NEXT;
}

static void bind_size(sim_parser *parser) {
    if (parser->instruction.count == 0) {
        sim_bind_source(parser, SIM_U32);
    }
}

static void bind_global(sim_parser *parser) {
    sim_need(parser, "global");
    sim_bind_address(parser, parser->instruction.count ? SIM_GENERIC : SIM_GLOBAL, parser->instruction.count);
}

static void decode_load(sim_parser *parser) {
    sim_need(parser, "mbarrier::complete_tx::bytes");
    bool own_block = sim_need_any(parser, "shared::cluster shared::cta") == 1;
    sim_need_version(parser, own_block ? 86 : 80);
    parser->instruction.options = own_block ? STAYS_IN_BLOCK : 0;
    sim_bind_address(parser, SIM_SHARED, 0);
    bind_global(parser);
    bind_size(parser);
    sim_bind_address(parser, SIM_SHARED, 0);
    if (!own_block && sim_take(parser, "multicast::cluster")) {
        parser->instruction.options = MULTICASTS;
        sim_bind_source(parser, SIM_B16);
    }
    int group = parser->instruction.count ? sim_take_any(parser, "cta_group::1 cta_group::2") : -1;
    if (group >= 0) {
        sim_need_tcgen05(parser);
        parser->instruction.options |= group ? SIGNALS_PAIR : 0;
    }
}

void sim_decode_bulk(sim_parser *parser) {
    sim_instruction *instruction = &parser->instruction;
    sim_need_target(parser, 90);
    if (sim_decode_group(parser, SIM_BULK_STORE)) {
        return;
    }
    if (sim_take(parser, "tensor")) {
        instruction->count = (uint16_t)(1 + sim_need_any(parser, "1d 2d 3d 4d 5d"));
        sim_take(parser, "tile");
        sim_refuse_any(parser, "tile::gather4 tile::scatter4 im2col im2col::w im2col::w::128 im2col_no_offs");
    }
    instruction->traits |= SIM_IS_COUNTED;
    instruction->run = bulk_copy;
    if (sim_take(parser, "prefetch")) {
        sim_need(parser, "L2");
        bind_global(parser);
        bind_size(parser);
        instruction->run = sim_do_nothing;
    } else if (sim_take(parser, "bulk_group")) {
        sim_need(parser, "shared::cta");
        instruction->options = STORES;
        bind_global(parser);
        sim_bind_address(parser, SIM_SHARED, 0);
        bind_size(parser);
    } else {
        decode_load(parser);
    }
    if (sim_take(parser, "L2::cache_hint")) {
        sim_bind_source(parser, SIM_B64);
    }
}
