#include "check/bounds.h"

static const char *const space_names[] = {[SIM_GLOBAL] = "global",
                                          [SIM_SHARED] = "shared",
                                          [SIM_LOCAL] = "local",
                                          [SIM_PARAM] = "parameter",
                                          [SIM_CONST] = "constant"};

static bool check_alignment(sim_warp *warp, unsigned lane, sim_space space, sim_span span) {
    if (span.address & (span.alignment - 1)) {
        sim_fault(warp, lane, CUDA_ERROR_MISALIGNED_ADDRESS,
                  "misaligned: the %s address 0x%llx is not a multiple of %u", space_names[space],
                  (unsigned long long)span.address, span.alignment);
        return false;
    }
    return true;
}

static bool check_range(sim_warp *warp, unsigned lane, sim_space space, sim_span span, uint64_t start,
                        uint64_t size) {
    uint64_t offset = span.address - start;
    if (offset >= size || span.size > size - offset) {
        sim_fault(warp, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
                  "out of bounds: %u bytes at offset %lld of %llu bytes of %s memory", span.size,
                  (long long)offset, (unsigned long long)size, space_names[space]);
        return false;
    }
    return check_alignment(warp, lane, space, span);
}

sim_place sim_locate_shared_slowly(sim_warp *warp, unsigned lane, sim_span span) {
    sim_block *block = warp->block;
    uint64_t rank = span.address >> SIM_RANK_SHIFT;
    if (rank < warp->cluster->block_count) {
        block = &warp->cluster->blocks[rank];
        span.address &= sim_low_bits(SIM_RANK_SHIFT);
    }
    if (block->running_warps == 0) {
        sim_fault(warp, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
                  "access to the shared memory of the cluster's block %u, which has exited", block->rank);
        return (sim_place){0};
    }
    bool ok =
        check_range(warp, lane, SIM_SHARED, span, SIM_SHARED_START, block->shared_end - SIM_SHARED_START);
    return (sim_place){ok ? block : NULL, (uint32_t)span.address};
}

bool sim_check_multicast(sim_warp *warp, unsigned lane, uint32_t blocks) {
    if (blocks >> warp->cluster->block_count) {
        sim_fault(warp, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
                  "out of bounds: the multicast mask 0x%x in a cluster of %u", blocks,
                  warp->cluster->block_count);
        return false;
    }
    return true;
}

// Workers share one bitmap for each allocation; whoever comes first makes it.
static _Atomic(uint64_t) *sector_bitmap(sim_allocation *allocation) {
    _Atomic(uint64_t) *bitmap = atomic_load(&allocation->sectors_read);
    if (bitmap) {
        return bitmap;
    }
    _Atomic(uint64_t) *made = calloc(allocation->size / SIM_SECTOR / 64 + 1, sizeof *made);
    if (made && !atomic_compare_exchange_strong(&allocation->sectors_read, &bitmap, made)) {
        free((void *)made);
        return bitmap;
    }
    return made;
}

static sim_traffic *traffic_of(sim_cluster *cluster, sim_allocation *allocation) {
    for (size_t i = 0; i < cluster->traffic.count; i++) {
        if (cluster->traffic.items[i].allocation == allocation) {
            return &cluster->traffic.items[i];
        }
    }
    sim_traffic *traffic = SIM_APPEND(cluster->traffic);
    if (traffic) {
        *traffic = (sim_traffic){.allocation = allocation, .sectors_read = sector_bitmap(allocation)};
    }
    return traffic && traffic->sectors_read ? traffic : NULL;
}

// Another warp's griddepcontrol.wait counts once a barrier lies between.
static bool has_met_dependency(sim_warp *warp) {
    const sim_cluster *cluster = warp->cluster;
    for (uint32_t i = 0; i < cluster->warp_count && warp->dependency_met_at == UINT32_MAX; i++) {
        if (cluster->warps[i].dependency_met_at <= warp->clock[cluster->warps[i].agent].seen) {
            warp->dependency_met_at = warp->reached[SIM_THREADS];
        }
    }
    return warp->dependency_met_at != UINT32_MAX;
}

bool sim_check_noncoherent(sim_warp *warp, unsigned lane, uint64_t address) {
    const sim_grid *grid = warp->cluster->grid;
    const sim_allocation *allocation = sim_heap_nearest(grid->heap, address);
    if (!grid->overlapped || !allocation || allocation->written_by != grid->overlapped) {
        return true;
    }
    sim_fault(
        warp, lane, CUDA_ERROR_LAUNCH_FAILED,
        "ld.global.nc (__ldg) of an allocation that the previous launch may have written since this one "
        "started; griddepcontrol.wait does not order such a load");
    return false;
}

static bool check_dependency(sim_warp *warp, unsigned lane, const sim_allocation *allocation, bool writes) {
    uint64_t earlier = warp->cluster->grid->overlapped;
    if (has_met_dependency(warp) ||
        (allocation->written_by != earlier && !(writes && allocation->read_by == earlier))) {
        return true;
    }
    sim_fault(warp, lane, CUDA_ERROR_LAUNCH_FAILED,
              "%s before griddepcontrol.wait of an allocation that the previous launch may still be using",
              writes ? "write" : "read");
    return false;
}

bool sim_find_traffic(sim_warp *warp, unsigned lane, sim_span span, bool writes) {
    sim_cluster *cluster = warp->cluster;
    sim_allocation *allocation = sim_heap_nearest(cluster->grid->heap, span.address);
    if (!allocation || allocation->owner != cluster->grid->owner) {
        sim_fault(warp, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
                  "out of bounds: the global address 0x%llx is in no allocation of this context",
                  (unsigned long long)span.address);
        return false;
    }
    if (!check_range(warp, lane, SIM_GLOBAL, span, allocation->address, allocation->size) ||
        !check_dependency(warp, lane, allocation, writes)) {
        return false;
    }
    cluster->recent_traffic = traffic_of(cluster, allocation);
    if (!cluster->recent_traffic) {
        sim_fault(warp, lane, CUDA_ERROR_OUT_OF_MEMORY, "out of host memory");
    }
    return cluster->recent_traffic != NULL;
}

void sim_mark_sectors(sim_traffic *traffic, uint64_t first, uint64_t last) {
    while (first <= last) {
        unsigned count = (unsigned)sim_min(last - first + 1, 64 - first % 64);
        uint64_t bits = sim_low_bits(count) << first % 64;
        _Atomic(uint64_t) *word = &traffic->sectors_read[first / 64];
        if (bits & ~atomic_load_explicit(word, memory_order_relaxed)) {
            traffic->new_sectors += (uint64_t)__builtin_popcountll(
                bits & ~atomic_fetch_or_explicit(word, bits, memory_order_relaxed));
        }
        first += count;
    }
}

uint8_t *sim_locate_plain(sim_warp *warp, unsigned lane, sim_space space, sim_span span, bool writes) {
    const sim_grid *grid = warp->cluster->grid;
    const sim_kernel *kernel = grid->kernel;
    if (space == SIM_LOCAL) {
        sim_counters(warp)->local_bytes += span.size;
        bool ok = check_range(warp, lane, space, span, 0, kernel->local_bytes);
        return ok ? warp->local + (size_t)lane * kernel->local_bytes + span.address : NULL;
    }
    if (writes) {
        sim_fault(warp, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
                  "write to a parameter or a module's variable, which are read-only here");
        return NULL;
    }
    if (!check_range(warp, lane, space, span, 0,
                     space == SIM_PARAM ? kernel->parameter_bytes : kernel->module->constants.count)) {
        return NULL;
    }
    return (space == SIM_PARAM ? (uint8_t *)grid->parameters : kernel->module->constants.items) +
           span.address;
}
