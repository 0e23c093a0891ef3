#include "check/counters.h"

enum {
    BANK_ROW = 128,
    BANK_WIDTH = 4
};

static void add_global(const sim_warp *warp, uint64_t bytes, uint64_t sectors, bool writes) {
    smf_sim_counters *counters = sim_counters(warp);
    *(writes ? &counters->global_write_bytes : &counters->global_read_bytes) += bytes;
    *(writes ? &counters->global_write_sectors : &counters->global_read_sectors) += sectors;
}

// The different values of address >> shift among the lanes, and how many there are.
SIM_INLINE unsigned distinct_units(const uint64_t *addresses, uint32_t mask, unsigned shift,
                                   uint64_t *units) {
    unsigned count = 0;
    uint64_t highest = 0;
    SIM_EACH_LANE(lane, mask) {
        uint64_t unit = addresses[lane] >> shift;
        unsigned unsearched = unit > highest ? 0 : count;
        while (unsearched > 0 && units[unsearched - 1] != unit) {
            unsearched--;
        }
        if (unsearched == 0) {
            units[count++] = unit;
            highest = sim_max(highest, unit);
        }
    }
    return count;
}

void sim_count_global(const sim_warp *warp, const uint64_t *addresses, uint32_t mask, uint64_t bytes,
                      bool writes) {
    uint64_t sectors[SIM_LANES];
    add_global(warp, bytes, distinct_units(addresses, mask, (unsigned)__builtin_ctz(SIM_SECTOR), sectors),
               writes);
}

void sim_count_global_run(const sim_warp *warp, uint64_t address, uint64_t bytes, bool writes) {
    add_global(warp, bytes, (address + bytes - 1) / SIM_SECTOR - address / SIM_SECTOR + 1, writes);
}

// Lanes that want different rows of one bank take turns; lanes that want the same bytes share.
static unsigned extra_passes(const uint64_t *addresses, uint32_t mask, unsigned shift) {
    uint32_t seen = 0;
    uint32_t repeated = 0;
    SIM_EACH_LANE(lane, mask) {
        uint32_t column = 1U << (addresses[lane] % BANK_ROW >> shift);
        repeated |= seen & column;
        seen |= column;
    }
    if (!repeated) {
        return 0;
    }
    uint64_t units[SIM_LANES];
    uint8_t rows[SIM_LANES] = {0};
    unsigned most = 1;
    for (unsigned i = distinct_units(addresses, mask, shift, units); i-- > 0;) {
        most = (unsigned)sim_max(most, ++rows[units[i] & ((BANK_ROW >> shift) - 1)]);
    }
    return most - 1;
}

// Wide accesses are served 128 bytes at a time: half a warp for 8 bytes, a quarter for 16.
void sim_count_shared(const sim_warp *warp, const uint64_t *addresses, uint32_t mask, unsigned size) {
    smf_sim_counters *counters = sim_counters(warp);
    unsigned shift = (unsigned)__builtin_ctz((unsigned)sim_max(size, BANK_WIDTH));
    unsigned together = BANK_ROW >> shift;
    counters->shared_requests++;
    for (unsigned first = 0; first < SIM_LANES; first += together) {
        counters->shared_bank_conflicts +=
            extra_passes(addresses, mask & (uint32_t)(sim_low_bits(together) << first), shift);
    }
}

static void add_counters(smf_sim_counters *sum, const smf_sim_counters *part) {
    sum->instructions += part->instructions;
    sum->mma_instructions += part->mma_instructions;
    sum->mma_products += part->mma_products;
    sum->global_read_bytes += part->global_read_bytes;
    sum->global_read_sectors += part->global_read_sectors;
    sum->global_write_bytes += part->global_write_bytes;
    sum->global_write_sectors += part->global_write_sectors;
    sum->shared_requests += part->shared_requests;
    sum->shared_bank_conflicts += part->shared_bank_conflicts;
    sum->local_bytes += part->local_bytes;
    sum->tensor_memory_read_bytes += part->tensor_memory_read_bytes;
    sum->tensor_memory_write_bytes += part->tensor_memory_write_bytes;
}

static bool gather_lines(const sim_kernel *kernel, const sim_pool *pool, uint32_t workers,
                         smf_sim_launch *record) {
    smf_sim_line *lines = malloc((kernel->counted_instructions + 1) * sizeof *lines);
    record->lines = lines;
    for (size_t position = 0; lines && position < kernel->code.count; position++) {
        const sim_instruction *instruction = &kernel->code.items[position];
        smf_sim_line line = {
            instruction->line, instruction->loop_depth, (instruction->traits & SIM_IS_IN_MMA_LOOP) != 0, {0}};
        for (uint32_t i = 0; i < workers; i++) {
            line.counters.instructions += pool->clusters[i]->executed[position];
            if (instruction->traits & SIM_IS_COUNTED) {
                add_counters(&line.counters, &pool->clusters[i]->counters[instruction->target]);
            }
        }
        add_counters(&record->total, &line.counters);
        if (line.loop_depth > 0) {
            add_counters(&record->in_loops, &line.counters);
        }
        if (line.in_mma_loop) {
            add_counters(&record->in_mma_loops, &line.counters);
        }
        if ((instruction->traits & SIM_IS_COUNTED) && line.counters.instructions > 0) {
            lines[record->line_count++] = line;
        }
    }
    return lines != NULL;
}

static void add_traffic(smf_sim_traffic *sums, size_t *count, const sim_traffic *traffic) {
    const sim_allocation *allocation = traffic->allocation;
    size_t at = 0;
    while (at < *count && sums[at].address < allocation->address) {
        at++;
    }
    if (at == *count || sums[at].address != allocation->address) {
        memmove(sums + at + 1, sums + at, ((*count)++ - at) * sizeof *sums);
        sums[at] = (smf_sim_traffic){.address = allocation->address, .size = allocation->size};
    }
    sums[at].read_bytes += traffic->read_bytes;
    sums[at].unique_read_bytes += traffic->new_sectors * SIM_SECTOR;
    sums[at].write_bytes += traffic->write_bytes;
}

static bool gather_traffic(const sim_grid *grid, const sim_pool *pool, uint32_t workers,
                           smf_sim_launch *record) {
    size_t most = 1;
    for (uint32_t i = 0; i < workers; i++) {
        most += pool->clusters[i]->traffic.count;
    }
    smf_sim_traffic *sums = calloc(most, sizeof *sums);
    record->traffic = sums;
    for (uint32_t i = 0; i < workers; i++) {
        for (size_t j = 0; j < pool->clusters[i]->traffic.count; j++) {
            const sim_traffic *traffic = &pool->clusters[i]->traffic.items[j];
            sim_allocation *allocation = traffic->allocation;
            free((void *)atomic_exchange(&allocation->sectors_read, NULL));
            allocation->read_by = traffic->read_bytes ? grid->serial : allocation->read_by;
            allocation->written_by = traffic->write_bytes ? grid->serial : allocation->written_by;
            if (sums) {
                add_traffic(sums, &record->traffic_count, traffic);
            }
        }
    }
    return sums != NULL;
}

bool sim_gather_counters(const sim_grid *grid, const sim_pool *pool, uint32_t workers,
                         smf_sim_launch *record) {
    uint32_t evidence = 0;
    for (uint32_t i = 0; i < workers; i++) {
        evidence |= pool->clusters[i]->rounding_evidence;
    }
    record->rounding = evidence ? (smf_sim_rounding)__builtin_ctz(evidence) : SMF_SIM_ROUNDING_NONE;
    return gather_traffic(grid, pool, workers, record) && gather_lines(grid->kernel, pool, workers, record);
}
