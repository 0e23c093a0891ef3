#include "machine/grid.h"

#include "check/counters.h"
#include "machine/machine.h"

#include <fenv.h>
#include <pthread.h>

// The clusters to run. Position i is (first + i * stride) mod count, a permutation.
typedef struct schedule {
    uint64_t count;
    uint64_t first;
    uint64_t stride;
    uint64_t *sample; // if not NULL, that permutation indexes this list
    _Atomic(uint64_t) next;
    atomic_bool stop;
} schedule;

typedef struct worker {
    schedule *work;
    sim_cluster *cluster;
    uint64_t faulted_at; // a position, or UINT64_MAX
    pthread_t thread;
    bool started;
} worker;

static uint64_t common_divisor(uint64_t a, uint64_t b) {
    while (b) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static void shuffle(schedule *work, uint64_t count, uint64_t seed) {
    work->count = count;
    work->first = sim_mix(seed, 1) % count;
    work->stride = sim_mix(seed, 2) % count;
    while (common_divisor(work->stride, count) != 1) {
        work->stride++;
    }
}

static uint64_t permuted(const schedule *work, uint64_t position) {
    __extension__ typedef unsigned __int128 wide;
    return (uint64_t)((work->first + (wide)position * work->stride) % work->count);
}

static int compare_indices(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

// The first and last clusters, and one from each equal stretch between them.
static bool choose_sample(schedule *work, const sim_grid *grid, uint64_t clusters, uint64_t wanted,
                          smf_sim_launch *record) {
    uint32_t size = (uint32_t)sim_volume(grid->cluster);
    uint64_t *blocks = calloc(wanted * size, sizeof *blocks);
    record->sampled_blocks = blocks;
    work->sample = calloc(wanted, sizeof *work->sample);
    if (!blocks || !work->sample) {
        return false;
    }
    uint64_t start = 1;
    for (uint64_t i = 1; i + 1 < wanted; i++) {
        uint64_t stretch = (clusters - 1 - start) / (wanted - 1 - i);
        work->sample[i] = start + sim_mix(grid->seed, i) % stretch;
        start += stretch;
    }
    work->sample[wanted - 1] = wanted > 1 ? clusters - 1 : 0;
    for (uint64_t i = 0; i < wanted * size; i++) {
        uint32_t coordinates[3];
        blocks[i] = sim_locate_block(grid, work->sample[i / size], (uint32_t)(i % size), coordinates);
    }
    qsort(blocks, wanted * size, sizeof *blocks, compare_indices);
    return true;
}

static bool plan_schedule(schedule *work, const sim_grid *grid, smf_sim_launch *record) {
    uint64_t size = sim_volume(grid->cluster);
    uint64_t clusters = sim_volume(grid->blocks) / size;
    if (clusters == 0) {
        return false;
    }
    uint64_t wanted =
        grid->sample_limit ? sim_min(clusters, sim_max(grid->sample_limit / size, 1)) : clusters;
    record->blocks_run = wanted * size;
    shuffle(work, wanted, grid->seed);
    return wanted == clusters || choose_sample(work, grid, clusters, wanted, record);
}

static void *work_through(void *argument) {
    worker *self = argument;
    schedule *work = self->work;
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    while (!atomic_load(&work->stop)) {
        uint64_t position = atomic_fetch_add(&work->next, 1);
        if (position >= work->count) {
            break;
        }
        uint64_t index = permuted(work, position);
        sim_cluster_start(self->cluster, work->sample ? work->sample[index] : index);
        if (!sim_cluster_run(self->cluster)) {
            self->faulted_at = position;
            atomic_store(&work->stop, true);
        }
    }
    fesetenv(&callers);
    return NULL;
}

// Gives the number of workers that have their memory.
static uint32_t prepare_workers(const sim_grid *grid, sim_pool *pool, schedule *work, worker *workers) {
    uint32_t wanted = (uint32_t)sim_min(sim_min(grid->workers, SIM_MAX_WORKERS), work->count);
    for (uint32_t i = 0; i < wanted; i++) {
        if (!pool->clusters[i]) {
            pool->clusters[i] = calloc(1, sizeof *pool->clusters[i]);
        }
        if (!pool->clusters[i] || !sim_cluster_prepare(pool->clusters[i], grid)) {
            return i;
        }
        workers[i] = (worker){.work = work, .cluster = pool->clusters[i], .faulted_at = UINT64_MAX};
    }
    return wanted;
}

// Positions are claimed in order, so the earliest fault is the same for any number of workers.
static void run_workers(worker *workers, uint32_t count, sim_outcome *outcome) {
    for (uint32_t i = 1; i < count; i++) {
        workers[i].started = pthread_create(&workers[i].thread, NULL, work_through, &workers[i]) == 0;
    }
    work_through(&workers[0]);
    uint64_t earliest = UINT64_MAX;
    for (uint32_t i = 0; i < count; i++) {
        if (workers[i].started) {
            pthread_join(workers[i].thread, NULL);
        }
        if (workers[i].faulted_at < earliest) {
            earliest = workers[i].faulted_at;
            outcome->fault = workers[i].cluster->fault;
        }
        if (outcome->warning.code == CUDA_SUCCESS) {
            outcome->warning = workers[i].cluster->warning;
        }
    }
}

void sim_grid_run(const sim_grid *grid, sim_pool *pool, sim_outcome *outcome) {
    smf_sim_launch *record = &outcome->record;
    record->kernel = strdup(grid->kernel->name);
    memcpy(record->grid, grid->blocks, sizeof record->grid);
    memcpy(record->block, grid->threads, sizeof record->block);
    record->shared_bytes = grid->kernel->static_shared_bytes + grid->dynamic_shared_bytes;
    schedule work = {0};
    worker workers[SIM_MAX_WORKERS];
    uint32_t count = record->kernel && plan_schedule(&work, grid, record)
                         ? prepare_workers(grid, pool, &work, workers)
                         : 0;
    if (count > 0) {
        run_workers(workers, count, outcome);
    }
    if (count == 0 || !sim_gather_counters(grid, pool, count, record)) {
        sim_error_set(&outcome->fault, CUDA_ERROR_OUT_OF_MEMORY, "out of host memory while running %s",
                      grid->kernel->name);
    }
    record->faulted = outcome->fault.code != CUDA_SUCCESS;
    free(work.sample);
}

void sim_record_free(smf_sim_launch *record) {
    free((void *)record->kernel);
    free((void *)record->sampled_blocks);
    free((void *)record->lines);
    free((void *)record->traffic);
}

void sim_pool_free(sim_pool *pool) {
    for (unsigned i = 0; i < SIM_MAX_WORKERS; i++) {
        sim_cluster_free(pool->clusters[i]);
        pool->clusters[i] = NULL;
    }
}
