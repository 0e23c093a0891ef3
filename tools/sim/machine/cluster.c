// Lays out a worker's memory for a launch, and gives each cluster its starting state.
#include "machine/machine.h"

#include "check/race.h"
#include "check/tensor_memory.h"
#include "check/warpgroup.h"

enum {
    CACHE_LINE = 64
};

// Hands out parts of one buffer. With no buffer it only measures.
typedef struct layout {
    char *base;
    size_t used;
} layout;

static void *carve(layout *memory, size_t count, size_t size) {
    void *part = memory->base ? memory->base + memory->used : NULL;
    memory->used += sim_round_up(count * size, CACHE_LINE);
    return part;
}

static sim_time *carve_clocks(layout *memory, const sim_cluster *cluster, size_t count) {
    return carve(memory, count * cluster->agent_limit, sizeof(sim_time));
}

static bool reserve(sim_buffer *buffer, size_t size) {
    if (size > buffer->size) {
        free(buffer->data);
        buffer->data = aligned_alloc(CACHE_LINE, sim_round_up(size, CACHE_LINE));
        buffer->size = buffer->data ? size : 0;
    }
    return size <= buffer->size;
}

static size_t marks_per_warp(const sim_kernel *kernel) {
    return kernel->traits & SIM_IS_WGMMA ? kernel->register_words / SIM_LANES : 0;
}

static size_t local_per_warp(const sim_kernel *kernel) {
    return (size_t)kernel->local_bytes * SIM_LANES;
}

static void lay_out_block(sim_cluster *cluster, layout *memory, uint32_t rank) {
    const sim_kernel *kernel = cluster->grid->kernel;
    sim_block *block = &cluster->blocks[rank];
    uint32_t dynamic_bytes = cluster->grid->dynamic_shared_bytes;
    block->rank = rank;
    block->shared_end = dynamic_bytes ? kernel->dynamic_shared_start + dynamic_bytes
                                      : SIM_SHARED_START + kernel->static_shared_bytes;
    block->granules = (block->shared_end + SIM_GRANULE - 1) / SIM_GRANULE;
    block->shared = carve(memory, block->granules, SIM_GRANULE);
    block->cells = carve(memory, sim_shadow_cells(block), sizeof *block->cells);
    block->tmem = kernel->traits & SIM_IS_TCGEN05 ? carve(memory, 1, sizeof *block->tmem) : NULL;
    for (unsigned i = 0; i < SIM_NAMED_BARRIERS; i++) {
        block->barriers[i].clock = carve_clocks(memory, cluster, 1);
    }
    for (uint32_t i = 0; i < cluster->warps_per_block; i++) {
        uint32_t number = rank * cluster->warps_per_block + i;
        sim_warp warp = {
            .block = block, .cluster = cluster, .index = i, .agent = number * SIM_AGENTS_PER_WARP};
        warp.registers = carve(memory, kernel->register_words, sizeof *warp.registers);
        warp.clock = carve_clocks(memory, cluster, 1);
        warp.wgmma_marks = carve(memory, marks_per_warp(kernel), sizeof *warp.wgmma_marks);
        warp.local = carve(memory, local_per_warp(kernel), 1);
        if (memory->base) {
            cluster->warps[number] = warp;
            block->warps = &cluster->warps[number - i];
        }
    }
}

static size_t lay_out(sim_cluster *cluster, void *base) {
    const sim_kernel *kernel = cluster->grid->kernel;
    layout memory = {base, 0};
    cluster->executed = carve(&memory, kernel->code.count, sizeof *cluster->executed);
    cluster->counters = carve(&memory, kernel->counted_instructions, sizeof *cluster->counters);
    if (base) {
        memset(base, 0, memory.used);
    }
    cluster->warps = carve(&memory, cluster->warp_count, sizeof *cluster->warps);
    cluster->barrier_gathering = carve_clocks(&memory, cluster, 1);
    cluster->barrier_completed = carve_clocks(&memory, cluster, 1);
    size_t mbarriers = cluster->agent_limit - cluster->warp_count * SIM_AGENTS_PER_WARP;
    cluster->spare_clocks = carve_clocks(&memory, cluster, 2 * mbarriers);
    for (uint32_t rank = 0; rank < cluster->block_count; rank++) {
        lay_out_block(cluster, &memory, rank);
    }
    return memory.used;
}

static void fill_register(const sim_warp *warp, const sim_register *preset, uint64_t value) {
    uint32_t *words = warp->registers + preset->at;
    for (unsigned lane = 0; lane < (preset->bits == 1 ? 1U : SIM_LANES); lane++) {
        if (preset->bits == 64) {
            ((uint64_t *)words)[lane] = value;
        } else {
            words[lane] = (uint32_t)value;
        }
    }
}

static void fill_constants(const sim_warp *warp, const sim_kernel *kernel) {
    for (size_t i = 0; i < kernel->presets.count; i++) {
        const sim_register *preset = &kernel->presets.items[i];
        uint64_t value =
            preset->value + (preset->role == SIM_DYNAMIC_SHARED ? kernel->dynamic_shared_start : 0);
        if ((preset->role == SIM_SHARED_ADDRESS || preset->role == SIM_DYNAMIC_SHARED) &&
            preset->bits >= 32) {
            value += sim_in_block(0, warp->block->rank);
        }
        fill_register(warp, preset, value);
    }
}

bool sim_cluster_prepare(sim_cluster *cluster, const sim_grid *grid) {
    cluster->grid = grid;
    cluster->code = grid->kernel->code.items;
    cluster->block_count = (uint32_t)sim_volume(grid->cluster);
    cluster->warps_per_block = (uint32_t)(sim_volume(grid->threads) + SIM_LANES - 1) / SIM_LANES;
    cluster->warp_count = cluster->block_count * cluster->warps_per_block;
    cluster->agent_limit = cluster->warp_count * SIM_AGENTS_PER_WARP;
    if (grid->kernel->traits & SIM_IS_MBARRIER_INIT) {
        cluster->agent_limit += cluster->block_count * SIM_MAX_MBARRIERS;
    }
    cluster->rounding_evidence = 0;
    cluster->traffic.count = 0;
    cluster->recent_traffic = NULL;
    cluster->fault.code = cluster->warning.code = CUDA_SUCCESS;
    if (!reserve(&cluster->state, lay_out(cluster, NULL))) {
        return false;
    }
    lay_out(cluster, cluster->state.data);
    size_t reads = sim_shadow_cells(&cluster->blocks[0]) * cluster->warps_per_block * SIM_READERS_PER_WARP;
    if (!reserve(&cluster->reads, cluster->block_count * reads * sizeof(uint64_t))) {
        return false;
    }
    for (uint32_t rank = 0; rank < cluster->block_count; rank++) {
        cluster->blocks[rank].reads = (uint64_t *)cluster->reads.data + rank * reads;
    }
    for (uint32_t i = 0; i < cluster->warp_count; i++) {
        fill_constants(&cluster->warps[i], grid->kernel);
    }
    return true;
}

void sim_cluster_free(sim_cluster *cluster) {
    if (cluster) {
        free(cluster->state.data);
        free(cluster->reads.data);
        free(cluster->traffic.items);
        free(cluster);
    }
}

void sim_unflatten(uint64_t index, const uint32_t extent[3], uint32_t coordinates[3]) {
    for (unsigned axis = 0; axis < 3; axis++) {
        coordinates[axis] = (uint32_t)(index % extent[axis]);
        index /= extent[axis];
    }
}

uint64_t sim_locate_block(const sim_grid *grid, uint64_t cluster, uint32_t rank, uint32_t coordinates[3]) {
    uint32_t clusters[3];
    uint32_t within[3];
    for (unsigned axis = 0; axis < 3; axis++) {
        clusters[axis] = grid->blocks[axis] / grid->cluster[axis];
    }
    sim_unflatten(cluster, clusters, coordinates);
    sim_unflatten(rank, grid->cluster, within);
    for (unsigned axis = 0; axis < 3; axis++) {
        coordinates[axis] = coordinates[axis] * grid->cluster[axis] + within[axis];
    }
    return ((uint64_t)coordinates[2] * grid->blocks[1] + coordinates[1]) * grid->blocks[0] + coordinates[0];
}

// The special registers that are the same for a whole block.
static void describe_block(const sim_grid *grid, const sim_block *block, uint32_t values[SIM_SPECIAL_COUNT]) {
    for (unsigned axis = 0; axis < 3; axis++) {
        values[SIM_NTID_X + axis] = grid->threads[axis];
        values[SIM_CTAID_X + axis] = block->index[axis];
        values[SIM_NCTAID_X + axis] = grid->blocks[axis];
        values[SIM_CLUSTERID_X + axis] = block->index[axis] / grid->cluster[axis];
        values[SIM_NCLUSTERID_X + axis] = grid->blocks[axis] / grid->cluster[axis];
        values[SIM_CLUSTER_CTAID_X + axis] = block->index[axis] % grid->cluster[axis];
        values[SIM_CLUSTER_NCTAID_X + axis] = grid->cluster[axis];
    }
    values[SIM_CLUSTER_CTARANK] = block->rank;
    values[SIM_CLUSTER_NCTARANK] = (uint32_t)sim_volume(grid->cluster);
    values[SIM_NSMID] = grid->sm_count;
    values[SIM_DYNAMIC_SMEM_SIZE] = grid->dynamic_shared_bytes;
}

static uint32_t special_value(const sim_warp *warp, const uint32_t *block_values, sim_special special,
                              unsigned lane) {
    const uint32_t *threads = warp->cluster->grid->threads;
    uint32_t thread = warp->index * SIM_LANES + lane;
    uint32_t own = 1U << lane;
    switch (special) {
    case SIM_TID_X: return thread % threads[0];
    case SIM_TID_Y: return thread / threads[0] % threads[1];
    case SIM_TID_Z: return thread / threads[0] / threads[1];
    case SIM_LANEID: return lane;
    case SIM_WARPID: return warp->index;
    case SIM_LANEMASK_EQ: return own;
    case SIM_LANEMASK_LT: return own - 1;
    case SIM_LANEMASK_LE: return (own - 1) | own;
    case SIM_LANEMASK_GT: return ~((own - 1) | own);
    case SIM_LANEMASK_GE: return ~(own - 1);
    default: return block_values[special];
    }
}

static void start_registers(const sim_warp *warp, const uint32_t *block_values) {
    const sim_kernel *kernel = warp->cluster->grid->kernel;
    memset(warp->registers, SMF_SIM_POISON, kernel->variable_words * sizeof *warp->registers);
    memset(warp->local, SMF_SIM_POISON, local_per_warp(kernel));
    memset(warp->wgmma_marks, 0, marks_per_warp(kernel) * sizeof *warp->wgmma_marks);
    for (size_t i = 0; i < kernel->presets.count; i++) {
        const sim_register *preset = &kernel->presets.items[i];
        for (unsigned lane = 0; preset->role == SIM_SPECIAL && lane < SIM_LANES; lane++) {
            warp->registers[preset->at + lane] =
                special_value(warp, block_values, (sim_special)preset->value, lane);
        }
    }
}

static void start_warp(sim_warp *warp) {
    uint64_t threads_left = sim_volume(warp->cluster->grid->threads) - (uint64_t)warp->index * SIM_LANES;
    warp->live = warp->launched = (uint32_t)sim_low_bits((unsigned)sim_min(threads_left, SIM_LANES));
    warp->paths[0] = (sim_path){.lanes = warp->live};
    warp->path_count = 1;
    warp->timed_out = warp->cluster_phase = 0;
    warp->at_barrier = warp->released = warp->wgmma_in_flight = false;
    warp->wgmma_fences = 0;
    warp->dependency_met_at = warp->cluster->grid->overlapped ? UINT32_MAX : 0;
    warp->executed = 0;
    memset(warp->clock, 0, warp->cluster->agent_limit * sizeof *warp->clock);
    for (unsigned kind = 0; kind < SIM_AGENTS_PER_WARP; kind++) {
        warp->reached[kind] = kind == SIM_THREADS;
        warp->groups[kind].count = warp->groups[kind].open_lanes = 0;
        warp->groups[kind].open_time = 1;
    }
}

static void start_block(sim_cluster *cluster, sim_block *block, uint64_t cluster_index) {
    const sim_grid *grid = cluster->grid;
    uint64_t linear_index = sim_locate_block(grid, cluster_index, block->rank, block->index);
    uint32_t values[SIM_SPECIAL_COUNT] = {[SIM_SMID] =
                                              (uint32_t)(sim_mix(grid->seed, linear_index) % grid->sm_count)};
    describe_block(grid, block, values);
    memset(block->shared, SMF_SIM_POISON, (size_t)block->granules * SIM_GRANULE);
    memset(block->cells, 0, block->granules * sizeof *block->cells);
    block->running_warps = cluster->warps_per_block;
    sim_warpgroups_start(block);
    sim_tmem_start(block);
    block->mbarrier_count = 0;
    for (unsigned i = 0; i < SIM_NAMED_BARRIERS; i++) {
        block->barriers[i].arrived = 0;
    }
    for (uint32_t i = 0; i < cluster->warps_per_block; i++) {
        start_warp(&block->warps[i]);
        start_registers(&block->warps[i], values);
    }
}

void sim_cluster_start(sim_cluster *cluster, uint64_t index) {
    cluster->agent_count = cluster->warp_count * SIM_AGENTS_PER_WARP;
    cluster->events = 1;
    cluster->random = sim_mix(cluster->grid->seed, index);
    cluster->barrier_phase = 0;
    memset(cluster->barrier_gathering, 0, cluster->agent_limit * sizeof(sim_time));
    for (uint32_t rank = 0; rank < cluster->block_count; rank++) {
        start_block(cluster, &cluster->blocks[rank], index);
    }
}
