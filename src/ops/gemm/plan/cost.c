/* Estimates a GEMM variant's time: the slowest of the resources that it needs, and what overlaps nothing. */
#include "ops/gemm/plan/gemm.h"

#include "base/arithmetic.h"
#include "formats/layout.h"

#include <math.h>

/* Rates are for one SM and one clock, and delays are in clocks. They are effective figures, fitted together
 * to timings on an H100, and not the hardware's ratings. */
static const double shared_bytes_rate = 220;
static const double store_bytes_rate = 32;
static const double plain_flops_rate = 150;
static const double load_delay = 1700;
static const double launch_delay = 3200;
static const double fold_delay = 2200;
static const double fold_passes = 1.8; /* passes over the split-K sums, at the rated bandwidth */
static const double pair_delay = 1800;
static const double sharing_delay = 640; /* blocks that can share an SM are spread less evenly */
static const double tile_delay = 120;
static const double slice_delay = 26;      /* between two dependent instructions */
static const double promotion_delay = 180; /* for each promotion of an fp8 sum to fp32 */
static const double memory_share = 0.88;   /* of the rated bandwidth */
static const double idle_slowdown = 0.16;  /* of memory, times the share of SMs without a block */
static const double l2_speedup = 3.5;      /* L2 bandwidth over the rated bandwidth */
static const double l2_bytes_rate = 45;    /* a cap, however fast the memory behind L2 is */
/* Shares of the tensor cores' rate at the rated clock. */
static const double wgmma_share = 0.85;
static const double sustained_share = 0.77; /* what wgmma on all SMs holds within the power limit */
static const double mma_share_beside_wgmma = 0.52;
static const double fp8_share = 0.89;
/* Counted from the code, and not fitted: an SM issues four instructions of 32 lanes, and a weight takes two.
 */
static const double unpacked_weights_rate = 64;
/* No card has timed tcgen05. These come from NVIDIA's ratings and from the code. */
static const double tcgen05_rows = 128;              /* a product of 64 takes as long */
static const double tcgen05_least_clocks = 32;       /* of a product */
static const double scale_copy_clocks = 16;          /* for a tile of scales */
static const double drained_sums_rate = 64;          /* that the math warps add to their own */
static const double mma_share_beside_tcgen05 = 0.26; /* the rate of Hopper's mma.sync */
/* Block-scaled mma.sync on fp8, and twice that on fp4. It is every such card's rating, and not fitted. */
static const double scaled_mma_flops_rate = 2048;
/* Resources that are almost equally busy contend, so their times are combined by a p-norm with this p. */
static const double contention_norm = 4.3;

/* feed_stall is how many clocks the arithmetic loses for each that is spent on shared memory. */
static const struct {
    double feed_stall, stage_delay;
} main_loops[SMF_GEMM_KERNEL_COUNT] = {
    [SMF_GEMM_PLAIN] = {5.2, 300}, [SMF_GEMM_BUFFERED] = {0.88, 150}, [SMF_GEMM_ASYNC] = {0.88, 150},
    [SMF_GEMM_TMA] = {0.39, 170},  [SMF_GEMM_WGMMA] = {0.022, 120},   [SMF_GEMM_TCGEN05] = {0.022, 0},
};

/* One call cut into pieces of work, each a tile of y over `depth` values of k. */
typedef struct work {
    const smf_gemm_tile *tile;
    const smf_problem *problem;
    double m, n, k, value_bytes, weight_bytes;
    double matrices;
    double x_rows; /* rows of x that a tile loads */
    double width;  /* and of w */
    double tiles_m, tiles_n, parts, depth;
    double sm_load; /* pieces for each SM, on average */
    double per_sm;  /* pieces on the busiest SM */
    double waves;
} work;

static work cut(const smf_gemm_shape *shape, const smf_problem *problem, smf_gemm_rows rows) {
    const smf_gemm_tile *tile = &shape->tile;
    const smf_op_desc *op = problem->op;
    int64_t depth = op->k;
    if (shape->walk == SMF_GEMM_SPLIT)
        depth = smf_gemm_segment_length(op->k, smf_gemm_segments(shape, problem));
    int64_t strips = (int64_t)rows.tiles / smf_gemm_cluster_size(tile) * smf_ceil_div(op->k, depth);
    int64_t width = smf_gemm_width(tile, problem, strips);
    work w = {
        .tile = tile,
        .problem = problem,
        .m = rows.count,
        .n = (double)op->n,
        .k = (double)op->k,
        .value_bytes = (double)smf_gemm_value_bytes(problem) / smf_gemm_element_values(problem),
        .weight_bytes = op->weight_format ? smf_weight_traits_of(op->weight_format)->bits / 8.0
                                          : smf_gemm_value_bytes(problem),
        .matrices = rows.matrices,
        .x_rows = rows.in_tile,
        .tiles_m = rows.tiles,
        .width = (double)width,
        .tiles_n = (double)smf_ceil_div(op->n, width),
        .parts = (double)smf_ceil_div(op->k, depth),
        .depth = (double)smf_round_up(depth, smf_gemm_stage_depth(tile, problem)),
    };
    w.sm_load = w.tiles_m * w.tiles_n * w.parts / fmax(problem->device->sm_count, 1);
    w.per_sm = ceil(w.sm_load);
    w.waves = ceil(w.per_sm / smf_gemm_resident_blocks(tile, problem));
    return w;
}

static double stages_on_sm(const work *w) {
    return w->per_sm * w->depth / smf_gemm_stage_depth(w->tile, w->problem);
}

/* A product reads all its rows of A, loaded or not. Each block of a pair holds and reads half of w. */
static double tcgen05_shared_clocks(const work *w) {
    const smf_gemm_tile *tile = w->tile;
    double own_rows = w->width / smf_gemm_cluster_size(tile);
    double rows = w->x_rows + own_rows + tile->m + (tile->swap ? tile->n : own_rows);
    return stages_on_sm(w) * rows * tile->k_bytes / shared_bytes_rate;
}

/* Every type's product takes 32 bytes of k, and as long as a 16-bit one. The math warps may be slower. */
static double tcgen05_clocks(const work *w) {
    const smf_gemm_tile *tile = w->tile;
    double columns = tile->swap ? tile->m : w->width;
    double product = 2 * tcgen05_rows * columns * 16 / (w->problem->mma_flops_per_sm_clock * wgmma_share);
    double copies = smf_gemm_scale_tiles(tile, w->problem) * (1 + ceil(columns / SMF_SCALE_TILE_ROWS));
    double stage = tile->k_bytes / 32.0 * fmax(product, tcgen05_least_clocks) + copies * scale_copy_clocks;
    double drained = smf_gemm_has_block_scales(w->problem) ? (tile->swap ? tile->n : tile->m) * columns : 0;
    return stages_on_sm(w) * fmax(stage, tile->k_bytes / 128.0 * drained / drained_sums_rate);
}

/* Each row is written to shared memory once, and read by every warp or warpgroup that needs it. */
static double shared_memory_clocks(const work *w) {
    const smf_gemm_tile *tile = w->tile;
    if (tile->kernel == SMF_GEMM_TCGEN05)
        return tcgen05_shared_clocks(w);
    double readers_of_w = tile->kernel == SMF_GEMM_WGMMA ? tile->m / 64.0 : tile->warps_m;
    double readers_of_x = tile->warps_n;
    if (tile->kernel == SMF_GEMM_WGMMA && tile->swap) {
        readers_of_w = 1;
        readers_of_x = tile->n / 64.0;
    }
    double rows_of_w = tile->n * w->weight_bytes / w->value_bytes; /* as if they were as wide as x's */
    double bytes = (tile->m * (readers_of_x + 1) + rows_of_w * (readers_of_w + 1)) * tile->k_bytes;
    return w->per_sm * bytes * w->depth / smf_gemm_stage_depth(tile, w->problem) / shared_bytes_rate;
}

static double flops_rate(const work *w) {
    const smf_architecture *architecture = w->problem->architecture;
    if (w->tile->kernel == SMF_GEMM_PLAIN)
        return plain_flops_rate;
    if (smf_gemm_uses_scaled_mma(w->tile))
        return scaled_mma_flops_rate / w->value_bytes;
    double rate = w->problem->mma_flops_per_sm_clock * (w->value_bytes == 1 ? 2 * fp8_share : 1);
    if (architecture->features & SMF_FEATURE_TCGEN05)
        return rate * mma_share_beside_tcgen05;
    if (!(architecture->features & SMF_FEATURE_WGMMA))
        return rate;
    return rate * (w->tile->kernel == SMF_GEMM_WGMMA ? wgmma_share : mma_share_beside_wgmma);
}

static double piece_flops(const work *w) {
    return 2.0 * w->tile->m * w->tile->n * w->depth;
}

static double arithmetic_clocks(const work *w) {
    double stall = main_loops[w->tile->kernel].feed_stall;
    double products =
        w->tile->kernel == SMF_GEMM_TCGEN05 ? tcgen05_clocks(w) : w->per_sm * piece_flops(w) / flops_rate(w);
    return products + stall * shared_memory_clocks(w);
}

static double unpacking_clocks(const work *w) {
    double weights = w->per_sm * w->tile->n * w->tile->warps_m * w->depth;
    return smf_gemm_unpacks(w->problem) ? weights / unpacked_weights_rate : 0;
}

/* The power limit holds back the card as a whole, so idle SMs let the others run faster. */
static double power_clocks(const work *w) {
    if (w->tile->kernel != SMF_GEMM_WGMMA)
        return 0;
    return w->sm_load * piece_flops(w) / flops_rate(w) * wgmma_share / sustained_share;
}

static double rated_bytes_rate(const work *w) {
    return smf_memory_rate(w->problem) / smf_clock_rate(w->problem);
}

static double l2_clocks(const work *w, double bytes) {
    return bytes / fmin(l2_speedup * rated_bytes_rate(w), l2_bytes_rate * w->problem->device->sm_count);
}

/* What microscales add to each value that a tile loads. One that takes them word by word uses a quarter of
 * each sector. */
static double scale_bytes(const work *w, int tile_rows) {
    if (!smf_gemm_is_microscaled(w->problem))
        return 0;
    bool takes_words = smf_gemm_uses_scaled_mma(w->tile) && tile_rows < SMF_SCALE_TILE_ROWS;
    return (takes_words ? 4.0 : 1.0) / w->problem->op->group_size;
}

static double l2_read_clocks(const work *w) {
    double rows = w->x_rows + w->width * w->weight_bytes / w->value_bytes / smf_gemm_cluster_size(w->tile);
    double scales = w->x_rows * scale_bytes(w, w->tile->m) + w->width * scale_bytes(w, w->tile->n);
    return l2_clocks(w, w->tiles_m * w->tiles_n * rows * w->k * w->value_bytes +
                            w->tiles_m * w->tiles_n * scales * w->k);
}

static bool stays_in_l2(const work *w, double bytes) {
    return 2 * bytes <= (double)w->problem->device->l2_cache_bytes;
}

/* A matrix is read once for each group of tiles along m that it serves. A group's rows of x are read once if
 * they stay in L2, and else again by every wave. */
static double memory_clocks(const work *w) {
    double height = smf_gemm_group_height(w->tile, w->problem) * smf_gemm_cluster_size(w->tile);
    double groups = ceil(w->tiles_m / height);
    double reads = fmin(w->matrices + groups - 1, w->tiles_m);
    double row_bytes = w->k * (w->value_bytes + scale_bytes(w, SMF_SCALE_TILE_ROWS));
    bool x_stays = stays_in_l2(w, w->m / groups * row_bytes);
    double bytes =
        (w->n * reads * w->weight_bytes / w->value_bytes + w->m * (x_stays ? 1 : ceil(w->waves / groups))) *
        row_bytes;
    return bytes / (memory_share * rated_bytes_rate(w)) * (1 + idle_slowdown * fmax(1 - w->sm_load, 0));
}

/* A block cannot go faster than its one chain of instructions, nor than its loads in flight return. */
static double latency_clocks(const work *w) {
    const smf_gemm_tile *tile = w->tile;
    double chain = main_loops[tile->kernel].stage_delay + tile->k_bytes / 32.0 * slice_delay;
    if (tile->kernel == SMF_GEMM_TCGEN05) /* its products wait for no thread */
        chain = 0;
    else if (smf_gemm_is_fp8(w->problem))
        chain += promotion_delay;
    double loads = load_delay / fmax(tile->stages - 1, 1);
    return w->waves * w->depth / smf_gemm_stage_depth(tile, w->problem) * fmax(chain, loads);
}

/* Stores through shared or tensor memory drain during the next tile, so only the last are waited for. */
static double epilogue_clocks(const work *w) {
    bool splits = w->parts > 1;
    bool overlaps = w->tile->kernel == SMF_GEMM_TCGEN05 || (smf_gemm_stages_output(w->tile) && !splits);
    double waited = overlaps ? 1 : w->per_sm;
    return w->waves * tile_delay + waited * w->x_rows * w->width * (splits ? 4 : 2) / store_bytes_rate;
}

/* Segments' sums that do not stay in L2 go to memory and come back. */
static double fold_clocks(const work *w) {
    if (w->parts == 1)
        return 0;
    double bytes = w->m * w->n * w->parts * 4;
    return fold_delay + (stays_in_l2(w, bytes) ? 1 : 2) * fold_passes * bytes / rated_bytes_rate(w);
}

static double start_clocks(const work *w) {
    bool can_share = smf_gemm_resident_blocks(w->tile, w->problem) > 1;
    return launch_delay + (w->tile->paired ? pair_delay : 0) + (can_share ? sharing_delay : 0);
}

double smf_gemm_clocks(const smf_gemm_shape *shape, const smf_problem *problem, smf_gemm_rows rows) {
    static double (*const resources[])(const work *) = {
        arithmetic_clocks, power_clocks,   shared_memory_clocks, l2_read_clocks,
        memory_clocks,     latency_clocks, unpacking_clocks};
    work w = cut(shape, problem, rows);
    double sum = 0;
    for (size_t i = 0; i < SMF_COUNT_OF(resources); i++)
        sum += pow(resources[i](&w), contention_norm);
    return pow(sum, 1 / contention_norm) + epilogue_clocks(&w) + fold_clocks(&w) + start_clocks(&w);
}

double smf_gemm_cost(const smf_variant *variant, const smf_problem *problem, const smf_workload *workload) {
    const smf_gemm_shape *shape = variant->shape;
    int64_t m = workload->rows, tiles = smf_ceil_div(m, shape->tile.m);
    smf_gemm_rows rows = {.count = (double)m,
                          .matrices = 1,
                          .tiles = (double)smf_round_up(tiles, smf_gemm_cluster_size(&shape->tile)),
                          .in_tile = (double)smf_min(m, shape->tile.m)};
    return smf_gemm_clocks(shape, problem, rows) / smf_clock_rate(problem);
}
