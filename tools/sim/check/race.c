// A cell remembers its last write and, since then, the last read of each reader. A granule has one
// cell until a narrower access splits it into four, and those into four again.
//
// A write of the value that is already there cannot change what anyone reads. It is kept as a read
// with the mark SILENT: a later write must come after it, and a later read may come after it instead
// of after the real write.
#include "check/race.h"

#include "check/clock.h"

// A stamp is instruction, lane, SILENT, agent and time, from the top bit down.
enum {
    AGENT_BITS = 11,
    AGENT_SHIFT = SIM_TIME_BITS,
    LANE_BITS = 6,
    LANE_SHIFT = 40,
    INSTRUCTION_SHIFT = 46
};
#define SILENT (UINT64_C(1) << (AGENT_SHIFT + AGENT_BITS))
#define LANE_MASK (((UINT64_C(1) << LANE_BITS) - 1) << LANE_SHIFT)
#define MIXED_LANES 33U  // in place of a lane
#define SPLIT UINT64_MAX // in place of a write

_Static_assert(SIM_MAX_CLUSTER *(SIM_MAX_WARPS *SIM_AGENTS_PER_WARP + SIM_MAX_MBARRIERS) <= 1 << AGENT_BITS,
               "agents must fit in a stamp");
_Static_assert(INSTRUCTION_SHIFT + SIM_INSTRUCTION_BITS == 64, "instructions must fit in a stamp");

// One access, as the functions below pass it on.
typedef struct visit {
    const sim_accessor *by;
    sim_warp *warp;
    sim_block *block;
    unsigned lane;
} visit;

SIM_INLINE uint32_t time_of(uint64_t stamp) {
    return (uint32_t)(stamp & sim_low_bits(SIM_TIME_BITS));
}

SIM_INLINE uint32_t agent_of(uint64_t stamp) {
    return (uint32_t)(stamp >> AGENT_SHIFT & sim_low_bits(AGENT_BITS));
}

SIM_INLINE unsigned lane_of(uint64_t stamp) {
    return (unsigned)(stamp >> LANE_SHIFT & sim_low_bits(LANE_BITS));
}

static const sim_instruction *instruction_of(const sim_warp *warp, uint64_t stamp) {
    return &warp->cluster->code[stamp >> INSTRUCTION_SHIFT];
}

// SIM_AGENTS_PER_WARP for an mbarrier.
SIM_INLINE unsigned kind_of(const sim_warp *warp, uint64_t stamp) {
    bool is_warp = agent_of(stamp) < warp->cluster->warp_count * SIM_AGENTS_PER_WARP;
    return is_warp ? agent_of(stamp) % SIM_AGENTS_PER_WARP : SIM_AGENTS_PER_WARP;
}

static sim_accessor make_accessor(sim_warp *warp, uint32_t agent, uint32_t time, bool asynchronous,
                                  bool async_proxy) {
    uint64_t position = (uint64_t)(warp->current - warp->cluster->code);
    uint64_t stamp = position << INSTRUCTION_SHIFT | (uint64_t)agent << AGENT_SHIFT | time_of(time);
    return (sim_accessor){warp, stamp, warp->index * SIM_READERS_PER_WARP + asynchronous, asynchronous,
                          async_proxy};
}

sim_accessor sim_access_by(sim_warp *warp, sim_agent_kind kind, uint32_t lanes) {
    uint32_t time = kind == SIM_THREADS ? warp->reached[kind] : sim_groups_issue(&warp->groups[kind], lanes);
    return make_accessor(warp, warp->agent + kind, time, kind != SIM_THREADS, kind >= SIM_WGMMA);
}

sim_accessor sim_access_through(sim_warp *warp, const sim_mbarrier *mbarrier) {
    return make_accessor(warp, mbarrier->agent, mbarrier->phase + 1, true, true);
}

SIM_INLINE bool came_before(const visit *now, uint64_t stamp) {
    const sim_warp *warp = now->warp;
    if (time_of(stamp) <= warp->clock[agent_of(stamp)].seen) {
        return true;
    }
    uint32_t kind = agent_of(stamp) - warp->agent;
    unsigned lane = lane_of(stamp);
    return kind < SIM_AGENTS_PER_WARP && time_of(stamp) <= warp->reached[kind] &&
           (lane == now->lane || lane == SIM_WHOLE_WARP || now->lane == SIM_WHOLE_WARP);
}

SIM_INLINE uint64_t *read_stamp(const sim_block *block, unsigned reader, uint32_t cell) {
    return &block->reads[reader * sim_shadow_cells(block) + cell];
}

SIM_INLINE uint32_t first_child(const sim_block *block, uint32_t cell) {
    return block->granules + 4 * cell;
}

// A cell's size in bytes, and where those bytes are.
static uint32_t extent_of(const sim_block *block, uint32_t cell, uint32_t *offset) {
    uint32_t size = SIM_GRANULE;
    for (uint32_t level_cells = block->granules; cell >= level_cells; level_cells *= 4) {
        cell -= level_cells;
        size /= 4;
    }
    *offset = cell * size;
    return size;
}

__attribute__((cold)) static bool report_conflict(const visit *now, uint32_t cell, bool writes,
                                                  uint64_t earlier, bool earlier_wrote) {
    static const char *const waits[] = {[SIM_CP_ASYNC] = "cp.async",
                                        [SIM_WGMMA] = "wgmma",
                                        [SIM_BULK_STORE] = "bulk store",
                                        [SIM_AGENTS_PER_WARP] = "TMA or bulk copy"};
    sim_warp *warp = now->warp;
    uint32_t offset = 0;
    extent_of(now->block, cell, &offset);
    const char *action = writes ? "write" : "read";
    const char *earlier_action = earlier_wrote || (earlier & SILENT) ? "write" : "read";
    uint32_t line = instruction_of(warp, earlier)->line;
    unsigned kind = kind_of(warp, earlier);
    if (kind == SIM_TCGEN05 && (instruction_of(warp, earlier)->traits & SIM_IS_TCGEN05)) {
        sim_fault(
            warp, now->lane, CUDA_ERROR_LAUNCH_FAILED,
            "shared-memory race: %s at 0x%x while the tcgen05.%s at line %u may still read it; follow that "
            "with tcgen05.commit, and wait on its mbarrier first",
            action, offset, instruction_of(warp, earlier)->traits & SIM_IS_MMA ? "mma" : "cp", line);
        return false;
    }
    if (kind != SIM_THREADS) {
        sim_fault(warp, now->lane, CUDA_ERROR_LAUNCH_FAILED,
                  "shared-memory race: %s at 0x%x before the wait for the %s at line %u, which may still %s "
                  "it (or before a barrier after that wait)",
                  action, offset, waits[kind], line, earlier_action);
        return false;
    }
    const sim_warp *other = &warp->cluster->warps[agent_of(earlier) / SIM_AGENTS_PER_WARP];
    sim_fault(warp, now->lane, CUDA_ERROR_LAUNCH_FAILED,
              "shared-memory race: no barrier orders this %s at 0x%x and the %s at line %u by warp %u",
              action, offset, earlier_action, line, other->index);
    if (lane_of(earlier) < SIM_LANES) {
        sim_error_append(&warp->cluster->fault, ", lane %u", lane_of(earlier));
    }
    if (other->block != warp->block) {
        sim_error_append(&warp->cluster->fault, " of the cluster's block %u", other->block->rank);
    }
    return false;
}

static bool both_atomic(const visit *now, uint64_t earlier) {
    return now->warp->current->traits & instruction_of(now->warp, earlier)->traits & SIM_IS_ATOMIC;
}

__attribute__((cold)) static bool report_missing_fence(const visit *now, uint64_t write) {
    const sim_instruction *writer = instruction_of(now->warp, write);
    if (writer->traits & (SIM_IS_MBARRIER_INIT | SIM_IS_TMEM_ALLOC)) {
        return true;
    }
    // Other compilers' kernels do this, and it works on today's hardware.
    uint32_t reader = now->warp->current->traits;
    if (kind_of(now->warp, write) == SIM_CP_ASYNC && (reader & (SIM_IS_WGMMA | SIM_IS_TCGEN05))) {
        sim_warn(now->warp, "%s reads what cp.async wrote with no fence.proxy.async between",
                 reader & SIM_IS_WGMMA ? "wgmma" : "tcgen05");
        return true;
    }
    sim_fault(now->warp, now->lane, CUDA_ERROR_LAUNCH_FAILED,
              "missing proxy fence: no fence.proxy.async comes between the write to shared memory at line %u "
              "and this access",
              writer->line);
    return false;
}

SIM_INLINE bool check_proxy(const visit *now, uint64_t write) {
    return !now->by->async_proxy || time_of(write) <= now->warp->clock[agent_of(write)].fenced ||
           kind_of(now->warp, write) == SIM_AGENTS_PER_WARP || report_missing_fence(now, write);
}

static bool holds_tmem_address(const visit *now, uint32_t index) {
    uint64_t write = now->block->cells[index].write;
    return write && (instruction_of(now->warp, write)->traits & SIM_IS_TMEM_ALLOC);
}

// A barrier alone does not keep TMA from overtaking a thread's loads. Triton relies on it all the same for
// the word that tcgen05.alloc wrote.
static bool check_reads_fenced(const visit *now, uint32_t index) {
    for (uint64_t readers = now->block->cells[index].readers; readers; readers &= readers - 1) {
        uint64_t stamp = *read_stamp(now->block, (unsigned)__builtin_ctzll(readers), index);
        if (kind_of(now->warp, stamp) == SIM_THREADS &&
            time_of(stamp) > now->warp->clock[agent_of(stamp)].fenced && !holds_tmem_address(now, index)) {
            sim_fault(now->warp, now->lane, CUDA_ERROR_LAUNCH_FAILED,
                      "missing proxy fence: no fence.proxy.async comes between the read of shared memory at "
                      "line %u "
                      "and this write",
                      instruction_of(now->warp, stamp)->line);
            return false;
        }
    }
    return true;
}

SIM_INLINE void record_read(const visit *now, uint32_t index, uint64_t mark) {
    sim_cell *cell = &now->block->cells[index];
    uint64_t *stamp = read_stamp(now->block, now->by->reader, index);
    uint64_t bit = UINT64_C(1) << now->by->reader;
    unsigned lane = now->lane >= SIM_SEVERAL_LANES ? MIXED_LANES : now->lane;
    if (lane != SIM_WHOLE_WARP && (cell->readers & bit) && lane_of(*stamp) != lane &&
        lane_of(*stamp) != SIM_WHOLE_WARP && time_of(*stamp) > now->warp->clock[agent_of(*stamp)].seen) {
        lane = MIXED_LANES;
    }
    cell->readers |= bit;
    *stamp = now->by->stamp | mark | (uint64_t)lane << LANE_SHIFT;
}

// A read that does not come after the cell's write is still safe after a silent write.
static bool read_unordered(const visit *now, uint32_t index) {
    const sim_cell *cell = &now->block->cells[index];
    visit as_warp = *now;
    as_warp.lane = SIM_WHOLE_WARP;
    for (uint64_t readers = cell->readers; readers; readers &= readers - 1) {
        uint64_t stamp = *read_stamp(now->block, (unsigned)__builtin_ctzll(readers), index);
        if ((stamp & SILENT) && came_before(lane_of(stamp) == MIXED_LANES ? &as_warp : now, stamp)) {
            record_read(now, index, SILENT);
            return true;
        }
    }
    return both_atomic(now, cell->write) || report_conflict(now, index, false, cell->write, true);
}

SIM_INLINE bool read_whole_cell(const visit *now, uint32_t index) {
    uint64_t write = now->block->cells[index].write;
    if (!came_before(now, write)) {
        return read_unordered(now, index);
    }
    record_read(now, index, 0);
    return check_proxy(now, write);
}

static bool read_split_cell(const visit *now, uint32_t index) {
    const sim_block *block = now->block;
    bool ok = true;
    for (uint32_t child = first_child(block, index); child < first_child(block, index + 1); child++) {
        if (block->cells[child].write != SPLIT) {
            ok &= read_whole_cell(now, child);
            continue;
        }
        for (uint32_t byte = first_child(block, child); byte < first_child(block, child + 1); byte++) {
            ok &= read_whole_cell(now, byte);
        }
    }
    return ok;
}

SIM_INLINE bool read_cell(const visit *now, uint32_t index) {
    return now->block->cells[index].write == SPLIT ? read_split_cell(now, index)
                                                   : read_whole_cell(now, index);
}

// The stamp of an access to the cell that a write now would race with, or 0.
SIM_INLINE uint64_t find_conflict(const visit *now, uint32_t index) {
    const sim_cell *cell = &now->block->cells[index];
    if (!came_before(now, cell->write) && !both_atomic(now, cell->write)) {
        return cell->write;
    }
    for (uint64_t readers = cell->readers; readers; readers &= readers - 1) {
        uint64_t stamp = *read_stamp(now->block, (unsigned)__builtin_ctzll(readers), index);
        if (!came_before(now, stamp) && !both_atomic(now, stamp)) {
            return stamp;
        }
    }
    return 0;
}

// An asynchronous write must be waited for even if it brings nothing new, so it is silent only
// where it would otherwise be a race.
SIM_INLINE bool write_whole_cell(const visit *now, uint32_t index, uint8_t *bytes, const uint8_t *data,
                                 uint32_t size) {
    sim_cell *cell = &now->block->cells[index];
    uint64_t conflict = find_conflict(now, index);
    if ((conflict || !now->by->asynchronous) && memcmp(bytes, data, size) == 0) {
        record_read(now, index, SILENT);
        return true;
    }
    if (conflict) {
        return report_conflict(now, index, true, conflict, conflict == cell->write);
    }
    bool ok = check_proxy(now, cell->write) && (!now->by->async_proxy || check_reads_fenced(now, index));
    *cell = (sim_cell){now->by->stamp | (uint64_t)now->lane << LANE_SHIFT, 0};
    memcpy(bytes, data, size);
    return ok;
}

// Makes a split cell whole again if its parts have all just been written.
static void rejoin(const sim_block *block, uint32_t index) {
    const sim_cell *children = &block->cells[first_child(block, index)];
    bool alike = children[0].write != SPLIT;
    for (unsigned i = 0; i < 4; i++) {
        alike &= children[i].write == children[0].write && children[i].readers == 0;
    }
    if (alike) {
        block->cells[index] = children[0];
    }
}

static bool write_word(const visit *now, uint32_t index, uint8_t *bytes, const uint8_t *data) {
    if (now->block->cells[index].write != SPLIT) {
        return write_whole_cell(now, index, bytes, data, 4);
    }
    bool ok = true;
    for (uint32_t i = 0; i < 4; i++) {
        ok &= write_whole_cell(now, first_child(now->block, index) + i, bytes + i, data + i, 1);
    }
    rejoin(now->block, index);
    return ok;
}

SIM_INLINE bool write_granule(const visit *now, uint32_t index, uint8_t *bytes, const uint8_t *data) {
    if (now->block->cells[index].write != SPLIT) {
        return write_whole_cell(now, index, bytes, data, SIM_GRANULE);
    }
    bool ok = true;
    for (size_t i = 0; i < 4; i++) {
        ok &= write_word(now, first_child(now->block, index) + (uint32_t)i, bytes + 4 * i, data + 4 * i);
    }
    rejoin(now->block, index);
    return ok;
}

static void split(const sim_block *block, uint32_t index) {
    sim_cell *cell = &block->cells[index];
    for (uint32_t child = first_child(block, index); child < first_child(block, index + 1); child++) {
        block->cells[child] = *cell;
        for (uint64_t readers = cell->readers; readers; readers &= readers - 1) {
            unsigned reader = (unsigned)__builtin_ctzll(readers);
            *read_stamp(block, reader, child) = *read_stamp(block, reader, index);
        }
    }
    cell->write = SPLIT;
}

// The first of the cells that an access covers exactly, and their size.
SIM_INLINE uint32_t cells_for(const sim_block *block, uint32_t offset, uint32_t size, uint32_t *cell_size) {
    uint32_t index = offset / SIM_GRANULE;
    for (*cell_size = SIM_GRANULE; size < *cell_size;) {
        if (block->cells[index].write != SPLIT) {
            split(block, index);
        }
        index = first_child(block, index) + (*cell_size == SIM_GRANULE ? offset / 4 : offset) % 4;
        *cell_size /= 4;
    }
    return index;
}

bool sim_shared_check_read(const sim_accessor *accessor, unsigned lane, sim_block *block, uint32_t offset,
                           uint32_t size) {
    const visit now = {accessor, accessor->warp, block, lane};
    uint32_t cell_size = 0;
    uint32_t index = cells_for(block, offset, size, &cell_size);
    bool ok = true;
    for (uint32_t done = 0; done < size; done += cell_size) {
        ok &= read_cell(&now, index++);
    }
    return ok;
}

bool sim_shared_write(const sim_accessor *accessor, unsigned lane, sim_block *block, uint32_t offset,
                      const void *data, uint32_t size) {
    const visit now = {accessor, accessor->warp, block, lane};
    uint32_t cell_size = 0;
    uint32_t index = cells_for(block, offset, size, &cell_size);
    bool ok = true;
    for (uint32_t done = 0; done < size; done += cell_size, index++) {
        uint8_t *bytes = block->shared + offset + done;
        const uint8_t *part = (const uint8_t *)data + done;
        if (cell_size == SIM_GRANULE) {
            ok &= write_granule(&now, index, bytes, part);
        } else {
            ok &= cell_size == 4 ? write_word(&now, index, bytes, part)
                                 : write_whole_cell(&now, index, bytes, part, 1);
        }
    }
    return ok;
}

// Most of a kernel's accesses come here, so the usual case has a loop of its own.
bool sim_shared_read_rows(const sim_accessor *accessor, sim_block *block, const uint32_t *offsets,
                          unsigned count, void *rows) {
    const visit now = {accessor, accessor->warp, block, SIM_WHOLE_WARP};
    const uint64_t stamp = accessor->stamp | (uint64_t)SIM_WHOLE_WARP << LANE_SHIFT;
    const uint64_t reader = UINT64_C(1) << accessor->reader;
    const uint8_t *shared = now.block->shared;
    uint64_t *stamps = read_stamp(now.block, accessor->reader, 0);
    sim_cell *cells = now.block->cells;
    uint64_t cleared = 0; // the last write found to be safe, without its lane; rows tend to share one
    bool ok = true;
    for (size_t i = 0; i < count; i++) {
        uint32_t index = offsets[i] / SIM_GRANULE;
        uint64_t write = cells[index].write;
        memcpy((uint8_t *)rows + i * SIM_GRANULE, shared + offsets[i], SIM_GRANULE);
        if ((write & ~LANE_MASK) == cleared) {
            cells[index].readers |= reader;
            stamps[index] = stamp;
        } else {
            ok &= read_cell(&now, index);
            cleared = write != SPLIT && came_before(&now, write) ? write & ~LANE_MASK : cleared;
        }
    }
    return ok;
}
