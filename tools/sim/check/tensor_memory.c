// As in race.c, a cell remembers its last write and the reads since then.
//
// An mma or cp has the time of its warp's SIM_TCGEN05 agent, which only a commit makes known. An ld or st is
// UNFINISHED until its wait, and from then on counts as an access of the warp's threads at that time.
#include "check/tensor_memory.h"

#define UNFINISHED UINT32_MAX

static const struct use {
    const char *name;
    bool reads;
    bool writes;
    bool pipelined; // runs after the mma and cp instructions that were issued before it
} uses[] = {
    [SIM_TMEM_LOAD] = {"tcgen05.ld", true, false, false},
    [SIM_TMEM_STORE] = {"tcgen05.st", false, true, false},
    [SIM_TMEM_COPY] = {"tcgen05.cp", false, true, true},
    [SIM_TMEM_READ_A] = {"tcgen05.mma's read of A", true, false, true},
    [SIM_TMEM_READ_SCALES] = {"tcgen05.mma's read of scales", true, false, true},
    [SIM_TMEM_SET_D] = {"tcgen05.mma's write of D", false, true, true},
    [SIM_TMEM_ADD_TO_D] = {"tcgen05.mma's update of D", true, true, true},
    [SIM_TMEM_FREE] = {"tcgen05.dealloc", false, true, false},
};

// One access, as the functions below pass it on.
typedef struct visit {
    sim_warp *warp;
    const sim_block *block;
    sim_tmem_stamp stamp;
    uint32_t band;
    uint32_t column;
} visit;

void sim_tmem_start(sim_block *block) {
    for (uint32_t i = 0; i < block->warps->cluster->warps_per_block; i++) {
        block->warps[i].tmem_user = (sim_tmem_user){0};
    }
    if (block->tmem) {
        block->tmem->allocation_count = block->tmem->relinquished_line = 0;
        block->tmem->largest_next = SIM_TMEM_COLUMNS;
        block->tmem->awaits_peer = NULL;
        block->tmem->peer_came = false;
    }
}

sim_step sim_tmem_check_exit(sim_warp *warp) {
    const sim_tmem *tmem = warp->block->tmem;
    if (!tmem || tmem->allocation_count == 0) {
        return SIM_NEXT;
    }
    return sim_fault(warp, 0, CUDA_ERROR_LAUNCH_FAILED,
                     "leaked tensor memory: the block exits with the %u columns that line %u allocated; free "
                     "them with tcgen05.dealloc",
                     tmem->allocations[0].columns, tmem->allocations[0].line);
}

void sim_tmem_clear(sim_tmem *tmem, const sim_tmem_allocation *allocation) {
    for (uint32_t lane = 0; lane < SIM_TMEM_LANES; lane += 4) {
        memset(&tmem->words[sim_tmem_index(lane, allocation->column)], SMF_SIM_POISON,
               sizeof *tmem->words * 4 * allocation->columns);
    }
    for (uint32_t band = 0; band < SIM_TMEM_BANDS; band++) {
        for (uint32_t i = 0; i < allocation->columns; i++) {
            sim_tmem_cell *cell = &tmem->cells[band][allocation->column + i];
            cell->read_count = 0;
            cell->write = (sim_tmem_stamp){0};
        }
    }
}

static unsigned blamed_lane(const sim_warp *warp, sim_tmem_use use) {
    return uses[use].pipelined ? warp->tmem_user.issuing_lane : 0;
}

SIM_INLINE bool came_before(const visit *now, const sim_tmem_stamp *earlier) {
    const sim_time *known = &now->warp->clock[earlier->agent];
    if (earlier->time <= known->seen) {
        return true;
    }
    if (uses[earlier->use].pipelined) {
        return uses[now->stamp.use].pipelined &&
               (earlier->agent == now->stamp.agent || earlier->time <= known->fenced);
    }
    return earlier->agent == now->warp->agent && earlier->time != UNFINISHED;
}

static const char *cure_for(const sim_tmem_stamp *earlier) {
    if (uses[earlier->use].pipelined) {
        return "follow that with tcgen05.commit, and wait on its mbarrier first";
    }
    if (earlier->time != UNFINISHED) {
        return "a barrier or an mbarrier must follow that warp's tcgen05.wait";
    }
    return earlier->use == SIM_TMEM_LOAD
               ? "tcgen05.wait::ld must come between, and then a barrier for another warp"
               : "tcgen05.wait::st must come between, and then a barrier for another warp";
}

__attribute__((cold)) static bool report_race(const visit *now, const sim_tmem_stamp *earlier) {
    sim_warp *warp = now->warp;
    const sim_warp *other = &warp->cluster->warps[earlier->agent / SIM_AGENTS_PER_WARP];
    sim_fault(
        warp, blamed_lane(warp, now->stamp.use), CUDA_ERROR_LAUNCH_FAILED,
        "tensor-memory race: this %s at lane %u, column %u may overtake the %s at line %u by warp %u%s; %s",
        uses[now->stamp.use].name, now->band * SIM_TMEM_BAND_LANES, now->column, uses[earlier->use].name,
        earlier->line, other->index, other->block == warp->block ? "" : " of the pair's other block",
        cure_for(earlier));
    return false;
}

__attribute__((cold)) static bool report_unwritten(const visit *now) {
    static const char *const cures[SIM_COUNT_OF(uses)] = {
        [SIM_TMEM_LOAD] = "wait for what writes it, and read only that",
        [SIM_TMEM_READ_A] = "store A first, and wait for that",
        [SIM_TMEM_READ_SCALES] =
            "each group of 32 lanes needs a copy of the scales, as tcgen05.cp.warpx4 makes",
        [SIM_TMEM_ADD_TO_D] = "give the first MMA a false enable-input-d, or store zeros"};
    sim_fault(now->warp, blamed_lane(now->warp, now->stamp.use), CUDA_ERROR_LAUNCH_FAILED,
              "unwritten tensor memory: this %s meets lane %u, column %u%s, which was never written; %s",
              uses[now->stamp.use].name, now->band * SIM_TMEM_BAND_LANES, now->column,
              now->block == now->warp->block ? "" : " of the pair's other block", cures[now->stamp.use]);
    return false;
}

// A read takes the place of its agent's last one, or of any that has ended.
static void record_read(const visit *now, sim_tmem_cell *cell) {
    uint32_t at = 0;
    while (at < cell->read_count && at + 1 < SIM_TMEM_READERS && cell->reads[at].agent != now->stamp.agent &&
           cell->reads[at].time > now->warp->clock[cell->reads[at].agent].seen) {
        at++;
    }
    cell->reads[at] = now->stamp;
    cell->read_count += at == cell->read_count;
}

SIM_INLINE bool visit_cell(const visit *now, sim_tmem_cell *cell) {
    const struct use *use = &uses[now->stamp.use];
    if (cell->write.time == 0) {
        if (use->reads) {
            return report_unwritten(now);
        }
    } else if (!came_before(now, &cell->write)) {
        return report_race(now, &cell->write);
    }
    if (!use->writes) {
        record_read(now, cell);
        return true;
    }
    for (uint32_t i = 0; i < cell->read_count; i++) {
        if (!came_before(now, &cell->reads[i])) {
            return report_race(now, &cell->reads[i]);
        }
    }
    if (now->stamp.use != SIM_TMEM_FREE) { // both blocks of a pair check what either frees
        cell->write = now->stamp;
        cell->read_count = 0;
    }
    return true;
}

static bool check_allocated(sim_warp *warp, const sim_tmem *tmem, sim_tmem_region region, sim_tmem_use use) {
    for (uint32_t i = 0; i < tmem->allocation_count; i++) {
        const sim_tmem_allocation *held = &tmem->allocations[i];
        if (region.column >= held->column && region.column + region.columns <= held->column + held->columns) {
            return true;
        }
    }
    sim_fault(warp, blamed_lane(warp, use), CUDA_ERROR_ILLEGAL_ADDRESS,
              "out of bounds: this %s needs columns %u to %u of tensor memory, which no one allocation "
              "holds; count "
              "from the address that tcgen05.alloc gave, and free it last",
              uses[use].name, region.column, region.column + region.columns - 1);
    for (uint32_t i = 0; i < tmem->allocation_count; i++) {
        const sim_tmem_allocation *held = &tmem->allocations[i];
        sim_error_append(&warp->cluster->fault, "; line %u allocated %u to %u", held->line, held->column,
                         held->column + held->columns - 1);
    }
    return false;
}

bool sim_tmem_access(sim_warp *warp, const sim_block *block, sim_tmem_region region, sim_tmem_use use) {
    if (!check_allocated(warp, block->tmem, region, use)) {
        return false;
    }
    visit now = {warp, block,
                 .stamp = {UNFINISHED, warp->current->line, (uint16_t)warp->agent, (uint8_t)use}};
    uint32_t end = region.column + region.columns;
    if (uses[use].pipelined) {
        now.stamp.agent += SIM_TCGEN05;
        now.stamp.time = warp->groups[SIM_TCGEN05].open_time;
    }
    for (uint32_t column = region.column; use <= SIM_TMEM_STORE && column < end; column++) {
        warp->tmem_user.unfinished[use][column / 64] |= UINT64_C(1) << column % 64;
    }
    SIM_EACH_LANE(band, region.bands) {
        for (now.band = band, now.column = region.column; now.column < end; now.column++) {
            if (!visit_cell(&now, &block->tmem->cells[band][now.column])) {
                return false;
            }
        }
    }
    return true;
}

static void finish(const sim_warp *warp, sim_tmem_stamp *stamps, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        if (stamps[i].agent == warp->agent && stamps[i].time == UNFINISHED) {
            stamps[i].time = warp->reached[SIM_THREADS];
        }
    }
}

void sim_tmem_wait(sim_warp *warp, sim_tmem_use use) {
    uint32_t first_band = warp->index % SIM_WARPGROUP_WARPS * 2;
    for (uint32_t word = 0; word < SIM_TMEM_COLUMNS / 64; word++) {
        for (uint64_t *left = &warp->tmem_user.unfinished[use][word]; *left; *left &= *left - 1) {
            for (uint32_t band = first_band; band < first_band + 2; band++) {
                sim_tmem_cell *cell =
                    &warp->block->tmem->cells[band][64 * word + (uint32_t)__builtin_ctzll(*left)];
                use == SIM_TMEM_LOAD ? finish(warp, cell->reads, cell->read_count)
                                     : finish(warp, &cell->write, 1);
            }
        }
    }
}
