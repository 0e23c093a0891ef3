/* Estimates a GEMM variant's time: the slowest of the resources that it needs, and what overlaps nothing. */
#include "plan/gemm/gemm.h"

#include "base/arithmetic.h"

#include <math.h>

/* Rates are for one SM and one clock, and delays are in clocks. */
static const double shared_bytes_rate = 128;
static const double fill_bytes_rate = 56; /* from L2 into one SM */
static const double l2_bytes_rate = 26;   /* out of L2, when all SMs ask */
static const double store_bytes_rate = 24;
static const double plain_flops_rate = 200;
static const double load_delay = 1200;
static const double launch_delay = 3000;
static const double tile_delay = 500;
static const double memory_efficiency = 0.92;
/* Resources that are almost equally busy get in each other's way: the time is this norm of theirs. */
static const double contention_norm = 5;

static const struct {
    double peak_share;  /* of the arithmetic rate that the main loop reaches */
    double slice_delay; /* from one instruction of a chain to the next */
    double stage_delay;
} kernel_costs[SMF_GEMM_KERNEL_COUNT] = {
    [SMF_GEMM_PLAIN] = {0.8, 36, 300}, [SMF_GEMM_BUFFERED] = {0.85, 36, 200},
    [SMF_GEMM_ASYNC] = {0.9, 33, 100}, [SMF_GEMM_TMA] = {0.95, 33, 60},
    [SMF_GEMM_WGMMA] = {0.92, 28, 60},
};

/* Where wgmma exists, mma.sync reaches only this much of the tensor cores' peak. */
static const double mma_sync_share = 0.63;

/* One call cut into pieces of work, each a tile of y over `depth` values of k. */
typedef struct work {
    const smf_gemm_tile *tile;
    const smf_problem *problem;
    double m, n, k, value_bytes;
    double tiles_m, tiles_n, parts, depth;
    double per_sm; /* pieces on the busiest SM */
    double waves;
} work;

static work cut(const smf_gemm_shape *shape, const smf_problem *problem, int64_t m) {
    const smf_gemm_tile *tile = &shape->tile;
    const smf_op_desc *op = problem->op;
    int64_t depth = op->k;
    if (shape->walk == SMF_GEMM_SPLIT)
        depth = smf_gemm_segment_length(op->k, smf_gemm_segments(shape, problem));
    work w = {
        .tile = tile,
        .problem = problem,
        .m = (double)m,
        .n = (double)op->n,
        .k = (double)op->k,
        .value_bytes = (double)smf_dtype_size(op->input_dtype),
        .tiles_m = (double)smf_round_up(smf_ceil_div(m, tile->m), smf_gemm_cluster_m(tile)),
        .tiles_n = (double)smf_round_up(smf_ceil_div(op->n, tile->n), smf_gemm_cluster_n(tile)),
        .parts = (double)smf_ceil_div(op->k, depth),
        .depth = (double)smf_round_up(depth, smf_gemm_stage_depth(tile, problem)),
    };
    w.per_sm = ceil(w.tiles_m * w.tiles_n * w.parts / fmax(problem->device->sm_count, 1));
    w.waves = ceil(w.per_sm / smf_gemm_resident_blocks(tile, problem));
    return w;
}

static double arithmetic_clocks(const work *w) {
    const smf_gemm_tile *tile = w->tile;
    const smf_architecture *architecture = w->problem->architecture;
    double rate = architecture->mma_flops_per_sm_clock * 2 / w->value_bytes;
    if (tile->kernel == SMF_GEMM_PLAIN)
        rate = plain_flops_rate;
    else if (tile->kernel != SMF_GEMM_WGMMA && (architecture->features & SMF_FEATURE_WGMMA))
        rate *= mma_sync_share;
    return w->per_sm * 2 * tile->m * tile->n * w->depth / (rate * kernel_costs[tile->kernel].peak_share);
}

/* Each row is written to shared memory once, and read by every warp or warpgroup that needs it. */
static double shared_memory_clocks(const work *w) {
    const smf_gemm_tile *tile = w->tile;
    double readers_of_w = tile->kernel == SMF_GEMM_WGMMA ? tile->m / 64.0 : tile->warps_m;
    double bytes = (tile->m * (tile->warps_n + 1.0) + tile->n * (readers_of_w + 1)) * tile->k_bytes;
    return w->per_sm * bytes * w->depth / smf_gemm_stage_depth(tile, w->problem) / shared_bytes_rate;
}

static double fill_clocks(const work *w) {
    return w->per_sm * (fmin(w->m, w->tile->m) + w->tile->n) * w->depth * w->value_bytes / fill_bytes_rate;
}

static double l2_clocks(const work *w) {
    double rows =
        w->m * w->tiles_n / smf_gemm_cluster_n(w->tile) + w->n * w->tiles_m / smf_gemm_cluster_m(w->tile);
    return rows * w->k * w->value_bytes / (l2_bytes_rate * fmax(w->problem->device->sm_count, 1));
}

static double memory_clocks(const work *w, double bytes) {
    return bytes * smf_clock_rate(w->problem) / (smf_memory_rate(w->problem) * memory_efficiency);
}

/* w is read once for each group of tiles along m. */
static double operand_clocks(const work *w) {
    double groups =
        ceil(w->tiles_m / (smf_gemm_group_height(w->tile, w->problem) * smf_gemm_cluster_m(w->tile)));
    return memory_clocks(w, (w->n * groups + w->m) * w->k * w->value_bytes);
}

/* A block cannot go faster than its one chain of instructions, nor than its loads in flight return. */
static double latency_clocks(const work *w) {
    const smf_gemm_tile *tile = w->tile;
    double chain = tile->k_bytes / 32.0 * kernel_costs[tile->kernel].slice_delay +
                   kernel_costs[tile->kernel].stage_delay;
    double loads = load_delay / fmax(tile->stages - 1, 1);
    return w->waves * w->depth / smf_gemm_stage_depth(tile, w->problem) * fmax(chain, loads);
}

static double epilogue_clocks(const work *w) {
    double bytes = fmin(w->m, w->tile->m) * w->tile->n * (w->parts > 1 ? 4 : 2);
    return w->waves * (tile_delay + bytes / store_bytes_rate);
}

static double fold_clocks(const work *w) {
    return w->parts > 1 ? launch_delay + w->m * w->n * (4 * w->parts + 2) /
                                             (l2_bytes_rate * fmax(w->problem->device->sm_count, 1))
                        : 0;
}

double smf_gemm_cost(const smf_variant *variant, const smf_problem *problem, const smf_workload *workload) {
    static double (*const resources[])(const work *) = {
        arithmetic_clocks, shared_memory_clocks, fill_clocks, l2_clocks, operand_clocks, latency_clocks};
    work w = cut(variant->shape, problem, workload->rows);
    double sum = 0;
    for (size_t i = 0; i < SMF_COUNT_OF(resources); i++)
        sum += pow(resources[i](&w), contention_norm);
    double clocks = launch_delay + pow(sum, 1 / contention_norm) + epilogue_clocks(&w) + fold_clocks(&w);
    return clocks / smf_clock_rate(problem);
}
